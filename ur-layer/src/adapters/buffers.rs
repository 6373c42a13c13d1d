//! The buffers that CUPTI and PTI fill with records.

use std::{mem::MaybeUninit, sync::Mutex};

/// Small enough to be delivered often, since a crash loses what has not been.
pub const SIZE: usize = 256 << 10;
const MAX_SPARE: usize = 8;

/// Aligned for the records' fields.
type Buffer = MaybeUninit<[u64; SIZE / 8]>;

/// Records are written on the launching thread, which would pay for the page faults of a new buffer.
static SPARE: Mutex<Vec<Box<Buffer>>> = Mutex::new(Vec::new());

pub fn lend() -> *mut u8 {
    Box::into_raw(SPARE.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_else(Box::new_uninit)).cast()
}

/// # Safety
/// It is null, or came from [`lend`] and is no longer used.
pub unsafe fn take_back(buffer: *mut u8) {
    // SAFETY: as for the caller.
    let buffer = (!buffer.is_null()).then(|| unsafe { Box::from_raw(buffer.cast::<Buffer>()) });
    if let Some(mut spare) = SPARE.lock().ok().filter(|spare| spare.len() < MAX_SPARE) {
        spare.extend(buffer);
    }
}
