//! Calls CUPTI by name, and turns its results into errors.

use super::layouts::*;
use crate::library::Taken;
use anyhow::{Result, bail};
use std::{ffi::c_char, ptr::null};
use ur_host::foreign::{Field, Module, Record, c_text};

const TAKEN: Taken = Taken("another profiler holds it, or a CUDA adapter that was built with tracing");
const NO_PERMISSION: &str = "this user may not read the GPU's counters. Run as root, or load NVIDIA's kernel module \
    with NVreg_RestrictProfilingToAdminUsers=0";

/// # Safety
/// The arguments are valid for the function.
pub unsafe fn call(library: &Module, name: &str, arguments: &[u64]) -> Result<()> {
    // SAFETY: as for the caller.
    let result = unsafe { library.call(name, arguments) }?;
    match result {
        0 => return Ok(()),
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => bail!(TAKEN),
        CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => bail!(NO_PERMISSION),
        CUPTI_ERROR_HARDWARE_BUSY => bail!("another profiler, such as Nsight or DCGM, is using the GPU's counters"),
        _ => {}
    }
    let mut text: *const c_char = null();
    // SAFETY: CUPTI answers with a C string, if at all.
    let text = unsafe {
        _ = library.call("cuptiGetResultString", &[result.into(), &raw mut text as u64]);
        c_text(text)
    };
    bail!(
        "{name} in {} gave {}",
        library.path.display(),
        if text.is_empty() { result.to_string().into() } else { text }
    )
}

/// One of the structs that CUPTI takes. It is all zeros but for the fields that are set.
#[derive(Clone, Copy, Default)]
pub struct Params {
    words: [u64; 16],
    /// Up to the end of the last field that has been named.
    size: usize,
}

impl Params {
    pub fn with<T>(mut self, field: Field<T>, value: T) -> Self {
        self.size = self.size.max(field.offset + size_of::<T>());
        assert!(self.size <= size_of_val(&self.words));
        // SAFETY: it lies within the words.
        unsafe { self.words.as_mut_ptr().byte_add(field.offset).cast::<T>().write_unaligned(value) };
        self
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: it lies within the words.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.size) }
    }

    /// Calls one of the profiler's functions, whose structs start with their size. `last` is the last field of this one,
    /// and its value is returned.
    ///
    /// # Safety
    /// The fields are those of the function's struct, and their values are valid for it.
    pub unsafe fn call<T>(&mut self, library: &Module, name: &str, last: Field<T>) -> Result<T> {
        *self = self.with(profiler::structSize, (last.offset + size_of::<T>()) as u64);
        // SAFETY: as for the caller.
        unsafe { call(library, name, &[self.words.as_mut_ptr() as u64]).map(|()| self.get(last)) }
    }

    pub fn get<T>(&self, field: Field<T>) -> T {
        assert!(field.offset + size_of::<T>() <= size_of_val(&self.words));
        // SAFETY: it lies within the words, and every field is a number or an address.
        unsafe { Record(self.words.as_ptr().cast()).get(field) }
    }
}
