//! Which of the program's ranges, correlation ids and labels a thread was in at a given time.

use crate::format::spans::{Label, Range};
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, rc::Rc};

/// Of one thread. Device work that starts after more than this many later ranges is in none.
const REMEMBERED: usize = 1 << 14;
/// In bytes. Below a range whose path is longer, only the names count.
const MAX_PATH: usize = 1024;
/// Ranges that never end could nest for ever. Those that are deeper than this stand side by side.
const MAX_DEPTH: usize = 256;

#[derive(Debug)]
struct Node {
    tid: u32,
    start: u64,
    end: u64,
    /// The names from the outermost range to this one, with `/` between them. A label has only its own.
    path: String,
    correlation: u64,
    /// The innermost that holds it, and how many do: among those of its thread, and among those of all threads.
    parents: [Option<Rc<Node>>; 2],
    depths: [usize; 2],
}

const OF_THREAD: usize = 0;
const OF_ALL: usize = 1;

/// What an event is inside.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scope<'a> {
    range: Option<&'a Node>,
    /// If its own thread was in no range, it has the one that began last of those that were open. This is that range's thread.
    pub range_thread: Option<u32>,
    pub correlation: Option<u64>,
    /// What the program calls the kernel that it launches.
    pub label: Option<&'a str>,
}

impl<'a> Scope<'a> {
    /// The paths of its ranges, innermost first.
    pub fn ranges(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        std::iter::successors(self.range, |node| node.parents[OF_THREAD].as_deref()).map(|node| node.path.as_str())
    }
}

/// The latest, in the order that they began.
#[derive(Default)]
struct Nodes(VecDeque<Rc<Node>>);

impl Nodes {
    /// The last to begin by `start`, and those that hold it.
    fn around(&self, among: usize, start: u64) -> impl Iterator<Item = &Rc<Node>> {
        let begun = match self.0.back() {
            Some(last) if last.start <= start => self.0.len(),
            _ => self.0.partition_point(|node| node.start <= start),
        };
        std::iter::successors(self.0.get(begun.wrapping_sub(1)), move |node| node.parents[among].as_ref())
    }

    fn innermost(&self, among: usize, ns: u64) -> Option<&Node> {
        self.around(among, ns).find(|node| ns <= node.end).map(Rc::as_ref)
    }

    fn holding(&self, among: usize, start: u64, end: u64) -> Option<Rc<Node>> {
        self.around(among, start).find(|node| end <= node.end && node.depths[among] < MAX_DEPTH).cloned()
    }

    fn push(&mut self, node: Rc<Node>) {
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED));
        self.0.push_back(node);
    }
}

#[derive(Default)]
pub(super) struct Scopes {
    /// By tid: its ranges, its correlation ids and its labels.
    threads: FxHashMap<u32, [Nodes; 3]>,
    /// The ranges of all threads.
    all: Nodes,
    pub has_labels: bool,
}

impl Scopes {
    #[inline]
    pub fn at(&self, tid: u32, ns: u64) -> Scope<'_> {
        if self.threads.is_empty() { Scope::default() } else { self.look_up(tid, ns) }
    }

    fn look_up(&self, tid: u32, ns: u64) -> Scope<'_> {
        let own = |kind: usize| self.threads.get(&tid)?[kind].innermost(OF_THREAD, ns);
        let range = own(0).or_else(|| self.all.innermost(OF_ALL, ns));
        Scope {
            range,
            range_thread: range.map(|node| node.tid).filter(|&owner| owner != tid),
            correlation: own(1).map(|node| node.correlation),
            label: self.label_at(tid, ns),
        }
    }

    #[inline]
    pub fn label_at(&self, tid: u32, ns: u64) -> Option<&str> {
        self.has_labels.then(|| Some(&*self.threads.get(&tid)?[2].innermost(OF_THREAD, ns)?.path))?
    }

    /// Returns `false` for the record of a beginning whose range has already come with its end.
    pub fn add(&mut self, range: &Range, start: u64, end: u64) -> bool {
        let (kind, name, correlation) = match &range.label {
            Label::Range(name) => (0, name.as_str(), 0),
            Label::Correlation(id) => (1, "", *id),
            Label::Kernel(name) => (2, name.as_str(), 0),
            Label::Mark(_) => return true,
        };
        let (nodes, end) = (&mut self.threads.entry(range.tid).or_default()[kind], range.end.map_or(u64::MAX, |_| end));
        if range.end.is_none() && nodes.0.back().is_some_and(|last| last.start == start) {
            return false;
        }
        let parents =
            [nodes.holding(OF_THREAD, start, end), self.all.holding(OF_ALL, start, end).filter(|_| kind == 0)];
        let outer =
            parents[OF_THREAD].as_ref().map(|parent| &parent.path).filter(|path| kind == 0 && path.len() < MAX_PATH);
        let path = outer.map_or(name.into(), |outer| format!("{outer}/{name}"));
        let depths =
            [OF_THREAD, OF_ALL].map(|among| parents[among].as_ref().map_or(0, |parent| parent.depths[among] + 1));
        let node = Rc::new(Node { tid: range.tid, start, end, path, correlation, parents, depths });
        if kind == 0 {
            self.all.push(node.clone());
        }
        nodes.push(node);
        self.has_labels |= kind == 2;
        true
    }
}
