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
    runs.filter_map(|run| run.ending.as_ref()).find(|ending| ending.pid == process.start.pid)?.signal
}

/// The libraries that run a CPU device's kernels.
const CPU_DEVICES: [&str; 5] = ["libintelocl", "libcpu_device", "__ocl_svml", "libpocl", "libur_adapter_native_cpu"];

/// Whether this stack is that of a kernel.
pub fn is_on_device(process: &Process, stack: u32) -> bool {
    process.stack(stack).iter().any(|frame| CPU_DEVICES.iter().any(|library| frame.library.contains(library)))
}

/// With `--watch`, the fault that gave a process this signal, if that was in the host's own code.
pub fn fault_in_host(process: &Process, signal: i32) -> Option<ur_trace::format::watch::Fault> {
    let fault = process.fault.filter(|fault| fault.signal == signal && !fault.is_in_call)?;
    (process.source(fault.source).is_some() && !is_on_device(process, fault.source)).then_some(fault)
}
