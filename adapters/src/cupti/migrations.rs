//! The pages of shared USM that CUDA's driver moves. CUPTI has a record for every few pages, and those that follow one
//! another are joined into one span.

use super::api::{Params, call};
use super::layouts::*;
use crate::host::Host;
use anyhow::Result;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, Once};
use ur_abi::{Space, Work};
use ur_host::foreign::{Module, Record};
use ur_trace::format::notes::Note;
use ur_trace::format::spans::{Device, Extra, Migration, Origin, Span, Stream};

const TO_DEVICE: u32 = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
const TO_HOST: u32 = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH;
const HOST_FAULT: u32 = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT;
const DEVICE_FAULT: u32 = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT;
/// A longer pause ends a burst. A device faults again at once, and the host first works through what it has got.
const PAUSE_TO_DEVICE_NS: u64 = 200_000;
const PAUSE_TO_HOST_NS: u64 = 2_000_000;
/// Of allocations whose addresses have been reused, whose records may still come.
const MAX_RETIRED: usize = 1024;
const MAX_OPEN: usize = 64;

#[derive(Clone, Copy)]
struct Allocation {
    start: u64,
    end: u64,
    since_ns: u64,
    origin: Origin,
}

/// One of CUPTI's records, or several that have been joined.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Burst {
    start: u64,
    end: u64,
    bytes: u64,
    device: u32,
    is_to_device: bool,
    migration: Migration,
}

#[derive(Default)]
struct State {
    /// By address.
    allocations: BTreeMap<u64, Allocation>,
    retired: VecDeque<Allocation>,
    open: Vec<Burst>,
}

pub struct Migrations {
    enabled: Once,
    state: Mutex<State>,
}

impl Default for Migrations {
    fn default() -> Self {
        Self { enabled: Once::new(), state: Mutex::default() }
    }
}

impl Burst {
    fn join(&mut self, next: &Self) -> bool {
        let pause = if self.is_to_device { PAUSE_TO_DEVICE_NS } else { PAUSE_TO_HOST_NS };
        let kind = |burst: &Self| (burst.is_to_device, burst.migration.is_prefetch, burst.migration.allocated);
        // A fault on the host names no device.
        let is_alike = kind(self) == kind(next) && (self.device == next.device || self.bytes == 0 || next.bytes == 0);
        if !is_alike || next.start > self.end + pause || self.start > next.end + pause {
            return false;
        }
        self.device = if self.bytes == 0 && next.bytes > 0 { next.device } else { self.device };
        (self.start, self.end, self.bytes) =
            (self.start.min(next.start), self.end.max(next.end), self.bytes + next.bytes);
        self.migration.faults += next.migration.faults;
        true
    }

    fn record(self, host: &dyn Host) {
        // The host's first touch of a page is a fault that moves nothing.
        if self.bytes == 0 && !self.is_to_device {
            return;
        }
        let Self { start, end, bytes, migration, .. } = self;
        let (from, to) = if self.is_to_device { (Space::Host, Space::Device) } else { (Space::Device, Space::Host) };
        let name = host.name(if migration.is_prefetch { "prefetch" } else { "migration" });
        let (stream, extra) =
            (Some(Stream { device: self.device, id: u32::MAX }), Some(Extra::Migration(migration).into()));
        host.record(&Span::Device(Device {
            start,
            end,
            work: Work::Copy,
            name,
            bytes,
            from,
            to,
            stream,
            extra,
            ..Device::default()
        }));
    }
}

impl State {
    fn allocate(&mut self, new: Allocation) {
        let under: Vec<_> = self
            .allocations
            .range(..new.end)
            .rev()
            .map(|entry| *entry.1)
            .take_while(|old| old.end > new.start)
            .collect();
        for old in under {
            self.allocations.remove(&old.start);
            self.retired.push_front(old);
        }
        self.retired.truncate(MAX_RETIRED);
        self.allocations.insert(new.start, new);
    }

    /// The allocation that had any of these bytes at that time.
    fn owner(&self, start: u64, end: u64, ns: u64) -> Option<Origin> {
        let is_it =
            |allocation: &&Allocation| allocation.start < end && start < allocation.end && allocation.since_ns <= ns;
        let current = self.allocations.range(..end).next_back().map(|entry| entry.1).filter(is_it);
        current.or_else(|| self.retired.iter().find(is_it)).map(|allocation| allocation.origin)
    }

    /// Returns the bursts that have ended: one whose pages now go the other way, and one for which there is no room.
    fn add(&mut self, burst: Burst) -> Vec<Burst> {
        let has_turned = |open: &mut Burst| {
            open.migration.allocated == burst.migration.allocated
                && open.is_to_device != burst.is_to_device
                && open.end <= burst.start
        };
        let mut ended: Vec<_> = self.open.extract_if(.., has_turned).collect();
        if !self.open.iter_mut().rev().any(|open| open.join(&burst)) {
            self.open.push(burst);
        }
        ended.extend((self.open.len() > MAX_OPEN).then(|| self.open.remove(0)));
        ended
    }
}

