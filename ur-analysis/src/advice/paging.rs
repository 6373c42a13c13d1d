//! Signs that kernels on CUDA wait for pages of shared USM, in a run whose migrations were not recorded.
//! The rates here were measured on an H100.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use ur_abi::{Action, Space, Work};
use ur_trace::recording::Process;
use ur_trace::timeline::{CallView, DeviceView};

/// What a kernel waits to get back the pages that one fault of the host took.
const FAULT_NS: u64 = 45_000;
/// One such fault takes at least this many bytes, so a prefetch of as many makes up for it.
const FAULT_BYTES: u64 = 64 << 10;
/// A kernel that is the first to touch memory gets between so many bytes of it in a nanosecond.
const FIRST_TOUCH_RATES: [u64; 2] = [2, 100];
/// A smaller allocation is touched in no time.
const LEAST_BYTES: u64 = 1 << 20;
/// An allocation that no launch is given among so many is taken to be the host's.
const PATIENCE: u32 = 4096;
const MAX_FOLLOWED: usize = 1 << 12;

/// A launch that was the first work to be given some shared memory.
struct FirstTouch {
    bytes: u64,
    /// The number of its kernel, and its time.
    timed: Option<(u32, u64)>,
}

#[derive(Default)]
pub struct Paging {
    pub is_watching: bool,
    /// By address, the size of each allocation that no work has been given.
    fresh: BTreeMap<u64, u64>,
    patience: u32,
    /// Of those that the next work is given.
    given_bytes: u64,
    /// By call.
    first_touches: FxHashMap<u64, FirstTouch>,
    /// By kernel, the quickest of its other launches.
    quickest: FxHashMap<u32, u64>,
    prefetched_faults: u64,
    kernel_ns: u64,
    last_kernel_start: u64,
}

/// The time that kernels may have waited, by each sign.
pub struct Signs {
    pub first_touch_ns: u64,
    pub faults: u64,
    pub fault_ns: u64,
}

impl Paging {
    /// Only a recording that has every allocation and prefetch can tell.
    pub fn new(process: &Process, has_all_calls: bool) -> Self {
        let (runtime, is_on_cuda) = (&process.runtime, process.activity.iter().any(|(backend, _)| backend == "cuda"));
        let is_whole =
            has_all_calls && runtime.only.is_empty() && runtime.skip.is_empty() && !process.ring_has_turned();
        let is_plain = !process.has_migrations && process.capture.is_none() && process.pauses().next().is_none();
        Self { is_watching: is_on_cuda && is_whole && is_plain, ..Self::default() }
    }

    /// For each call that has succeeded.
    pub fn see(&mut self, call: &CallView) -> Option<()> {
        let (function, args) = (call.declaration(), call.args());
        if function.allocates() == Some(Space::Shared) {
            let is_on_cuda = call.process.backends[call.backend()?] == "cuda" && self.fresh.len() < MAX_FOLLOWED;
            let bytes = args.allocated_bytes().filter(|&bytes| is_on_cuda && bytes >= LEAST_BYTES)?;
            self.fresh.insert(args.value(&function.effects.allocates)?, bytes);
            self.patience = PATIENCE;
        } else if function.frees() {
            self.fresh.remove(&args.value(&function.effects.frees)?);
        } else if function.effects.action == Some(Action::SetArgument) {
            self.take_fresh(args.inputs);
        } else if let Some(work) = function.work().filter(|&work| work != Work::Other) {
            self.take_fresh(args.inputs);
            let bytes = std::mem::take(&mut self.given_bytes);
            if work == Work::Kernel && bytes > 0 && self.first_touches.len() < MAX_FOLLOWED {
                self.first_touches.insert(call.id, FirstTouch { bytes, timed: None });
            } else if work == Work::Prefetch {
                let faults = call.bytes(call.process).div_ceil(FAULT_BYTES);
                self.prefetched_faults = self.prefetched_faults.saturating_add(faults);
            }
            self.patience = self.patience.saturating_sub(1);
            if self.patience == 0 {
                self.fresh.clear();
            }
        }
        Some(())
    }

    /// A pointer is one of a call's words, also inside a struct.
    fn take_fresh(&mut self, words: &[u64]) {
        for &word in words {
            let Some((&start, &bytes)) = self.fresh.range(..=word).next_back() else { continue };
            if word - start < bytes {
                self.fresh.remove(&start);
                self.given_bytes = self.given_bytes.saturating_add(bytes);
            }
        }
    }

    /// For the span of the kernel with this number.
    pub fn time(&mut self, span: &DeviceView, kernel: u32) {
        let ns = span.end - span.start;
        self.kernel_ns = self.kernel_ns.saturating_add(ns.saturating_mul(span.weight().unwrap_or(1)));
        self.last_kernel_start = span.start;
        match span.call().and_then(|call| self.first_touches.get_mut(&call)) {
            Some(first) => first.timed = Some((kernel, ns)),
            None => _ = self.quickest.entry(kernel).and_modify(|least| *least = ns.min(*least)).or_insert(ns),
        }
    }

    pub fn signs(&self, process: &Process) -> Signs {
        let excess = |first: &FirstTouch| {
            let (kernel, ns) = first.timed?;
            let (usual, [longest, shortest]) =
                (self.quickest.get(&kernel).copied().unwrap_or(0), FIRST_TOUCH_RATES.map(|rate| first.bytes / rate));
            ns.checked_sub(usual).filter(|excess| *excess > usual && (shortest..=longest).contains(excess))
        };
        // What the host takes after the last kernel holds no kernel up.
        let faults = process.page_faults_by(self.last_kernel_start).saturating_sub(self.prefetched_faults);
        Signs {
            first_touch_ns: self.first_touches.values().filter_map(excess).fold(0, u64::saturating_add),
            faults,
            fault_ns: faults.saturating_mul(FAULT_NS).min(self.kernel_ns),
        }
    }
}
