//! A launch whose event has not been read yet.

use super::adapter::{Adapter, address};
use super::clock::DeviceClock;
use crate::hook::Submit;
use std::sync::Arc;
use ur_abi::{OwnCall, Work};
use ur_trace::format::spans::{Device, Operation, Span};

/// How a queue's work is timed.
#[derive(Clone)]
pub struct Setup {
    pub context: u64,
    pub clock: Arc<DeviceClock>,
    /// The program did not ask for profiling.
    pub forced: bool,
    /// Why its work cannot be timed just now.
    pub obstacle: Option<&'static str>,
    pub marker: Option<Marker>,
}

/// What to put before and after work whose own event does not span it.
#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    /// For OpenCL.
    Wait,
    /// For Level Zero, where an empty wait blocks the host.
    Timestamp,
}

impl Marker {
    pub fn of(backend: &str) -> Option<Self> {
        match backend {
            "opencl" => Some(Self::Wait),
            "level_zero" => Some(Self::Timestamp),
            _ => None,
        }
    }

    fn is_needed_for(self, work: Work) -> bool {
        // Level Zero's adapters signal the events of these by a command of its own, after the work.
        work == Work::Graph || (self == Self::Timestamp && matches!(work, Work::Prefetch | Work::Map | Work::Unmap))
    }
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
        unsafe { self.adapter.ask(OwnCall::EventGetProfilingInfo, &[self.event], query) }
    }
}

pub struct Pending {
    adapter: &'static Adapter,
    span: Device,
    setup: Setup,
    /// When the call was about to go to the adapter.
    called_ns: u64,
    /// The marker before the work.
    opening: Option<Held>,
    /// The work's own event, or the marker after it.
    closing: Option<Held>,
}

impl Pending {
    pub fn before(
        adapter: &'static Adapter,
        submit: &Submit,
        operation: &Operation,
        head: &[u64],
        setup: Setup,
    ) -> Self {
        // SAFETY: the context is that of a queue in use.
        let span = unsafe { adapter.describe(operation, &submit.transfer, setup.context, head) };
        let (called_ns, mut opening) = (ur_host::monotonic_ns(), None);
        if let (Some(marker), Some(waits)) = (setup.marker, submit.waits_for) {
            let (count, list) = (waits.count.of(head), waits.first.of(head));
            if marker.is_needed_for(operation.work) && (count == 0) == (list == 0) {
                // SAFETY: the adapter is about to get the same queue and list.
                opening = unsafe { Held::marker(adapter, marker, operation.queue, count, list) };
            }
        }
        Self { adapter, span, setup, called_ns, opening, closing: None }
    }

    /// Takes the event that the call returned. `is_ours` says that the program did not ask for one.
    pub fn after(&mut self, event: u64, is_ours: bool) {
        let adapter = self.adapter;
        // SAFETY: the call has just returned the event.
        if !is_ours && unsafe { adapter.host.call(OwnCall::EventRetain, &[event]) } != Some(0) {
            return;
        }
        self.closing = Some(Held { adapter, event, seen_by_layers: is_ours });
        if let (Some(_), Some(marker), Some(operation)) = (&self.opening, self.setup.marker, self.span.submitted) {
            // SAFETY: as above.
            self.closing = unsafe { Held::marker(adapter, marker, operation.queue, 1, address(&raw const event)) };
        }
    }

    pub fn holds(&self, event: u64) -> bool {
        self.closing.as_ref().is_some_and(|held| held.event == event)
    }

    /// Whether its events would be gone by now, had the program run untraced.
    pub fn is_ours_alone(&self) -> bool {
        let references = |held: &Held| held.info(self.adapter.constants.event_references);
        self.opening.is_some() || self.closing.as_ref().and_then(references).is_none_or(|count| count <= 1)
    }

    /// Writes its span if it has finished. Returns whether it is done with.
    pub fn record(&self) -> bool {
        let Adapter { host, constants, .. } = self.adapter;
        let Some(closing) = &self.closing else { return true };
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
        let (first, start) = match &self.opening {
            Some(opening) => (opening, opening.time(constants.end)),
            None => (closing, closing.time(constants.start)),
        };
        let (Some(start), Some(end)) = (start, closing.time(constants.end)) else {
            host.explain("their events have no times, as on a queue made from a native one without profiling");
            return true;
        };
        let queued = || first.time(constants.queued).filter(|&it| it > 0 && it <= start).unwrap_or(start);
        let offset = self.setup.clock.offset(*host, self.called_ns, queued);
        let (start, end) = (start.wrapping_add(offset), end.wrapping_add(offset));
        host.record(&Span::Device(Device { start, end, ..self.span.clone() }));
        true
    }
}
