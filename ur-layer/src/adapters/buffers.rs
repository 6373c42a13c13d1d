//! The buffers that CUPTI and PTI fill with records, and reading those.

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

/// A C struct of which only some offsets are known. Newer versions of both libraries only add fields at the end.
#[derive(Clone, Copy)]
pub struct Record(pub *const u8);

impl Record {
    /// # Safety
    /// It has a `T` at this offset.
    pub unsafe fn at<T>(self, offset: usize) -> T {
        // SAFETY: as for the caller.
        unsafe { self.0.add(offset).cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// It has a C string, or null, at this offset.
    pub unsafe fn text<'a>(self, offset: usize) -> std::borrow::Cow<'a, str> {
        // SAFETY: as for the caller.
        unsafe {
            self.at::<*const std::ffi::c_char>(offset)
                .as_ref()
                .map_or("".into(), |it| std::ffi::CStr::from_ptr(it).to_string_lossy())
        }
    }
}
