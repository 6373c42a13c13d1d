//! Runs the program with the signals that it would have had without us, and outlives it.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::{fmt, io, mem::MaybeUninit, ptr::null_mut, sync::OnceLock};

/// Sent to us, they are meant for the program.
const FORWARDED: [i32; 6] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2];
/// Rust ignores the first. We need the second at its default, and must not die of the third.
const CHANGED: [i32; 3] = [libc::SIGPIPE, libc::SIGCHLD, libc::SIGXFSZ];

/// The mask, and the handlers of [`CHANGED`], that we were started with.
static INHERITED: OnceLock<(libc::sigset_t, [libc::sighandler_t; 3])> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn remember() {
        let mut mask = MaybeUninit::zeroed();
        // SAFETY: plain calls, the first of which fills the set.
        _ = INHERITED.set(unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, null_mut(), mask.as_mut_ptr());
            let ours = |signal| if signal == libc::SIGCHLD { libc::SIG_DFL } else { libc::SIG_IGN };
            (mask.assume_init(), CHANGED.map(|signal| libc::signal(signal, ours(signal))))
        });
    }
    remember
};

#[derive(Debug)]
pub struct CannotStart(String, io::Error);

impl CannotStart {
    /// As a shell gives it.
    pub fn status(&self) -> u8 {
        if self.1.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for CannotStart {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "cannot run {}: {}", self.0, self.1)
    }
}

impl std::error::Error for CannotStart {}

fn awaited() -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` fills the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        FORWARDED.iter().chain([&libc::SIGCHLD]).for_each(|&signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

/// To be called before any thread starts, so that they all block the signals that [`wait`] takes.
pub fn spawn(command: &mut Command) -> Result<Child, CannotStart> {
    let &(mask, handlers) = INHERITED.get().expect("it is set before main");
    // SAFETY: plain calls, which are all allowed between `fork` and `exec`.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, &awaited(), null_mut());
        command.pre_exec(move || {
            CHANGED.into_iter().zip(handlers).for_each(|(signal, handler)| _ = libc::signal(signal, handler));
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
            Ok(())
        });
    }
    command.spawn().map_err(|error| CannotStart(command.get_program().to_string_lossy().into(), error))
}

pub fn wait(mut child: Child) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: zero is a valid `siginfo_t`. The child is not reaped yet, so its pid is still its own.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigwaitinfo(&awaited(), &mut info);
            // What the terminal sends, or the program sends to its group, has reached the program already.
            if FORWARDED.contains(&signal) && info.si_code != libc::SI_KERNEL && info.si_pid() != child.id() as i32 {
                libc::kill(child.id() as i32, signal);
            }
        }
    }
}

/// After the program's end, a new Ctrl-C stops us. One that is pending was meant for the program.
pub fn restore_signals() {
    // SAFETY: plain calls.
    unsafe {
        while libc::sigtimedwait(&awaited(), null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) > 0 {}
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &awaited(), null_mut());
    }
}
