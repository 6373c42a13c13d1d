//! All the memory that unfinished work may use, and which of its pages are closed.

use super::area::{Area, Key, Kind, Sighting};
use super::keys::{self, Keyed};
use super::pages::{self, OPEN, overlap, pages_around};
use crate::sys::readable::{PAGE, read_bytes};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{collections::BTreeMap, ops::Range};
use ur_trace::format::watch::{Deed, Unwatched};

/// Each submission opens and closes them all.
const MOST_AREAS: usize = 512;
/// A host that goes through an array faults at least so often.
const LONGEST_OPENED: u64 = 1 << 20;

/// How many areas are no USM. It lets most calls to `free` pass with no lock.
pub static PLAIN: AtomicUsize = AtomicUsize::new(0);

/// How pages are to be closed.
#[derive(Clone, Copy)]
pub struct Means {
    pub obstacle: Option<Unwatched>,
    /// Where they can serve.
    pub prefers_keys: bool,
}

#[derive(Default)]
pub struct Areas {
    /// Those that are only read come first, so where two overlap, the stricter one is closed last.
    all: BTreeMap<Key, Area>,
    /// What system calls are using now.
    lent: Vec<Range<u64>>,
    /// The pages that are open for one instruction, each with its thread.
    ajar: Vec<(u32, Range<u64>)>,
    keyed: Keyed,
    /// It changes whenever a whole area is opened.
    pub openings: u64,
    pub sightings: Vec<Sighting>,
}

impl Areas {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Returns whether there is room for it.
    pub fn take(&mut self, key: Key, pages: Range<u64>) -> bool {
        if self.all.len() >= MOST_AREAS && !self.all.contains_key(&key) {
            self.lose(key, Unwatched::TooMuch);
            return false;
        }
        let area = self.all.entry(key).or_insert_with(|| {
            PLAIN.fetch_add((key.kind != Kind::Usm).into(), Relaxed);
            Area::new(key, pages)
        });
        (area.users, area.is_excused) = (area.users + 1, false);
        true
    }

    pub fn lose(&mut self, key: Key, why: Unwatched) {
        self.sightings.extend(key.sighting(Deed::Unseen { reads: true, writes: true, why }, &key.bytes()));
    }

    /// For a task that the program has waited for.
    pub fn give_back(&mut self, key: Key) {
        let Some(area) = self.all.get_mut(&key) else { return };
        area.users -= 1;
        if area.users == 0 {
            self.remove(key);
        }
    }

    fn remove(&mut self, key: Key) {
        let Some(area) = self.all.remove(&key) else { return };
        PLAIN.fetch_sub((key.kind != Kind::Usm).into(), Relaxed);
        if area.is_closed && !area.is_keyed {
            pages::open(&area.pages);
            self.close_again(&area.pages);
        }
        self.openings += 1;
        keys::ARE_IN_USE.fetch_and(!self.all.is_empty(), Relaxed);
    }

    fn close_again(&mut self, pages: &Range<u64>) {
        for area in self.all.values().filter(|area| area.is_closed) {
            if let Some(both) = overlap(&area.pages, pages).filter(|both| !self.is_lent(both)) {
                area.allow(&both, area.key.access(), &mut self.keyed);
            }
        }
    }

    /// Takes the keys from memory that no closed area needs them on. Returns whether it had any.
    pub fn release_keys(&mut self, bytes: &Range<u64>) -> bool {
        let released = self.keyed.release(bytes);
        released.iter().for_each(|pages| self.close_again(pages));
        self.openings += u64::from(!released.is_empty());
        !released.is_empty()
    }

    fn is_lent(&self, pages: &Range<u64>) -> bool {
        self.lent.iter().any(|lent| overlap(lent, pages).is_some())
    }

    fn keys_in(&self, bytes: &Range<u64>) -> Vec<Key> {
        self.all.keys().filter(|key| overlap(&key.bytes(), bytes).is_some()).copied().collect()
    }

    /// For memory that is gone.
    pub fn forget(&mut self, bytes: &Range<u64>) {
        self.keys_in(bytes).into_iter().for_each(|key| self.remove(key));
        self.release_keys(bytes);
    }

