//! How much memory a process holds, from its calls.

use super::Call;
use crate::args::Leaf;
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
    pub process: &'a Process,
    pub process_index: usize,
}

#[derive(Default)]
pub(super) struct Memory {
    /// The space, size and references of each address or buffer.
    live: FxHashMap<u64, (Space, u64, u32)>,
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
    /// The space whose total has changed, that total, and whether it rose.
    #[inline]
    pub fn update(&mut self, process: &Process, call: &Call, role: MemoryRole) -> Option<(Space, u64, bool)> {
        let word = |offset| call.inputs.get(offset).copied().unwrap_or(0);
        let (space, gained, lost) = match role {
            _ if call.result != Some(0) => return None,
            MemoryRole::Allocates(space) => {
                let size = call.bytes(process);
                let stale = self.live.insert(call.allocation(process)?, (space, size, 1));
                // Its release was filtered out, or is still in flight on another thread.
                if let Some((space, size, _)) = stale {
                    self.totals.entry(space).and_modify(|total| *total = total.saturating_sub(size));
                }
                (space, size, 0)
            }
            MemoryRole::Retains(offset) => {
                self.live.get_mut(&word(offset))?.2 += 1;
                return None;
            }
            MemoryRole::Releases(offset) => {
                let (space, size, references) = self.live.get_mut(&word(offset))?;
                *references -= 1;
                let freed = (*references == 0).then_some((*space, 0, *size))?;
                self.live.remove(&word(offset));
                freed
            }
        };
        let total = self.totals.entry(space).or_default();
        *total = total.saturating_add(gained).saturating_sub(lost);
        Some((space, *total, matches!(role, MemoryRole::Allocates(_))))
    }
}
