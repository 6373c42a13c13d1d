//! The addresses that UR gave out, their lifetimes, and the work that uses them.

use crate::mark::{Context, History, Mark};
use crate::order::{Frontier, Order, Task};
use std::collections::BTreeMap;
use ur_abi::Space;

/// Past this many allocations, the freed ones are forgotten.
const MAX_KNOWN: usize = 1 << 19;

#[derive(Debug, Clone)]
pub struct Allocation {
    pub start: u64,
    /// 0 for borrowed memory of which UR does not say the size.
    pub size: u64,
    /// A kind of USM, or [`Space::Borrowed`].
    pub space: Space,
    /// Counts the allocations of its thread.
    pub ordinal: u64,
    pub context: Option<Context>,
    pub made: Mark,
    pub freed: Option<Mark>,
    /// The latest task in each lane that was given it.
    pub(crate) users: Vec<(Task, Mark)>,
}

impl Allocation {
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size.max(1)
    }

    /// No heap starts another block within so many bytes of its start, for lack of room for a header.
    pub fn heap_size(&self) -> u64 {
        self.size.saturating_add(23) & !15
    }

    pub fn history(&self) -> History {
        [("allocated", self.made)].into_iter().chain(self.freed.map(|freed| ("freed", freed))).collect()
    }

    /// The latest call whose work uses it, and that neither is among `awaited` nor has been seen to end.
    pub fn pending_user(&self, order: &Order, awaited: &Frontier) -> Option<Mark> {
        self.users.iter().rfind(|(task, _)| order.is_pending(*task) && !awaited.holds(*task)).map(|(_, mark)| *mark)
    }
}

#[derive(Default)]
pub struct Memory {
    /// By start. They never overlap.
    all: BTreeMap<u64, Allocation>,
    inserted: usize,
    /// The recording may lack calls about the allocations that were made before this time.
    pub(crate) whole_since: u64,
}

impl Memory {
    /// The last allocation that was seen to start at this address or before it. That is enough for a name, and not
    /// for a verdict.
    pub fn last_seen(&self, address: u64) -> Option<&Allocation> {
        self.all.range(..=address).next_back().map(|(_, allocation)| allocation)
    }

    /// The first allocation that was seen to start after this address.
    pub fn next_seen(&self, address: u64) -> Option<&Allocation> {
        self.all.range(address.checked_add(1)?..).next().map(|(_, allocation)| allocation)
    }

    /// What [`Self::last_seen`] gives, if the recording has every call about it.
    pub fn before(&self, address: u64) -> Option<&Allocation> {
        self.last_seen(address).filter(|allocation| allocation.made.start >= self.whole_since)
    }

    /// Freed or not.
    pub fn holding(&self, address: u64) -> Option<&Allocation> {
        self.before(address).filter(|allocation| allocation.holds(address))
    }

    pub fn live(&self, address: u64) -> Option<&Allocation> {
        self.holding(address).filter(|allocation| allocation.freed.is_none())
    }

    /// In the order of their calls.
    pub fn all_live(&self) -> Vec<&Allocation> {
        let mut all: Vec<_> = self.all.keys().filter_map(|&start| self.live(start)).collect();
        all.sort_by_key(|allocation| allocation.made.id);
        all
    }

    pub(crate) fn allocate(&mut self, new: Allocation) {
        let first = self
            .last_seen(new.start)
            .filter(|allocation| allocation.holds(new.start))
            .map_or(new.start, |allocation| allocation.start);
        let overlapping = self.all.range(first..=new.start.saturating_add(new.size.saturating_sub(1)));
        let is_owned = |(_, allocation): (_, &Allocation)| allocation.space.is_usm() && allocation.freed.is_none();
        if new.space == Space::Borrowed && overlapping.clone().any(is_owned) {
            return;
        }
        let reused: Vec<_> = overlapping.map(|(start, _)| *start).collect();
        reused.iter().for_each(|start| _ = self.all.remove(start));
        self.all.insert(new.start, new);
        self.inserted += 1;
        if self.inserted.is_multiple_of(MAX_KNOWN) && self.all.len() > MAX_KNOWN {
            self.all.retain(|_, allocation| allocation.freed.is_none());
        }
    }

    /// Borrowed memory goes back to its owner, who may go on using it. Only a free of USM ends USM.
    pub(crate) fn free(&mut self, start: u64, is_usm: bool, at: Mark) {
        match self.all.get_mut(&start) {
            Some(allocation) if allocation.space == Space::Borrowed => _ = self.all.remove(&start),
            Some(allocation) if is_usm && allocation.freed.is_none() => {
                (allocation.freed, allocation.users) = (Some(at), Vec::new())
            }
            _ => {}
        }
    }

    pub(crate) fn give(&mut self, address: u64, task: Task, at: Mark, order: &Order) {
        let last = self.all.range_mut(..=address).next_back().map(|(_, allocation)| allocation);
        if let Some(allocation) = last.filter(|allocation| allocation.holds(address) && allocation.freed.is_none()) {
            allocation.users.retain(|(user, _)| user.lane != task.lane && order.is_pending(*user));
            allocation.users.push((task, at));
        }
    }
}
