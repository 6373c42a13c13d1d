//! Which of the program's ranges and correlation ids a thread was in at a given time.

use crate::format::spans::{Label, Range};
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, rc::Rc};

/// Of one thread. Device work that starts after more than this many later ranges is in none.
const REMEMBERED: usize = 1 << 14;
/// In bytes. Below a range whose path is longer, only the names count.
const MAX_PATH: usize = 1024;

#[derive(Debug)]
struct Node {
    start: u64,
    end: u64,
    /// The names from the outermost range to this one, with `/` between them.
    path: String,
    correlation: u64,
    parent: Option<Rc<Node>>,
}

/// What an event is inside.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scope<'a> {
    range: Option<&'a Node>,
    pub correlation: Option<u64>,
}

impl<'a> Scope<'a> {
    /// The paths of its ranges, innermost first.
    pub fn ranges(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        std::iter::successors(self.range, |node| node.parent.as_deref()).map(|node| node.path.as_str())
    }
}

/// By tid: its latest ranges, and its latest correlation ids, in the order that they began.
#[derive(Default)]
pub(super) struct Scopes(FxHashMap<u32, [VecDeque<Rc<Node>>; 2]>);

fn innermost(nodes: &VecDeque<Rc<Node>>, ns: u64) -> Option<&Rc<Node>> {
    let latest = nodes.get(nodes.partition_point(|node| node.start <= ns).checked_sub(1)?);
    std::iter::successors(latest, |node| node.parent.as_ref()).take(REMEMBERED).find(|node| ns <= node.end)
}

impl Scopes {
    #[inline]
    pub fn at(&self, tid: u32, ns: u64) -> Scope<'_> {
        let Some([ranges, ids]) = self.0.get(&tid) else { return Scope::default() };
        Scope { range: innermost(ranges, ns).map(Rc::as_ref), correlation: innermost(ids, ns).map(|it| it.correlation) }
    }

    /// Returns `false` for the record of a beginning whose range has already come with its end.
    pub fn add(&mut self, range: &Range, start: u64, end: u64) -> bool {
        let (stack, name, correlation) = match &range.label {
            Label::Range(name) => (0, name.as_str(), 0),
            Label::Correlation(id) => (1, "", *id),
            Label::Mark(_) => return true,
        };
        let nodes = &mut self.0.entry(range.tid).or_default()[stack];
        if range.end.is_none() && nodes.back().is_some_and(|last| last.start == start) {
            return false;
        }
        let parent = innermost(nodes, start).cloned();
        let outer = parent.as_ref().map(|parent| &parent.path).filter(|path| stack == 0 && path.len() < MAX_PATH);
        let path = outer.map_or(name.into(), |outer| format!("{outer}/{name}"));
        nodes.drain(..nodes.len().saturating_sub(REMEMBERED));
        nodes.push_back(Rc::new(Node { start, end: range.end.map_or(u64::MAX, |_| end), path, correlation, parent }));
        true
    }
}