    /// Records a deed, if it can matter to an area.
    pub fn see(&mut self, deed: Deed, bytes: &Range<u64>) {
        let start = self.sightings.len();
        for sighting in self.all.keys().rev().filter_map(|key| key.sighting(deed, bytes)) {
            let is_same = |other: &Sighting| other.bytes == sighting.bytes && other.buffer == sighting.buffer;
            if !self.sightings[start..].iter().any(is_same) {
                self.sightings.push(sighting);
            }
        }
        // The statement has been seen, so a comparison has nothing to add.
        for area in self.all.values_mut().filter(|_| matches!(deed, Deed::Write | Deed::Atomic)) {
            area.copies
                .iter_mut()
                .filter(|(start, copy)| overlap(&(*start..start + copy.len() as u64), bytes).is_some())
                .for_each(|(_, copy)| copy.clear());
        }
    }

    /// Records the bytes that have changed since their copies were taken.
    pub fn compare(&mut self) {
        self.sightings.extend(self.all.values_mut().filter_map(Area::change));
    }

    /// Before work is submitted, since a kernel may reach any of them.
    pub fn open_all(&mut self) {
        for area in self.all.values_mut() {
            area.copies.clear();
            if std::mem::take(&mut area.is_closed) && !area.is_keyed {
                pages::open(&area.pages);
            }
        }
        self.ajar.clear();
        keys::ARE_IN_USE.store(false, Relaxed);
        self.openings += 1;
    }

    /// Whether more can be watched once no work is running.
    pub fn has_use_for_rest(&self, means: Means) -> bool {
        let needs_rest = |area: &Area| !(area.pages.is_empty() || (means.prefers_keys && area.can_be_keyed()));
        self.all.values().any(|area| (means.obstacle.is_none() && needs_rest(area)) || area.can_be_copied())
    }

    /// `unrest` says why work may be running. Then only keys can close, and no copies are taken.
    pub fn close_all(&mut self, means: Means, unrest: Option<Unwatched>) {
        let lent: Vec<_> = self.all.values().map(|area| self.is_lent(&area.pages)).collect();
        for (area, is_lent) in self.all.values_mut().zip(lent).filter(|(area, _)| !area.pages.is_empty()) {
            area.is_keyed = area.can_be_keyed() && (means.prefers_keys || unrest.is_some());
            let why = means.obstacle.or(is_lent.then_some(Unwatched::SystemCall)).or(unrest.filter(|_| !area.is_keyed));
            let why = why.or_else(|| (!area.close(&mut self.keyed)).then_some(Unwatched::System));
            (area.is_closed, area.why, area.opened) = (why.is_none(), why.unwrap_or(Unwatched::SharedPage), 0..0);
            area.is_excused &= area.exposed().next().is_some();
            keys::ARE_IN_USE.fetch_or(area.is_closed && area.is_keyed, Relaxed);
        }
        self.all.values_mut().filter(|_| unrest.is_none()).for_each(Area::take_copies);
    }

    /// Otherwise, steps can add no more than the line of a write that a comparison finds.
    pub fn needs_steps(&self) -> bool {
        let is_source = |area: &Area| !area.key.is_written && area.key.kind == Kind::Heap;
        self.all.values().any(|area| !area.is_excused && !is_source(area) && area.exposed().next().is_some())
    }

    /// Has this thread stepped for all that is exposed and not yet excused, or with none excuses it.
    pub fn cover(&mut self, stepper: Option<u32>) {
        for area in self.all.values_mut().filter(|area| !area.is_excused) {
            match stepper.or(area.stepper) {
                _ if area.exposed().next().is_none() => area.stepper = None,
                None => self.sightings.extend(area.excuse()),
                thread => area.stepper = thread,
            }
        }
    }

    pub fn is_stepping(&self, thread: u32) -> bool {
        self.all.values().any(|area| area.stepper == Some(thread))
    }

    pub fn stop_stepping(&mut self, thread: u32) {
        self.sightings.extend(self.all.values_mut().filter(|area| area.stepper == Some(thread)).flat_map(Area::excuse));
    }

    /// Whether an access would not fault, though it may matter.
    pub fn is_exposed(&self, bytes: &Range<u64>) -> bool {
        self.all.values().flat_map(Area::exposed).any(|part| overlap(&part, bytes).is_some())
    }

    /// Ends the areas in the frames that a thread has left. A function that calls UR keeps nothing below its stack pointer.
    pub fn see_stack(&mut self, thread: u32, sp: u64) {
        let is_left = |key: &&Key| key.kind == Kind::Stack(thread) && key.start < sp;
        for key in Vec::from_iter(self.all.keys().filter(is_left).copied()) {
            self.sightings.extend(key.sighting(Deed::Return, &key.bytes()));
            self.remove(key);
        }
    }

