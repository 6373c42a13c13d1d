//! Loops of small launches, and graphs whose edges pile up. In both the host takes longer than the device.

use crate::{breakdown::Own, count, shares::Shares};
use rustc_hash::FxHashMap;
use ur_abi::{Action, Work};
use ur_model::Mark;
use ur_trace::export::text::duration;
use ur_trace::{recording::Process, timeline::CallView};

const LEAST_LAUNCHES: u64 = 500;
/// Of one kernel.
const LEAST_REPEATS: u64 = 100;
/// A host that takes longer from one launch to the next, natively or in Python, does work of its own there.
const LONGEST_TURN_NS: [u64; 2] = [100_000, 2_000_000];
const LEAST_NODES: u64 = 100;
const EDGES_A_NODE: u64 = 16;
/// Of the time that it takes to build such a graph, the share that its edges take.
const EDGES_COST: f64 = 0.9;

/// The launches of one kernel that came soon after another launch.
#[derive(Default)]
struct Turns {
    count: u64,
    /// From the end of the launch before, without waits and builds.
    host: Shares,
}

struct Graph {
    first: Mark,
    nodes: u64,
    edges: u64,
    /// When the work before it was given or waited for, and when its last node was appended.
    since: u64,
    until: u64,
    /// [`Loops::idle_ns`] at those times.
    idle_ns: [u64; 2],
    /// In the calls that finalize it and submit it. CUDA's take far longer over its edges than the appends do.
    later_ns: u64,
}

pub struct Found {
    pub gain_ns: u64,
    pub lines: Shares,
    pub message: String,
}

pub struct Loops {
    longest_turn_ns: u64,
    /// By the number of a kernel.
    kernels: FxHashMap<u32, Turns>,
    graphs: FxHashMap<u64, Graph>,
    /// Of the last launch: its thread, its end, and `idle_ns` then.
    last: (u32, u64, u64),
    /// The end of the last call that gave a queue work or waited, and `idle_ns` then.
    settled: (u64, u64),
    /// The time in builds, and in that thread's waits.
    idle_ns: u64,
}

impl Loops {
    pub fn new(process: &Process) -> Self {
        let is_script = process.start.command.first().is_some_and(|program| ur_trace::names::is_interpreter(program));
        let longest_turn_ns = LONGEST_TURN_NS[usize::from(is_script)];
        Self {
            longest_turn_ns,
            kernels: FxHashMap::default(),
            graphs: FxHashMap::default(),
            last: (0, 0, 0),
            settled: (0, 0),
            idle_ns: 0,
        }
    }

    /// For each call that submits, appends, waits or builds. All times are taken without urscope's own.
    pub fn see(&mut self, call: &CallView, mark: Mark, own: Own) -> Option<()> {
        let (start, call_ns) = own.left_out_of(call)?;
        let (function, end) = (call.declaration(), start + call_ns);
        let (effects, is_wait) = (&function.effects, function.effects.waits.is_some() && !function.frees());
        if function.builds() || (is_wait && call.tid == self.last.0) {
            self.idle_ns += call_ns;
        }
        let used = if effects.action == Some(Action::Finalize) {
            Some(call.args().word(0))
        } else {
            call.args().value(&effects.runs)
        };
        if let Some(graph) = used.and_then(|handle| self.graphs.get_mut(&handle)) {
            graph.later_ns += call_ns;
        } else if let Some(graph) = call.args().value(&effects.graph) {
            let (since, idle_ns) = self.settled;
            let new = Graph { first: mark, nodes: 0, edges: 0, since, until: end, idle_ns: [idle_ns; 2], later_ns: 0 };
            let graph = self.graphs.entry(graph).or_insert(new);
            effects.after_nodes.iter().for_each(|list| call.args().values(list, |_| graph.edges += 1));
            (graph.nodes, graph.until, graph.idle_ns[1]) = (graph.nodes + 1, end, self.idle_ns);
        } else if is_wait || effects.queue.is_some() || self.settled.0 == 0 {
            self.settled = (end, self.idle_ns);
        }
        (function.work() == Some(Work::Kernel) && effects.queue.is_some()).then_some(())?;
        let (thread, since, idle_ns) = std::mem::replace(&mut self.last, (call.tid, end, self.idle_ns));
        let ns = end.saturating_sub(since).saturating_sub(self.idle_ns - idle_ns);
        (thread == call.tid && ns <= self.longest_turn_ns).then_some(())?;
        let turns = self.kernels.entry(call.noted_kernel()?.object.number).or_default();
        turns.count += 1;
        turns.host.add(mark, ns);
        Some(())
    }

    /// `average_ns` gives the time of a kernel's launch on its device. One large launch would do their work in about half of that.
    pub fn small_launches(&self, average_ns: impl Fn(u32) -> Option<u64>) -> Option<Found> {
        let (mut lines, mut launches, mut device_ns) = (Shares::default(), 0, 0);
        for (&kernel, turns) in self.kernels.iter().filter(|(_, turns)| turns.count >= LEAST_REPEATS) {
            if let Some(ns) =
                average_ns(kernel).map(|ns| ns.saturating_mul(turns.count)).filter(|&ns| ns < turns.host.total())
            {
                lines.merge(&turns.host);
                (launches, device_ns) = (launches + turns.count, device_ns + ns);
            }
        }
        let [host, device] = [lines.total(), device_ns].map(|ns| duration(ns / launches.max(1)));
        let message = format!(
            "{launches} small launches each take {host} on the host, and {device} on the device. Do their work in fewer, larger launches"
        );
        (launches >= LEAST_LAUNCHES).then(|| Found { gain_ns: lines.total() - device_ns / 2, lines, message })
    }

    pub fn dense_graphs(&self) -> impl Iterator<Item = Found> {
        let dense = self
            .graphs
            .values()
            .filter(|graph| graph.nodes >= LEAST_NODES && graph.edges >= EDGES_A_NODE * graph.nodes);
        dense.map(|graph| {
            let appending_ns =
                graph.until.saturating_sub(graph.since).saturating_sub(graph.idle_ns[1] - graph.idle_ns[0]);
            let (ns, mut lines) = (appending_ns + graph.later_ns, Shares::default());
            lines.add(graph.first, ns);
            let (nodes, edges, each) =
                (count(graph.nodes, "node"), count(graph.edges, "edge"), duration(ns / graph.nodes));
            let remedy =
                "Let each node depend only on those just before it: a barrier after each makes it depend on all";
            let message =
                format!("a graph's {nodes} are appended with {edges}, and each takes the host {each}. {remedy}");
            Found { gain_ns: (ns as f64 * EDGES_COST) as u64, lines, message }
        })
    }
}
