//! What a whole launch can do to global memory.

use crate::bytes::Bytes;
use crate::eval::{MOST_STEPS, Request, Root, Run, Scope, Seen, Shared, run};
use crate::inputs::{Inputs, Shape, Word};
use crate::ir::{LineId, Variable, Way};
use crate::kernel::Kernel;
use crate::unread::Unread;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The driver chooses among these, unless the kernel asks for one. All that is said of a launch holds for each.
pub(crate) const SUB_GROUPS: [u32; 4] = [16, 32, 8, 4];
/// Of one pointer and one way. More are merged.
const MOST_USES: usize = 12;
/// So many of the first accesses are held against the earlier writes to local memory.
const MOST_LOCAL_READS: usize = 2000;
/// After so many runs that rest on memory which they may write, no memory is believed.
const MOST_DOUBTS: usize = 3;

/// Loads or stores that go through one pointer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Use {
    /// With none, the bytes are addresses.
    pub pointer: Option<Word>,
    pub way: Way,
    /// As offsets from the pointer. It takes no others, and need not take them all.
    pub bytes: Bytes,
    /// Which of them it takes depends on data.
    pub is_open: bool,
    /// The place of its first access among those of a work-item. One that comes first in the code has a lower one.
    pub order: usize,
    pub(crate) root: Root,
}

#[derive(Debug, Default)]
pub struct Bounds {
    /// Sorted by their pointers.
    pub uses: Vec<Use>,
    /// Those of local memory and of the work-item's variables that may pass an end, or read what was not written.
    pub(crate) strays: Vec<Use>,
    pub(crate) reads_blank_local: bool,
    pub(crate) may_diverge: bool,
    /// Its work-items may race, though no two of its pointers lie in one allocation.
    pub(crate) may_race: bool,
    /// It may read, or write, through a pointer that is not known.
    pub reads_elsewhere: bool,
    pub writes_elsewhere: bool,
    /// The pointers that are stored in global memory, or given to code that is not followed.
    pub escaped: Vec<Word>,
    /// The name of the first such code that could reach global memory.
    pub unknown: Option<Arc<str>>,
    /// See [`Run::divided_access`].
    pub(crate) divided_access: Option<LineId>,
    pub(crate) asks_sub_group: bool,
    pub(crate) shares_values: bool,
    /// Each word that it rests on, and whether on more than that it looks like an address.
    pub(crate) asked: FxHashMap<Word, bool>,
    pub(crate) has_memory: bool,
    /// How long it took to find.
    pub steps: u64,
}

impl Kernel {
    /// That of local memory or of a variable.
    pub(crate) fn size_of(&self, root: Root, inputs: Inputs) -> Option<u64> {
        match root {
            Root::Private { size, .. } => Some(size.into()),
            Root::Local(Shared::Argument(index)) => inputs(Word::LocalSize(index)),
            Root::Local(Shared::Variable(variable)) => match self.program.variables[variable as usize] {
                Variable::Local { size } => Some(size.into()),
                _ => None,
            },
            _ => None,
        }
    }

    pub(crate) fn request<'a>(&'a self, inputs: Inputs<'a>, shape: &'a Shape, has_memory: bool) -> Request<'a> {
        Request {
            program: &self.program,
            inputs,
            pointers: &self.certain,
            launch: Some((shape, Scope::whole(shape))),
            is_exact: false,
            sub_group: self.program.sub_group.or(Some(SUB_GROUPS[0])),
            has_memory,
            aliases: None,
            counts: false,
            most_steps: MOST_STEPS,
        }
    }
}

impl Bounds {
    /// With `has_memory`, the inputs give what global memory holds. That is believed unless the launch may write it.
    pub fn of(kernel: &Kernel, shape: &Shape, inputs: Inputs, has_memory: bool) -> Result<Self, Unread> {
        let mut doubted: Vec<Self> = Vec::new();
        while has_memory && doubted.len() < MOST_DOUBTS {
            // Each run hides what the runs before it may write, until one rests on nothing that it may write itself.
            let believed = |word| inputs(word).filter(|_| !doubted.iter().any(|run| run.may_write(word, inputs)));
            let mut bounds = Self::believing(kernel, shape, &believed, true)?;
            if !bounds.asked.keys().any(|&word| bounds.may_write(word, inputs) && believed(word).is_some()) {
                for run in doubted {
                    bounds.steps += run.steps;
                    bounds.rest_on(run.asked);
                }
                return Ok(bounds);
            }
            doubted.push(bounds);
        }
        Self::believing(kernel, shape, inputs, false)
    }