    pub fn is_closed_at(&self, address: u64) -> bool {
        self.all.values().any(|area| area.is_closed && area.pages.contains(&address))
    }

    /// The kernel's own reading ignores keys.
    pub fn peek(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        let pages = pages_around(&(address..address + bytes.len() as u64));
        let closed = self.all.values().filter(|area| area.is_closed && !area.is_keyed && area.key.is_written);
        let opened = Vec::from_iter(closed.filter_map(|area| overlap(&area.pages, &pages)).inspect(pages::open));
        let is_read = !opened.is_empty() && read_bytes(address, bytes);
        opened.iter().for_each(|pages| self.close_again(pages));
        is_read
    }

    /// Opens a page until [`Self::shut`].
    pub fn set_ajar(&mut self, thread: u32, address: u64) {
        let page = pages_around(&(address..address + 1));
        for area in self.all.values().filter(|area| area.is_closed && area.pages.contains(&address)) {
            area.allow(&page, OPEN, &mut self.keyed);
        }
        self.ajar.push((thread, page));
    }

    pub fn shut(&mut self, thread: u32) {
        for (_, page) in Vec::from_iter(self.ajar.extract_if(.., |(own, _)| *own == thread)) {
            self.close_again(&page);
        }
    }

    /// Whether a fault that a key has caused is one of a closed area's, and not due to a key from earlier.
    pub fn is_keyed_at(&self, address: u64) -> bool {
        self.all.values().any(|area| area.is_closed && area.is_keyed && area.pages.contains(&address))
    }

    /// Opens closed pages for good, and records that.
    fn give_way(&mut self, pages: &Range<u64>, writes: bool, why: Unwatched) {
        for area in self.all.values().filter(|area| area.is_closed && (writes || area.key.is_written)) {
            let Some(both) = overlap(&area.pages, pages) else { continue };
            area.allow(&both, if writes { OPEN } else { libc::PROT_READ }, &mut self.keyed);
            self.sightings.extend(area.key.sighting(Deed::Unseen { reads: true, writes, why }, &both));
        }
    }

    /// Opens the page of a fault for good. If the host is going through the area, it opens twice as much as last time.
    pub fn yield_at(&mut self, address: u64, writes: bool) {
        let page = pages_around(&(address..address + 1));
        let Some(area) = self.all.values_mut().rfind(|area| area.is_closed && area.pages.contains(&address)) else {
            return;
        };
        let len = ((area.opened.end - area.opened.start) * 2).clamp(PAGE, LONGEST_OPENED);
        area.opened = match &area.opened {
            last if last.end == page.start => page.start..page.start + len,
            last if last.start == page.end => page.end.saturating_sub(len)..page.end,
            _ => page,
        };
        let pages = area.opened.clone();
        self.give_way(&pages, writes || self.is_lent(&pages), Unwatched::ManyAccesses);
    }

    /// For a system call, until [`Self::take_back`]. The kernel would fail it at a closed page.
    pub fn lend(&mut self, bytes: &Range<u64>, writes: bool) {
        let pages = pages_around(bytes);
        let is_closed =
            self.all.values().any(|area| area.is_closed && area.is_keyed && overlap(&area.pages, &pages).is_some());
        self.give_way(&pages, writes || is_closed || self.is_lent(&pages), Unwatched::SystemCall);
        self.keyed.open(&pages);
        self.lent.push(pages);
    }

    pub fn take_back(&mut self, bytes: &Range<u64>) {
        let pages = pages_around(bytes);
        self.lent.iter().position(|lent| *lent == pages).inspect(|&position| _ = self.lent.swap_remove(position));
    }

    /// Opens the areas in these bytes, and never closes them again.
    pub fn surrender(&mut self, bytes: &Range<u64>, why: Unwatched) {
        self.give_way(&pages_around(bytes), true, why);
        for area in self.all.values_mut().filter(|area| overlap(&area.pages, bytes).is_some()) {
            (area.is_closed, area.pages, area.why) = (false, 0..0, why);
        }
        self.release_keys(bytes);
        self.openings += 1;
    }

    pub fn explain(&mut self, key: Key, why: Unwatched) {
        self.all.get_mut(&key).into_iter().for_each(|area| area.why = why);
    }
}
