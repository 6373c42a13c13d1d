//! Turns CUPTI's activity records into spans.

use super::{Cupti, OWN_WORK, calls::Sorted, counters::OWN_KERNEL, layouts::*};
use std::sync::atomic::Ordering::Relaxed;
use ur_abi::{Space, Work};
use ur_host::foreign::Record;
use ur_trace::format::notes::Note;
use ur_trace::format::spans::{Device, Span, Stream};

const NO_TIMES: &str = "they had not finished when the program ended, or the device had faulted or run out of memory";

fn space(kind: u8) -> Space {
    match kind {
        CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE | CUPTI_ACTIVITY_MEMORY_KIND_PINNED => Space::Host,
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE
        | CUPTI_ACTIVITY_MEMORY_KIND_ARRAY
        | CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC => Space::Device,
        CUPTI_ACTIVITY_MEMORY_KIND_MANAGED | CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC => Space::Shared,
        _ => Space::Unknown,
    }
}

impl Cupti {
    /// Work from outside UR knows its device only by CUDA's number. Work that came through UR shows which one that is.
    fn learn_device(&self, number: u32, queue: u64) -> Option<()> {
        let bit = 1_u64.checked_shl(number).filter(|bit| self.devices.load(Relaxed) & bit == 0)?;
        self.host.note(&Note::DriverDevice { number, handle: self.host.object(queue)?.device? });
        self.devices.fetch_or(bit, Relaxed);
        Some(())
    }

    /// Returns whether it is done with the record. `is_final` says that CUPTI has handed the record over.
    ///
    /// # Safety
    /// It is one of CUPTI's records.
    pub(super) unsafe fn record(&self, calls: &mut Sorted, record: Record, is_final: bool) -> bool {
        // SAFETY: the fields are those of the struct that the kind names.
        unsafe {
            macro_rules! read {
                ($work:ident, $layout:ident, $node:expr) => {
                    (
                        Work::$work,
                        [$layout::start, $layout::end].map(|field| record.get(field)),
                        Stream { device: record.get($layout::deviceId), id: record.get($layout::streamId) },
                        record.get($layout::correlationId),
                        $node,
                    )
                };
            }
            let kind = record.get(activity::kind);
            let (work, [start, end], stream, correlation, node) = match kind {
                CUPTI_ACTIVITY_KIND_KERNEL | CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                    read!(Kernel, kernel, record.get(kernel::graphNodeId))
                }
                CUPTI_ACTIVITY_KIND_MEMCPY => read!(Copy, copy, record.get(copy::graphNodeId)),
                CUPTI_ACTIVITY_KIND_MEMCPY2 => read!(Copy, peer_copy, record.get(peer_copy::graphNodeId)),
                CUPTI_ACTIVITY_KIND_MEMSET => read!(Fill, fill, record.get(fill::graphNodeId)),
                CUPTI_ACTIVITY_KIND_GRAPH_TRACE => read!(Graph, graph, 0),
                CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER => return self.migrations.read(self.host, record),
                _ => return false,
            };
            let counting = self.counting.as_ref().filter(|_| work == Work::Kernel);
            if counting.is_some() && record.text(kernel::name) == OWN_KERNEL {
                return true;
            }
            if start == 0 || end == 0 {
                if is_final {
                    self.host.explain(NO_TIMES);
                }
                return false;
            }
            // Until then, its times may still be on the device's clock.
            if !is_final && (end < start || end > ur_host::monotonic_ns()) {
                return false;
            }
            let mut span = Device { start, end, work, submitted: calls.get(correlation), ..Device::default() };
            match span.submitted {
                None => span.stream = Some(stream),
                Some(operation) if operation.origin.function == OWN_WORK => return true,
                // The driver may run a copy between two devices on either.
                Some(operation) if kind != CUPTI_ACTIVITY_KIND_MEMCPY2 && operation.queue != 0 => {
                    _ = self.learn_device(stream.device, operation.queue)
                }
                Some(_) => {}
            }
            if node != 0 {
                span.appended = self.nodes.lock().unwrap().get(node, |_| true);
            }
            let copied = |bytes, from, to| (record.get(bytes), space(record.get(from)), space(record.get(to)));
            match work {
                Work::Kernel
                    if span.appended.or(span.submitted).is_none_or(|operation| operation.work != Work::Kernel) =>
                {
                    span.name = self.host.name(&record.text(kernel::name))
                }
                Work::Copy if kind == CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                    (span.bytes, span.from, span.to) = copied(peer_copy::bytes, peer_copy::srcKind, peer_copy::dstKind)
                }
                Work::Copy => (span.bytes, span.from, span.to) = copied(copy::bytes, copy::srcKind, copy::dstKind),
                Work::Fill => span.bytes = record.get(fill::bytes),
                _ => {}
            }
            match counting {
                Some(counting) => {
                    counting.complete(span).into_iter().for_each(|device| self.host.record(&Span::Device(device)))
                }
                None => self.host.record(&Span::Device(span)),
            }
            true
        }
    }
}