fn enable(library: &Module) -> Result<()> {
    let config = |kind| {
        let all_devices = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES;
        Params::default()
            .with(paging_config::scope, all_devices)
            .with(paging_config::kind, kind)
            .with(paging_config::enable, 1)
    };
    let kinds = [TO_DEVICE, TO_HOST, HOST_FAULT, DEVICE_FAULT];
    let configs: Vec<u8> = kinds.into_iter().flat_map(|kind| config(kind).bytes().to_vec()).collect();
    // SAFETY: it takes such a list.
    unsafe {
        call(library, "cuptiActivityConfigureUnifiedMemoryCounter", &[configs.as_ptr() as u64, kinds.len() as u64])?;
        call(library, "cuptiActivityEnable", &[CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER.into()])
    }
}

impl Migrations {
    /// The first allocation of shared USM switches the records on, so a program with none pays nothing.
    pub fn allocated(&self, library: &Module, host: &dyn Host, origin: Origin, start: u64, size: u64) {
        self.enabled.call_once(|| match enable(library) {
            Ok(()) => host.note(&Note::Migrations),
            Err(error) => host.tell(&format!("page migrations are not recorded: {error:#}")),
        });
        let new =
            Allocation { start, end: start.saturating_add(size.max(1)), since_ns: ur_host::monotonic_ns(), origin };
        self.state.lock().unwrap().allocate(new);
    }

    /// Returns whether the record was finished.
    ///
    /// # Safety
    /// It is one of CUPTI's records of unified memory.
    pub unsafe fn read(&self, host: &dyn Host, record: Record) -> bool {
        // SAFETY: as for the caller.
        let ([kind, from, to, cause], [value, start, end, address]) = unsafe {
            let small =
                [paging::counterKind, paging::srcId, paging::dstId, paging::flags].map(|field| record.get(field));
            (small, [paging::value, paging::start, paging::end, paging::address].map(|field| record.get(field)))
        };
        let (end, bytes, faults, device) = match kind {
            TO_DEVICE => (end, value, 0, to),
            TO_HOST => (end, value, 0, from),
            HOST_FAULT => (start, 0, 1, 0),
            DEVICE_FAULT => (end, 0, value, from),
            _ => return true,
        };
        if start == 0 || end < start || end > ur_host::monotonic_ns() {
            return false;
        }
        let (mut state, is_to_device) = (self.state.lock().unwrap(), matches!(kind, TO_DEVICE | DEVICE_FAULT));
        let is_prefetch = bytes > 0 && cause == CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER;
        let allocated = state.owner(address, address.saturating_add(bytes.max(4096)), end);
        let migration = Migration { allocated, faults, is_prefetch, during: None };
        state
            .add(Burst { start, end, bytes, device, is_to_device, migration })
            .into_iter()
            .for_each(|done| done.record(host));
        true
    }

    /// Records the bursts so far.
    pub fn flush(&self, host: &dyn Host) {
        let open = std::mem::take(&mut self.state.lock().unwrap().open);
        open.into_iter().for_each(|burst| burst.record(host));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(call: u64) -> Origin {
        Origin { call, ..Origin::default() }
    }

    #[test]
    fn a_late_record_belongs_to_the_allocation_of_its_time() {
        let mut state = State::default();
        for (call, start, end) in [(1, 0x1000, 0x9000), (2, 0x9000, 0xa000), (3, 0x2000, 0x3000)] {
            state.allocate(Allocation { start, end, since_ns: 100 * call, origin: origin(call) });
        }
        let owner = |address, ns| state.owner(address, address + 0x1000, ns).map(|origin| origin.call);
        assert_eq!(
            [owner(0x2000, 250), owner(0x2000, 350), owner(0x9000, 350), owner(0xa000, 350)],
            [Some(1), Some(3), Some(2), None]
        );
    }

    #[test]
    fn records_join_by_allocation_until_a_pause() {
        let mut state = State::default();
        for (call, start) in [(1, 1_000), (2, 4_000), (1, 7_000), (2, 10_000), (1, 900_000)] {
            let migration = Migration { allocated: Some(origin(call)), ..Migration::default() };
            state.add(Burst { start, end: start + 2_000, bytes: 4096, device: 0, is_to_device: true, migration });
        }
        let bursts: Vec<_> = state.open.iter().map(|burst| (burst.start, burst.end, burst.bytes)).collect();
        assert_eq!(bursts, [(1_000, 9_000, 8192), (4_000, 12_000, 8192), (900_000, 902_000, 4096)]);
    }
}
