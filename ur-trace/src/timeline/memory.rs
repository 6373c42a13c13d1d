//! The memory that a process holds, from its calls.

use super::Call;
use crate::decode::Leaf;
use crate::recording::{MemoryRole, Process};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use ur_abi::Space;

/// The memory of one kind after a call that changed it.
#[derive(Clone, Copy)]
pub struct MemoryView<'a> {
    pub at: u64,
    pub space: Space,
    pub bytes: u64,
    pub allocated: bool,
    /// Of what was allocated or freed, with the id of its allocation's source.
    pub size: u64,
    pub origin: u32,
    pub process: &'a Process,
    pub process_index: usize,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub space: Space,
    pub size: u64,
    pub references: u64,
    /// Of the call that returned it: its id, its position in the schema, its source and its start.
    pub call: u64,
    pub function: u16,
    pub origin: u32,
    pub start: u64,
    /// When that call ended. An earlier call with its address means what was there before.
    pub since: u64,
    /// The layer's own work inside that call.
    pub own_ns: u64,
}

/// USM, buffers, images and the memory that UR has only borrowed, for as long as each lives.
#[derive(Default)]
pub struct Allocations {
    /// By address or handle.
    live: BTreeMap<u64, Held>,
    totals: FxHashMap<Space, u64>,
}

impl Call {
    /// The address or buffer that it allocated.
    pub fn allocation(&self, process: &Process) -> Option<u64> {
        let mut first = None;
        self.args(&process.release).visit_outputs(&mut |leaf: Leaf| {
            if let Leaf::Address(address) | Leaf::Handle(_, address) = leaf {
                first = first.or(Some(address));
            }
        });
        first
    }

    /// The bytes that it copies, fills or allocates, or 0.
    pub fn bytes(&self, process: &Process) -> u64 {
        let (args, words) = (self.args(&process.release), &process.release.roles[self.function].size_words);
        words.iter().map(|&word| args.word(word)).reduce(u64::saturating_mul).unwrap_or(0)
    }
}

impl Allocations {
    /// The one that has this start or handle, as a call that starts then sees it.
    pub fn get(&self, address: u64, now: u64) -> Option<&Held> {
        self.live.get(&address).filter(|held| held.since <= now)
    }

    /// Each with its address or handle.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u64, &Held)> {
        self.live.iter().map(|(&address, held)| (address, held))
    }

    /// The USM or borrowed memory that has this byte.
    pub fn holding(&self, address: u64) -> Option<&Held> {
        Some(self.with_start(address)?.1)
    }

    /// The same, with its start.
    pub fn with_start(&self, address: u64) -> Option<(u64, &Held)> {
        let (&start, held) = self.live.range(..=address).next_back()?;
        ((held.space.is_usm() || held.space == Space::Borrowed) && address - start < held.size).then_some((start, held))
    }

    /// What has changed, the total of its space, and whether it rose. Borrowed memory has no total.
    #[inline(always)]
    pub(super) fn update(&mut self, call: &Call, process: &Process, role: MemoryRole) -> Option<(Held, u64, bool)> {
        let address = match role {
            _ if call.result != Some(0) => return None,
            MemoryRole::Allocates(space) => return self.allocate(process, call, space),
            MemoryRole::Borrows => return self.allocate(process, call, Space::Borrowed),
            MemoryRole::Retains(word) | MemoryRole::Releases(word) | MemoryRole::GivesBack(word) => {
                *call.inputs.get(word)?
            }
        };
        let held = self.live.get_mut(&address).filter(|held| held.since <= call.start)?;
        match role {
            MemoryRole::Retains(_) => held.references += 1,
            MemoryRole::GivesBack(_) if held.space != Space::Borrowed => {}
            _ => held.references -= 1,
        }
        if held.references == 0 { self.free(address) } else { None }
    }

    fn allocate(&mut self, process: &Process, call: &Call, space: Space) -> Option<(Held, u64, bool)> {
        let args = call.args(&process.release);
        let (address, size) = (args.value(&args.function.effects.allocates)?, args.allocated_bytes());
        if space == Space::Borrowed && self.holding(address).is_some_and(|held| held.space.is_usm()) {
            return None;
        }
        // If it is live, its release was filtered out, or starts during this call on another thread.
        self.free(address);
        let held = Held {
            space,
            size: size.unwrap_or(if space == Space::Borrowed { u64::MAX } else { 0 }),
            references: 1,
            call: call.id,
            function: call.function as u16,
            origin: call.origin,
            start: call.start,
            since: call.end?,
            own_ns: call.own_inside,
        };
        self.live.insert(address, held);
        let total = (space != Space::Borrowed).then(|| self.totals.entry(space).or_default())?;
        *total = total.saturating_add(held.size);
        Some((held, *total, true))
    }

    fn free(&mut self, address: u64) -> Option<(Held, u64, bool)> {
        let held = self.live.remove(&address)?;
        let total = self.totals.get_mut(&held.space)?;
        *total = total.saturating_sub(held.size);
        Some((held, *total, false))
    }
}
