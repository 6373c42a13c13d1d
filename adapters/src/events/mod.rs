//! Device activity from UR's event profiling, which every back end has. Queues get the profiling flag, and each launch
//! an event, which is read once it has completed. Nothing here waits for the device.

mod adapter;
mod clock;
mod disguise;
mod pending;
mod queues;

use crate::hook::{Hook, NewQueue, Submit, Transfer};
use crate::host::Host;
use crate::source::{ActivitySource, Hooked, Next};
use adapter::{Adapter, address};
use clock::DeviceClock;
use pending::{Marker, Pending, Setup};
use queues::Queues;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use ur_abi::{Schema, Work};
use ur_host::foreign::{guarded, load};
use ur_trace::format::spans::{Device, Operation, Span};
use ur_trace::settings::DeviceSource;

/// Of one queue. A program that is this far ahead of its device is not followed further.
const MAX_PENDING: usize = 1 << 16;

/// `ur_queue_properties_t`, which is the same in every release.
#[repr(C)]
#[derive(Clone, Copy)]
struct QueueProperties {
    stype: u32,
    next: u64,
    flags: u32,
}

pub struct Events {
    queues: Queues,
    /// By device.
    clocks: Mutex<FxHashMap<u64, Arc<DeviceClock>>>,
}

impl Events {
    /// `None` if the release lacks a constant that is needed.
    pub fn new(host: &'static dyn Host, schema: &Schema) -> Option<Self> {
        let adapter = Box::leak(Box::new(Adapter::new(host, schema)?));
        Some(Self { queues: Queues::new(adapter), clocks: Mutex::default() })
    }

    /// Adds the profiling flag. If the adapter refuses that, the program gets the queue that it asked for.
    fn new_queue(&self, new: &NewQueue, backend: &str, head: &mut [u64], next: Next) -> u32 {
        let constants = &self.queues.adapter.constants;
        let asked = match new.properties.map_or(0, |word| word.of(head)) {
            0 => QueueProperties { stype: constants.queue_properties, next: 0, flags: 0 },
            // SAFETY: the adapter is about to read it too.
            given => unsafe { (given as *const QueueProperties).read_unaligned() },
        };
        let profiled = QueueProperties { flags: asked.flags | constants.profiling_flag, ..asked };
        let discards = asked.flags & constants.discard_flag != 0;
        let forced = match new.properties {
            Some(word) if profiled.flags != asked.flags && !discards => {
                word.with(head, address(&raw const profiled), &mut *next) == 0
            }
            _ => false,
        };
        let result = if forced { 0 } else { next(head) };
        if result == 0 && new.output.of(head) != 0 {
            guarded(|| {
                let device = new.device.of(head);
                let new_clock = || Arc::new(DeviceClock::new(device, backend));
                let clock = self.clocks.lock().unwrap().entry(device).or_insert_with(new_clock).clone();
                let obstacle = discards.then_some("their queue discards its events");
                let setup =
                    Setup { context: new.context.of(head), clock, forced, obstacle, marker: Marker::of(backend) };
                // SAFETY: the adapter has written it.
                self.queues.add(unsafe { load::<u64>(new.output.of(head)) }, setup);
            });
        }
        result
    }

    /// `None` if the work is not ours to time, or cannot be timed.
    fn prepare(&self, submit: &Submit, operation: &Operation, head: &[u64]) -> Option<Pending> {
        let (setup, waiting) = self.queues.with(operation.queue, |it| (it.setup.clone(), it.pending.len()))?;
        let backlog = (waiting >= MAX_PENDING).then_some("their queue had 65,536 unfinished launches");
        if let Some(reason) = setup.obstacle.or(backlog) {
            self.queues.adapter.host.explain(reason);
            return None;
        }
        Some(Pending::before(self.queues.adapter, submit, operation, head, setup))
    }

    fn submit(&self, submit: &Submit, operation: &Operation, head: &mut [u64], next: Next) -> u32 {
        let Some(output) = submit.event else { return next(head) };
        let Some(mut pending) = guarded(|| self.prepare(submit, operation, head)).flatten() else { return next(head) };
        let (theirs, mut ours) = (output.of(head), 0_u64);
        let result = if theirs == 0 { output.with(head, address(&raw mut ours), next) } else { next(head) };
        guarded(move || {
            // SAFETY: the adapter has written it.
            let event = if result == 0 && theirs != 0 { unsafe { load::<u64>(theirs) } } else { ours };
            if result != 0 || event == 0 {
                return;
            }
            pending.after(event, theirs == 0);
            match self.queues.push(operation.queue, pending, theirs == 0) {
                // On a queue that runs out of order, one slow launch must not hold up all the others.
                Some(waiting) if waiting >= 1024 && waiting.is_power_of_two() => {
                    self.queues.sweep(|handle, _| handle == operation.queue, |_| None)
                }
                Some(2..) => self.queues.harvest(operation.queue),
                _ => {}
            }
        });
        result
    }

    /// Work that has no event ends before its call does, so its span is the time that the adapter took.
    fn perform(&self, transfer: &Transfer, operation: &Operation, context: u64, head: &mut [u64], next: Next) -> u32 {
        let start = ur_host::monotonic_ns();
        let result = next(head);
        let (end, adapter) = (ur_host::monotonic_ns(), self.queues.adapter);
        if result == 0 {
            guarded(|| {
                // SAFETY: the adapter has just used the context.
                let span = unsafe { adapter.describe(operation, transfer, context, head) };
                adapter.host.record(&Span::Device(Device { start, end, ..span }));
            });
        }
        result
    }
}

impl ActivitySource for Events {
    fn around(&self, call: &Hooked, head: &mut [u64], next: Next) -> u32 {
        let (queues, operation) = (&self.queues, &call.operation);
        match (call.hook, call.backend.filter(|backend| backend.source == DeviceSource::Events)) {
            (Hook::Submit(submit), _) if submit.work != Work::Other => self.submit(submit, operation, head, next),
            (Hook::Submit(_), _) => {
                guarded(|| queues.with(operation.queue, |queue| queue.ends_with_ours = false));
                next(head)
            }
            (Hook::Perform { context, transfer, .. }, Some(_)) => {
                self.perform(transfer, operation, context.of(head), head, next)
            }
            (Hook::NewQueue(new), Some(backend)) => self.new_queue(new, &backend.name, head, next),
            (Hook::Query(query), _) => disguise::answer(queues, query, head, next),
            // An event must not outlive its context.
            (Hook::ReleaseContext(context), _) => {
                let reason = "they had not finished when their context was released";
                guarded(|| queues.sweep(|_, setup| setup.context == context.of(head), |_| Some(reason)));
                next(head)
            }
            (Hook::ReleaseQueue(queue), _) => {
                guarded(|| {
                    queues.harvest(queue.of(head));
                    queues.forget_our_last_event(|handle, _| handle == queue.of(head));
                });
                next(head)
            }
            (Hook::Wait { queue }, _) => {
                let result = next(head);
                guarded(|| match queue {
                    Some(queue) => queues.sweep(|handle, _| handle == queue.of(head), |_| None),
                    None => queues.harvest_all(),
                });
                result
            }
            (Hook::Capture { queue, begins }, _) => {
                let result = next(head);
                if result == 0 {
                    let obstacle = begins.then_some("they were captured into a graph");
                    guarded(|| queues.with(queue.of(head), |queue| queue.setup.obstacle = obstacle));
                }
                result
            }
            _ => next(head),
        }
    }

    fn collect(&self, _last: bool) {
        self.queues.sweep(|_, _| true, |_| None);
    }
}
