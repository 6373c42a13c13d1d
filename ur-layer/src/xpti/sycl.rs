//! `--sycl`: the nodes, edges, tasks and waits of SYCL's own stream.

use super::Framework;
use crate::foreign::{Ledger, Record};
use crate::recorder::Recorder;
use crate::sources::{self, Location};
use crate::unnoticed::guarded;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::OnceLock;
use ur_abi::Function;
use ur_trace::format::spans::{Edge, End, Metadata, Span, Sycl, SyclKind};

const NODE: u16 = 4;
const EDGE: u16 = 6;
const TASK_BEGIN: u16 = 10;
const TASK_END: u16 = 11;
const WAIT_BEGIN: u16 = 22;
const WAIT_END: u16 = 23;
pub(super) const POINTS: &[u16] = &[NODE, EDGE, TASK_BEGIN, TASK_END, WAIT_BEGIN, WAIT_END];

/// Tasks and waits inside one another. Deeper ones are not recorded.
const MAX_DEPTH: usize = 8;
/// Nodes whose task has not begun, for which edges are kept.
const MAX_UNSTARTED: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
struct Node {
    /// Its latest task, or else its creation.
    place: End,
    has_begun: bool,
    name: u32,
    source: u32,
}

/// By XPTI's id. Before 2025.1 all the nodes from one line share an id, so the one before the latest is kept too.
#[derive(Default)]
pub struct Graph {
    nodes: Ledger<(Node, Option<Node>)>,
    count: u64,
    /// By the node that waits: the id and state of each node that it waits for.
    edges: FxHashMap<u64, Vec<(u64, Node)>>,
    /// Nodes whose shared event holds the metadata of both a memset and a memcpy. Their tasks show which they are.
    undecided: FxHashMap<u64, (Node, Vec<(String, Metadata)>)>,
}

thread_local! {
    /// The last of the two that this thread asked UR for.
    static OPERATION: Cell<&'static str> = const { Cell::new("") };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static OPEN: [Cell<Node>; MAX_DEPTH] = const { [const { Cell::new(Node { place: End { node: 0, tid: 0, ns: 0 }, has_begun: false, name: 0, source: 0 }) }; MAX_DEPTH] };
}

/// Of the task or wait in which this thread is calling `function`, or 0.
pub fn source_of_task(function: &Function) -> u32 {
    match function.name.as_str() {
        "urEnqueueUSMFill" => OPERATION.set("memset"),
        "urEnqueueUSMMemcpy" => OPERATION.set("memcpy"),
        _ => {}
    }
    DEPTH.get().checked_sub(1).and_then(|top| OPEN.with(|open| Some(open.get(top)?.get().source))).unwrap_or(0)
}

/// `object_data_t`.
#[repr(C)]
struct Object {
    size: usize,
    data: *const u8,
    kind: u8,
}

struct Lookups {
    payload: unsafe extern "C" fn(*const u8) -> *const u8,
    metadata: unsafe extern "C" fn(*const u8) -> *const u8,
    string: unsafe extern "C" fn(i32) -> *const u8,
    object: unsafe extern "C" fn(i32) -> Object,
}

impl Lookups {
    fn get() -> Option<&'static Self> {
        static LOOKUPS: OnceLock<Lookups> = OnceLock::new();
        if LOOKUPS.get().is_none() {
            let library = &Framework::get()?.library;
            // SAFETY: these are XPTI's signatures.
            _ = LOOKUPS.set(unsafe {
                Self {
                    payload: library.function("xptiQueryPayload").ok()?,
                    metadata: library.function("xptiQueryMetadata").ok()?,
                    string: library.function("xptiLookupString").ok()?,
                    object: library.function("xptiLookupObject").ok()?,
                }
            });
        }
        LOOKUPS.get()
    }

    unsafe fn source(&self, event: Record) -> u32 {
        // SAFETY: it is a `payload_t`.
        unsafe {
            let Some(payload) = Record::new((self.payload)(event.0)) else { return 0 };
            let location = Location {
                function: payload.at(0),
                file: payload.at(16),
                line: payload.at(24),
                column: payload.at(28),
            };
            // Without a file, some releases drop the line, and others give that of the function's first node.
            let has_file = !location.file.is_null() && !Record::c_text(location.file).starts_with("<unknown");
            Some(if has_file { 0 } else { sources::asked() })
                .filter(|&asked| asked != 0)
                .unwrap_or_else(|| location.id())
        }
    }

    /// A copy, since XPTI may reuse the event for the next node.
    unsafe fn metadata(&self, event: Record) -> Vec<(String, Metadata)> {
        let mut all = Vec::new();
        // SAFETY: it is libstdc++'s `unordered_map<int32_t, int32_t>`, whose layout is fixed: its entries are a
        // linked list that starts at offset 16, and each holds its key and value after the link.
        unsafe {
            let mut entry = Record::new((self.metadata)(event.0)).and_then(|map| Record::new(map.at(16)));
            while let Some(current) = entry {
                let (key, object) = ((self.string)(current.at(8)), (self.object)(current.at(12)));
                let bytes =
                    if object.data.is_null() { &[] } else { std::slice::from_raw_parts(object.data, object.size) };
                let number = bytes.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
                let unused = 64 - 8 * bytes.len().clamp(1, 8) as u32;
                let key = Record::c_text(key.cast()).into_owned();
                all.extend(match object.kind {
                    // They repeat the source location.
                    _ if key.starts_with("sym_") => None,
                    1 => Some((
                        key,
                        Metadata::Text(Recorder::name(String::from_utf8_lossy(bytes).trim_end_matches('\0'))),
                    )),
                    2 => Some((key, Metadata::Signed((number << unused) as i64 >> unused))),
                    3 if key.ends_with("_ptr") || matches!(&*key, "memory_object" | "sycl_device") => {
                        Some((key, Metadata::Address(number)))
                    }
                    3 | 5 => Some((key, Metadata::Unsigned(number))),
                    _ => None,
                });
                entry = Record::new(current.at(0));
            }
        }
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }
}

