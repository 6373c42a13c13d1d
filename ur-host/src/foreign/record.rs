//! Reads C structs and strings.

use std::ffi::{CStr, c_char};
use std::{borrow::Cow, marker::PhantomData};

/// Where a C struct has a `T`. `cargo xtask layouts` generates these from the headers.
#[derive(Clone, Copy)]
pub struct Field<T> {
    pub offset: usize,
    holds: PhantomData<fn() -> T>,
}

impl<T> Field<T> {
    pub const fn at(offset: usize) -> Self {
        Self { offset, holds: PhantomData }
    }
}

/// A C struct of which only some fields are known. Newer versions of CUPTI, PTI and XPTI only add fields at the end.
#[derive(Clone, Copy)]
pub struct Record(pub *const u8);

impl Record {
    pub fn new(start: *const u8) -> Option<Self> {
        (!start.is_null()).then_some(Self(start))
    }

    /// # Safety
    /// It is a struct that has this field.
    pub unsafe fn get<T>(self, field: Field<T>) -> T {
        // SAFETY: as for the caller.
        unsafe { self.0.add(field.offset).cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// It has a C string, or null, in this field.
    pub unsafe fn text<'a>(self, field: Field<*const u8>) -> Cow<'a, str> {
        // SAFETY: as for the caller.
        unsafe { c_text(self.get(field).cast()) }
    }
}

/// # Safety
/// It is a C string, or null.
pub unsafe fn c_text<'a>(text: *const c_char) -> Cow<'a, str> {
    // SAFETY: as for the caller.
    if text.is_null() { "".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy() }
}

/// # Safety
/// There is a `T` at the address.
#[inline(always)]
pub unsafe fn load<T: Into<u64>>(address: u64) -> u64 {
    // SAFETY: as for the caller.
    unsafe { (address as *const T).read_unaligned().into() }
}
