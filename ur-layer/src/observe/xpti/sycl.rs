//! `--sycl`: the nodes, edges, tasks and waits of SYCL's own stream.

use super::events::{Entries, Entry, Lookups};
use super::layouts::{self, event};
use super::recent::Recent;
use crate::observe::locations::Locations;
use crate::{store::Recorder, sys::fork, sys::pause};
use rustc_hash::FxHashMap;
use std::{cell::Cell, ffi::CStr, sync::Mutex};
use ur_abi::{Function, Region, Work};
use ur_host::foreign::{Record, c_text};
use ur_trace::format::spans::{Edge, End, Metadata, Span, Sycl, SyclKind, WaitBegin, WaitKind};

const NODE: u16 = layouts::node_create;
const EDGE: u16 = layouts::edge_create;
const TASK_BEGIN: u16 = layouts::task_begin;
const TASK_END: u16 = layouts::task_end;
const WAIT_BEGIN: u16 = layouts::wait_begin;
const WAIT_END: u16 = layouts::wait_end;
pub const POINTS: &[u16] = &[NODE, EDGE, TASK_BEGIN, TASK_END, WAIT_BEGIN, WAIT_END];

/// Tasks and waits inside one another. Deeper ones are not recorded.
const MAX_DEPTH: usize = 8;
/// Nodes whose task has not begun, for which edges are kept.
const MAX_UNSTARTED: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
struct Node {
    /// Its latest task, or else its creation.
    place: End,
    /// For a wait: its beginning is in the recording, so its end must be too.
    has_begun: bool,
    is_undecided: bool,
    name: u32,
    source: u32,
}

#[derive(Default)]
pub struct SyclGraph {
    /// By XPTI's id. Before 2025.1 all the nodes from one line share an id.
    nodes: Recent<Node>,
    /// By a node's label: the id of its type, and its operation.
    labels: FxHashMap<Box<CStr>, (u32, Option<Box<str>>)>,
    entries: Entries,
    count: u64,
    /// By the node that waits: the id and state of each node that it waits for.
    edges: FxHashMap<u64, Vec<(u64, Node)>>,
    /// Nodes whose shared event holds the metadata of both a memset and a memcpy. Their tasks show which they are.
    undecided: FxHashMap<u64, (Node, Vec<Entry>)>,
}

thread_local! {
    /// The last of the two that this thread asked UR for.
    static OPERATION: Cell<&'static str> = const { Cell::new("") };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static OPEN: [Cell<Node>; MAX_DEPTH] = const { [const { Cell::new(Node { place: End { node: 0, tid: 0, ns: 0 }, has_begun: false, is_undecided: false, name: 0, source: 0 }) }; MAX_DEPTH] };
}

/// What SYCL calls the operation that it gives to this function, if it is a plain fill or copy of USM on a queue.
pub fn operation_of(function: &Function) -> Option<&'static str> {
    let effects = &function.effects;
    let is_usm =
        |region: &Option<Region>| region.as_ref().is_some_and(|region| function.kind_of(Some(&region.at)).is_none());
    match function.work()? {
        _ if effects.queue.is_none() || effects.rows.is_some() || !is_usm(&effects.writes) => None,
        Work::Fill => Some("memset"),
        Work::Copy if is_usm(&effects.reads) => Some("memcpy"),
        _ => None,
    }
}

/// Of the task or wait in which this thread is making a call, or 0. `operation` is from [`operation_of`].
pub fn source_of_task(operation: Option<&'static str>) -> u32 {
    if let Some(operation) = operation {
        OPERATION.set(operation);
    }
    DEPTH.get().checked_sub(1).and_then(|top| OPEN.with(|open| Some(open.get(top)?.get().source))).unwrap_or(0)
}

fn here(node: u64) -> End {
    End { node, tid: fork::tid(), ns: ur_host::monotonic_ns() }
}