fn here(node: u64) -> End {
    End { node, tid: ur_host::tid(), ns: ur_host::monotonic_ns() }
}

fn write(kind: SyclKind, node: &Node, end: u64, metadata: Vec<(u32, Metadata)>) {
    let End { node: number, tid, ns: start } = node.place;
    Recorder::span(&Span::Sycl(Sycl {
        kind,
        start,
        end,
        tid,
        node: number,
        name: node.name,
        source: node.source,
        metadata,
    }));
}

/// Two operations, and the metadata that only each one has.
const TRANSFERS: [(&str, [&str; 2]); 2] =
    [("memset", ["value_set", "memory_ptr"]), ("memcpy", ["src_memory_ptr", "dest_memory_ptr"])];

fn write_node(node: &Node, operation: Option<&str>, mut metadata: Vec<(String, Metadata)>) {
    let is_the_others =
        |key: &str| TRANSFERS.iter().any(|(name, keys)| operation.is_some_and(|it| it != *name) && keys.contains(&key));
    metadata.retain(|(key, _)| !is_the_others(key));
    metadata.extend(operation.map(|operation| ("operation".into(), Metadata::Text(Recorder::name(operation)))));
    write(
        SyclKind::Node,
        node,
        node.place.ns,
        metadata.into_iter().map(|(key, value)| (Recorder::name(&key), value)).collect(),
    );
}

impl Graph {
    unsafe fn create(&mut self, lookups: &Lookups, event: Record, label: &str) {
        // SAFETY: it is a `trace_event_data_t`.
        let (id, source, metadata) = unsafe { (event.at(0), lookups.source(event), lookups.metadata(event)) };
        // Newer releases say `memory_transfer_node::memset`.
        let (kind, operation) =
            label.split_once("::").map_or((label, None), |(kind, operation)| (kind, Some(operation)));
        self.count += 1;
        let node = Node { place: here(self.count), has_begun: false, name: Recorder::name(kind), source };
        let before = self.nodes.get(id, |_| true).map(|(latest, _)| latest);
        self.nodes.insert(id, (node, before), true);
        match TRANSFERS.map(|(_, keys)| metadata.iter().any(|(key, _)| key == keys[0])) {
            [true, true] => _ = self.undecided.insert(self.count, (node, metadata)),
            [true, _] => write_node(&node, Some("memset"), metadata),
            [_, true] => write_node(&node, Some("memcpy"), metadata),
            _ => write_node(&node, operation, metadata),
        }
    }

    /// An edge is written when its target's task begins, so that its arrow joins the two tasks.
    fn connect(&mut self, from_id: u64, to_id: u64) -> Option<()> {
        let ((latest, before), (to, _)) = (self.nodes.get(from_id, |_| true)?, self.nodes.get(to_id, |_| true)?);
        let from = if from_id == to_id { before? } else { latest };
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
            let now =
                self.nodes.get(id, |_| true).map(|(node, _)| node).filter(|node| node.place.node == then.place.node);
            Recorder::span(&Span::Edge(Edge { from: now.unwrap_or(then).place, to }));
        }
    }

    fn begin(&mut self, id: u64) -> Option<Node> {
        let (node, before) = self.nodes.get(id, |_| true)?;
        let node = Node { place: here(node.place.node), has_begun: true, ..node };
        self.nodes.insert(id, (node, before), true);
        self.write_edges(node.place);
        Some(node)
    }
}

unsafe fn handle(point: u16, event: Option<Record>, user_data: *const u8) -> Option<()> {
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
        let (node, metadata) = Recorder::get()?.graph.lock().unwrap().undecided.remove(&open.place.node)?;
        write_node(&node, Some(OPERATION.take()).filter(|it| !it.is_empty()), metadata);
        return Some(());
    }
    if matches!(point, TASK_BEGIN | WAIT_BEGIN) {
        DEPTH.set(depth + 1);
        OPEN.with(|open| open.get(depth).map(Cell::take))?;
    }
    let (lookups, mut graph) = (Lookups::get()?, Recorder::get()?.graph.lock().unwrap());
    // SAFETY: the event is a `trace_event_data_t`, and a node's user data is its type.
    unsafe {
        let unknown =
            || Node { place: here(0), source: event.map_or(0, |event| lookups.source(event)), ..Node::default() };
        let open = match point {
            NODE => return event.map(|event| graph.create(lookups, event, &Record::c_text(user_data.cast()))),
            EDGE => return graph.connect(event?.at(32), event?.at(40)),
            TASK_BEGIN => event.and_then(|event| graph.begin(event.at(0))).unwrap_or_else(unknown),
            _ => unknown(),
        };
        OPEN.with(|all| all[depth].set(open));
    }
    Some(())
}

pub(super) unsafe extern "C" fn callback(
    point: u16,
    _parent: *const u8,
    event: *const u8,
    _instance: u64,
    user_data: *const u8,
) {
    // SAFETY: they are as XPTI passed them.
    guarded(|| unsafe { handle(point, Record::new(event), user_data) });
}
