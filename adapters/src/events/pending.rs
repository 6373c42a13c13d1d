//! A launch whose event has not been read yet.

use super::adapter::{Adapter, address};
use super::clock::{DeviceClock, Moment, NO_CLOCK};
use super::{exact, habits::Habits, habits::Marker};
use crate::{hook::Submit, source::Hooked};
use std::{sync::Arc, thread, time::Duration};
use ur_abi::{OwnCall, Work};
use ur_trace::format::spans::Device;

/// More launches than Level Zero's adapter puts in a batch.
const BATCH: usize = 256;
/// A batch that has been open for this long is not one of a busy queue.
const BATCH_NS: u64 = 40_000_000;
/// How long a marker is waited for, in milliseconds, once the work before it has ended.
const MARKER_MS: u32 = 2000;

/// How a queue's work is timed.
pub struct Setup {
    pub backend: Box<str>,
    pub context: u64,
    pub clock: Arc<DeviceClock>,
    /// The program did not ask for profiling.
    pub forced: bool,
    /// It makes no events.
    pub discards: bool,
    pub habits: Habits,
}

fn needs(marker: Marker, work: Work) -> bool {
    // Level Zero's adapters signal the events of these by a command of its own, after the work.
    work == Work::Graph || (marker == Marker::Timestamp && matches!(work, Work::Prefetch | Work::Map | Work::Unmap))
}

/// A reference of ours to an event.
struct Held {
    adapter: &'static Adapter,
    event: u64,
    /// It was made by a call that passed through UR's layers, whose leak check then expects its release.
    seen_by_layers: bool,
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { self.adapter.release(self.event, self.seen_by_layers) };
    }
}

impl Held {
    /// An event that completes when those in the list have. It holds nothing else up.
    unsafe fn marker(adapter: &'static Adapter, kind: Marker, queue: u64, count: u64, list: u64) -> Option<Self> {
        let mut event = 0_u64;
        let out = address(&raw mut event);
        // SAFETY: as for the caller.
        let result = unsafe {
            match kind {
                Marker::Wait => adapter.host.call(OwnCall::EnqueueEventsWait, &[queue, count, list, out]),
                Marker::Timestamp => adapter.enqueue_timestamp(&[queue, 0, count, list, out]),
            }
        };
        (result == Some(0)).then(|| Self { adapter, event, seen_by_layers: kind == Marker::Timestamp })
    }

    fn info(&self, query: u32) -> Option<u32> {
        // SAFETY: the event is held.
        unsafe { self.adapter.ask(OwnCall::EventGetInfo, &[self.event], query) }
    }

    fn time(&self, query: u32) -> Option<u64> {
        // SAFETY: the event is held.
        exact::time(|| unsafe { self.adapter.ask(OwnCall::EventGetProfilingInfo, &[self.event], query) })
    }
}

pub struct Pending {
    adapter: &'static Adapter,
    span: Device,
    pub setup: Arc<Setup>,
    pub called: Moment,
    /// The marker before the work.
    opening: Option<Held>,
    /// The work's own event.
    own: Option<Held>,
    /// The marker after it.
    closing: Option<Held>,
}

impl Pending {
    pub fn before(adapter: &'static Adapter, submit: &Submit, call: &Hooked, head: &[u64], setup: Arc<Setup>) -> Self {
        let operation = &call.operation;
        // SAFETY: the context is that of a queue in use.
        let span = unsafe { adapter.describe(operation, &submit.transfer, setup.context, head) };
        let span = Device { untimed: call.untimed, ..span };
        let (called, mut opening) = (setup.clock.now(adapter.host), None);
        if let (Some(marker), Some(waits)) = (setup.habits.marker, submit.waits_for) {
            let (count, list) = (waits.count.of(head), waits.first.of(head));
            if needs(marker, operation.work) && (count == 0) == (list == 0) {
                // SAFETY: the adapter is about to get the same queue and list.
                opening = unsafe { Held::marker(adapter, marker, operation.queue, count, list) };
            }
        }
        Self { adapter, span, setup, called, opening, own: None, closing: None }
    }

    /// Takes the event that the call returned. `is_ours` says that the program did not ask for one.
    pub fn after(&mut self, event: u64, is_ours: bool) {
        let adapter = self.adapter;
        // SAFETY: the call has just returned the event.
        if !is_ours && unsafe { adapter.host.call(OwnCall::EventRetain, &[event]) } != Some(0) {
            return;
        }
        self.own = Some(Held { adapter, event, seen_by_layers: is_ours });
        if let (Some(_), Some(marker), Some(operation)) = (&self.opening, self.setup.habits.marker, self.span.submitted)
        {
            // SAFETY: as above.
            self.closing = unsafe { Held::marker(adapter, marker, operation.queue, 1, address(&raw const event)) };
        }
    }

    pub fn holds(&self, event: u64) -> bool {
        self.own.as_ref().is_some_and(|held| held.event == event)
    }

    pub fn queue(&self) -> u64 {
        self.span.submitted.map_or(0, |operation| operation.queue)
    }

    /// Whether to ask about it costs the program nothing, with this many launches behind it.
    pub fn is_ripe(&self, behind: usize) -> bool {
        !self.setup.habits.batches || behind >= BATCH || ur_host::monotonic_ns() > self.called.ns + BATCH_NS
    }

    /// Whether its events would be gone by now, had the program run untraced.
    pub fn is_ours_alone(&self) -> bool {
        let references = |held: &Held| held.info(self.adapter.constants.event_references);
        self.opening.is_some() || self.own.as_ref().and_then(references).is_none_or(|count| count <= 1)
    }

    /// [`Self::record`], for when there may be no other chance. If the work has ended, our marker is about to.
    pub fn record_patiently(&self) -> bool {
        let constants = &self.adapter.constants;
        let has_ended = |own: &Held| own.info(constants.status) == Some(constants.complete);
        let tries = if self.closing.is_some() && self.own.as_ref().is_some_and(has_ended) { MARKER_MS } else { 0 };
        self.record()
            || (0..tries).any(|_| {
                thread::sleep(Duration::from_millis(1));
                self.record()
            })
    }

    /// Writes its span if it has finished. Returns whether it is done with.
    pub fn record(&self) -> bool {
        let Adapter { host, constants, .. } = self.adapter;
        let Some(closing) = (if self.opening.is_some() { &self.closing } else { &self.own }) else { return true };
        for held in self.opening.iter().chain([closing]) {
            match held.info(constants.status) {
                Some(status) if status == constants.complete => {}
                Some(status) if status < constants.error => return false,
                _ => {
                    host.explain("they failed on the device");
                    return true;
                }
            }
        }
        // The adapter may still give times, which then mean nothing.
        if self.setup.clock.was_refused(self.called) {
            host.explain(NO_CLOCK);
            return true;
        }
        let (first, start) = match &self.opening {
            Some(opening) => (opening, opening.time(constants.end)),
            None => (closing, closing.time(constants.start)),
        };
        let (Some(start), Some(end)) = (start, closing.time(constants.end)) else {
            host.explain("their events have no times, as on a queue made from a native one without profiling");
            return true;
        };
        let queued = || first.time(constants.queued).filter(|&time| time > 0 && time <= start).unwrap_or(start);
        match self.setup.clock.place(*host, self.called, [start, end], queued) {
            Some([start, end]) => self.adapter.record(Device { start, end, ..self.span.clone() }),
            None => host.explain("their times fit no one lap of the device's clock, which wraps"),
        }
        true
    }
}
