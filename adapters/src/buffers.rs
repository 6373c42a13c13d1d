//! The buffers that CUPTI and PTI fill with records.

use crossbeam_queue::ArrayQueue;
use std::{mem::MaybeUninit, sync::LazyLock};

/// Small enough to be delivered often, since a crash loses what has not been.
pub const SIZE: usize = 256 << 10;

/// Aligned for the records' fields.
type Buffer = MaybeUninit<[u64; SIZE / 8]>;

/// Records are written on the launching thread, which would pay for the page faults of a new buffer.
static SPARE: LazyLock<ArrayQueue<Box<Buffer>>> = LazyLock::new(|| ArrayQueue::new(8));

pub fn lend() -> *mut u8 {
    Box::into_raw(SPARE.pop().unwrap_or_else(Box::new_uninit)).cast()
}

/// # Safety
/// It is null, or came from [`lend`] and is no longer used.
pub unsafe fn take_back(buffer: *mut u8) {
    if !buffer.is_null() {
        // SAFETY: as for the caller.
        _ = SPARE.push(unsafe { Box::from_raw(buffer.cast::<Buffer>()) });
    }
}
