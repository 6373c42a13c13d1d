//! Which kind of host memory each copy uses, and the copies that come back.

use crate::shares::Shares;
use rustc_hash::FxHashMap;
use serde::Serialize;
use ur_abi::{Region, Space, Work};
use ur_model::{Mark, Sight};
use ur_trace::recording::Process;
use ur_trace::timeline::{CallView, DeviceView};

/// Of copies that await their spans, and of the host's addresses.
const MAX_FOLLOWED: usize = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HostMemory {
    /// It is no USM, and was not imported.
    Pageable,
    Pinned,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Flow {
    pub copies: u64,
    /// Of those that were timed.
    pub timed: u64,
    pub ns: u64,
}

impl Flow {
    /// Of so many of its copies.
    pub fn time_of(&self, copies: u64) -> u64 {
        (self.ns as f64 * copies as f64 / self.timed.max(1) as f64) as u64
    }
}

/// The copies of one size at one address of the host.
#[derive(Debug, Clone)]
pub struct Stretch {
    pub memory: HostMemory,
    pub queue: u64,
    pub first: Mark,
    /// To the host, and from it.
    pub flows: [Flow; 2],
    /// How many bytes each line has copied.
    pub bytes: Shares,
    /// The downloads that an upload came straight after.
    pub trips: Shares,
    download: Option<Mark>,
}

pub struct Copies {
    /// Without every allocation, the kind of an address is not known.
    is_blind: bool,
    /// By address and size.
    pub stretches: FxHashMap<(u64, u64), Stretch>,
    /// By call: its stretch, and whether it is an upload.
    awaited: FxHashMap<u64, ((u64, u64), bool)>,
    /// Some copies are in no stretch.
    pub is_partial: bool,
}

impl Copies {
    pub fn new(process: &Process, has_all_calls: bool) -> Self {
        let ((stretches, awaited, is_partial), sight) = (Default::default(), Sight::of(process));
        Self { is_blind: !has_all_calls || !sight.has_all_memory(), stretches, awaited, is_partial }
    }

    /// The address, if this side of a copy is the host's memory.
    fn on_host(&self, call: &CallView, side: &Option<Region>) -> Option<(u64, HostMemory)> {
        let side = side.as_ref().filter(|side| call.declaration().kind_of(Some(&side.at)).is_none())?;
        let address = call.args().word(side.at.offset);
        match call.allocations.holding(address).map(|held| held.space) {
            None => Some((address, HostMemory::Pageable)),
            Some(Space::Host) => Some((address, HostMemory::Pinned)),
            Some(_) => None,
        }
    }

    /// For a call that has succeeded.
    pub fn see(&mut self, call: &CallView, mark: Mark) -> Option<()> {
        let (function, args) = (call.declaration(), call.args());
        let effects = &function.effects;
        if self.is_blind || function.work() != Some(Work::Copy) || !function.launches() {
            return None;
        }
        let ((address, memory), is_upload) =
            match [&effects.reads, &effects.writes].map(|side| self.on_host(call, side)) {
                [Some(host), None] => (host, true),
                [None, Some(host)] => (host, false),
                _ => return None,
            };
        let (key, queue) = ((address, call.bytes(call.process)), args.value(&effects.queue).unwrap_or(0));
        if self.stretches.len() >= MAX_FOLLOWED && !self.stretches.contains_key(&key) {
            self.is_partial = true;
            return None;
        }
        let new = Stretch {
            memory,
            queue,
            first: mark,
            flows: <_>::default(),
            bytes: Shares::default(),
            trips: Shares::default(),
            download: None,
        };
        let stretch = self.stretches.entry(key).or_insert(new);
        stretch.flows[usize::from(is_upload)].copies += 1;
        stretch.bytes.add(mark, key.1);
        if let Some(download) =
            std::mem::replace(&mut stretch.download, (!is_upload).then_some(mark)).filter(|_| is_upload)
        {
            stretch.trips.add(download, 1);
        }
        if self.awaited.len() >= MAX_FOLLOWED {
            self.awaited.clear();
        }
        self.awaited.insert(call.id, (key, is_upload));
        Some(())
    }

    /// For the span of a copy.
    pub fn time(&mut self, span: &DeviceView) -> Option<()> {
        let (key, is_upload) = self.awaited.remove(&span.call()?)?;
        let flow = &mut self.stretches.get_mut(&key)?.flows[usize::from(is_upload)];
        (flow.timed, flow.ns) = (flow.timed + 1, flow.ns.saturating_add(span.end - span.start));
        Some(())
    }
}
