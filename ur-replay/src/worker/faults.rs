//! Tells a kernel that reached for memory that is not in the capture from any other crash.

use crate::protocol::STRAYED;
use std::ffi::{c_int, c_void};

/// A process can have memory here. Linux maps nothing below it.
const MAPPABLE: std::ops::Range<usize> = 1 << 16..1 << 47;

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, and both calls are allowed in a handler.
    unsafe {
        if (*info).si_code > 0 && MAPPABLE.contains(&(*info).si_addr().addr()) {
            libc::_exit(STRAYED);
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Runs `kernels`. If they fault where a process can have memory, this one exits with [`STRAYED`].
pub fn watching<T>(kernels: impl FnOnce() -> T) -> T {
    // SAFETY: zero is a valid `sigaction`.
    let [mut ours, mut before]: [libc::sigaction; 2] = unsafe { std::mem::zeroed() };
    (ours.sa_sigaction, ours.sa_flags) = (on_fault as *const () as usize, libc::SA_SIGINFO);
    // SAFETY: the handler has the signature that its flag says.
    unsafe { libc::sigaction(libc::SIGSEGV, &ours, &mut before) };
    let result = kernels();
    // SAFETY: it is the action that was in place.
    unsafe { libc::sigaction(libc::SIGSEGV, &before, std::ptr::null_mut()) };
    result
}
