//! Device activity from UR's event profiling, which every back end has. Queues get the profiling flag, and each launch
//! an event, which is read once it has completed. Nothing here waits for the device.

mod clock;
mod disguise;
mod pending;

use super::{Hook, Next, Source, choice};
use crate::capture::{Call, words::load};
use crate::entrance::below;
use crate::recorder::Recorder;
use crate::runtime::Runtime;
use crate::unnoticed::guarded;
use clock::DeviceClock;
use pending::Pending;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use ur_abi::{Steady, Work};
use ur_trace::{format::spans::Operation, settings::DeviceSource};

/// The constants that are needed for each launch.
struct Constants {
    status: u64,
    complete: u32,
    error: u32,
    references: u64,
    queued: u64,
    start: u64,
    end: u64,
    profiling_flag: u32,
}

struct Events {
    constants: Constants,
    queues: Mutex<FxHashMap<u64, Queue>>,
    clocks: Mutex<FxHashMap<u64, Arc<DeviceClock>>>,
}

struct Queue {
    setup: Setup,
    /// Oldest first.
    pending: VecDeque<Pending>,
    /// Its last command has an event only because of us.
    ends_with_ours: bool,
}

#[derive(Clone)]
struct Setup {
    context: u64,
    clock: Arc<DeviceClock>,
    /// The program did not ask for profiling.
    forced: bool,
    /// Why its work cannot be timed just now.
    obstacle: Option<&'static str>,
    /// What to put before and after a replay, where its own event does not span the graph.
    graph_marker: Option<Marker>,
}

#[derive(Clone, Copy, PartialEq)]
enum Marker {
    Wait,
    /// For Level Zero, where an empty wait blocks the host.
    Timestamp,
}

/// Of one queue. A program that is this far ahead of its device is not followed further.
const MAX_PENDING: usize = 1 << 16;

pub fn start() -> Option<()> {
    static EVENTS: OnceLock<Events> = OnceLock::new();
    let value = |name| Runtime::in_use().schema.value(name);
    let constants = Constants {
        status: value("UR_EVENT_INFO_COMMAND_EXECUTION_STATUS")?.into(),
        complete: value("UR_EVENT_STATUS_COMPLETE")?,
        error: value("UR_EVENT_STATUS_ERROR")?,
        references: value("UR_EVENT_INFO_REFERENCE_COUNT")?.into(),
        queued: value("UR_PROFILING_INFO_COMMAND_QUEUED")?.into(),
        start: value("UR_PROFILING_INFO_COMMAND_START")?.into(),
        end: value("UR_PROFILING_INFO_COMMAND_END")?.into(),
        profiling_flag: value("UR_QUEUE_FLAG_PROFILING_ENABLE")?,
    };
    if EVENTS.set(Events { constants, queues: Mutex::default(), clocks: Mutex::default() }).is_ok() {
        super::add(EVENTS.get()?);
    }
    Some(())
}

/// `ur_queue_properties_t`, which is the same in every release.
#[repr(C)]
#[derive(Clone, Copy)]
struct QueueProperties {
    stype: u32,
    next: u64,
    flags: u32,
}

impl Events {
    fn setup(&self, queue: u64) -> Option<Setup> {
        Some(self.queues.lock().unwrap().get(&queue)?.setup.clone())
    }

    /// What the program asks of a new queue, if it is one of ours, and the back end.
    fn asked(call: &Call) -> Option<(QueueProperties, String)> {
        // SAFETY: the adapter is about to use it too.
        let (backend, _) =
            unsafe { choice::start_for(call.get("hDevice")?) }.filter(|(_, source)| *source == DeviceSource::Events)?;
        let none = QueueProperties {
            stype: call.runtime.schema.value("UR_STRUCTURE_TYPE_QUEUE_PROPERTIES")?,
            next: 0,
            flags: 0,
        };
        let given = call.get("pProperties").filter(|&at| at != 0 && call.function.name == "urQueueCreate");
        // SAFETY: the adapter is about to read it too.
        Some((given.map_or(none, |at| unsafe { (at as *const QueueProperties).read_unaligned() }), backend))
    }

