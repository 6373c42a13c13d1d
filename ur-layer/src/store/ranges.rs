//! One thread's [records of ranges](ur_trace::format::ranges). Only a new extent takes a lock or allocates.

use super::{recorder::Recorder, writer::Writer};
use crate::sys::{clock, owed, processor, shield::with_files};
use std::sync::atomic::{AtomicU64, Ordering::Release};
use std::{hash::BuildHasher, mem::ManuallyDrop, ptr::null_mut};
use ur_trace::format::extent::{Header, OF_RANGES};
use ur_trace::format::ops::{BLOB, blob};
use ur_trace::format::ranges::{BEGIN, END, NAME, SLOTS, STOP, TIME, Tag, WHOLE};

/// Where the records start: after the op and the length of their blob.
const FIRST: usize = Header::SIZE + 6;
/// The most that is written at once, besides a name: a name's record, a time, and a record with a start.
const MOST_BYTES: usize = 5 + 12 + 12;

#[derive(Clone, Copy)]
pub struct Begun {
    pub ticks: u64,
    /// Counts the stream's extents.
    extent: u32,
}

pub struct RangeStream {
    /// Whose extents these are. The child of a fork has another recorder, and none of its parent's mappings.
    recorder: *const Recorder,
    writer: ManuallyDrop<Writer>,
    /// The current extent, how many came before it, its length and how much of it is used. Its length is 0 if there is none.
    header: *mut Header,
    extent: u32,
    size: usize,
    used: usize,
    /// The last time that was written in it.
    ticks: u64,
    /// For each slot, where in it the tag of its name is, or 0, and the name's length.
    slots: [(u32, u32); SLOTS],
}

impl RangeStream {
    pub const fn new() -> Self {
        let (recorder, writer) = (std::ptr::null(), ManuallyDrop::new(Writer::for_spans(OF_RANGES)));
        Self { recorder, writer, header: null_mut(), extent: 0, size: 0, used: 0, ticks: 0, slots: [(0, 0); SLOTS] }
    }

    /// For the records of one beginning or end. `None` if that is lost.
    #[inline(always)]
    fn make_room(&mut self, recorder: &Recorder, name: &[u8]) -> Option<()> {
        let has_room = std::ptr::eq(self.recorder, recorder) && self.used + MOST_BYTES + name.len() <= self.size;
        if has_room { Some(()) } else { self.refill(recorder, FIRST + MOST_BYTES + name.len()) }
    }

    #[cold]
    #[inline(never)]
    fn refill(&mut self, recorder: &Recorder, bytes: usize) -> Option<()> {
        if !std::ptr::eq(self.recorder, recorder) {
            (self.recorder, self.writer) = (recorder, ManuallyDrop::new(Writer::for_spans(OF_RANGES)));
        }
        (self.size, self.extent, self.ticks, self.slots) = (0, self.extent.wrapping_add(1), 0, [(0, 0); SLOTS]);
        let start = ur_host::monotonic_ns();
        let next = self.writer.is_due().then(|| with_files(|| self.writer.next(&recorder.folder, bytes, 0))?).flatten();
        owed::add(ur_host::monotonic_ns() - start);
        let Some(next) = next else {
            recorder.folder.count_lost_span();
            return None;
        };
        ((self.header, self.size), self.used) = (next, Header::SIZE);
        self.put(&u64::from(BLOB | blob::RANGES).to_le_bytes()[..6]);
        Some(())
    }

    /// This and all that follow come after [`Self::make_room`].
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        // SAFETY: the extent is mapped, and has room.
        unsafe { self.header.cast::<u8>().add(self.used).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.used += bytes.len();
    }

    #[inline(always)]
    fn record(&mut self, op: u16, amount: u16) {
        self.put(&(u32::from(op) | u32::from(amount) << 16).to_le_bytes());
    }

    #[inline(always)]
    fn stamp(&mut self, op: u16, now: u64) {
        let elapsed = u16::try_from(now.wrapping_sub(std::mem::replace(&mut self.ticks, now))).unwrap_or_else(|_| {
            self.record(TIME, 0);
            self.put(&now.to_le_bytes());
            0
        });
        self.record(op, elapsed);
    }

    /// The slot that has this name, which is written if none has.
    #[inline(always)]
    fn slot(&mut self, tag: Tag, name: &[u8]) -> u16 {
        let slot = (rustc_hash::FxBuildHasher.hash_one(name) as usize ^ usize::from(tag.0)) % SLOTS;
        let (at, bytes) = self.slots[slot];
        // SAFETY: a slot's tag and name are in the current extent. For an empty slot this is the header's first byte.
        let known =
            unsafe { std::slice::from_raw_parts(self.header.cast::<u8>().add(at as usize), 1 + bytes as usize) };
        if at == 0 || known[0] != tag.0 || known[1..] != *name {
            self.record(NAME | slot as u16, name.len() as u16);
            self.slots[slot] = (self.used as u32, name.len() as u32);
            self.put(&[tag.0]);
            self.put(name);
        }
        slot as u16
    }

    /// Makes what has been written part of the recording. `start` is that of its range.
    #[inline(always)]
    fn commit(&mut self, start: u64) {
        // SAFETY: the extent is mapped, its header is aligned, and the blob's length is just before its records.
        unsafe {
            processor::prefetch(self.header.cast::<u8>().wrapping_add(self.used + 128));
            if start < (*self.header).earliest {
                (*self.header).earliest = start;
            }
            self.header.byte_add(FIRST - 4).cast::<u32>().write_unaligned((self.used - FIRST) as u32);
            AtomicU64::from_ptr(&raw mut (*self.header).commit).store(2 * self.used as u64, Release);
        }
    }

    #[inline(always)]
    pub fn begin(&mut self, recorder: &Recorder, tag: Tag, name: &[u8]) -> Option<Begun> {
        self.make_room(recorder, name)?;
        // No two ranges of a thread begin at once, since a reader knows them by that.
        let (slot, ticks) = (self.slot(tag, name), clock::now().max(self.ticks + 1));
        self.stamp(BEGIN | slot, ticks);
        self.commit(ticks);
        Some(Begun { ticks, extent: self.extent })
    }

    /// `later` is how many that were recorded since it began are still open.
    #[inline(always)]
    pub fn end(&mut self, recorder: &Recorder, begun: Begun, later: usize, tag: Tag, name: &[u8]) -> Option<()> {
        let now = clock::now().max(begun.ticks);
        self.make_room(recorder, name)?;
        if begun.extent == self.extent {
            self.stamp(END | later as u16, now);
        } else {
            let slot = self.slot(tag, name);
            self.stamp(WHOLE | slot, now);
            self.put(&begun.ticks.to_le_bytes());
        }
        self.commit(begun.ticks);
        Some(())
    }

    /// Ends the detached range that began at these ticks, on any thread.
    #[inline(always)]
    pub fn stop(&mut self, recorder: &Recorder, start: u64) -> Option<()> {
        let now = clock::now();
        self.make_room(recorder, &[])?;
        self.stamp(STOP, now);
        self.put(&start.to_le_bytes());
        self.commit(start);
        Some(())
    }
}

impl Drop for RangeStream {
    fn drop(&mut self) {
        with_files(|| {
            let recorder = Recorder::existing().filter(|&recorder| std::ptr::eq(self.recorder, recorder))?;
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::take(&mut self.writer) }.rest(&recorder.folder);
            Some(())
        });
    }
}
