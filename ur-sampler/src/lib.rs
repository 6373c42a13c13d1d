//! Samples the threads of a program that the command starts, and writes [what it sees](ur_trace::format::samples) into the
//! recording. It sends the program no signal, stops none of its threads, and runs no code in it.
//!
//! The kernel's perf events give each thread's switches, and copies of its stack, which are unwound here. Where they are
//! forbidden, the kernel's accounting gives the states. Either way, the stack of a blocked thread is read from its memory.

mod accounting;
mod elf;
mod log;
mod pauses;
mod perf;
mod processes;
mod python;
mod remote;
mod space;

use accounting::Accounting;
use perf::Events;
use processes::Processes;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::{io, path::Path, time::Duration, time::Instant};
use ur_trace::format::notes::Sampling;

/// How often the kernel's buffers are read, and blocked threads are looked at.
const TICK: Duration = Duration::from_millis(10);
/// How often what was seen is written, for the report of a program that is still running.
const WRITING: Duration = Duration::from_millis(100);

pub struct Sampler {
    /// Or why there are none.
    events: Result<Events, String>,
}

impl Sampler {
    /// For the next program that this thread starts, and all of its children.
    pub fn prepare() -> Self {
        Self { events: Events::open().map_err(|error| perf::explain(&error)) }
    }

    pub fn sampling(&self) -> Sampling {
        let cores = std::thread::available_parallelism().map_or(0, |cores| cores.get() as u32);
        Sampling { period_ns: perf::PERIOD_NS, cores, refusal: self.events.as_ref().err().cloned() }
    }

    /// Samples until the other end of `stop` is dropped. With `ring`, the files stay within that many bytes.
    pub fn run(mut self, pid: u32, recording: &Path, ring: Option<u64>, stop: &Receiver<()>) -> io::Result<()> {
        let mut processes = Processes::new(log::Log::new(recording, ring));
        let (mut accounting, mut pauses) = (Accounting::new(pid), pauses::Pauses::new(recording));
        let (mut written, mut looked, mut has_ended) = (Instant::now(), Instant::now(), false);
        loop {
            let (now_ns, mut rest) = (ur_host::monotonic_ns(), TICK);
            match &mut self.events {
                Ok(events) => {
                    events.read_until(now_ns, |record| processes.take(record));
                    if looked.elapsed() >= TICK {
                        processes.look_at_blocked(now_ns);
                        looked = Instant::now();
                    }
                    // Python's frames are not in the copy of the stack, so they must be read as soon as it is made.
                    rest = if processes.has_python() { Duration::ZERO } else { TICK };
                }
                Err(_) => rest = rest.max(accounting.read(now_ns, &mut processes)),
            }
            if has_ended || written.elapsed() >= WRITING {
                processes.write(now_ns, &pauses.since_last_asked());
                written = Instant::now();
            }
            if has_ended {
                return processes.log.finish();
            }
            if let (Ok(events), Duration::ZERO) = (&self.events, rest) {
                events.wait(TICK);
            }
            has_ended = stop.recv_timeout(rest) == Err(RecvTimeoutError::Disconnected);
        }
    }
}