    fn new_queue(&self, call: &mut Call, next: Next) -> u32 {
        let Some((asked, backend)) = guarded(|| Self::asked(call)).flatten() else { return next(call) };
        let discards =
            call.runtime.schema.value("UR_QUEUE_FLAG_DISCARD_EVENTS").is_some_and(|flag| asked.flags & flag != 0);
        let flag = self.constants.profiling_flag;
        let mut forced = asked.flags & flag == 0 && !discards && call.function.name == "urQueueCreate";
        let profiled = QueueProperties { flags: asked.flags | flag, ..asked };
        forced = forced && call.with("pProperties", (&raw const profiled).expose_provenance() as u64, next) == 0;
        let result = if forced { 0 } else { next(call) };
        let adopt = || {
            let device = call.get("hDevice")?;
            let clock = self
                .clocks
                .lock()
                .unwrap()
                .entry(device)
                .or_insert_with(|| Arc::new(DeviceClock::new(device, &backend)))
                .clone();
            let obstacle = discards.then_some("their queue discards its events");
            let graph_marker = match backend.as_str() {
                "opencl" => Some(Marker::Wait),
                "level_zero" => Some(Marker::Timestamp),
                _ => None,
            };
            let setup = Setup { context: call.get("hContext")?, clock, forced, obstacle, graph_marker };
            // SAFETY: the adapter has written it.
            let handle = unsafe { load::<u64>(call.get("phQueue").filter(|&at| at != 0)?) };
            let mut queues = self.queues.lock().unwrap();
            let pending = queues.remove(&handle).map(|old| old.pending).unwrap_or_default();
            queues.insert(handle, Queue { setup, pending, ends_with_ours: false });
            Some(())
        };
        if result == 0 {
            guarded(adopt);
        }
        result
    }

    fn submit(&self, operation: &Operation, call: &mut Call, next: Next) -> u32 {
        let prepare = || {
            let (setup, waiting) =
                self.queues.lock().unwrap().get(&operation.queue).map(|it| (it.setup.clone(), it.pending.len()))?;
            let obstacle =
                setup.obstacle.or((waiting >= MAX_PENDING).then_some("their queue had 65,536 unfinished launches"));
            obstacle
                .inspect(|reason| Recorder::explain(reason))
                .is_none()
                .then(|| Pending::before(operation, call, setup))
        };
        let Some(mut pending) = guarded(prepare).flatten() else { return next(call) };
        let (theirs, mut ours) = (call.get("phEvent").unwrap_or(0), 0_u64);
        let result = match theirs {
            0 => call.with("phEvent", (&raw mut ours).expose_provenance() as u64, next),
            _ => next(call),
        };
        guarded(|| {
            // SAFETY: the adapter has written it.
            let event = if result != 0 {
                0
            } else if theirs == 0 {
                ours
            } else {
                unsafe { load::<u64>(theirs) }
            };
            pending.after(event, theirs == 0);
            let waiting = self.queues.lock().unwrap().get_mut(&operation.queue).filter(|_| event != 0).map(|queue| {
                queue.pending.push_back(pending);
                queue.ends_with_ours = theirs == 0;
                queue.pending.len()
            });
            // On a queue that runs out of order, one slow launch must not hold up all the others.
            match waiting {
                Some(waiting) if waiting >= 1024 && waiting.is_power_of_two() => {
                    self.sweep(|handle, _| handle == operation.queue, |_| None)
                }
                Some(2..) => self.harvest(operation.queue),
                _ => {}
            }
        });
        result
    }

    /// Records a queue's launches, up to the first that has not finished. No lock is held while the adapter runs.
    fn harvest(&self, queue: u64) {
        let oldest = || self.queues.lock().unwrap().get_mut(&queue)?.pending.pop_front();
        while let Some(pending) = oldest() {
            if !pending.record(&self.constants) {
                return self
                    .queues
                    .lock()
                    .unwrap()
                    .get_mut(&queue)
                    .into_iter()
                    .zip([pending])
                    .for_each(|(it, pending)| it.pending.push_front(pending));
            }
        }
    }

