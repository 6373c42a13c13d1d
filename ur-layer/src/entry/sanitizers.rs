//! Lets a program that was built with `-fsanitize=address` start.

use std::ffi::{CStr, c_char};

const OURS: &CStr = c"verify_asan_link_order=0";
const MAX_OPTIONS: usize = 4096;

/// AddressSanitizer's shared runtime refuses to start unless it is the first library, for fear that another has taken
/// `malloc` or something else that it must intercept. Of those the layer has only `getenv`, which it passes on.
///
/// The runtime calls this before any constructor has run, and on one thread, so it keeps to the stack and a static.
#[unsafe(no_mangle)]
unsafe extern "C" fn __asan_default_options() -> *const c_char {
    static mut JOINED: [u8; MAX_OPTIONS] = [0; _];
    // SAFETY: the next function of this name has this signature, and gives a C string or null.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"__asan_default_options".as_ptr());
        let next = std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn() -> *const c_char>>(next);
        let Some(theirs) = next.map(|next| next()).filter(|text| !text.is_null()) else { return OURS.as_ptr() };
        let joined = &mut *std::ptr::addr_of_mut!(JOINED);
        let (mut at, mut from) = (0, theirs.cast::<u8>());
        // Byte by byte, since the runtime has taken `strlen` and is not ready to serve it.
        for byte in OURS.to_bytes().iter().chain(b":") {
            (&raw mut joined[at]).write_volatile(*byte);
            at += 1;
        }
        while from.read_volatile() != 0 {
            if at + 1 == MAX_OPTIONS {
                return theirs;
            }
            (joined[at], at, from) = (*from, at + 1, from.add(1));
        }
        joined.as_ptr().cast()
    }
}
