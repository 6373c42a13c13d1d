//! One stretch of the host's memory that unfinished work may use.

use super::keys::{self, Keyed};
use super::pages::{open, overlap, protect};
use crate::sys::readable::read_bytes;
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
    /// While it is closed, that is by a key.
    pub is_keyed: bool,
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
        Self {
            key,
            pages,
            users: 0,
            is_closed: false,
            is_keyed: false,
            why,
            stepper: None,
            is_excused: false,
            copies,
            opened: 0..0,
        }
    }

    /// Its bytes that are in no closed page.
    pub fn exposed(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let Key { start, end, .. } = self.key;
        let parts = if self.is_closed { [start..self.pages.start, self.pages.end..end] } else { [start..end, 0..0] };
        parts.into_iter().filter(|part| !part.is_empty())
    }

    pub fn close(&self, keyed: &mut Keyed) -> bool {
        if self.is_keyed {
            return keyed.close(&self.pages, self.key.access());
        }
        let is_closed = protect(&self.pages, self.key.access());
        if !is_closed {
            open(&self.pages);
        }
        is_closed
    }

    /// Leaves the host so much access to some of its pages, while it is closed.
    pub fn allow(&self, pages: &Range<u64>, access: libc::c_int, keyed: &mut Keyed) {
        if self.is_keyed {
            keyed.set(pages, access)
        } else {
            protect(pages, access)
        };
    }

    pub fn can_be_keyed(&self) -> bool {
        self.key.kind == Kind::Usm && keys::exist()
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