fn write(kind: SyclKind, node: &Node, end: u64, metadata: Vec<(u32, Metadata)>) {
    let End { node: number, tid, ns: start } = node.place;
    let span = Span::Sycl(Sycl { kind, start, end, tid, node: number, name: node.name, source: node.source, metadata });
    if kind == SyclKind::Wait && node.has_begun { Recorder::span_even_if_paused(&span) } else { Recorder::span(&span) }
}

/// Two operations, and the metadata that only each one has.
const TRANSFERS: [(&str, [&str; 2]); 2] =
    [("memset", ["value_set", "memory_ptr"]), ("memcpy", ["src_memory_ptr", "dest_memory_ptr"])];

fn write_node(node: &Node, operation: Option<&str>, entries: &[Entry]) {
    let is_the_others = |key: &str| {
        TRANSFERS
            .iter()
            .any(|(name, keys)| operation.is_some_and(|operation| operation != *name) && keys.contains(&key))
    };
    let mut metadata = Vec::with_capacity(entries.len() + 1);
    metadata.extend(entries.iter().filter(|entry| !is_the_others(entry.key)).map(|entry| (entry.name, entry.value)));
    metadata
        .extend(operation.map(|operation| (Recorder::name("operation"), Metadata::Text(Recorder::name(operation)))));
    write(SyclKind::Node, node, node.place.ns, metadata);
}

impl SyclGraph {
    unsafe fn create(&mut self, lookups: &Lookups, locations: &Locations, event: Record, label: &CStr) {
        // SAFETY: it is a `trace_event_data_t`.
        let (id, source, entries) =
            unsafe { (event.get(event::unique_id), lookups.source(event, locations), self.entries.of(lookups, event)) };
        let (name, operation) = match self.labels.get(label) {
            Some(known) => known,
            None => {
                // Newer releases say `memory_transfer_node::memset`.
                let text = label.to_string_lossy();
                let (kind, operation) =
                    text.split_once("::").map_or((&*text, None), |(kind, rest)| (kind, Some(rest.into())));
                &*self.labels.entry(label.into()).or_insert((Recorder::name(kind), operation))
            }
        };
        self.count += 1;
        let transfers = TRANSFERS.map(|(_, keys)| entries.iter().any(|entry| entry.key == keys[0]));
        let is_undecided = transfers == [true; 2];
        let node = Node { place: here(self.count), has_begun: false, is_undecided, name: *name, source };
        self.nodes.push(id, node);
        match transfers {
            [true, true] => _ = self.undecided.insert(self.count, (node, entries.to_vec())),
            [true, _] => write_node(&node, Some("memset"), entries),
            [_, true] => write_node(&node, Some("memcpy"), entries),
            _ => write_node(&node, operation.as_deref(), entries),
        }
    }

    /// An edge is written when its target's task begins, so that its arrow joins the two tasks.
    fn connect(&mut self, from_id: u64, to_id: u64) -> Option<()> {
        let to = *self.nodes.latest(to_id)?;
        let from = if from_id == to_id { self.nodes.before_latest(from_id)? } else { *self.nodes.latest(from_id)? };
        if self.edges.len() > MAX_UNSTARTED {
            self.edges.clear();
        }
        let waits = self.edges.entry(to.place.node).or_default();
        if waits.iter().all(|(_, other)| other.place.node != from.place.node) {
            waits.push((from_id, from));
        }
        if to.has_begun {
            self.write_edges(to.place);
        }
        Some(())
    }

    fn write_edges(&mut self, to: End) {
        for (id, then) in self.edges.remove(&to.node).unwrap_or_default() {
            let now = self.nodes.latest(id).copied().filter(|node| node.place.node == then.place.node);
            Recorder::span(&Span::Edge(Edge { from: now.unwrap_or(then).place, to }));
        }
    }

