//! Tells a signal that was sent to us alone from one that was sent to our whole group or job.
//!
//! The program has its own copy of the second kind, but the kernel does not say which kind a signal is. So a small
//! process stands beside the program with every signal blocked, and we ask it whether it got one too.

use nix::sys::signal::SigSet;
use std::ffi::{c_char, c_int};
use std::io::{Read, Write};
use std::os::{fd::AsRawFd, unix::net::UnixStream};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem::MaybeUninit, ptr::null_mut};

/// A scheduler signals a job's processes one by one. This is how long we allow for that.
const PATIENCE_MS: u8 = 20;
/// In place of a signal, it asks for any.
const ANY: u8 = 0;

static ARGUMENTS: AtomicPtr<*mut c_char> = AtomicPtr::new(null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn(c_int, *mut *mut c_char) = {
    extern "C" fn remember(_: c_int, arguments: *mut *mut c_char) {
        ARGUMENTS.store(arguments, Relaxed);
    }
    remember
};

/// Takes one of these blocked signals, if one comes in time.
pub fn take_pending(signals: &libc::sigset_t, wait_ms: u8) -> bool {
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: i64::from(wait_ms) * 1_000_000 };
    // SAFETY: a plain call.
    unsafe { libc::sigtimedwait(signals, null_mut(), &timeout) > 0 }
}

/// `nix` has no real-time signals.
fn only(signal: c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` fills the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), signal);
        set.assume_init()
    }
}

/// # Safety
/// Only for a child of `fork`.
unsafe fn serve(mut line: UnixStream) -> ! {
    // SAFETY: the arguments are this process's own, and nothing here uses another descriptor.
    unsafe {
        // So that `pkill urscope` does not signal it too, and it keeps no pipe or lock of the program's open.
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        let arguments = (0..).map(|at| *ARGUMENTS.load(Relaxed).add(at)).take_while(|word| !word.is_null());
        arguments.for_each(|argument| argument.write_bytes(0, libc::strlen(argument)));
        (0..line.as_raw_fd()).for_each(|descriptor| _ = libc::close(descriptor));
        let mut question = [0; 2];
        while line.read_exact(&mut question).is_ok() {
            let signals = if question[0] == ANY { *SigSet::all().as_ref() } else { only(question[0].into()) };
            _ = line.write_all(&[take_pending(&signals, question[1]).into()]);
        }
        libc::_exit(0)
    }
}

/// Whether the witness has that signal, which it then no longer has.
fn ask(mut line: &UnixStream, signal: c_int, wait_ms: u8) -> bool {
    let mut answer = [0];
    line.write_all(&[signal as u8, wait_ms]).and_then(|()| line.read_exact(&mut answer)).is_ok() && answer == [1]
}

pub struct Witness {
    pid: libc::pid_t,
    line: UnixStream,
}

impl Witness {
    /// All signals must be blocked, and there must be no other thread.
    pub fn start() -> Option<Self> {
        let (line, theirs) = UnixStream::pair().ok()?;
        // SAFETY: as the caller promises. Our end has the lower number, so the child closes it.
        match unsafe { libc::fork() } {
            0 => unsafe { serve(theirs) },
            pid => (pid > 0).then_some(Self { pid, line }),
        }
    }

    /// What the program's process calls before its `exec`. The witness forgets the signals that it has so far, which
    /// may have come before that process was there.
    pub fn forgetting(&self) -> Option<impl Fn() + Send + Sync + use<>> {
        let line = self.line.try_clone().ok()?;
        Some(move || while ask(&line, ANY.into(), 0) {})
    }

    /// For a signal that we have just taken.
    pub fn got_too(&mut self, signal: c_int) -> bool {
        let got = ask(&self.line, signal, PATIENCE_MS);
        // Ordinary signals that come close together count as one, so the two of us may have counted differently.
        while got && signal < libc::SIGRTMIN() && take_pending(&only(signal), 0) {
            ask(&self.line, signal, 0);
        }
        got
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: it is our child, and not reaped yet.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, null_mut(), 0);
        }
    }
}
