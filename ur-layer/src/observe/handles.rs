//! The names that a program registers with an annotation interface, which it may use for as long as it lives.

use crate::sys::{own_work, per_process::PerProcess, shield::guarded};
use rustc_hash::FxHashMap;
use std::{ffi::c_char, sync::Mutex};

/// It starts as ITT's `__itt_string_handle` does. What follows that is an `__itt_domain`.
#[repr(C)]
pub struct Handle {
    /// A C string.
    pub name: *const c_char,
    rest_of_string: [usize; 4],
    pub domain: Domain,
}

/// The program may switch it off and on.
#[repr(C)]
pub struct Domain {
    pub flags: std::sync::atomic::AtomicI32,
    pub name: *const c_char,
    reserved: [usize; 3],
    pub next: *const Domain,
}

/// By name, the address of its handle.
pub static HANDLES: PerProcess<Mutex<FxHashMap<&'static [u8], usize>>> = PerProcess::new();

/// The same for each call with this name.
pub fn handle(name: &[u8]) -> Option<&'static Handle> {
    let find = || {
        let mut handles = HANDLES.get().lock().unwrap();
        handles.get(name).copied().unwrap_or_else(|| {
            let text = [name, b"\0"].concat().leak();
            let domain =
                Domain { flags: 1.into(), name: text.as_ptr().cast(), reserved: [0; 3], next: std::ptr::null() };
            let handle = Box::into_raw(Box::new(Handle { name: domain.name, rest_of_string: [0; 4], domain }));
            *handles.entry(&text[..name.len()]).or_insert(handle.expose_provenance())
        })
    };
    let address = (!own_work::is_on()).then(|| guarded(find))??;
    // SAFETY: it came from a box that is never freed.
    unsafe { std::ptr::with_exposed_provenance::<Handle>(address).as_ref() }
}