    /// Records every finished launch of the chosen queues, and lets go of the others where `abandon` gives a reason.
    fn sweep(&self, chosen: impl Fn(u64, &Setup) -> bool, abandon: impl Fn(&Pending) -> Option<&'static str>) {
        let mut queues = self.queues.lock().unwrap();
        let wanted =
            queues.iter_mut().filter(|(handle, queue)| !queue.pending.is_empty() && chosen(**handle, &queue.setup));
        let taken: Vec<_> = wanted.map(|(handle, queue)| (*handle, std::mem::take(&mut queue.pending))).collect();
        drop(queues);
        for (handle, mut left) in taken {
            left.retain(|it| {
                !it.record(&self.constants) && abandon(it).inspect(|reason| Recorder::explain(reason)).is_none()
            });
            if let Some(queue) = self.queues.lock().unwrap().get_mut(&handle) {
                left.append(&mut queue.pending);
                queue.pending = left;
            }
        }
    }

    /// OpenCL's adapter keeps a queue's last event, which keeps the queue, until a command comes that has none.
    fn forget_our_last_event(&self, chosen: impl Fn(u64, &Setup) -> bool) {
        let mut queues = self.queues.lock().unwrap();
        let wanted = queues
            .iter_mut()
            .filter(|(handle, it)| it.setup.graph_marker == Some(Marker::Wait) && chosen(**handle, &it.setup));
        let handles: Vec<_> =
            wanted.filter_map(|(handle, queue)| std::mem::take(&mut queue.ends_with_ours).then_some(*handle)).collect();
        drop(queues);
        // SAFETY: the program has not released the queue since it last used it.
        handles.into_iter().for_each(|queue| _ = unsafe { below::call(Steady::EnqueueEventsWait, &[queue, 0, 0, 0]) });
    }

    fn after_wait(&self, call: &Call) {
        match call.get("hQueue") {
            Some(queue) => self.sweep(|handle, _| handle == queue, |_| None),
            None => {
                let busy: Vec<_> = self
                    .queues
                    .lock()
                    .unwrap()
                    .iter()
                    .filter(|(_, it)| !it.pending.is_empty())
                    .map(|(handle, _)| *handle)
                    .collect();
                busy.into_iter().for_each(|queue| self.harvest(queue));
            }
        }
    }
}

impl Source for Events {
    fn around(&self, hook: Hook, operation: &Operation, call: &mut Call, next: Next) -> u32 {
        let first = call.head.first().copied().unwrap_or(0);
        match hook {
            Hook::Submit { work, .. } if work != Work::Other => return self.submit(operation, call, next),
            Hook::NewQueue => return self.new_queue(call, next),
            Hook::Query => return self.query(call, next),
            // An event must not outlive its context.
            Hook::Release if call.function.name == "urContextRelease" => {
                guarded(|| {
                    self.sweep(
                        |_, setup| setup.context == first,
                        |_| Some("they had not finished when their context was released"),
                    )
                });
            }
            Hook::Release => {
                _ = guarded(|| (self.harvest(first), self.forget_our_last_event(|queue, _| queue == first)))
            }
            Hook::Submit { .. } => {
                _ = guarded(|| {
                    self.queues.lock().unwrap().get_mut(&operation.queue).map(|it| it.ends_with_ours = false)
                })
            }
            _ => {}
        }
        let result = next(call);
        match hook {
            Hook::Wait => _ = guarded(|| self.after_wait(call)),
            Hook::Capture(begins) if result == 0 => {
                let obstacle = begins.then_some("they were captured into a graph");
                guarded(|| self.queues.lock().unwrap().get_mut(&first).map(|queue| queue.setup.obstacle = obstacle));
            }
            _ => {}
        }
        result
    }

    fn collect(&self, _last: bool) {
        self.sweep(|_, _| true, |_| None);
    }
}
