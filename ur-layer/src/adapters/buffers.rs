//! The buffers that CUPTI and PTI fill with records.

/// Small enough to be delivered often, since a crash loses what has not been.
pub const SIZE: usize = 256 << 10;

/// Aligned for the records' fields.
type Buffer = [u64; SIZE / 8];

pub fn lend() -> *mut u8 {
    Box::into_raw(Box::<Buffer>::new_uninit()).cast()
}

/// # Safety
/// It is null, or came from [`lend`] and is no longer used.
pub unsafe fn take_back(buffer: *mut u8) {
    if !buffer.is_null() {
        // SAFETY: as for the caller.
        drop(unsafe { Box::from_raw(buffer.cast::<std::mem::MaybeUninit<Buffer>>()) });
    }
}
