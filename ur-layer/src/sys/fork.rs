//! Notices that this process is the child of `_Fork` or of a bare `clone`, which run no fork handlers. The kernel gives
//! any child zeros in place of the pages that are marked for it.

use super::signals;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::*};
use std::{cell::Cell, sync::OnceLock};

pub const PAGE: usize = 4096;

const WIPED: u8 = 0;
const STARTING_AFRESH: u8 = 1;
const SETTLED: u8 = 2;

#[repr(align(4096))]
struct Page(AtomicU8);

/// It starts as zeros, so it is in anonymous memory, which is the only kind that can be wiped.
static MARK: Page = Page(AtomicU8::new(WIPED));
static IN_CHILD: OnceLock<fn()> = OnceLock::new();
/// It is higher in a child than in its parent.
static GENERATION: AtomicU32 = AtomicU32::new(1);

/// Before Linux 4.14 this does nothing.
///
/// # Safety
/// It is a whole page of anonymous memory, whose users can take its turning to zeros.
pub unsafe fn wipe_in_children(page: *const ()) {
    // SAFETY: as for the caller.
    unsafe { libc::madvise(page.cast_mut().cast(), PAGE, libc::MADV_WIPEONFORK) };
}

/// From now on [`notice`] runs `in_child`, once, in a child that has not been [settled](settle).
pub fn watch(in_child: fn()) {
    settle();
    _ = IN_CHILD.set(in_child);
    // SAFETY: the mark fills its page.
    unsafe { wipe_in_children((&raw const MARK).cast()) };
}

/// Says that all state is this process's own.
pub fn settle() {
    GENERATION.fetch_add(1, Relaxed);
    MARK.0.store(SETTLED, Release);
}

/// To be called before any use of state that a child must not share with its parent.
#[inline]
pub fn notice() {
    if MARK.0.load(Acquire) != SETTLED {
        start_afresh();
    }
}

/// The kernel's id of this thread, with one system call for each thread of each process.
pub fn tid() -> u32 {
    thread_local!(static KNOWN: Cell<(u32, u32)> = const { Cell::new((0, 0)) });
    let generation = GENERATION.load(Relaxed);
    if KNOWN.get().0 != generation {
        KNOWN.set((generation, ur_host::tid()));
    }
    KNOWN.get().1
}

#[cold]
fn start_afresh() {
    let Some(in_child) = IN_CHILD.get() else { return };
    signals::holding_back(signals::deferrable(), |_| {
        if MARK.0.compare_exchange(WIPED, STARTING_AFRESH, Acquire, Relaxed).is_ok() {
            in_child();
            settle();
        }
    });
    // The child may have started threads by now.
    while MARK.0.load(Acquire) != SETTLED {
        std::thread::yield_now();
    }
}
