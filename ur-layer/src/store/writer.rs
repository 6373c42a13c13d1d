//! Gives a thread one extent after another.

use super::{folder::ProcessFolder, ring::Extent};
use crate::sys::{clock, mapping::Mapping};
use std::sync::atomic::{Ordering, fence};
use std::{fs, io, path::PathBuf};
use ur_trace::format::RAW;
use ur_trace::format::extent::{self, Header, IN_RING, MAGIC, TICKS_ARE_NS};

/// Extents start small, for short threads, and double up to where their cost per byte stops falling.
const SMALLEST: usize = 16 << 10;
const LARGEST: usize = 512 << 10;
/// How long a thread goes without an extent, after it failed to get one, before it tries again.
const RETRY_NS: u64 = 20_000_000;

pub struct Writer {
    /// Its number and birth, once it has recorded.
    thread: Option<(u32, u64)>,
    number: u64,
    len: usize,
    current: Option<Extent>,
    failed_at: Option<u64>,
    /// Of each of its extents.
    flags: u32,
}

impl Writer {
    pub const fn new() -> Self {
        Self { thread: None, number: 0, len: SMALLEST, current: None, failed_at: None, flags: 0 }
    }

    /// Several may write to the stream of spans, each with extents of its own.
    pub const fn for_spans(flags: u32) -> Self {
        Self { thread: Some((extent::SPANS, 0)), number: 0, len: SMALLEST, current: None, failed_at: None, flags }
    }

    pub fn is_due(&self) -> bool {
        self.failed_at.is_none_or(|at| ur_host::monotonic_ns() > at + RETRY_NS)
    }

    /// Lets go of the current extent.
    pub fn rest(&mut self, folder: &ProcessFolder) {
        self.len = SMALLEST;
        self.retire(folder);
    }

    fn retire(&mut self, folder: &ProcessFolder) {
        if let (Some(extent), Some(ring)) = (self.current.take(), &folder.ring) {
            ring.lock().unwrap().full.push_back(extent);
        }
    }

    /// A new extent with `room` bytes to spare, and its length. `calls` is how many the thread has begun.
    pub fn next(&mut self, folder: &ProcessFolder, room: usize, calls: u64) -> Option<(*mut Header, usize)> {
        self.retire(folder);
        let (schema, opened) = (folder.schema(), clock::pair());
        let (thread, born) =
            *self.thread.get_or_insert_with(|| (folder.threads.fetch_add(1, Ordering::Relaxed), opened.ticks));
        // A failure uses a number up too, so that the reader sees the gap.
        let number = match thread {
            extent::SPANS => folder.span_extents.fetch_add(1, Ordering::Relaxed),
            _ => self.number,
        };
        self.number += 1;
        let path = folder.live.join(format!("{thread}-{number}.{RAW}"));
        let extent = self.allocate(folder, path, room).inspect_err(|error| folder.complain(error));
        self.failed_at = extent.is_err().then(ur_host::monotonic_ns);
        let mapping = &self.current.insert(extent.ok()?).mapping;
        // An extent that a ring reuses needs it too, since the kernel protects each page that it has written to disk.
        mapping.populate();

        let mut header = Header {
            magic: MAGIC,
            schema,
            thread,
            number,
            calls,
            born,
            earliest: opened.ticks,
            opened,
            ..Header::default()
        };
        header.flags = self.flags
            | if folder.ring.is_some() { IN_RING } else { 0 }
            | if clock::uses_cycles() { 0 } else { TICKS_ARE_NS };
        let place = mapping.start().cast::<Header>();
        // SAFETY: the name has the 16 bytes that the kernel writes, and the mapping has room for a header.
        unsafe {
            header.tid = ur_host::tid();
            libc::prctl(libc::PR_GET_NAME, header.thread_name.as_mut_ptr());
            // A reused extent is empty before it changes hands, and a reader never trusts half a header.
            (&raw mut (*place).commit).write_volatile(0);
            fence(Ordering::SeqCst);
            place.write_volatile(header);
            fence(Ordering::SeqCst);
            (&raw mut (*place).commit).write_volatile(2 * Header::SIZE as u64);
        }
        Some((place, mapping.size()))
    }

    fn allocate(&mut self, folder: &ProcessFolder, path: PathBuf, room: usize) -> io::Result<Extent> {
        let len = self.len.max((Header::SIZE + room).next_multiple_of(SMALLEST));
        if len > extent::MAX_SIZE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut ring = folder.ring.as_ref().map(|ring| ring.lock().unwrap());
        let largest = ring.as_ref().map_or(LARGEST, |ring| (1 << (ring.size / 16).ilog2()).clamp(SMALLEST, LARGEST));
        self.len = largest.min(2 * self.len);
        let mut unfit = Vec::new();
        let reused = ring.as_mut().and_then(|ring| ring.make_room(len, &mut unfit));
        // Removing a file is slow, and other threads must not wait for it.
        drop(ring);
        unfit.into_iter().for_each(|extent| _ = fs::remove_file(extent.path));
        if let Some(reused) = reused {
            return Ok(reused);
        }
        let mapping = Mapping::create(&path, len).or_else(|error| {
            // A small one may still fit on the disk, or under a limit on the size of files.
            self.len = SMALLEST;
            if len > SMALLEST && Header::SIZE + room <= SMALLEST {
                Mapping::create(&path, SMALLEST)
            } else {
                Err(error)
            }
        });
        if let Some(ring) = &folder.ring {
            ring.lock().unwrap().allocated -= len - mapping.as_ref().map_or(0, |mapping| mapping.size());
        }
        Ok(Extent { mapping: mapping?, path })
    }
}
