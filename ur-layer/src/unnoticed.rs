//! Keeps the layer's own work, and its failures, from the program.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{mem::MaybeUninit, ptr::null_mut, sync::OnceLock};

/// Keeps `errno`, and turns a bug of ours into `None`.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: it is this thread's `errno`.
    let errno = unsafe { *libc::__errno_location() };
    let outcome = catch_unwind(AssertUnwindSafe(work)).ok();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    outcome
}

unsafe extern "C" {
    fn pthread_setcancelstate(state: libc::c_int, old: *mut libc::c_int) -> libc::c_int;
}
const CANCEL_DISABLE: libc::c_int = 1;

/// [`guarded`], for work that writes files. Writing can raise signals that kill, and lets a thread be cancelled.
pub fn with_files<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: plain calls on sets that `sigemptyset` or the kernel has filled.
    let shielded = || unsafe {
        let (mut ours, mut before, mut cancel) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
        let signals = [libc::SIGXFSZ, libc::SIGPIPE];
        libc::sigemptyset(ours.as_mut_ptr());
        signals.iter().for_each(|&signal| _ = libc::sigaddset(ours.as_mut_ptr(), signal));
        pthread_setcancelstate(CANCEL_DISABLE, &mut cancel);
        libc::pthread_sigmask(libc::SIG_BLOCK, ours.as_ptr(), before.as_mut_ptr());
        let outcome = guarded(work);
        // One that the program had blocked itself may be the program's.
        for signal in signals.into_iter().filter(|&signal| libc::sigismember(before.as_ptr(), signal) == 1) {
            libc::sigdelset(ours.as_mut_ptr(), signal);
        }
        while libc::sigtimedwait(ours.as_ptr(), null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) > 0 {}
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        pthread_setcancelstate(cancel, &mut cancel);
        outcome
    };
    guarded(shielded).flatten()
}

/// Which file descriptor 2 is.
fn stderr_identity() -> Option<(u64, u64)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the kernel fills the struct when it succeeds.
    let status = unsafe { (libc::fstat(2, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}

static STDERR: OnceLock<Option<(u64, u64)>> = OnceLock::new();

/// To be called before the program can close its stderr and open a file of its own in that place.
pub fn prepare() {
    STDERR.get_or_init(stderr_identity);
    // This library has its own copy of the standard library, so the program's hook stays.
    std::panic::set_hook(Box::new(|panic| {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| write_line(&format!("a bug in urscope cost some trace data: {panic}")));
    }));
}

fn write_line(text: &str) {
    if STDERR.get().is_none_or(|first| *first == stderr_identity()) {
        let line = format!("urscope: {}\n", ur_trace::args::text::printable(text));
        // SAFETY: the buffer is that long. The standard library's lock could be held across a fork, so it is avoided.
        unsafe { libc::write(2, line.as_ptr().cast(), line.len()) };
    }
}

/// One line on the program's stderr.
pub fn say(text: &str) {
    with_files(|| write_line(text));
}
