//! Whether this thread is in the layer's own work, where it may hold our locks. A call that comes in then is from a
//! signal handler, and would wait for those locks for ever.
//!
//! The answer is kept in the [thread's word](processor::thread_word), in place of its buffer's address. The hot path
//! tests that word anyway, so it pays nothing for this.

use super::processor;

const WORKING: usize = 1;
const ALLOCATING: usize = 2;

/// Whether a thread's word is an address, and neither null nor one of the marks.
#[inline(always)]
pub fn is_address(word: *const ()) -> bool {
    word.addr() > ALLOCATING
}

#[inline(always)]
pub fn is_on() -> bool {
    matches!(processor::thread_word().addr(), WORKING | ALLOCATING)
}

/// Whether this thread may hold the lock of our heap.
pub fn is_allocating() -> bool {
    processor::thread_word().addr() == ALLOCATING
}

/// Puts the word back, also when an adapter's exception passes.
pub struct Restore(*const ());

impl Drop for Restore {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is what the word held.
        unsafe { processor::set_thread_word(self.0) };
    }
}

#[inline(always)]
fn set(mark: usize) -> Restore {
    let restore = Restore(processor::thread_word());
    // SAFETY: it is no address.
    unsafe { processor::set_thread_word(std::ptr::without_provenance(mark)) };
    restore
}

#[inline(always)]
fn marked<T>(mark: usize, work: impl FnOnce() -> T) -> T {
    let _restore = set(mark);
    work()
}

/// [`during`], until the answer is dropped.
#[inline(always)]
pub fn begin() -> Restore {
    set(WORKING)
}

/// [`outside`], likewise.
#[inline(always)]
pub fn pause() -> Restore {
    set(0)
}

#[inline(always)]
pub fn during<T>(work: impl FnOnce() -> T) -> T {
    marked(WORKING, work)
}

#[inline(always)]
pub(super) fn allocating<T>(work: impl FnOnce() -> T) -> T {
    marked(ALLOCATING, work)
}

/// For the runtime's or the program's code, which may call UR. No lock of ours may be held.
#[inline(always)]
pub fn outside<T>(work: impl FnOnce() -> T) -> T {
    marked(0, work)
}
