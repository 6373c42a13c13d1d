//! Device activity from UR's event profiling, which every back end has. Queues get the profiling flag, and each launch
//! an event, which is read once it has completed. Nothing here adds a wait for the program's work.

mod adapter;
mod anchors;
pub mod calls;
pub mod clock;
mod disguise;
mod exact;
mod habits;
mod pending;
mod queue_properties;
mod queues;
mod releases;
pub mod streams;

use crate::captures::Captures;
use crate::hook::{Hook, NewQueue, Submit};
use crate::host::Host;
use crate::sampler::Sampler;
use crate::source::{ActivitySource, Hooked, Next};
use adapter::{Adapter, address};
use clock::DeviceClock;
use habits::{CaptureMode, Habits};
use pending::{Pending, Setup};
use queue_properties::QueueProperties;
use queues::Queues;
use releases::Contexts;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use ur_abi::{OwnCall, Schema, Work};
use ur_host::foreign::{guarded, load};
use ur_trace::settings::DeviceSource;

/// Of one queue. A program that is this far ahead of its device is not followed further.
const MAX_PENDING: usize = 1 << 16;

pub struct Events {
    queues: Queues,
    contexts: Contexts,
    captures: Captures,
    /// By device.
    clocks: Mutex<FxHashMap<u64, Arc<DeviceClock>>>,
    /// Of each device's driver that has one.
    capture_modes: Mutex<Vec<CaptureMode>>,
}

impl Events {
    /// `None` if the release lacks a constant that is needed.
    pub fn new(host: &'static dyn Host, schema: &Schema, sampler: Option<&'static Sampler>) -> Option<Self> {
        let adapter = Box::leak(Box::new(Adapter::new(host, schema, sampler)?));
        let (contexts, captures, clocks, capture_modes) = Default::default();
        Some(Self { queues: Queues::new(adapter), contexts, captures, clocks, capture_modes })
    }

    /// Adds the profiling flag. If the adapter refuses that, the program gets the queue that it asked for.
    fn new_queue(&self, new: &NewQueue, backend: &str, head: &mut [u64], next: Next) -> u32 {
        let constants = &self.queues.adapter.constants;
        // SAFETY: the adapter is about to read them too.
        let asked = unsafe { QueueProperties::asked(new, head, constants) };
        let profiled = asked.with_flag(constants.profiling_flag);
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
                if !self.clocks.lock().unwrap().contains_key(&device) {
                    let mode = CaptureMode::of(backend);
                    self.capture_modes.lock().unwrap().extend(mode);
                }
                if let Err(error) = exact::start(backend) {
                    self.queues
                        .adapter
                        .host
                        .tell(&format!("device times on {backend} get coarser with age: {error:#}"));
                }
                let new_clock = || Arc::new(DeviceClock::new(device, backend));
                let clock = self.clocks.lock().unwrap().entry(device).or_insert_with(new_clock).clone();
                let (context, habits) = (new.context.of(head), Habits::of(backend, new.properties.is_none()));
                let setup = Arc::new(Setup { backend: backend.into(), context, clock, forced, discards, habits });
                // SAFETY: the adapter has written it.
                self.queues.add(unsafe { load::<u64>(new.output.of(head)) }, setup);
            });
        }
        result
    }

    fn is_capturing(&self, queue: u64) -> bool {
        // SAFETY: callers pass a queue that the program holds.
        self.captures.any()
            && unsafe { self.captures.includes(queue, self.queues.adapter.host.entry_point(Captures::QUESTION)) }
    }

    /// Whether the launch's queue is in a capture, or is about to join one by waiting for an event of it.
    fn is_captured(&self, submit: &Submit, head: &[u64]) -> bool {
        if !self.captures.any() {
            return false;
        }
        let adapter = self.queues.adapter;
        let waits = submit.waits_for.filter(|waits| waits.first.of(head) != 0);
        let (count, list) = waits.map_or((0, 0), |waits| (waits.count.of(head) as u32, waits.first.of(head)));
        // SAFETY: the adapter is about to read the list, and to use its events.
        let queue_of = |at| unsafe {
            let event = Some(load::<u64>(list + 8 * u64::from(at))).filter(|&event| event != 0)?;
            adapter.ask::<u64>(OwnCall::EventGetInfo, &[event], adapter.constants.event_queue)
        };
        let awaited = (0..count).filter_map(queue_of).filter(|&queue| self.queues.with(queue, |_| ()).is_some());
        [submit.queue.of(head)].into_iter().chain(awaited).any(|queue| self.is_capturing(queue))
    }

    /// `None` if the work is not ours to time, or cannot be timed.
    fn prepare(&self, submit: &Submit, call: &Hooked, head: &[u64]) -> Option<Pending> {
        let operation = &call.operation;
        let (setup, waiting) = self.queues.with(operation.queue, |queue| (queue.setup.clone(), queue.pending.len()))?;
        let obstacle = match () {
            _ if setup.discards => Some("their queue discards its events"),
            _ if waiting >= MAX_PENDING => Some("their queue had 65,536 unfinished launches"),
            _ => self.is_captured(submit, head).then_some("they were captured into a graph"),
        };
        if let Some(reason) = obstacle {
            self.queues.adapter.host.explain(reason);
            return None;
        }
        Some(Pending::before(self.queues.adapter, submit, call, head, setup))
    }

    fn submit(&self, submit: &Submit, call: &Hooked, head: &mut [u64], next: Next) -> u32 {
        let Some(output) = submit.event else { return next(head) };
        let Some(mut pending) = guarded(|| self.prepare(submit, call, head)).flatten() else { return next(head) };
        let (theirs, mut ours) = (output.of(head), 0_u64);
        let result = if theirs == 0 { output.with(head, address(&raw mut ours), next) } else { next(head) };
        guarded(move || {
            // SAFETY: the adapter has written it.
            let event = if result == 0 && theirs != 0 { unsafe { load::<u64>(theirs) } } else { ours };
            if result != 0 || event == 0 {
                return;
            }
            pending.after(event, theirs == 0);
            let queue = call.operation.queue;
            match self.queues.push(queue, pending, theirs == 0) {
                // On a queue that runs out of order, one slow launch must not hold up all the others.
                (waiting @ 1024.., _) if waiting.is_power_of_two() => {
                    self.queues.sweep(queue, |pending, behind| pending.is_ripe(behind) && pending.record())
                }
                // The launch that was just made is not worth asking about.
                (2.., true) => self.queues.harvest(queue, 1),
                _ => {}
            }
        });
        result
    }
}

