//! What the devices did. Each back end gets one [`Source`], which starts when a device of its kind is first used.

mod buffers;
mod choice;
mod cupti;
mod events;
mod pti;

use crate::capture::Call;
use crate::config::Config;
use crate::recorder::Recorder;
use crate::unnoticed::guarded;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use ur_abi::{Function, Work};
use ur_trace::format::spans::Operation;

/// Makes the call, through the sources that are left.
type Next<'a> = &'a mut dyn FnMut(&mut Call) -> u32;

trait Source: Sync {
    /// Runs a call that has a [`Hook`], and must call `next`.
    fn around(&self, hook: Hook, operation: &Operation, call: &mut Call, next: Next) -> u32;

    /// Records the work that has finished, without waiting for any. `last` says that the process is exiting.
    fn collect(&self, last: bool);
}

/// Why the sources want to see the calls to a function. The numbers are head words.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hook {
    Submit {
        work: Work,
        queue: usize,
        subject: Option<usize>,
    },
    Append {
        work: Work,
        graph: usize,
        kernel: Option<usize>,
    },
    Finalize,
    NewContext,
    NewQueue,
    /// A queue begins, or ends, recording its work into a graph in place of running it.
    Capture(bool),
    Wait,
    /// After it, the adapter may be unable to say what its device did.
    Release,
    /// Its answer could give event profiling away.
    Query,
    /// Only so that driver calls know which call they are in.
    Other,
}

impl Hook {
    pub fn of(function: &Function, config: &Config) -> Option<Self> {
        let word = |kind| function.handle(kind).map(|param| param.offset);
        Some(match (function.work(), word("queue"), word("command_buffer"), function.name.as_str()) {
            (Some(work), Some(queue), graph, _) => {
                Self::Submit { work, queue, subject: word("kernel").or(graph).or(word("executable_graph")) }
            }
            (Some(work), None, Some(graph), _) => Self::Append { work, graph, kernel: word("kernel") },
            (.., "urCommandBufferFinalizeExp") => Self::Finalize,
            (.., "urContextCreate" | "urContextCreateWithNativeHandle") => Self::NewContext,
            (.., "urQueueCreate" | "urQueueCreateWithNativeHandle") => Self::NewQueue,
            (.., "urQueueBeginGraphCaptureExp" | "urQueueBeginCaptureIntoGraphExp") => Self::Capture(true),
            (.., "urQueueEndGraphCaptureExp") => Self::Capture(false),
            (.., "urQueueFinish" | "urEventWait" | "urDeviceWaitExp") => Self::Wait,
            (.., "urQueueRelease" | "urContextRelease") => Self::Release,
            (.., "urEventGetInfo" | "urEventGetProfilingInfo" | "urQueueGetInfo" | "urContextGetInfo") => Self::Query,
            _ if config.driver => Self::Other,
            _ => return None,
        })
    }

    /// A graph's replay stays, or PTI's records of its nodes would be tied to the replay before.
    pub fn is_kept_in_pause(self) -> bool {
        !matches!(self, Self::Other | Self::Submit { work: Work::Kernel | Work::Copy | Work::Fill | Work::Other, .. })
    }

    fn operation(self, call: &Call) -> Operation {
        let word = |offset: Option<usize>| offset.map_or(0, |offset| call.head[offset]);
        let (work, queue, subject) = match self {
            Self::Submit { work, queue, subject } => (work, call.head[queue], word(subject)),
            Self::Append { work, kernel, .. } => (work, 0, word(kernel)),
            _ => (Work::Other, 0, 0),
        };
        Operation { origin: call.origin, work, queue, subject }
    }
}

/// In the order that they started. There is one of each kind at most.
static STARTED: [OnceLock<&'static dyn Source>; 3] = [const { OnceLock::new() }; 3];
/// In the child of a fork, whose devices are the parent's.
static FORKED: AtomicBool = AtomicBool::new(false);
/// The nodes of the command buffers that are not finalized yet.
static NODES: Mutex<Option<FxHashMap<u64, Vec<Operation>>>> = Mutex::new(None);

fn started() -> impl Iterator<Item = &'static dyn Source> {
    STARTED.iter().map_while(OnceLock::get).copied()
}

fn add(source: &'static dyn Source) {
    extern "C" fn at_exit() {
        if !FORKED.load(Relaxed) {
            guarded(|| started().for_each(|source| source.collect(true)));
        }
    }
    STARTED.iter().any(|place| place.set(source).is_ok());
    // SAFETY: a plain call. Made now, it runs before the handlers with which the drivers shut down.
    unsafe { libc::atexit(at_exit) };
}

/// Records the work that has finished.
pub fn collect() {
    if !FORKED.load(Relaxed) {
        started().for_each(|source| source.collect(false));
    }
}

pub fn after_fork() {
    FORKED.store(started().next().is_some(), Relaxed);
}

/// Lets a library that buffers its records be flushed after a wait, so that a crash or a hang loses few of them.
#[derive(Default)]
struct Throttle(AtomicU64);

impl Throttle {
    fn is_due(&self) -> bool {
        let now = ur_host::monotonic_ns();
        self.0.fetch_update(Relaxed, Relaxed, |last| (now > last + 250_000_000).then_some(now)).is_ok()
    }
}

fn through(from: usize, hook: Hook, operation: &Operation, call: &mut Call) -> u32 {
    match STARTED.get(from).and_then(OnceLock::get) {
        Some(source) => source.around(hook, operation, call, &mut |call| through(from + 1, hook, operation, call)),
        None => call.invoke(),
    }
}

/// Makes a call that has a hook.
pub fn around(hook: Hook, call: &mut Call) -> u32 {
    if FORKED.load(Relaxed) {
        return call.invoke();
    }
    if hook == Hook::NewQueue {
        // SAFETY: the adapter is about to use it too.
        guarded(|| unsafe { choice::start_for(call.get("hDevice").filter(|&device| device != 0)?) });
    }
    let operation = hook.operation(call);
    let result = through(0, hook, &operation, call);
    if result == 0 && matches!(hook, Hook::NewContext | Hook::Append { .. } | Hook::Finalize) {
        guarded(|| succeeded(hook, operation, call));
    }
    result
}

fn succeeded(hook: Hook, operation: Operation, call: &Call) -> Option<()> {
    match hook {
        Hook::Append { work, graph, .. } if work != Work::Other => {
            NODES.lock().unwrap().get_or_insert_default().entry(call.head[graph]).or_default().push(operation);
        }
        Hook::Finalize => {
            let (recorder, graph) = (Recorder::get()?, call.head[0]);
            let nodes = NODES.lock().unwrap().as_mut()?.remove(&graph)?;
            let mut object = recorder.object(graph)?;
            // The address may have been that of a command buffer that was never finalized.
            object.nodes = nodes.into_iter().filter(|node| node.origin.ticks >= object.ticks).collect();
            recorder.note_object(&object);
        }
        Hook::NewContext => {
            let count = call.get("DeviceCount").or(call.get("numDevices"))?;
            let devices = call.get("phDevices").filter(|&list| list != 0 && count as u32 != 0)?;
            // SAFETY: the adapter has read the list.
            unsafe { choice::start_for(crate::capture::words::load::<u64>(devices)) };
        }
        _ => {}
    }
    Some(())
}
