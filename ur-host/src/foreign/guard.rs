//! Keeps our own work, and its failures, from the code that called us.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Keeps `errno`, and turns a bug of ours into `None`.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: it is this thread's `errno`.
    let errno = unsafe { *libc::__errno_location() };
    let outcome = catch_unwind(AssertUnwindSafe(work)).ok();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    outcome
}
