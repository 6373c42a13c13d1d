//! What SYCL's own stream shows of a hang: the threads that are in a wait, and the nodes that have not run.

use serde::Serialize;
use std::collections::BTreeMap;
use ur_trace::Timeline;
use ur_trace::format::{notes::Source, spans::SyclKind};
use ur_trace::recording::Process;
use ur_trace::timeline::{CallView, OpenWaitView, SyclView};

/// Of one process. More are only counted.
const MAX_LISTED: usize = 1000;
/// The other types are SYCL's own housekeeping. A buffer's release, say, is a node from the time that it is allocated.
const WORK: [&str; 2] = ["command_group_node", "memory_transfer_node"];

/// A thread that is inside one of SYCL's waits, or was when its process was stopped.
#[derive(Debug, Clone, Serialize)]
pub struct Wait {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub pid: u32,
    pub tid: u32,
    /// `queue::wait`, `event::wait`, `host_accessor`, or `wait` if SYCL does not say.
    pub function: &'static str,
    pub start_ns: u64,
    /// `None` if it is not known when the process ended.
    pub duration_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Where the work that it waits for was submitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaited: Option<Source>,
}

/// A node of SYCL's scheduler that is not known to have run.
#[derive(Debug, Clone, Serialize)]
pub struct Node {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub pid: u32,
    pub node: u64,
    #[serde(rename = "type")]
    pub node_type: String,
    pub start_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

/// Follows one process.
#[derive(Default)]
pub(super) struct Stuck {
    /// By thread.
    waits: BTreeMap<u32, Wait>,
    /// By number: its start, and the ids of its type and source.
    nodes: BTreeMap<u64, (u64, u32, u32)>,
}

impl Stuck {
    /// A wait inside another is how SYCL does the outer one.
    pub fn wait(&mut self, wait: &OpenWaitView) {
        let start = &wait.process.start;
        let outer = self.waits.entry(wait.span.tid).or_insert_with(|| Wait {
            rank: start.rank,
            pid: start.pid,
            tid: wait.span.tid,
            function: wait.function(),
            start_ns: wait.start,
            duration_ns: wait.duration(),
            source: wait.source().cloned(),
            awaited: None,
        });
        outer.awaited = wait.awaited().cloned().or(outer.awaited.take());
    }

    /// SYCL sends no end for a wait that an exception has left, and it throws one when a call fails.
    #[cold]
    pub fn failure(&mut self, call: &CallView) {
        if !call.declaration().is_query() {
            self.waits.remove(&call.tid);
        }
    }

    pub fn sycl(&mut self, sycl: &SyclView) {
        let span = sycl.span;
        if !sycl.node_type().is_some_and(|kind| WORK.contains(&kind)) {
            return;
        }
        if span.kind == SyclKind::Node {
            // A thread that submits work is in no wait.
            self.waits.remove(&span.tid);
            self.nodes.insert(span.node, (sycl.start, span.name, span.source));
        } else if self.nodes.remove(&span.node).is_none() {
            // Before 2025.1 the nodes from one line share an id, so the latest is given the tasks of them all.
            let is_twin = |(_, entry): &(&u64, &(u64, u32, u32))| (entry.1, entry.2) == (span.name, span.source);
            if let Some((&twin, _)) = self.nodes.range(..span.node).take(MAX_LISTED).find(is_twin) {
                self.nodes.remove(&twin);
            }
        }
    }

    /// Forgets what the recording does not prove. `timeline` is the one that was followed.
    pub fn settle(&mut self, timeline: &Timeline, process: &Process) {
        if process.exit.is_some() || process.status.lost_spans > 0 || !timeline.recording().damage.list().is_empty() {
            *self = Self::default();
        }
        if timeline.filter().to_ns.is_some() || process.pauses().next().is_some() {
            self.nodes.clear();
        }
    }

    pub fn waits(&self) -> impl Iterator<Item = Wait> {
        self.waits.values().cloned()
    }

    pub fn node_count(&self) -> u64 {
        self.nodes.len() as u64
    }

    /// The oldest.
    pub fn nodes(&self, process: &Process) -> impl Iterator<Item = Node> {
        self.nodes.iter().take(MAX_LISTED).map(|(&node, &(start_ns, name, source))| Node {
            rank: process.start.rank,
            pid: process.start.pid,
            node,
            node_type: process.text(name).into(),
            start_ns,
            source: process.source(source).cloned(),
        })
    }
}
