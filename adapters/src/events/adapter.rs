//! Our own calls to UR's adapters, and the constants that they take.

use crate::hook::{Side, Transfer};
use crate::{host::Host, sampler::Sampler, source::Next};
use ur_abi::{OwnCall, Schema, Space};
use ur_host::foreign::{guarded, invoke};
use ur_trace::format::spans::{Device, Operation, Span};

/// The values of UR's constants in the release in use.
pub struct Constants {
    pub status: u32,
    pub complete: u32,
    pub error: u32,
    pub event_references: u32,
    pub event_queue: u32,
    pub event_command: u32,
    pub timestamp_command: Option<u32>,
    pub queued: u32,
    pub start: u32,
    pub end: u32,
    pub no_profiling: u32,
    pub queue_properties: u32,
    pub queue_flags: u32,
    pub queue_context: u32,
    pub profiling_flag: u32,
    pub out_of_order: u32,
    /// 0 in a release that has none.
    pub discard_flag: u32,
    pub queue_references: u32,
    pub context_references: u32,
    usm_type: u32,
    device_usm: u32,
    shared_usm: u32,
}

impl Constants {
    fn of(schema: &Schema) -> Option<Self> {
        Some(Self {
            status: schema.value("UR_EVENT_INFO_COMMAND_EXECUTION_STATUS")?,
            complete: schema.value("UR_EVENT_STATUS_COMPLETE")?,
            error: schema.value("UR_EVENT_STATUS_ERROR")?,
            event_references: schema.value("UR_EVENT_INFO_REFERENCE_COUNT")?,
            event_queue: schema.value("UR_EVENT_INFO_COMMAND_QUEUE")?,
            event_command: schema.value("UR_EVENT_INFO_COMMAND_TYPE")?,
            timestamp_command: schema.value("UR_COMMAND_TIMESTAMP_RECORDING_EXP"),
            queued: schema.value("UR_PROFILING_INFO_COMMAND_QUEUED")?,
            start: schema.value("UR_PROFILING_INFO_COMMAND_START")?,
            end: schema.value("UR_PROFILING_INFO_COMMAND_END")?,
            no_profiling: schema.value("UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE")?,
            queue_properties: schema.value("UR_STRUCTURE_TYPE_QUEUE_PROPERTIES")?,
            queue_flags: schema.value("UR_QUEUE_INFO_FLAGS")?,
            queue_context: schema.value("UR_QUEUE_INFO_CONTEXT")?,
            profiling_flag: schema.value("UR_QUEUE_FLAG_PROFILING_ENABLE")?,
            out_of_order: schema.value("UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE")?,
            discard_flag: schema.value("UR_QUEUE_FLAG_DISCARD_EVENTS").unwrap_or(0),
            queue_references: schema.value("UR_QUEUE_INFO_REFERENCE_COUNT")?,
            context_references: schema.value("UR_CONTEXT_INFO_REFERENCE_COUNT")?,
            usm_type: schema.value("UR_USM_ALLOC_INFO_TYPE")?,
            device_usm: schema.value("UR_USM_TYPE_DEVICE")?,
            shared_usm: schema.value("UR_USM_TYPE_SHARED")?,
        })
    }
}

pub struct Adapter {
    pub host: &'static dyn Host,
    pub constants: Constants,
    sampler: Option<&'static Sampler>,
    /// The entry point that releases an event, if UR's leak check would miss its release otherwise.
    counted_release: Option<usize>,
    timestamp: usize,
}

/// As an argument.
pub fn address<T>(place: *const T) -> u64 {
    place.expose_provenance() as u64
}

impl Adapter {
    pub fn new(host: &'static dyn Host, schema: &Schema, sampler: Option<&'static Sampler>) -> Option<Self> {
        let entry_point = |name| host.entry_point(name).expose_provenance();
        // Before that, the leak check misses the events of launches, and complains when one is released.
        let counts_events = schema.release.as_str() >= "2025.2";
        Some(Self {
            host,
            sampler,
            constants: Constants::of(schema)?,
            counted_release: counts_events.then(|| entry_point("urEventRelease")),
            timestamp: entry_point("urEnqueueTimestampRecordingExp"),
        })
    }

    /// The answer to a `GetInfo` query of a known type.
    ///
    /// # Safety
    /// The handles are alive.
    pub unsafe fn ask<T: Default>(&self, function: OwnCall, handles: &[u64], query: u32) -> Option<T> {
        let (mut answer, mut arguments) = (T::default(), [0; 6]);
        arguments[..handles.len()].copy_from_slice(handles);
        arguments[handles.len()..][..3].copy_from_slice(&[
            query.into(),
            size_of::<T>() as u64,
            address(&raw mut answer),
        ]);
        // SAFETY: as for the caller, and the answer has the size that is passed.
        (unsafe { self.host.call(function, &arguments) }? == 0).then_some(answer)
    }

    /// `seen_by_layers` says that the call that made the event passed through UR's layers.
    ///
    /// # Safety
    /// We hold a reference to the event.
    pub unsafe fn release(&self, event: u64, seen_by_layers: bool) {
        // SAFETY: as for the caller.
        unsafe {
            match self.counted_release {
                Some(release) if seen_by_layers => invoke(std::ptr::with_exposed_provenance(release), &[event]),
                _ => self.host.call(OwnCall::EventRelease, &[event]),
            }
        };
    }

    /// It passes through UR's layers.
    ///
    /// # Safety
    /// The arguments are valid for `urEnqueueTimestampRecordingExp`.
    pub unsafe fn enqueue_timestamp(&self, arguments: &[u64]) -> Option<u32> {
        // SAFETY: as for the caller.
        unsafe { invoke(std::ptr::with_exposed_provenance(self.timestamp), arguments) }
    }

    pub fn record(&self, span: Device) {
        self.sampler.inspect(|sampler| sampler.learn(&span));
        self.host.record(&Span::Device(span));
    }

    /// Work that has no event ends before its call does, so its span is the time that the adapter took.
    pub fn perform(
        &self,
        transfer: &Transfer,
        operation: &Operation,
        context: u64,
        head: &mut [u64],
        next: Next,
    ) -> u32 {
        let (start, result, end) = (ur_host::monotonic_ns(), next(head), ur_host::monotonic_ns());
        if result == 0 {
            // SAFETY: the adapter has just used the context.
            guarded(|| {
                self.record(Device { start, end, ..unsafe { self.describe(operation, transfer, context, head) } })
            });
        }
        result
    }

    /// The span of an operation, without its times.
    ///
    /// # Safety
    /// The context is alive.
    pub unsafe fn describe(&self, operation: &Operation, transfer: &Transfer, context: u64, head: &[u64]) -> Device {
        let space = |side| match side {
            Side::Unknown => Space::Unknown,
            Side::Device => Space::Device,
            Side::Address(word) => {
                let constants = &self.constants;
                // SAFETY: as for the caller. The address is only looked up.
                match unsafe {
                    self.ask::<u32>(OwnCall::USMGetMemAllocInfo, &[context, word.of(head)], constants.usm_type)
                } {
                    Some(kind) if kind == constants.device_usm => Space::Device,
                    Some(kind) if kind == constants.shared_usm => Space::Shared,
                    _ => Space::Host,
                }
            }
        };
        let (bytes, from, to) = (transfer.bytes(head), space(transfer.from), space(transfer.to));
        Device { work: operation.work, submitted: Some(*operation), bytes, from, to, ..Device::default() }
    }
}

#[test]
fn every_release_has_the_constants() {
    for release in ur_abi::RELEASES {
        assert!(Constants::of(&release.schema()).is_some(), "{}", release.name);
    }
}
