//! Runs another program from inside the traced one, which gets no `SIGCHLD`, no child to wait for and no descriptor.

use super::signals;
use std::ffi::{c_int, c_void};
use std::io;
use std::process::{Command, Output};

const STACK: usize = 1 << 20;

/// [`Command::output`]. Any program signals its parent when it ends, so it is the child of a go-between, which shares
/// our memory, never becomes a program itself, and so can end with no signal.
pub fn output(command: &mut Command) -> io::Result<Output> {
    type Job<'a> = (&'a mut Command, Option<io::Result<Output>>);
    extern "C" fn go_between(job: *mut c_void) -> c_int {
        // SAFETY: it is the job, whose thread is stopped meanwhile. Handlers are not shared, and with `SIGCHLD` ignored
        // there would be no status to wait for.
        let (command, output) = unsafe { (&mut *job.cast::<Job>(), libc::signal(libc::SIGCHLD, libc::SIG_DFL)).0 };
        *output = Some(command.output());
        0
    }
    let (mut job, mut stack): (Job, _) = ((command, None), Vec::<u128>::with_capacity(STACK / 16));
    signals::holding_back(signals::deferrable(), |_| {
        // SAFETY: the stack is unused, and `clone` returns only when the go-between has ended.
        unsafe {
            let top = stack.as_mut_ptr().add(STACK / 16).cast();
            match libc::clone(go_between, top, libc::CLONE_VM | libc::CLONE_VFORK, (&raw mut job).cast()) {
                -1 => return Err(io::Error::last_os_error()),
                pid => libc::waitpid(pid, std::ptr::null_mut(), libc::__WCLONE),
            };
        }
        job.1.take().unwrap_or(Err(io::ErrorKind::Interrupted.into()))
    })
}
