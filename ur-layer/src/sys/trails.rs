//! Knows a stack again without walking it. A walk looks up each frame's rule before it can load the next frame, and in a
//! real program each look-up misses the cache. A *trail* holds the [clues](Clue) of an earlier walk, which are compared
//! with the stack all at once.
//!
//! Programs repeat themselves, so the trail that came next last time is fetched ahead, and tried first. The others are
//! in a tree, where a trail branches off another at the first clue in which they differ. No trail is ever removed, so
//! reading them takes no lock.

use super::processor::prefetch;
use super::unwind::{Clue, StackFrame};
use once_cell::race::OnceBox;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::{cell::Cell, hash::BuildHasher, ptr};

const SLOTS: usize = 1 << 14;
/// Stacks beyond these are walked each time.
const MOST_TRAILS: usize = SLOTS / 2;
/// Of a trail's clues. That is a stack of 20 frames.
const FETCHED_BYTES: usize = 320;

/// The code that took the frame, and whatever else the caller tells stacks apart by.
#[derive(Clone, Copy, PartialEq, Hash)]
struct Root {
    address: usize,
    kind: u64,
}

/// A trail's place in the tree.
#[derive(Clone, Copy, PartialEq, Hash)]
enum Start {
    Root(Root),
    /// Where the trail in a slot has another value at one of its clues.
    Branch {
        slot: u16,
        clue: u16,
        value: usize,
    },
}

/// What a right guess needs of it is in its first cache line.
#[repr(C, align(64))]
struct Trail {
    root: Root,
    clues: Box<[Clue]>,
    /// The trail that was found after this one last time, or null.
    next: AtomicPtr<Trail>,
    /// Where that one has its clues, so that they can be fetched without reading it.
    next_clues: AtomicPtr<Clue>,
    /// The address of the [`Trails`] that it is among. The child of a fork has others, with other ids.
    owner: usize,
    id: u32,
    start: Start,
}

thread_local! {
    /// The trail that this thread found last. It is one word, so a signal handler never sees half of it.
    static LAST: Cell<Option<&'static Trail>> = const { Cell::new(None) };
}

pub struct Trails {
    slots: Box<[OnceBox<Trail>]>,
    count: AtomicUsize,
}

impl Default for Trails {
    fn default() -> Self {
        Self { slots: (0..SLOTS).map(|_| OnceBox::new()).collect(), count: AtomicUsize::new(0) }
    }
}

impl Trails {
    /// The slot that has this trail, or else the empty one in which it belongs.
    fn slot(&self, start: Start) -> (usize, Option<&Trail>) {
        let mut slot = rustc_hash::FxBuildHasher.hash_one(start) as usize % SLOTS;
        loop {
            match self.slots[slot].get() {
                Some(trail) if trail.start != start => slot = (slot + 1) % SLOTS,
                found => return (slot, found),
            }
        }
    }

    /// The id that was [kept](Self::keep) for the stack from this frame outwards.
    #[inline(always)]
    pub fn find(&'static self, frame: &StackFrame, kind: u64) -> Option<u32> {
        let (root, read) = (Root { address: frame.address, kind }, frame.clue_reader());
        let last = LAST.get().filter(|last| last.owner == ptr::from_ref(self).addr());
        // SAFETY: it is null or one of our trails, which are never freed.
        let guess = last.and_then(|last| unsafe { last.next.load(Acquire).as_ref() });
        let is_right =
            |trail: &&Trail| trail.root == root && trail.clues.iter().all(|clue| read(clue) == Some(clue.value));
        let trail = guess.filter(is_right).or_else(|| self.search(frame, root, last))?;
        LAST.set(Some(trail));
        let next_clues = trail.next_clues.load(Relaxed).cast::<u8>();
        prefetch(trail.next.load(Relaxed).cast());
        (0..FETCHED_BYTES).step_by(64).for_each(|offset| prefetch(next_clues.wrapping_add(offset)));
        Some(trail.id)
    }

    /// What it finds is the guess after `last` from now on.
    #[cold]
    #[inline(never)]
    fn search(&self, frame: &StackFrame, root: Root, last: Option<&Trail>) -> Option<&Trail> {
        let (read, mut start, mut matched) = (frame.clue_reader(), Start::Root(root), 0);
        let found = loop {
            let (slot, Some(trail)) = self.slot(start) else { return None };
            let mut rest = trail.clues.iter().enumerate().skip(matched);
            let Some((index, clue)) = rest.find(|(_, clue)| read(clue) != Some(clue.value)) else { break trail };
            (start, matched) = (Start::Branch { slot: slot as u16, clue: index as u16, value: read(clue)? }, index + 1);
        };
        if let Some(last) = last {
            last.next.store(ptr::from_ref(found).cast_mut(), Release);
            last.next_clues.store(found.clues.as_ptr().cast_mut(), Relaxed);
        }
        Some(found)
    }

    pub fn is_full(&self) -> bool {
        self.count.load(Relaxed) >= MOST_TRAILS
    }

    /// It keeps nothing if the clues contradict a trail, as they can once other code is in an unloaded library's place.
    pub fn keep(&self, frame: &StackFrame, kind: u64, clues: Vec<Clue>, id: u32) {
        let root = Root { address: frame.address, kind };
        let mut start = Start::Root(root);
        let empty = loop {
            let (slot, trail) = match self.slot(start) {
                (slot, Some(trail)) => (slot, trail),
                (slot, None) => break slot,
            };
            let differs = |(old, new): (&Clue, &Clue)| !old.has_place_of(new) || old.value != new.value;
            let parting = trail.clues.iter().zip(&clues).position(differs);
            let Some(index) = parting.filter(|&index| trail.clues[index].has_place_of(&clues[index])) else { return };
            start = Start::Branch { slot: slot as u16, clue: index as u16, value: clues[index].value };
        };
        if self.count.fetch_add(1, Relaxed) < MOST_TRAILS {
            let (owner, next, next_clues) = (ptr::from_ref(self).addr(), AtomicPtr::default(), AtomicPtr::default());
            // If another thread has just taken the slot, the next walk of this stack tries again.
            _ = self.slots[empty].set(Box::new(Trail {
                root,
                clues: clues.into(),
                next,
                next_clues,
                owner,
                id,
                start,
            }));
        }
    }
}
