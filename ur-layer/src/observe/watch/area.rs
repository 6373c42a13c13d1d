//! One stretch of the host's memory that unfinished work may use.

use crate::sys::readable::{PAGE, read_bytes};
use std::ops::Range;
use ur_trace::format::watch::{Deed, Unwatched};

/// Of one copy of bytes that are not closed.
const LARGEST_COPY: u64 = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Usm,
    Heap,
    /// Of the thread that has this id.
    Stack(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// Otherwise the work only reads it. The layer takes a kernel to write all that it is given.
    pub is_written: bool,
    pub start: u64,
    pub end: u64,
    pub kind: Kind,
    /// The handle of the buffer whose host memory it is.
    pub buffer: Option<u64>,
}

/// What is to be recorded, once no lock is held.
pub struct Sighting {
    pub deed: Deed,
    pub bytes: Range<u64>,
    pub buffer: Option<(u64, u64)>,
}

pub struct Area {
    pub key: Key,
    /// Those that may be closed. They hold nothing else that the program or a driver needs.
    pub pages: Range<u64>,
    /// How many unfinished tasks have it.
    pub users: u32,
    pub is_closed: bool,
    /// Why its other bytes are not closed.
    pub why: Unwatched,
    /// The thread that is being stepped for those.
    pub stepper: Option<u32>,
    /// They have been recorded as unseen.
    pub is_excused: bool,
    /// What they held, by their addresses.
    pub copies: Vec<(u64, Vec<u8>)>,
    /// The pages that the last fault has opened.
    pub opened: Range<u64>,
}

pub fn overlap(left: &Range<u64>, right: &Range<u64>) -> Option<Range<u64>> {
    Some(left.start.max(right.start)..left.end.min(right.end)).filter(|both| !both.is_empty())
}

/// The pages that hold any of the bytes.
pub fn pages_around(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PAGE * PAGE..bytes.end.saturating_add(PAGE - 1) / PAGE * PAGE
}

/// The pages that hold nothing else.
pub fn pages_within(bytes: &Range<u64>) -> Range<u64> {
    Some(bytes.start.next_multiple_of(PAGE)..bytes.end / PAGE * PAGE).filter(|pages| !pages.is_empty()).unwrap_or(0..0)
}

pub fn protect(pages: &Range<u64>, access: libc::c_int) -> bool {
    // SAFETY: the handler of faults opens them again for whoever needs them.
    unsafe { libc::mprotect(pages.start as _, (pages.end - pages.start) as usize, access) == 0 }
}

pub fn open(pages: &Range<u64>) {
    protect(pages, libc::PROT_READ | libc::PROT_WRITE);
}

impl Key {
    pub fn bytes(&self) -> Range<u64> {
        self.start..self.end
    }

    /// What is left of the host's access while it is closed.
    pub fn access(&self) -> libc::c_int {
        if self.is_written { libc::PROT_NONE } else { libc::PROT_READ }
    }

    /// `None` if the deed cannot matter to it.
    pub fn sighting(&self, deed: Deed, bytes: &Range<u64>) -> Option<Sighting> {
        let only_reads = matches!(deed, Deed::Read | Deed::WideRead | Deed::Unseen { writes: false, .. });
        let is_ignored = self.buffer.is_some() && matches!(deed, Deed::Unseen { .. });
        let own = overlap(&self.bytes(), bytes).filter(|_| (self.is_written || !only_reads) && !is_ignored)?;
        // A wide read is judged by its ends, so it stays whole.
        let bytes =
            if deed == Deed::WideRead && self.kind != Kind::Usm && self.buffer.is_none() { bytes.clone() } else { own };
        Some(Sighting { deed, buffer: self.buffer.map(|handle| (handle, bytes.start - self.start)), bytes })
    }
}

impl Area {
    pub fn new(key: Key, pages: Range<u64>) -> Self {
        let (why, copies) = (Unwatched::SharedPage, Vec::new());
        Self { key, pages, users: 0, is_closed: false, why, stepper: None, is_excused: false, copies, opened: 0..0 }
    }

    /// Its bytes that are in no closed page.
    pub fn exposed(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let Key { start, end, .. } = self.key;
        let parts = if self.is_closed { [start..self.pages.start, self.pages.end..end] } else { [start..end, 0..0] };
        parts.into_iter().filter(|part| !part.is_empty())
    }

    /// To read shared USM would move it.
    pub fn can_be_copied(&self) -> bool {
        self.key.kind != Kind::Usm && self.exposed().all(|part| part.end - part.start <= LARGEST_COPY)
    }

    /// No work may be running.
    pub fn take_copies(&mut self) {
        let copy = |part: Range<u64>| {
            let mut bytes = vec![0; (part.end - part.start) as usize];
            read_bytes(part.start, &mut bytes).then_some((part.start, bytes))
        };
        self.copies = self.exposed().filter(|_| self.can_be_copied()).filter_map(copy).collect();
    }

    /// Each change is seen once.
    pub fn change(&mut self) -> Option<Sighting> {
        let changed = self.copies.iter().find_map(|(start, before)| {
            let mut now = vec![0; before.len()];
            read_bytes(*start, &mut now).then_some(())?;
            let first = start + before.iter().zip(&now).position(|(before, now)| before != now)? as u64;
            Some(first..first + 1)
        })?;
        self.take_copies();
        self.key.sighting(Deed::Changed, &changed)
    }

    /// Gives up on its exposed bytes.
    pub fn excuse(&mut self) -> impl Iterator<Item = Sighting> + use<> {
        let is_new = !std::mem::replace(&mut self.is_excused, true);
        let (key, deed) = (self.key, Deed::Unseen { reads: true, writes: self.copies.is_empty(), why: self.why });
        self.stepper = None;
        self.exposed().filter(move |_| is_new).filter_map(move |part| key.sighting(deed, &part))
    }
}
