//! What a process held of a device's memory, or of the host's, at the start of one call.

use rustc_hash::FxHashMap;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use ur_abi::Space;
use ur_trace::export::text::size;
use ur_trace::format::notes::{Hardware, Source};
use ur_trace::timeline::{CallView, Held};

/// Of a device's memory. The driver, the kernels' code and their scratch memory need some of the rest.
const NEARLY_FULL_PERCENT: u128 = 90;
const MOST_HOLDERS: usize = 100;

/// The live allocations of one kind that one line made. Those with no line are told apart by their size.
#[derive(Debug, Clone, Serialize)]
pub struct Holding {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    pub kind: Space,
    pub allocations: u64,
    pub bytes: u64,
    pub first_call: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct MemoryInUse {
    /// Its name. The host's memory has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_bytes: Option<u64>,
    pub held_bytes: u64,
    pub is_nearly_full: bool,
    /// The largest first.
    pub holders: Vec<Holding>,
    #[serde(skip)]
    pub(super) largest_allocation: Option<u64>,
    /// The recording has every allocation and every free.
    pub is_exact: bool,
}

/// Whose memory it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Host,
    /// With its handle.
    Device(u64),
}

impl Owner {
    /// Of the memory that a call allocates or its work needs. A context of several devices stands for its first.
    pub fn of(call: &CallView) -> Option<Self> {
        let (function, args) = (call.declaration(), call.args());
        if function.allocates() == Some(Space::Host) {
            return Some(Self::Host);
        }
        let device = |kind| {
            let object = &call.process.noted(args.word(function.handle(kind)?.offset), call.start)?.object;
            if kind == "device" { Some(object.handle) } else { object.device }
        };
        ["device", "queue", "context"].into_iter().find_map(device).map(Self::Device)
    }
}

/// By the address or handle of each allocation.
#[derive(Default)]
pub struct Owners(FxHashMap<u64, Owner>);

impl Owners {
    /// For every call, once its memory in use has been asked for.
    pub fn see(&mut self, call: &CallView) -> Option<()> {
        call.declaration().allocates().filter(|_| call.result == Some(0))?;
        if self.0.len() > 2 * call.allocations.iter().len() + 1024 {
            self.0.retain(|&address, _| call.allocations.get(address, u64::MAX).is_some());
        }
        self.0.insert(call.args().value(&call.declaration().effects.allocates)?, Owner::of(call)?).map(drop)
    }

    fn held<'a>(&'a self, call: &'a CallView) -> impl Iterator<Item = (Owner, &'a Held)> {
        let own = call.allocations.iter().filter(|(_, held)| held.space != Space::Borrowed);
        own.filter_map(|(address, held)| Some((*self.0.get(&address)?, held)))
    }

    /// Of the owner that the call names. If it names none, of the device that holds most.
    pub fn in_use(&self, call: &CallView) -> Option<MemoryInUse> {
        let fullest = || {
            let mut totals = BTreeMap::<_, u128>::new();
            self.held(call).for_each(|(owner, held)| *totals.entry(owner).or_default() += u128::from(held.size));
            totals.remove(&Owner::Host);
            totals.into_iter().max_by_key(|&(_, bytes)| bytes).map(|(owner, _)| owner)
        };
        let (wanted, mut rows) = (Owner::of(call).or_else(fullest)?, BTreeMap::new());
        for (_, held) in self.held(call).filter(|&(owner, _)| owner == wanted) {
            let source = call.process.source(held.origin);
            let key = (source.map(Source::line_key).ok_or(held.size), held.space);
            let row = rows.entry(key).or_insert_with(|| Holding {
                source: source.cloned(),
                kind: held.space,
                allocations: 0,
                bytes: 0,
                first_call: held.call,
            });
            row.allocations += 1;
            (row.bytes, row.first_call) = (row.bytes.saturating_add(held.size), row.first_call.min(held.call));
        }
        let mut holders = Vec::from_iter(rows.into_values());
        let held_bytes = holders.iter().fold(0_u64, |sum, row| sum.saturating_add(row.bytes));
        holders.sort_by_key(|row| (Reverse(row.bytes), row.first_call));
        holders.truncate(MOST_HOLDERS);
        let device = match wanted {
            Owner::Host => None,
            Owner::Device(handle) => Some(&call.process.noted(handle, call.start)?.object),
        };
        let Hardware { memory_bytes, largest_allocation, .. } =
            device.and_then(|device| device.hardware).unwrap_or_default();
        let is_exact = ur_model::Sight::of(call.process).has_all_memory();
        let is_most_of = |all: u64| 100 * u128::from(held_bytes) >= NEARLY_FULL_PERCENT * u128::from(all);
        Some(MemoryInUse {
            device: device.map(|device| device.name.clone().unwrap_or_else(|| format!("device#{}", device.number))),
            device_bytes: memory_bytes,
            held_bytes,
            is_nearly_full: is_exact && memory_bytes.is_some_and(is_most_of),
            holders,
            largest_allocation,
            is_exact,
        })
    }
}

impl MemoryInUse {
    /// Such as `The process held 7.5 GiB of the 8.0 GiB on Arc, so that memory was nearly full`.
    pub fn sentence(&self) -> String {
        let who = if self.is_exact { "The process held" } else { "The recording lacks calls. Those that it has held" };
        let whole = match (&self.device, self.device_bytes) {
            (Some(device), Some(bytes)) => format!("of the {} on {device}", size(bytes)),
            (Some(device), None) => format!("on {device}"),
            (None, _) => "of host USM".into(),
        };
        let verdict = match self.device_bytes {
            _ if !self.is_nearly_full => "",
            Some(bytes) if self.held_bytes > bytes => ", which is more than fits",
            _ => ", so that memory was nearly full",
        };
        format!("{who} {} {whole}{verdict}", size(self.held_bytes))
    }
}
