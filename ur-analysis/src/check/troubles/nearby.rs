//! The allocations in or near which an address lies.

use crate::check::findings::Cited;
use crate::count;
use serde::Serialize;
use ur_abi::Space;
use ur_model::{Allocation, Frontier, Known};

/// A driver reports the page of a fault, and not its byte.
const PAGE: u64 = 4096;
/// An overrun faults only where the mapping ends, and drivers map small allocations in blocks of this size.
const BLOCK: u64 = 2 << 20;

#[derive(Debug, Clone, Serialize)]
pub struct Nearby {
    /// Where the address lies: `inside`, `after` or `before`.
    pub place: &'static str,
    /// In bytes: from its start, from its end, or to its start.
    pub distance: u64,
    pub start: String,
    pub bytes: u64,
    pub kind: Space,
    pub is_freed: bool,
    /// The calls that `allocated` and `freed` it, and the last that `used` it with no wait since.
    pub history: Vec<Cited>,
}

impl Nearby {
    fn new(known: &Known, allocation: &Allocation, address: u64) -> Self {
        let (place, distance) = match address.checked_sub(allocation.start) {
            Some(offset) if allocation.holds(address) => ("inside", offset),
            Some(offset) => ("after", offset - allocation.size),
            None => ("before", allocation.start - address),
        };
        let user = allocation.pending_user(&known.order, &Frontier::default()).map(|user| ("used", user));
        let history = allocation.history().into_iter().chain(user);
        Self {
            place,
            distance,
            start: format!("{:#x}", allocation.start),
            bytes: allocation.size,
            kind: allocation.space,
            is_freed: allocation.freed.is_some(),
            history: history.map(|(what, mark)| Cited::new(known.process, what, mark)).collect(),
        }
    }

    /// The nearest first. Beside freed memory that has the address, an overrun of its neighbour is as likely.
    pub fn all(known: &Known, address: u64) -> Vec<Self> {
        let last = known.memory.last_seen(address);
        let (around, below) = match last.filter(|allocation| allocation.holds(address)) {
            Some(live) if live.freed.is_none() => return vec![Self::new(known, live, address)],
            Some(freed) => (last, freed.start.checked_sub(1).and_then(|before| known.memory.last_seen(before))),
            None => (None, last),
        };
        let is_near = |neighbour: &Self| match around {
            Some(_) => neighbour.distance < PAGE && !neighbour.is_freed,
            None => neighbour.distance <= neighbour.bytes.max(BLOCK),
        };
        let describe = |allocation| Self::new(known, allocation, address);
        let neighbours = [below, known.memory.next_seen(address)].into_iter().flatten().map(describe);
        let mut neighbours = Vec::from_iter(neighbours.filter(is_near));
        neighbours.sort_by_key(|neighbour| neighbour.distance);
        around.map(describe).into_iter().chain(neighbours).collect()
    }

    /// Such as `64 bytes into the freed 8192 bytes of device memory at 0x7000`.
    pub fn phrase(&self) -> String {
        let distance = count(self.distance, "byte");
        let place = match (self.place, self.distance) {
            ("inside", 0) => "at the start of".into(),
            ("inside", _) => format!("{distance} into"),
            ("after", 0) => "just past the end of".into(),
            ("after", _) => format!("{distance} past the end of"),
            _ => format!("{distance} before"),
        };
        let state = if self.is_freed { "freed " } else { "" };
        format!("{place} the {state}{} of {} memory at {}", count(self.bytes, "byte"), self.kind.name(), self.start)
    }
}
