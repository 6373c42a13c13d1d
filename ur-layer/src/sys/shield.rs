//! Keeps the layer's own work, and its failures, from the program.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
pub use ur_host::foreign::guarded;

unsafe extern "C" {
    fn pthread_setcancelstate(state: libc::c_int, old: *mut libc::c_int) -> libc::c_int;
}
const CANCEL_DISABLE: libc::c_int = 1;

/// [`guarded`], for work that writes files. Writing can raise signals that kill, and lets a thread be cancelled.
pub fn with_files<T>(work: impl FnOnce() -> T) -> Option<T> {
    let shielded = || {
        let (signals, mut cancel) = ([Signal::SIGXFSZ, Signal::SIGPIPE], 0);
        let before = SigSet::from_iter(signals).thread_swap_mask(SigmaskHow::SIG_BLOCK).ok()?;
        // SAFETY: a plain call.
        unsafe { pthread_setcancelstate(CANCEL_DISABLE, &mut cancel) };
        let outcome = guarded(work);
        // One that the program had blocked itself may be the program's.
        let ours: SigSet = signals.into_iter().filter(|&signal| !before.contains(signal)).collect();
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: a plain call.
        while unsafe { libc::sigtimedwait(ours.as_ref(), std::ptr::null_mut(), &at_once) } > 0 {}
        _ = before.thread_set_mask();
        // SAFETY: a plain call.
        unsafe { pthread_setcancelstate(cancel, &mut cancel) };
        outcome
    };
    guarded(shielded).flatten()
}