    fn begin(&mut self, id: u64) -> Option<Node> {
        let node = self.nodes.latest(id)?;
        (node.place, node.has_begun) = (here(node.place.node), true);
        let node = *node;
        self.write_edges(node.place);
        Some(node)
    }

    /// `label` is SYCL's name for the wait. A queue's wait has an event of its own, with its line. An event's wait has
    /// that of the node that it waits for, so only `stack` can tell where the wait is.
    fn begin_wait(&mut self, wait: &Node, id: Option<u64>, label: &str, stack: impl FnOnce() -> u32) {
        let awaited = id.filter(|_| !label.starts_with("queue.wait")).and_then(|id| self.nodes.latest(id).copied());
        let is_accessor = |node: Node| node.name == Recorder::name("host_acc_create_buffer_lock_node");
        let (kind, source, awaited) = match () {
            _ if label.starts_with("queue.wait") => (WaitKind::Queue, wait.source, 0),
            _ if awaited.is_some_and(is_accessor) => (WaitKind::HostAccessor, 0, 0),
            _ if label.starts_with("event.wait") => (WaitKind::Event, 0, awaited.map_or(0, |node| node.source)),
            _ => (WaitKind::Other, 0, 0),
        };
        let (source, End { tid, ns: start, .. }) = (if source == 0 { stack() } else { source }, wait.place);
        Recorder::span_even_if_paused(&Span::WaitBegin(WaitBegin { kind, start, tid, source, awaited }));
    }
}

/// Takes one notification from the stream. `stack` gives the id of this thread's stack, or 0.
///
/// # Safety
/// The event and the user data are as XPTI passed them.
pub unsafe fn handle(
    graph: &Mutex<SyclGraph>,
    locations: &Locations,
    point: u16,
    event: Option<Record>,
    user_data: *const u8,
    stack: impl FnOnce() -> u32,
) -> Option<()> {
    let depth = DEPTH.get();
    if matches!(point, TASK_END | WAIT_END) {
        DEPTH.set(depth.checked_sub(1)?);
        let open = OPEN.with(|open| Some(open.get(depth - 1)?.get())).filter(|open| open.place.ns > 0)?;
        write(
            if point == TASK_END { SyclKind::Task } else { SyclKind::Wait },
            &open,
            ur_host::monotonic_ns(),
            Vec::new(),
        );
        let (node, entries) = open.is_undecided.then(|| graph.lock().unwrap().undecided.remove(&open.place.node))??;
        write_node(&node, Some(OPERATION.take()).filter(|operation| !operation.is_empty()), &entries);
        return Some(());
    }
    if matches!(point, TASK_BEGIN | WAIT_BEGIN) {
        DEPTH.set(depth + 1);
        OPEN.with(|open| open.get(depth).map(Cell::take))?;
    }
    let lookups = Recorder::get().and(Lookups::get())?;
    let mut graph = graph.lock().unwrap();
    // SAFETY: the event is a `trace_event_data_t`, and the user data is a node's type or a wait's name.
    unsafe {
        let unknown = || Node {
            place: here(0),
            source: event.map_or(0, |event| lookups.source(event, locations)),
            ..Node::default()
        };
        let open = match point {
            NODE => {
                let label = if user_data.is_null() { c"" } else { CStr::from_ptr(user_data.cast()) };
                return event.map(|event| graph.create(lookups, locations, event, label));
            }
            EDGE => return graph.connect(event?.get(event::source_id), event?.get(event::target_id)),
            TASK_BEGIN => event.and_then(|event| graph.begin(event.get(event::unique_id))).unwrap_or_else(unknown),
            _ if pause::is_on() => unknown(),
            _ => {
                let (wait, id) = (unknown(), event.map(|event| event.get(event::unique_id)));
                graph.begin_wait(&wait, id, &c_text(user_data.cast()), || if depth == 0 { stack() } else { 0 });
                Node { has_begun: true, ..wait }
            }
        };
        OPEN.with(|all| all[depth].set(open));
    }
    Some(())
}
