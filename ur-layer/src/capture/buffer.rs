//! A thread's place in its current extent.

use crate::store::{Recorder, Writer};
use crate::sys::processor;
use crate::sys::shield::{guarded, with_files};
use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::{AtomicU64, Ordering::Release};
use std::{mem::ManuallyDrop, ops::Range, ptr::null_mut, sync::OnceLock};
use ur_trace::format::extent::Header;
use ur_trace::format::ops::{self, blob};

// `HISTORY`, the number of words that a thread remembers.
include!(concat!(env!("OUT_DIR"), "/history.rs"));

/// It has no destructor, so calls from other TLS destructors still find it. What a call uses is in one cache line.
#[repr(C, align(64))]
pub struct ThreadBuffer {
    at: Cell<*mut u8>,
    /// Null while there is no extent.
    end: Cell<*mut u8>,
    header: Cell<*mut Header>,
    history: Cell<*mut u64>,
    /// The last time written.
    ticks: Cell<u64>,
    calls: Cell<u64>,
    /// How deep in a `pNext` chain capture is.
    pub(super) links: Cell<u32>,
    owned: UnsafeCell<ManuallyDrop<Owned>>,
}

struct Owned {
    writer: Writer,
    history: Vec<u64>,
    /// The words of the current list that are past its history.
    spilled: Vec<u64>,
}

thread_local! {
    static BUFFER: ThreadBuffer = const { ThreadBuffer::new() };
}

/// Bytes for an entry or exit whose remembered words all change: a time, the op, and 10 bytes a word.
pub const fn room(history: Range<usize>) -> usize {
    16 + 10 * (history.end - history.start)
}

/// # Safety
/// There is room for a `T` at `at`.
#[inline(always)]
pub unsafe fn put<T>(at: *mut u8, value: T) -> *mut u8 {
    // SAFETY: as for the caller.
    unsafe {
        at.cast::<T>().write_unaligned(value);
        at.add(size_of::<T>())
    }
}

/// Moves the branch that calls it out of the straight path.
#[cold]
#[inline(always)]
fn rarely() {}

impl ThreadBuffer {
    const fn new() -> Self {
        let owned = Owned { writer: Writer::new(), history: Vec::new(), spilled: Vec::new() };
        Self {
            at: Cell::new(null_mut()),
            end: Cell::new(null_mut()),
            header: Cell::new(null_mut()),
            history: Cell::new(null_mut()),
            ticks: Cell::new(0),
            calls: Cell::new(0),
            links: Cell::new(0),
            owned: UnsafeCell::new(ManuallyDrop::new(owned)),
        }
    }

