//! Knows a stack again without walking it. A walk looks up each frame's rule before it can load the next frame, and in a
//! real program each look-up misses the cache. A *trail* holds the [clues](Clue) of an earlier walk, which are compared
//! with the stack all at once.
//!
//! Stacks that begin alike share a trail, and another branches off at the first clue in which they differ. Trails are
//! never changed or removed, so reading them takes no lock.

use super::unwind::{Clue, Frame};
use once_cell::race::OnceBox;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SLOTS: usize = 1 << 14;
/// Stacks beyond these are walked each time.
const MOST_TRAILS: usize = SLOTS / 2;

/// Where a trail begins.
#[derive(Clone, Copy, PartialEq, Hash)]
enum Start {
    /// In the code that took the frame, for the caller's own kind of stack.
    Root { address: usize, kind: u64 },
    /// Where the trail in a slot has another value at one of its clues.
    Branch { slot: u16, clue: u16, value: usize },
}

struct Trail {
    start: Start,
    /// Those after its start, to the stack's end.
    clues: Box<[Clue]>,
    id: u32,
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
    #[inline(always)]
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
    pub fn find(&self, frame: Frame, kind: u64) -> Option<u32> {
        let (read, mut start) = (frame.clue_reader(), Start::Root { address: frame.address, kind });
        'trails: loop {
            let (slot, Some(trail)) = self.slot(start) else { return None };
            for (index, clue) in trail.clues.iter().enumerate() {
                let value = read(clue)?;
                if value != clue.value {
                    start = Start::Branch { slot: slot as u16, clue: index as u16, value };
                    continue 'trails;
                }
            }
            return Some(trail.id);
        }
    }

    pub fn is_full(&self) -> bool {
        self.count.load(Relaxed) >= MOST_TRAILS
    }

    /// It keeps nothing if the clues contradict a trail, as they can once other code is in an unloaded library's place.
    pub fn keep(&self, frame: Frame, kind: u64, mut clues: &[Clue], id: u32) {
        let mut start = Start::Root { address: frame.address, kind };
        let empty = loop {
            let (slot, trail) = match self.slot(start) {
                (slot, Some(trail)) => (slot, trail),
                (slot, None) => break slot,
            };
            let differs = |(old, new): (&Clue, &Clue)| !old.has_place_of(new) || old.value != new.value;
            let parting = trail.clues.iter().zip(clues).position(differs);
            let Some(index) = parting.filter(|&index| trail.clues[index].has_place_of(&clues[index])) else { return };
            start = Start::Branch { slot: slot as u16, clue: index as u16, value: clues[index].value };
            clues = &clues[index + 1..];
        };
        if self.count.fetch_add(1, Relaxed) < MOST_TRAILS {
            // If another thread has just taken the slot, the next walk of this stack tries again.
            _ = self.slots[empty].set(Box::new(Trail { start, clues: clues.into(), id }));
        }
    }
}
