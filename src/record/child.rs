//! Runs the program with the signals that it would have had without us, and outlives it.

use super::witness::{Witness, take_pending};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, raise};
use nix::sys::time::TimeValLike;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::{fmt, io, mem::MaybeUninit, ptr::null_mut, sync::OnceLock};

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

pub struct Program {
    child: Child,
    witness: Option<Witness>,
}

/// To be called before any thread starts, so that they all block the signals that [`Program::wait`] takes.
pub fn spawn(command: &mut Command) -> Result<Program, CannotStart> {
    let &(mask, handlers) = INHERITED.get().expect("it is set before main");
    _ = SigSet::all().thread_block();
    // It starts first, or a signal that came as the program began would be passed on as a second copy.
    let witness = Witness::start();
    let forget = witness.as_ref().and_then(Witness::forgetting);
    // SAFETY: plain calls, which are all allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(move || {
            forget.iter().for_each(|forget| forget());
            CHANGED.into_iter().zip(handlers).for_each(|(signal, handler)| _ = libc::signal(signal, handler));
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
            Ok(())
        });
    }
    let child = command.spawn().map_err(|error| CannotStart(command.get_program().to_string_lossy().into(), error))?;
    Ok(Program { child, witness })
}

impl Program {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Gives the program a signal that we got, unless it has one of its own, or this one was not meant for it.
    fn forward(&mut self, info: &libc::siginfo_t) {
        let (signal, pid) = (info.si_signo, self.id() as i32);
        // SAFETY: plain calls. The child is not reaped yet, so its pid is still its own.
        unsafe {
            let is_of_kernel = info.si_code > 0;
            if is_of_kernel && [libc::SIGCHLD, libc::SIGXCPU].contains(&signal) {
                return;
            }
            let was_for_all = self.witness.as_mut().map_or(is_of_kernel, |witness| witness.got_too(signal));
            let is_our_own = !is_of_kernel && [pid, libc::getpid()].contains(&info.si_pid());
            if is_our_own || (was_for_all && libc::getpgid(pid) == libc::getpgrp()) {
                return;
            }
            if info.si_code == libc::SI_QUEUE {
                libc::sigqueue(pid, signal, info.si_value())
            } else {
                libc::kill(pid, signal)
            };
        }
    }

    fn is_stopped(&self) -> bool {
        // SAFETY: zero is a valid `siginfo_t`, and stays if there is nothing to report.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.id(), &mut info, libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT);
            info.si_pid() != 0
        }
    }

    /// Until the program ends, every signal that we get is meant for it.
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        let mut stop = None;
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            // After Ctrl-Z the shell waits for us to stop. But the program may catch that, and go on.
            if let Some(signal) = stop.take_if(|_| self.is_stopped()) {
                _ = raise(signal).and_then(|()| SigSet::from(signal).thread_unblock());
                _ = SigSet::all().thread_block();
            }
            let mut info = MaybeUninit::uninit();
            // SAFETY: it fills `info` if it succeeds.
            if unsafe { libc::sigwaitinfo(SigSet::all().as_ref(), info.as_mut_ptr()) } > 0 {
                // SAFETY: as above.
                let info = unsafe { info.assume_init() };
                self.forward(&info);
                match Signal::try_from(info.si_signo) {
                    Ok(signal @ (Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU)) => stop = Some(signal),
                    Ok(Signal::SIGCONT) => stop = None,
                    _ => {}
                }
            }
        }
    }
}

/// After the program's end, a new Ctrl-C stops us. One that is pending was meant for the program.
pub fn restore_signals() {
    while take_pending(SigSet::all().as_ref(), 0) {}
    _ = SigSet::empty().thread_swap_mask(SigmaskHow::SIG_SETMASK);
}

/// Of the program, once it has been waited for.
pub fn cpu_ns() -> Option<u64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?;
    (usage.user_time() + usage.system_time()).num_nanoseconds().try_into().ok()
}
