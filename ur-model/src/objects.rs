//! The objects behind handles, and their lifetimes.

use crate::access::Access;
use crate::mark::{Context, History, Mark};
use crate::order::Frontier;
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, rc::Rc};
use ur_trace::timeline::ObjectName;

/// Past this many handles, the released ones are forgotten.
const MAX_KNOWN: usize = 1 << 19;

#[derive(Debug, Clone, Default)]
pub struct Queue {
    pub in_order: bool,
    /// What all its later work waits for.
    pub gate: Frontier,
    /// All that it was given.
    pub all: Frontier,
}

#[derive(Debug, Clone, Default)]
pub struct Graph<'a> {
    pub in_order: bool,
    pub nodes: u64,
    /// A node has been given other arguments.
    pub is_updated: bool,
    /// By sync point, the number of its node. They count from 1.
    pub sync_points: FxHashMap<u64, u64>,
    /// Each with the number of its node.
    pub accesses: Vec<(u64, Access<'a>)>,
}

/// A buffer. Buffers have no addresses in UR, so the model gives them some that nothing else has.
#[derive(Debug, Clone, Copy)]
pub struct Buffer {
    pub address: u64,
    /// These are of the whole buffer, of which this one may be a part.
    pub start: u64,
    pub size: u64,
    pub number: u32,
    pub made: Mark,
    /// It was made with no contents.
    pub is_blank: bool,
}

/// By id.
pub type Constants = Rc<BTreeMap<u64, Vec<u8>>>;

/// What is followed of one kind of object alone.
#[derive(Debug, Clone, Default)]
pub enum State<'a> {
    #[default]
    Plain,
    /// The work that has ended when it is signalled.
    Event(Frontier),
    /// An event of work that was captured, with the queue on which that capture began.
    Captured(u64),
    Queue(Box<Queue>),
    Graph(Box<Graph<'a>>),
    Buffer(Box<Buffer>),
    /// A program or a kernel, with its specialization constants.
    Code(Constants),
}

#[derive(Debug, Clone)]
pub struct Object<'a> {
    /// Such as `queue`.
    pub kind: &'a str,
    /// Its position among the schema's kinds.
    pub(crate) kind_index: usize,
    pub name: ObjectName<'a>,
    /// Counts the objects of its kind that its thread made, so it does not depend on how threads took turns.
    pub ordinal: u64,
    pub made: Mark,
    pub last_retain: Option<Mark>,
    pub last_release: Option<Mark>,
    pub references: u64,
    pub context: Option<Context>,
    /// Of a buffer, an image or physical memory.
    pub size: Option<u64>,
    /// It wraps a native object, or the program has its native one. Calls that we cannot see may then use it.
    pub is_shared: bool,
    pub state: State<'a>,
}

impl Object<'_> {
    pub fn history(&self) -> History {
        let steps =
            [("made", Some(self.made)), ("last retained", self.last_retain), ("last released", self.last_release)];
        let mut steps: History = steps.into_iter().filter_map(|(what, mark)| Some((what, mark?))).collect();
        steps.sort_by_key(|(_, mark)| mark.start);
        steps
    }
}

#[derive(Default)]
pub struct Objects<'a> {
    known: FxHashMap<u64, Object<'a>>,
    inserted: usize,
    /// The recording may lack calls about the objects that were made before this time.
    pub(crate) whole_since: u64,
}

impl<'a> Objects<'a> {
    /// The last object that was seen at this handle. That is enough for a name, and not for a verdict.
    pub fn last_seen(&self, handle: u64) -> Option<&Object<'a>> {
        self.known.get(&handle)
    }

    /// The object at this handle, released or not, if the recording has every call about it.
    pub fn get(&self, handle: u64) -> Option<&Object<'a>> {
        self.last_seen(handle).filter(|object| object.made.start >= self.whole_since)
    }

    pub fn live(&self, handle: u64) -> Option<&Object<'a>> {
        self.get(handle).filter(|object| object.references > 0)
    }

    /// In the order of their calls.
    pub fn all_live(&self) -> Vec<&Object<'a>> {
        let mut all: Vec<_> = self.known.keys().filter_map(|&handle| self.live(handle)).collect();
        all.sort_by_key(|object| object.made.id);
        all
    }

    pub(crate) fn last_seen_mut(&mut self, handle: u64) -> Option<&mut Object<'a>> {
        self.known.get_mut(&handle)
    }

    pub(crate) fn live_mut(&mut self, handle: u64) -> Option<&mut Object<'a>> {
        self.known.get_mut(&handle).filter(|object| object.made.start >= self.whole_since && object.references > 0)
    }

    /// `reuses` says that the call may have returned an object that the program gave it.
    pub(crate) fn create(&mut self, handle: u64, made: Object<'a>, reuses: bool) {
        match self.live_mut(handle) {
            Some(old) if reuses => old.state = made.state,
            // An adapter may give one native object the same handle twice, and then its references are not known.
            Some(_) if made.is_shared => _ = self.known.remove(&handle),
            _ => _ = self.known.insert(handle, made),
        }
        self.inserted += 1;
        if self.inserted.is_multiple_of(MAX_KNOWN) && self.known.len() > MAX_KNOWN {
            self.known.retain(|_, object| object.references > 0);
        }
    }

    /// A query has returned this handle. If it was released, something still holds it, or it is a new object.
    pub(crate) fn find(&mut self, handle: u64) {
        if self.get(handle).is_some_and(|object| object.references == 0) {
            self.known.remove(&handle);
        }
    }
}
