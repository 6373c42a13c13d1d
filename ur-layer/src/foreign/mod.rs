//! For what CUPTI, PTI and XPTI hand us: their structs, and their ids.

mod ledger;

pub use ledger::Ledger;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

/// A C struct of which only some offsets are known. Newer versions of these libraries only add fields at the end.
#[derive(Clone, Copy)]
pub struct Record(pub *const u8);

impl Record {
    pub fn new(start: *const u8) -> Option<Self> {
        (!start.is_null()).then_some(Self(start))
    }

    /// # Safety
    /// It has a `T` at this offset.
    pub unsafe fn at<T>(self, offset: usize) -> T {
        // SAFETY: as for the caller.
        unsafe { self.0.add(offset).cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// It has a C string, or null, at this offset.
    pub unsafe fn text<'a>(self, offset: usize) -> Cow<'a, str> {
        // SAFETY: as for the caller.
        unsafe { Self::c_text(self.at(offset)) }
    }

    /// # Safety
    /// It is a C string, or null.
    pub unsafe fn c_text<'a>(text: *const c_char) -> Cow<'a, str> {
        // SAFETY: as for the caller.
        if text.is_null() { "".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy() }
    }
}
