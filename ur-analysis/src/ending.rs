//! How a process came to its end.

use nix::sys::signal::Signal::{self, *};
use ur_trace::recording::{Process, Recording};

pub fn signal_name(signal: i32) -> String {
    Signal::try_from(signal).map_or(format!("signal {signal}"), |signal| signal.as_str().into())
}

/// Whether a program brings this signal on itself.
pub fn is_crash(signal: i32) -> bool {
    matches!(Signal::try_from(signal), Ok(SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGABRT | SIGTRAP | SIGSYS))
}

/// The signal that it died of. That is known only of the process that the command started.
pub fn signal_of(recording: &Recording, process: &Process) -> Option<i32> {
    let runs = recording.runs.iter().filter(|run| Some(&*run.folder) == process.folder.parent());
    runs.filter_map(|run| run.ending.as_ref()).find(|it| it.pid == process.start.pid)?.signal
}
