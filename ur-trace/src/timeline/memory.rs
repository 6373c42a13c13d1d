//! How much memory a process holds, from its calls.

use super::Call;
use crate::decode::Leaf;
use crate::recording::{MemoryRole, Process};
use rustc_hash::FxHashMap;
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
pub(super) struct Held {
    pub space: Space,
    pub size: u64,
    pub origin: u32,
    references: u64,
    /// When the call that returned it ended. An earlier call with its address means what was there before.
    since: u64,
}

#[derive(Default)]
pub(super) struct Memory {
    /// By address or handle.
    live: FxHashMap<u64, Held>,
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

impl Memory {
    /// What has changed, the total of its space, and whether it rose.
    #[inline(always)]
    pub fn update(&mut self, process: &Process, call: &Call, role: MemoryRole) -> Option<(Held, u64, bool)> {
        match role {
            _ if call.result != Some(0) => None,
            MemoryRole::Allocates(space) => self.allocate(process, call, space),
            MemoryRole::Retains(offset) | MemoryRole::Releases(offset) => {
                let address = *call.inputs.get(offset)?;
                let references = &mut self.live.get_mut(&address).filter(|it| it.since <= call.start)?.references;
                *references = *references - 1 + 2 * u64::from(matches!(role, MemoryRole::Retains(_)));
                if *references == 0 { self.free(address) } else { None }
            }
        }
    }

    fn allocate(&mut self, process: &Process, call: &Call, space: Space) -> Option<(Held, u64, bool)> {
        let args = call.args(&process.release);
        let (address, size) = (args.value(&args.function.effects.allocates)?, args.allocated_bytes().unwrap_or(0));
        // If it is live, its release was filtered out, or starts during this call on another thread.
        self.free(address);
        let held = Held { space, size, origin: call.origin, references: 1, since: call.end? };
        self.live.insert(address, held);
        let total = self.totals.entry(space).or_default();
        *total = total.saturating_add(size);
        Some((held, *total, true))
    }

    fn free(&mut self, address: u64) -> Option<(Held, u64, bool)> {
        let held @ Held { space, size, .. } = self.live.remove(&address)?;
        let total = self.totals.entry(space).or_default();
        *total = total.saturating_sub(size);
        Some((held, *total, false))
    }
}
