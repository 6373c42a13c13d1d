//! Keeps the layer's own work, and its failures, from the program.

use super::{fork, own_work, signals};
use nix::sys::signal::{SigSet, Signal};

unsafe extern "C" {
    fn pthread_setcancelstate(state: libc::c_int, old: *mut libc::c_int) -> libc::c_int;
}
const CANCEL_DISABLE: libc::c_int = 1;

/// Writing raises these, and they kill.
const FROM_WRITING: [Signal; 2] = [Signal::SIGXFSZ, Signal::SIGPIPE];

/// Does `work` as [our own](own_work). It keeps `errno`, and turns a bug of ours into `None`.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    fork::notice();
    own_work::during(|| ur_host::foreign::guarded(work))
}

/// [`guarded`], for work that writes files, which lets a thread be cancelled. The program's signals wait until it is
/// done, so a handler that calls UR or `exit` never finds a file half made.
pub fn with_files<T>(work: impl FnOnce() -> T) -> Option<T> {
    writing(signals::deferrable(), work)
}

/// [`with_files`], for a write that may wait for ever, and so must leave the program open to signals.
pub fn with_pipe<T>(work: impl FnOnce() -> T) -> Option<T> {
    writing(SigSet::from_iter(FROM_WRITING), work)
}

fn writing<T>(held_back: SigSet, work: impl FnOnce() -> T) -> Option<T> {
    let shielded = |before: &SigSet| {
        let mut cancel = 0;
        // SAFETY: a plain call.
        unsafe { pthread_setcancelstate(CANCEL_DISABLE, &mut cancel) };
        let outcome = guarded(work);
        // One that the program had blocked itself may be the program's.
        let ours: SigSet = FROM_WRITING.into_iter().filter(|&signal| !before.contains(signal)).collect();
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: plain calls.
        unsafe {
            while libc::sigtimedwait(ours.as_ref(), std::ptr::null_mut(), &at_once) > 0 {}
            pthread_setcancelstate(cancel, &mut cancel);
        }
        outcome
    };
    ur_host::foreign::guarded(|| signals::holding_back(held_back, shielded)).flatten()
}
