//! Finds the memory that SYCL's reductions make for themselves. No stack shows that of a buffer, since SYCL allocates it
//! only as it launches the kernel. It is small, is made just before such a kernel, and is never read by the host.

use rustc_hash::{FxHashMap, FxHashSet};
use ur_abi::{Space, Work};
use ur_model::Mark;
use ur_trace::timeline::{CallView, SizeParams};

/// Of one launch.
const MAX_FRESH: usize = 16;
/// The partial results of a launch take at most a byte for each work-item, or this many.
const LEAST_BYTES: u64 = 256;
/// The counter of the groups that have ended, which on a discrete device is USM.
const COUNTER_BYTES: u64 = 4;

/// An allocation that no kernel has followed yet.
struct Fresh {
    address: u64,
    bytes: u64,
    /// The copy that gave it its first contents, with that call's time.
    upload: Option<(Mark, u64)>,
}

#[derive(Default)]
pub struct Reductions {
    /// By thread.
    fresh: FxHashMap<u32, Vec<Fresh>>,
    /// The addresses and handles of the live memory that is theirs.
    theirs: FxHashSet<u64>,
}

impl Reductions {
    /// For a call that has allocated.
    pub fn see_allocation(&mut self, call: &CallView, space: Space) -> Option<()> {
        let (address, bytes) =
            (call.args().value(&call.declaration().effects.allocates)?, call.args().allocated_bytes()?);
        // A stack would show who allocated USM.
        let is_counter = space == Space::Device && bytes == COUNTER_BYTES && call.process.stack(call.origin).is_empty();
        if call.process.runtime.through_sycl && (space == Space::Buffer || is_counter) {
            let fresh = self.fresh.entry(call.tid).or_default();
            fresh.extend((fresh.len() < MAX_FRESH).then_some(Fresh { address, bytes, upload: None }));
        }
        Some(())
    }

    /// For a small copy. Returns whether it is kept back until the next launch shows whose it is.
    pub fn keeps_copy(&mut self, call: &CallView, mark: Mark, ns: u64) -> bool {
        let (function, mut fresh) = (call.declaration(), self.fresh.get_mut(&call.tid).into_iter().flatten());
        let buffer = function.effects.writes.as_ref().filter(|to| function.kind_of(Some(&to.at)).is_some());
        let buffer = buffer.map(|to| call.args().word(to.at.offset));
        let target = fresh.find(|fresh| Some(fresh.address) == buffer && fresh.upload.is_none());
        target.map(|fresh| fresh.upload = Some((mark, ns))).is_some()
    }

    /// For a copy or a map. What the host reads is the program's.
    pub fn see_transfer(&mut self, call: &CallView) -> Option<()> {
        let (function, effects) = (call.declaration(), &call.declaration().effects);
        (!self.theirs.is_empty()).then_some(())?;
        let read = match function.work()? {
            Work::Map => function.handle("mem")?.offset,
            _ if function.kind_of(Some(&effects.writes.as_ref()?.at)).is_some() => return None,
            _ => effects.reads.as_ref()?.at.offset,
        };
        self.theirs.remove(&call.args().word(read));
        Some(())
    }

    /// For the launch of a kernel. Returns the copies that were kept back, each with whether it is a reduction's.
    pub fn see_launch(&mut self, call: &CallView) -> Vec<(Mark, u64, bool)> {
        let Some(fresh) = self.fresh.remove(&call.tid) else { return Vec::new() };
        let is_reduction = call.kernel().is_some_and(|kernel| kernel.full.contains("sycl::_V1::detail::reduction::"));
        let items = is_reduction.then(|| SizeParams::of(call.declaration())).flatten();
        let largest = items.map(|sizes| sizes.shape(&call.args()).items().max(LEAST_BYTES));
        let settle = |Fresh { address, bytes, upload }| {
            let is_theirs = largest.is_some_and(|largest| bytes <= largest);
            self.theirs.extend(is_theirs.then_some(address));
            upload.map(|(mark, ns)| (mark, ns, is_theirs))
        };
        fresh.into_iter().filter_map(settle).collect()
    }

    /// For the end of an allocation. Returns whether it was a reduction's.
    pub fn see_free(&mut self, call: &CallView, address: u64) -> bool {
        if let Some(fresh) = self.fresh.get_mut(&call.tid) {
            fresh.retain(|fresh| fresh.address != address || fresh.upload.is_some());
        }
        self.theirs.remove(&address)
    }
}
