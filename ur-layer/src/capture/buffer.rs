//! A thread's place in its current extent.
//!
//! A buffer is *claimed* while an entry or an exit is written to it. A signal handler that finds it so takes the
//! thread's next buffer, which has extents of its own.

use crate::store::{Recorder, Writer};
use crate::sys::shield::{guarded, with_files};
use crate::sys::{fork, owed, own_work, processor, signals};
use std::cell::Cell;
use std::sync::atomic::{
    AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::Release, Ordering::SeqCst, compiler_fence,
};
use std::{mem::ManuallyDrop, ptr::null_mut, sync::OnceLock};
use ur_trace::format::extent::Header;
use ur_trace::format::ops::{self, blob};

// `HISTORY`, the number of words that a thread remembers. At first it is what the generated wrappers need.
include!(concat!(env!("OUT_DIR"), "/history.rs"));

/// To be called before any call is recorded.
pub fn set_history(words: usize) {
    HISTORY.store(words, Relaxed);
}

/// Each claim adds this to a buffer's place. No address is as high, so a claimed buffer never seems to have room.
const CLAIM: usize = 1 << 57;

/// Of a [`blob::OWN_TIME`].
const OWN_TIME_BYTES: usize = 6 + 16;

/// One for the thread, and the rest for signal handlers inside one another. They share a page that the child of a fork
/// gets as zeros, so that it has no extent even if it ran no fork handlers.
type Buffers = [ThreadBuffer; 8];
const _: () = assert!(size_of::<Buffers>() <= fork::PAGE);

/// One cache line. All zeros are a buffer that has not been used.
#[repr(C, align(64))]
pub struct ThreadBuffer {
    /// Where the next op goes, plus a [`CLAIM`] for each claim.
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
    /// From a box, or null.
    owned: Cell<*mut Owned>,
}

struct Owned {
    writer: Writer,
    history: Vec<u64>,
    /// The words of the current list that are past its history.
    spilled: Vec<u64>,
}

thread_local! {
    static BUFFERS: Cell<Option<&'static Buffers>> = const { Cell::new(None) };
    /// It is always claimed, so the calls that are given it are counted as lost.
    static NOWHERE: ThreadBuffer = const { ThreadBuffer::claimed() };
}

