//! All that is known of a process at one moment.

use crate::adapters::QueueEnds;
use crate::blocks::Blocks;
use crate::kernels::Kernels;
use crate::memory::Memory;
use crate::objects::{Objects, Queue};
use crate::order::Order;
use crate::sight::{Sight, Unknowns};
use rustc_hash::{FxHashMap, FxHashSet};
use ur_abi::Action;
use ur_trace::{args::KernelArgs, recording::Process, timeline::CallView};

pub struct Known<'a> {
    pub process: &'a Process,
    pub objects: Objects<'a>,
    pub memory: Memory,
    pub blocks: Blocks,
    pub order: Order,
    pub kernels: KernelArgs,
    pub code: Option<&'a Kernels>,
    pub sight: Sight,
    /// Why memory may be written with no call to UR.
    pub bypass: Option<String>,
    /// The ids of the calls whose allocations a library may write in that way.
    pub lent: FxHashSet<u64>,
    /// The program has a native context, queue or buffer.
    pub has_native_handles: bool,
    pub unknowns: Unknowns<'a>,
    /// The queues that were not seen to be made. They are taken to be out of order.
    pub(crate) other_queues: FxHashMap<u64, Queue>,
    /// By the handle of a command: its graph, and the number of its node.
    pub(crate) commands: FxHashMap<u64, (u64, u64)>,
    pub(crate) queue_ends: QueueEnds,
    /// By each queue that records its work into a native graph and does not run it, the queue on which that began.
    pub(crate) captures: FxHashMap<u64, u64>,
    /// By thread and kind, how many objects it has made.
    ordinals: FxHashMap<(u32, &'a str), u64>,
}

impl<'a> Known<'a> {
    pub(crate) fn new(process: &'a Process) -> Self {
        let mut known = Self {
            process,
            objects: Objects::default(),
            memory: Memory::default(),
            blocks: Blocks::default(),
            order: Order::default(),
            kernels: KernelArgs::default(),
            code: None,
            sight: Sight::of(process),
            bypass: process.bypass.as_ref().map(|library| format!("it has loaded {library}")),
            lent: process.lent.iter().filter_map(|origin| process.call_id(origin)).collect(),
            has_native_handles: false,
            unknowns: Unknowns::default(),
            other_queues: FxHashMap::default(),
            commands: FxHashMap::default(),
            queue_ends: QueueEnds::default(),
            captures: FxHashMap::default(),
            ordinals: FxHashMap::default(),
        };
        known.trust_from(0);
        known
    }

    /// Calls before this time may be missing.
    pub(crate) fn trust_from(&mut self, since: u64) {
        self.objects.whole_since = if self.sight.objects { since } else { u64::MAX };
        self.memory.whole_since = if self.sight.memory { since } else { u64::MAX };
        self.blocks = Blocks::default();
        self.kernels = KernelArgs::default();
        self.order.end_all();
    }

    /// Whether the recording has every call about objects and kernel arguments at this time.
    pub fn is_whole_at(&self, ns: u64) -> bool {
        ns >= self.objects.whole_since
    }

    /// For every call.
    pub(crate) fn note_bypass(&mut self, call: &CallView) {
        let (function, effects) = (call.declaration(), &call.declaration().effects);
        let wrapped = effects.creates.as_ref().filter(|_| effects.action == Some(Action::Wrap));
        let is_native =
            matches!(function.kind_of(effects.exposes.as_ref().or(wrapped)), Some("context" | "queue" | "mem"));
        self.has_native_handles |= is_native;
        if !call.failed()
            && (is_native || effects.action == Some(Action::Share) || !(effects.classified || function.is_query()))
        {
            self.bypass.get_or_insert_with(|| format!("it has called {}", function.name));
        }
    }

    pub(crate) fn next_ordinal(&mut self, tid: u32, kind: &'a str) -> u64 {
        *self.ordinals.entry((tid, kind)).and_modify(|count| *count += 1).or_insert(1)
    }

    /// One sentence for each thing that the model did not understand.
    pub fn notes(&self) -> Vec<String> {
        self.unknowns.notes(self.order.squeezed)
    }
}
