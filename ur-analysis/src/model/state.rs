//! All that is known of a process at one moment.

use super::adapters::QueueEnds;
use super::memory::Memory;
use super::objects::{Objects, Queue};
use super::order::Order;
use super::sight::{Sight, Unknowns};
use crate::code::Kernels;
use rustc_hash::FxHashMap;
use ur_trace::{args::KernelArgs, recording::Process};

pub struct Known<'a> {
    pub process: &'a Process,
    pub objects: Objects<'a>,
    pub memory: Memory,
    pub order: Order,
    pub kernels: KernelArgs,
    pub(super) code: Option<&'a Kernels>,
    pub sight: Sight,
    pub unknowns: Unknowns<'a>,
    /// Work counts as ended only where that is proved, and not wherever the program may know it.
    pub(super) needs_proof: bool,
    /// See [`super::Model::timing_waits`].
    pub(super) times_waits: bool,
    /// Where proof is needed, the queues that were not seen to be made. They are taken to be out of order.
    pub(super) other_queues: FxHashMap<u64, Queue>,
    /// By the handle of a command: its graph, and the number of its node.
    pub(super) commands: FxHashMap<u64, (u64, u64)>,
    pub(super) queue_ends: QueueEnds,
    /// By each queue that records its work into a native graph and does not run it, the queue on which that began.
    pub(super) captures: FxHashMap<u64, u64>,
    /// By thread and kind, how many objects it has made.
    ordinals: FxHashMap<(u32, &'a str), u64>,
}

impl<'a> Known<'a> {
    pub(super) fn new(process: &'a Process) -> Self {
        let (objects, memory, order, kernels, unknowns, needs_proof, other_queues, commands, ordinals) =
            Default::default();
        let sight = Sight::of(process);
        let mut known = Self {
            process,
            objects,
            memory,
            order,
            kernels,
            code: None,
            sight,
            unknowns,
            needs_proof,
            times_waits: false,
            other_queues,
            commands,
            queue_ends: QueueEnds::default(),
            captures: FxHashMap::default(),
            ordinals,
        };
        known.trust_from(0);
        known
    }

    /// Calls before this time may be missing.
    pub(super) fn trust_from(&mut self, since: u64) {
        self.objects.whole_since = if self.sight.objects { since } else { u64::MAX };
        self.memory.whole_since = if self.sight.memory { since } else { u64::MAX };
        self.kernels = KernelArgs::default();
        self.order.end_all();
    }

    /// Whether the recording has every call about objects and kernel arguments at this time.
    pub fn is_whole_at(&self, ns: u64) -> bool {
        ns >= self.objects.whole_since
    }

    pub(super) fn next_ordinal(&mut self, tid: u32, kind: &'a str) -> u64 {
        *self.ordinals.entry((tid, kind)).and_modify(|count| *count += 1).or_insert(1)
    }

    /// One sentence for each thing that the model did not understand.
    pub fn notes(&self) -> Vec<String> {
        self.unknowns.notes(self.order.squeezed)
    }
}