/// Bytes for an entry or exit whose remembered words all change: a time, the op, and 10 bytes a word.
pub const fn room((start, end): (usize, usize)) -> usize {
    16 + 10 * (end - start)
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
    const fn claimed() -> Self {
        Self {
            at: Cell::new(std::ptr::without_provenance_mut(CLAIM)),
            end: Cell::new(null_mut()),
            header: Cell::new(null_mut()),
            history: Cell::new(null_mut()),
            ticks: Cell::new(0),
            calls: Cell::new(0),
            links: Cell::new(0),
            owned: Cell::new(null_mut()),
        }
    }

    #[inline(always)]
    pub fn current() -> &'static Self {
        let mut buffer = processor::thread_word().cast::<Self>();
        if !own_work::is_address(buffer.cast()) {
            buffer = Self::look_up();
        }
        // SAFETY: it lives until the thread exits, and is not `Sync`, so the reference cannot leave the thread.
        unsafe { &*buffer }
    }

    #[cold]
    #[inline(never)]
    extern "C" fn look_up() -> *const Self {
        let buffers = || BUFFERS.get().or_else(|| with_files(|| BUFFERS.get().or_else(map_buffers))?);
        let Some([first, ..]) = (!own_work::is_on()).then(buffers).flatten() else {
            return NOWHERE.with(std::ptr::from_ref);
        };
        // SAFETY: it is this thread's buffer.
        unsafe { processor::set_thread_word(std::ptr::from_ref(first).cast()) };
        first
    }

    /// The one whose history has this word.
    pub(super) fn with_history(word: *mut u64) -> &'static Self {
        let has_it = |buffer: &&Self| word.addr().wrapping_sub(buffer.history().addr()) <= 8 * HISTORY.load(Relaxed);
        BUFFERS.get().into_iter().flatten().find(has_it).expect("words are begun in a buffer of this thread")
    }

    /// For the holder of the claim. Nothing that `use_it` does may record a call.
    fn owned<T>(&self, use_it: impl FnOnce(&mut Owned) -> T) -> T {
        if self.owned.get().is_null() {
            let owned = Owned { writer: Writer::new(), history: Vec::new(), spilled: Vec::new() };
            self.owned.set(Box::into_raw(Box::new(owned)));
        }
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

    /// Claims this buffer, or else a later one of the thread, with room for this many bytes. Returns it and its place.
    /// If none can be had, an entry counts as a lost call.
    #[inline(always)]
    pub(super) fn claim(&self, bytes: usize, entry: bool) -> Option<(&Self, *mut u8)> {
        let at = processor::fetch_add(&self.at, CLAIM);
        if at.addr() + bytes <= self.end.get().addr() {
            return Some((self, at));
        }
        self.make_room(bytes, entry).map(|buffer| (buffer, buffer.place()))
    }

    #[cold]
    #[inline(never)]
    fn make_room(&self, bytes: usize, entry: bool) -> Option<&Self> {
        fork::notice();
        if self.at.get().addr() / CLAIM > 1 {
            self.at.set(self.at.get().wrapping_sub(CLAIM));
            let mut later = BUFFERS.get().into_iter().flatten().skip_while(|buffer| !std::ptr::eq(*buffer, self));
            if let Some(next) = later.nth(1) {
                return next.claim(bytes, entry).map(|(buffer, _)| buffer);
            }
        } else if self.refill(bytes) {
            return Some(self);
        } else {
            self.calls.set(self.calls.get() + u64::from(entry));
            self.release(null_mut());
        }
        if entry && !Recorder::is_off() {
            Recorder::count_lost_call();
        }
        None
    }

    /// For the holder of the claim: where the next op goes, as of the last [`Self::hold`] or blob.
    #[inline(always)]
    pub(super) fn place(&self) -> *mut u8 {
        self.at.get().map_addr(|at| at % CLAIM)
    }

    /// Moves on to `at`, and keeps the claim.
    #[inline(always)]
    pub(super) fn hold(&self, at: *mut u8) {
        self.at.set(at.wrapping_add(CLAIM));
    }

    /// Moves on to `at`, and ends the claim.
    #[inline(always)]
    pub(super) fn release(&self, at: *mut u8) {
        compiler_fence(SeqCst);
        self.at.set(at);
    }

    #[cold]
    #[inline(never)]
    fn refill(&self, bytes: usize) -> bool {
        self.hold(null_mut());
        self.end.set(null_mut());
        let next = |owned: &mut Owned| {
            let (start, room) = (ur_host::monotonic_ns(), bytes + OWN_TIME_BYTES);
            let (header, len) = owned.writer.next(&Recorder::get()?.folder, room, self.calls.get())?;
            owned.history.clear();
            owned.history.resize(HISTORY.load(Relaxed), 0);
            self.history.set(owned.history.as_mut_ptr());
            self.header.set(header);
            self.hold(header.cast::<u8>().wrapping_add(Header::SIZE));
            self.end.set(header.cast::<u8>().wrapping_add(len));
            self.ticks.set(0);
            Some(start)
        };
        let is_due = self.owned.get().is_null() || self.owned(|owned| owned.writer.is_due());
        let Some(start) = (is_due && !Recorder::is_off()).then(|| with_files(|| self.owned(next))?).flatten() else {
            return false;
        };
        owed::add(ur_host::monotonic_ns() - start);
        self.own_time(0);
        true
    }

    /// For the holder of the claim.
    fn own_time(&self, inside: u64) {
        self.blob(blob::OWN_TIME, &[&inside.to_le_bytes(), &owed::take().to_le_bytes()]);
    }

    /// Writes it with all that is [`owed`]. A thread that has recorded nothing goes on owing.
    #[cold]
    pub(super) fn write_own_time(inside: u64) {
        let first = BUFFERS.get().map(|[first, ..]| first).filter(|first| first.last_call().is_some());
        if let Some((buffer, _)) = first.and_then(|first| first.claim(OWN_TIME_BYTES, false)) {
            buffer.own_time(inside);
            buffer.release(buffer.place());
        }
    }

    /// Adds a blob to the entry or exit that this thread has recorded last.
    #[cold]
    pub fn add_to_last(kind: u16, bytes: &[u8]) {
        let first = BUFFERS.get().map(|[first, ..]| first).filter(|first| first.last_call().is_some());
        if let Some((buffer, _)) = first.and_then(|first| first.claim(6 + bytes.len(), false)) {
            buffer.blob(kind, &[bytes]);
            buffer.release(buffer.place());
        }
    }

    /// Writes an entry or exit, and returns where its words go.
    ///
    /// # Safety
    /// It is claimed, with room at `at`.
    #[inline(always)]
    pub unsafe fn stamp(&self, mut at: *mut u8, op: u16, now: u64) -> *mut u8 {
        let mut elapsed = now.wrapping_sub(self.ticks.replace(now));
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
        let commit = 2 * (at.addr() - header.addr()) as u64 + u64::from(torn);
        // SAFETY: the header is mapped and aligned, and only other processes read it.
        unsafe { AtomicU64::from_ptr(&raw mut (*header).commit) }.store(commit, Release);
        // The program's pointers are followed after this, and the compiler must not load through them any sooner.
        if torn {
            compiler_fence(SeqCst);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn spill(history: *mut u64, words: impl Iterator<Item = u64>) {
        Self::with_history(history).owned(|owned| owned.spilled.extend(words));
    }

    /// Writes them at `at`, and returns where they end.
    #[cold]
    pub(super) fn write_spilled(&self, at: *mut u8, first: usize) -> *mut u8 {
        self.hold(at);
        let mut spilled = self.owned(|owned| std::mem::take(&mut owned.spilled));
        self.blob(blob::MORE, &[&first.to_le_bytes(), bytemuck::cast_slice(&spilled)]);
        spilled.clear();
        spilled.shrink_to(4096);
        self.owned(|owned| owned.spilled = spilled);
        self.place()
    }

    /// Adds `parts`, joined, to the last entry or exit. Its claim must not have ended.
    pub fn blob(&self, kind: u16, parts: &[&[u8]]) {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        if self.place().addr() + 6 + len <= self.end.get().addr() || self.refill(6 + len) {
            // SAFETY: there is room.
            unsafe {
                let mut at = put(put(self.place(), ops::BLOB | kind), len as u32);
                for part in parts {
                    at.copy_from_nonoverlapping(part.as_ptr(), part.len());
                    at = at.add(part.len());
                }
                self.commit(at, false);
                self.hold(at);
            }
        }
    }

    /// In the child of a fork, where the parent's extents are not mapped. Since Linux 4.14 the kernel has done it.
    pub fn start_afresh() {
        if let Some(buffers) = BUFFERS.get() {
            // SAFETY: they are all cells, and zeros are valid.
            unsafe { std::ptr::from_ref(buffers).cast_mut().write_bytes(0, 1) };
        }
    }
}

fn map_buffers() -> Option<&'static Buffers> {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the page is new and has zeros, which are valid buffers.
    unsafe {
        let page =
            Some(libc::mmap(null_mut(), fork::PAGE, access, kind, -1, 0)).filter(|&page| page != libc::MAP_FAILED)?;
        fork::wipe_in_children(page.cast());
        BUFFERS.set(page.cast::<Buffers>().as_ref());
    }
    unmap_at_thread_exit();
    let buffers @ [first, ..] = BUFFERS.get()?;
    if let Some((_, writer, calls)) = RESTING.take().filter(|(pid, ..)| *pid == std::process::id()) {
        first.owned(|owned| owned.writer = ManuallyDrop::into_inner(writer));
        first.calls.set(calls);
    }
    Some(buffers)
}

thread_local! {
    /// The process, the writer and the count of calls that the first buffer had when it was unmapped. Calls from later
    /// destructors go on in the same stream. It has no destructor itself, so they still find it.
    static RESTING: Cell<Option<(u32, ManuallyDrop<Writer>, u64)>> = const { Cell::new(None) };
}

/// A later call from the same thread maps new buffers and asks again, and glibc then calls us again.
fn unmap_at_thread_exit() {
    extern "C" fn release(_: *mut libc::c_void) {
        let Some(buffers) = BUFFERS.get() else { return };
        let forget = || {
            BUFFERS.set(None);
            // SAFETY: null is no address.
            unsafe { processor::set_thread_word(std::ptr::null()) };
        };
        let unmap = || {
            for (level, buffer) in buffers.iter().enumerate().filter(|(_, buffer)| !buffer.owned.get().is_null()) {
                // SAFETY: it came from a box, and its buffer is not used again.
                let mut writer = unsafe { Box::from_raw(buffer.owned.get()) }.writer;
                if let Some(recorder) = Recorder::existing() {
                    writer.rest(&recorder.folder);
                }
                if level == 0 {
                    RESTING.set(Some((std::process::id(), ManuallyDrop::new(writer), buffer.calls.get())));
                }
            }
            // SAFETY: no call is in progress.
            unsafe { libc::munmap(std::ptr::from_ref(buffers).cast_mut().cast(), fork::PAGE) };
        };
        signals::holding_back(signals::deferrable(), |_| {
            forget();
            guarded(unmap);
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