    #[inline(always)]
    pub fn current() -> &'static Self {
        let mut buffer = processor::thread_word().cast::<Self>();
        if buffer.is_null() {
            buffer = Self::look_up();
        }
        // SAFETY: it lives as long as the thread, and is not `Sync`, so the reference cannot leave the thread.
        unsafe { &*buffer }
    }

    #[cold]
    #[inline(never)]
    extern "C" fn look_up() -> *const Self {
        let buffer = BUFFER.with(std::ptr::from_ref);
        // SAFETY: `current` is the one user.
        unsafe { processor::set_thread_word(buffer.cast()) };
        buffer
    }

    /// Nothing that `use_it` does may record a call.
    fn owned<T>(&self, use_it: impl FnOnce(&mut Owned) -> T) -> T {
        // SAFETY: only this thread can reach it, and the calls to this function do not nest.
        use_it(unsafe { &mut *self.owned.get() })
    }

    #[inline(always)]
    pub fn count_call(&self) {
        self.calls.set(self.calls.get() + 1);
    }

    /// The number of this thread, and of the call that it began last, unless that one was lost.
    #[inline]
    pub fn last_call(&self) -> Option<(u32, u64)> {
        // SAFETY: while there is an extent, its header is mapped.
        (!self.end.get().is_null()).then(|| (unsafe { (*self.header.get()).thread }, self.calls.get()))
    }

    /// Whether there is room for this many bytes. If not, an entry counts as a lost call.
    #[inline(always)]
    pub fn reserve(&self, bytes: usize, entry: bool) -> bool {
        self.at.get().addr() + bytes <= self.end.get().addr() || self.refill(bytes, entry)
    }

    #[cold]
    #[inline(never)]
    fn refill(&self, bytes: usize, entry: bool) -> bool {
        self.forget_extent();
        let next = |owned: &mut Owned| {
            let folder = &Recorder::get()?.folder;
            let extent = match owned.writer.is_due() {
                true => with_files(|| owned.writer.next(folder, bytes, self.calls.get())).flatten(),
                false => None,
            };
            let Some((header, len)) = extent else {
                folder.count_lost(entry.into());
                return None;
            };
            if owned.history.is_empty() {
                release_at_thread_exit();
            }
            owned.history.clear();
            owned.history.resize(HISTORY, 0);
            self.history.set(owned.history.as_mut_ptr());
            self.header.set(header);
            self.at.set(header.cast::<u8>().wrapping_add(Header::SIZE));
            self.end.set(header.cast::<u8>().wrapping_add(len));
            self.ticks.set(0);
            Some(())
        };
        guarded(|| self.owned(next)).flatten().is_some()
    }

    fn forget_extent(&self) {
        self.at.set(null_mut());
        self.end.set(null_mut());
    }

    /// Writes an entry or exit, and returns where its words go.
    ///
    /// # Safety
    /// Room is reserved.
    #[inline(always)]
    pub unsafe fn stamp(&self, op: u16, now: u64) -> *mut u8 {
        let (mut at, mut elapsed) = (self.at.get(), now.wrapping_sub(self.ticks.replace(now)));
        // SAFETY: as for the caller.
        unsafe {
            if elapsed > u16::MAX.into() {
                rarely();
                (at, elapsed) = (put(put(at, ops::TIME), now), 0);
            }
            // The next atomic instruction would wait for a store that misses the cache.
            processor::prefetch(at.wrapping_add(128));
            put(at, u32::from(op) | (elapsed as u32) << 16)
        }
    }

    /// Where the thread remembers the words of each function's last call.
    #[inline(always)]
    pub(super) fn history(&self) -> *mut u64 {
        self.history.get()
    }

    /// Makes everything before `at` part of the recording, whatever happens to the process next.
    ///
    /// # Safety
    /// `at` is in the current extent.
    #[inline(always)]
    pub unsafe fn commit(&self, at: *mut u8, torn: bool) {
        let header = self.header.get();
        self.at.set(at);
        let commit = 2 * (at.addr() - header.addr()) as u64 + u64::from(torn);
        // SAFETY: the header is mapped and aligned, and only other processes read it.
        unsafe { AtomicU64::from_ptr(&raw mut (*header).commit) }.store(commit, Release);
        // The program's pointers are followed after this, and the compiler must not load through them any sooner.
        if torn {
            std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn spill(word: u64) {
        Self::current().owned(|owned| owned.spilled.push(word));
    }

    #[cold]
    pub(super) fn write_spilled(&self, first: usize) {
        let mut spilled = self.owned(|owned| std::mem::take(&mut owned.spilled));
        self.blob(blob::MORE, &[&first.to_le_bytes(), bytemuck::cast_slice(&spilled)]);
        spilled.clear();
        spilled.shrink_to(4096);
        self.owned(|owned| owned.spilled = spilled);
    }

    /// Adds `parts`, joined, to the last entry or exit.
    pub fn blob(&self, kind: u16, parts: &[&[u8]]) {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        if self.reserve(6 + len, false) {
            // SAFETY: there is room.
            unsafe {
                let mut at = put(put(self.at.get(), ops::BLOB | kind), len as u32);
                for part in parts {
                    at.copy_from_nonoverlapping(part.as_ptr(), part.len());
                    at = at.add(part.len());
                }
                self.commit(at, false);
            }
        }
    }

    /// In the child of a fork, where the parent's extents are not mapped.
    pub fn start_afresh(&self) {
        self.forget_extent();
        self.calls.set(0);
        self.owned(|owned| std::mem::forget(std::mem::replace(&mut owned.writer, Writer::new())));
    }
}

/// A later call from the same thread opens a new extent and asks again, and glibc then calls us again.
fn release_at_thread_exit() {
    extern "C" fn release(_: *mut libc::c_void) {
        let buffer = ThreadBuffer::current();
        buffer.forget_extent();
        guarded(|| {
            buffer.owned(|owned| {
                if let Some(recorder) = Recorder::existing() {
                    owned.writer.rest(&recorder.folder);
                }
                (owned.history, owned.spilled) = (Vec::new(), Vec::new());
            })
        });
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: plain calls, with a destructor that ignores the value.
        (unsafe { libc::pthread_key_create(&mut key, Some(release)) } == 0).then_some(key)
    };
    if let Some(key) = *KEY.get_or_init(create) {
        // SAFETY: as above.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
}
