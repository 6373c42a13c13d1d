//! A launch whose event has not been read yet.

use super::{Constants, Marker, Setup};
use crate::capture::Call;
use crate::entrance::{self, below};
use crate::recorder::Recorder;
use crate::runtime::Runtime;
use ur_abi::{Space, Steady, Work};
use ur_trace::format::spans::{Device, Operation, Span};

/// A reference of ours to an event.
struct Held {
    event: u64,
    /// It was made by a call that passed through UR's layers, whose leak check then expects its release.
    seen_by_layers: bool,
}

impl Drop for Held {
    fn drop(&mut self) {
        // Before that, the leak check misses the events of launches, and complains when one is released.
        let counts_events = Runtime::in_use().release.name >= "2025.2";
        // SAFETY: the reference is ours.
        unsafe {
            match entrance::slot("urEventRelease").filter(|_| self.seen_by_layers && counts_events) {
                Some(slot) => below::invoke(entrance::real(slot), &[self.event]),
                None => below::call(Steady::EventRelease, &[self.event]),
            }
        };
    }
}

impl Held {
    /// An event that completes when those in the list have. It holds nothing else up.
    unsafe fn marker(kind: Marker, queue: u64, count: u64, list: u64) -> Option<Self> {
        let mut event = 0_u64;
        let out = (&raw mut event).expose_provenance() as u64;
        // SAFETY: as for the caller.
        let result = unsafe {
            match kind {
                Marker::Wait => below::call(Steady::EnqueueEventsWait, &[queue, count, list, out]),
                Marker::Timestamp => below::invoke(
                    entrance::real(entrance::slot("urEnqueueTimestampRecordingExp")?),
                    &[queue, 0, count, list, out],
                ),
            }
        };
        (result == Some(0)).then(|| Self { event, seen_by_layers: kind == Marker::Timestamp })
    }

    fn info(&self, query: u64) -> Option<u32> {
        // SAFETY: the event is held.
        unsafe { below::value(Steady::EventGetInfo, &[self.event, query]) }
    }

    fn time(&self, query: u64) -> Option<u64> {
        // SAFETY: the event is held.
        unsafe { below::value(Steady::EventGetProfilingInfo, &[self.event, query]) }
    }
}

pub struct Pending {
    span: Device,
    setup: Setup,
    /// When the call was about to go to the adapter.
    called_ns: u64,
    /// The marker before a graph.
    opening: Option<Held>,
    /// The launch's own event, or the marker after a graph.
    closing: Option<Held>,
}

/// Where one side of a copy is. The names of the functions that take no pointer say so.
fn space(call: &Call, context: u64, pointer: &str) -> Space {
    let schema = &call.runtime.schema;
    let Some(address) = call.get(pointer) else { return Space::Device };
    let Some(query) = schema.value("UR_USM_ALLOC_INFO_TYPE") else { return Space::Unknown };
    // SAFETY: the context is that of a queue in use, and the address is only looked up.
    let kind = unsafe { below::value::<u32>(Steady::USMGetMemAllocInfo, &[context, address, query.into()]) };
    match kind.and_then(|kind| schema.enumeration("ur_usm_type_t")?.constant(kind)).map(|kind| kind.name.as_str()) {
        Some("UR_USM_TYPE_DEVICE") => Space::Device,
        Some("UR_USM_TYPE_SHARED") => Space::Shared,
        _ => Space::Host,
    }
}

impl Pending {
    pub(super) fn before(operation: &Operation, call: &Call, setup: Setup) -> Self {
        let mut span = Device { work: operation.work, submitted: Some(*operation), ..Device::default() };
        if matches!(operation.work, Work::Copy | Work::Fill) {
            span.bytes =
                call.function.size_words().iter().map(|&word| call.head[word]).reduce(u64::saturating_mul).unwrap_or(0);
        }
        if operation.work == Work::Copy && !call.function.name.contains("Bindless") {
            (span.from, span.to) = (space(call, setup.context, "pSrc"), space(call, setup.context, "pDst"));
        }
        let (called_ns, waits) =
            (ur_host::monotonic_ns(), call.get("numEventsInWaitList").zip(call.get("phEventWaitList")));
        let waits = waits.filter(|&(count, list)| operation.work == Work::Graph && (count == 0) == (list == 0));
        // SAFETY: the adapter is about to get the same queue and list.
        let opening =
            waits.and_then(|(count, list)| unsafe { Held::marker(setup.graph_marker?, operation.queue, count, list) });
        Self { span, setup, called_ns, opening, closing: None }
    }

    /// `event` is 0 if the call failed.
    pub fn after(&mut self, event: u64, asked_for: bool) {
        // SAFETY: the call has just returned the event.
        let retained = || unsafe { below::call(Steady::EventRetain, &[event]) } == Some(0);
        self.closing = (event != 0 && (asked_for || retained())).then(|| Held { event, seen_by_layers: asked_for });
        let marker = self.setup.graph_marker.filter(|_| self.opening.is_some() && self.closing.is_some());
        if let Some((marker, operation)) = marker.zip(self.span.submitted) {
            // SAFETY: as above.
            self.closing =
                unsafe { Held::marker(marker, operation.queue, 1, (&raw const event).expose_provenance() as u64) };
        }
    }

    pub fn holds(&self, event: u64) -> bool {
        self.closing.as_ref().is_some_and(|held| held.event == event)
    }

    /// Whether its events would be gone by now, had the program run untraced.
    pub(super) fn is_ours_alone(&self, constants: &Constants) -> bool {
        self.opening.is_some()
            || self.closing.as_ref().and_then(|held| held.info(constants.references)).is_none_or(|count| count <= 1)
    }

    /// Writes its span if it has finished. Returns whether it is done with.
    pub(super) fn record(&self, constants: &Constants) -> bool {
        let Some(closing) = &self.closing else { return true };
        let first = self.opening.as_ref().unwrap_or(closing);
        for held in self.opening.iter().chain([closing]) {
            match held.info(constants.status) {
                Some(status) if status == constants.complete => {}
                Some(status) if status < constants.error => return false,
                _ => {
                    Recorder::explain("they failed on the device");
                    return true;
                }
            }
        }
        let Some((start, end)) = first
            .time(if self.opening.is_some() { constants.end } else { constants.start })
            .zip(closing.time(constants.end))
        else {
            Recorder::explain("their events have no times, as on a queue made from a native one without profiling");
            return true;
        };
        let offset = self.setup.clock.offset(self.called_ns, || {
            first.time(constants.queued).filter(|&it| it > 0 && it <= start).unwrap_or(start)
        });
        Recorder::span(&Span::Device(Device {
            start: start.wrapping_add(offset),
            end: end.wrapping_add(offset),
            ..self.span.clone()
        }));
        true
    }
}