    fn believing(kernel: &Kernel, shape: &Shape, inputs: Inputs, has_memory: bool) -> Result<Self, Unread> {
        let (request, mut bounds) = (
            Request { aliases: Some(&[]), ..kernel.request(inputs, shape, has_memory) },
            Self { has_memory, ..Self::default() },
        );
        if shape.global.contains(&0) {
            return Ok(bounds);
        }
        let mut seen = bounds.take(run(request)?);
        bounds.asks_sub_group &= kernel.program.sub_group.is_none();
        for &size in SUB_GROUPS[1..].iter().take(if bounds.asks_sub_group { usize::MAX } else { 0 }) {
            seen.extend(bounds.take(run(Request { sub_group: Some(size), ..request })?));
        }
        let is_blank = |(read, order): &(Seen, usize)| {
            let is_earlier =
                |(write, earlier): &&(Seen, usize)| write.root == read.root && write.way.writes() && earlier < order;
            let written =
                || seen.iter().filter(is_earlier).map(|(write, _)| write.bytes).reduce(|all, more| all.hull(&more));
            matches!(read.root, Root::Local(_))
                && read.way.reads()
                && !read.is_open
                && written().is_none_or(|all| !all.covers(&read.bytes))
        };
        bounds.reads_blank_local = seen.iter().take(MOST_LOCAL_READS).any(is_blank);
        let is_inside = |seen: &Seen| {
            kernel.size_of(seen.root, inputs).is_some_and(|size| seen.bytes.first >= 0 && seen.bytes.last < size.into())
        };
        seen.retain(|(seen, _)| !is_inside(seen));
        seen.sort_unstable_by_key(|(seen, _)| (seen.root, seen.way, seen.is_open, seen.bytes));
        seen.iter().for_each(|(seen, order)| bounds.add(seen, *order));
        let pointers = bounds.uses.iter().filter_map(|used| used.pointer).chain(bounds.escaped.iter().copied());
        pointers.for_each(|word| _ = bounds.asked.entry(word).or_default());
        Ok(bounds)
    }

    pub fn depends_on_data(&self) -> bool {
        self.reads_elsewhere || self.writes_elsewhere || self.uses.iter().chain(&self.strays).any(|used| used.is_open)
    }

    fn take(&mut self, run: Run) -> Vec<(Seen, usize)> {
        self.escaped.extend(run.escaped);
        self.unknown = self.unknown.take().or(run.unknown);
        self.divided_access = self.divided_access.or(run.divided_access);
        self.asks_sub_group |= run.asks_sub_group;
        self.shares_values |= run.shares_values;
        self.may_diverge |= run.may_diverge;
        self.may_race |= !run.unproved.is_empty();
        self.steps += run.steps;
        self.rest_on(run.asked);
        run.seen.into_iter().zip(0..).collect()
    }

    fn rest_on(&mut self, asked: FxHashMap<Word, bool>) {
        match self.asked.is_empty() {
            true => self.asked = asked,
            false => asked.into_iter().for_each(|(word, is_needed)| *self.asked.entry(word).or_default() |= is_needed),
        }
    }

    /// To be given them in order.
    fn add(&mut self, &Seen { root, way, bytes, is_open, .. }: &Seen, order: usize) {
        let (pointer, bytes) = match root {
            Root::Given(word) => (Some(word), bytes),
            Root::Absolute => (None, bytes.shifted(if bytes.first < 0 { 1 << 64 } else { 0 })),
            Root::Local(_) | Root::Private { .. } => (None, bytes),
            Root::Elsewhere => {
                self.reads_elsewhere |= way.reads();
                return self.writes_elsewhere |= way.writes();
            }
        };
        let is_alike = |old: &&mut Use| (old.root, old.way, old.is_open) == (root, way, is_open);
        let uses = if matches!(root, Root::Given(_) | Root::Absolute) { &mut self.uses } else { &mut self.strays };
        let mut alike: Vec<_> = uses.iter_mut().rev().take_while(is_alike).collect();
        // Two become one if that adds hardly a byte.
        let waste = |old: &Use| old.bytes.hull(&bytes).count() - old.bytes.count() - bytes.count();
        let (is_full, nearest) = (alike.len() >= MOST_USES, alike.iter_mut().min_by_key(|old| waste(old)));
        match nearest.filter(|old| is_full || waste(old) <= 0) {
            Some(old) => (old.bytes, old.order) = (old.bytes.hull(&bytes), old.order.min(order)),
            None => uses.push(Use { pointer, way, bytes, is_open, order, root }),
        }
    }

    /// Whether the launch may change a word of global memory.
    pub(crate) fn may_write(&self, word: Word, inputs: Inputs) -> bool {
        let Some([first, last]) = word.memory() else { return false };
        let overlaps = |used: &Use| {
            used.pointer
                .map_or(Some(0), inputs)
                .is_none_or(|base| used.bytes.shifted(base.into()).within(first, last).is_some())
        };
        self.writes_elsewhere
            || self.unknown.is_some()
            || self.uses.iter().filter(|used| used.way.writes()).any(overlaps)
    }
}