impl ActivitySource for Events {
    fn around(&self, call: &Hooked, head: &mut [u64], next: Next) -> u32 {
        let (queues, operation) = (&self.queues, &call.operation);
        match (call.hook, call.backend.filter(|backend| backend.source == DeviceSource::Events)) {
            (Hook::Submit(submit), _) if submit.work != Work::Other => self.submit(submit, call, head, next),
            (Hook::Submit(_), _) => {
                guarded(|| queues.with(operation.queue, |queue| queue.ends_with_ours = false));
                next(head)
            }
            (Hook::Perform { context, transfer, .. }, Some(_)) => {
                queues.adapter.perform(transfer, operation, context.of(head), head, next)
            }
            (Hook::NewQueue(new), Some(backend)) => self.new_queue(new, &backend.name, head, next),
            (Hook::Query(query), _) => disguise::answer(queues, query, head, next),
            (Hook::RetainContext(context), _) => {
                guarded(|| self.contexts.retain(context.of(head)));
                next(head)
            }
            (Hook::ReleaseContext(context), _) => {
                guarded(|| self.contexts.release(queues, context.of(head)));
                next(head)
            }
            (Hook::RetainQueue(queue), _) => {
                guarded(|| queues.with(queue.of(head), |queue| queue.references += 1));
                next(head)
            }
            (Hook::ReleaseQueue(queue), _) => {
                guarded(|| releases::release_queue(queues, queue.of(head), || self.is_capturing(queue.of(head))));
                next(head)
            }
            (Hook::Wait { queue, .. }, _) => {
                let result = next(head);
                guarded(|| match queue.map(|queue| queue.of(head)) {
                    Some(queue) if queues.with(queue, |_| ()).is_none() => {}
                    Some(queue) => queues.sweep(queue, |pending, _| pending.record()),
                    None => queues.busy(|_, _| true).into_iter().for_each(|queue| queues.harvest(queue, 0)),
                });
                result
            }
            (Hook::Capture { queue, begins }, _) => {
                let result = next(head);
                if result == 0 {
                    guarded(|| self.captures.set(queue.of(head), *begins));
                }
                result
            }
            _ => next(head),
        }
    }

    fn collect(&self, _last: bool) {
        let _alone = self.queues.exclude_collector();
        self.queues.settle(|_, _| true, |_| None);
    }

    fn keep_up(&self) {
        self.capture_modes.lock().unwrap().iter().for_each(|mode| mode.relax());
        self.queues.collect_ripe();
    }

    fn end_adapter(&self, backend: Option<&str>) {
        releases::end_adapter(&self.queues, backend);
        exact::end(backend);
    }
}
