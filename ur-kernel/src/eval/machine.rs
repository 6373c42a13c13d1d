//! What the work-items of one run share, and what the run finds.

use super::bases::{Shared, Values};
use super::cells::Cells;
use super::path::Phase;
use crate::bytes::Bytes;
use crate::inputs::Word;
use crate::ir::{LineId, Meeting, NameId, Way};
use crate::numbers::{Fact, Facts, Linear, Sum, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{rc::Rc, sync::Arc};

/// A higher bound on a loop is that of a type, and not of the loop.
const MOST_COUNTED_TURNS: i128 = 1 << 26;

/// What an address is made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Root {
    /// A pointer that the launch gives.
    Given(Word),
    /// Nothing: the offset is the address.
    Absolute,
    /// A pointer that is not known.
    Elsewhere,
    Local(Shared),
    /// One of the work-item's variables. Only accesses that may pass its ends are noted.
    Private {
        size: u32,
        name: NameId,
    },
}

/// What a store writes, where that is the same for all the work-items that can reach its memory.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stored {
    Number(u64),
    /// A hash of values whose numbers were not needed. Two that differ may be equal.
    Values(u64),
}

/// One load or store, on one path.
#[derive(Debug, Clone)]
pub struct Seen {
    pub root: Root,
    pub way: Way,
    /// As offsets from the root.
    pub bytes: Bytes,
    /// They depend on data.
    pub is_open: bool,
    /// If it happens, it takes all of them.
    pub is_exact: bool,
    /// It may go through another pointer in place of this one.
    pub is_ambiguous: bool,
    /// In a run of single work-items: it surely happens, and in the one at this position.
    pub is_sure: bool,
    pub item: u32,
    pub element: Option<&'static str>,
    pub line: LineId,
    pub phase: Phase,
    pub stored: Option<Stored>,
    /// In a run that is to prove a launch free of races: its offset, its greatest size, and what is known on its path.
    pub form: Option<Rc<(Sum, i128, Facts)>>,
    /// In a run that counts: the bytes that it takes over all the turns that it stands for.
    pub volume: f32,
}

/// In a run of single work-items, one of them has come to a barrier that all must pass, or to its end.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    pub item: u32,
    /// `None` at the end.
    pub meeting: Option<Meeting>,
    /// A hash of the barrier's place, and of the calls that led there.
    pub site: u64,
    pub line: LineId,
    pub is_sure: bool,
}

/// In a run that counts, operations on floating-point numbers, over all the turns that they stand for.
#[derive(Debug, Clone, Copy)]
pub struct Counted {
    pub count: f64,
    pub is_double: bool,
    pub line: LineId,
}

#[derive(Debug, Default)]
pub struct Run {
    pub arithmetic: Vec<Counted>,
    /// Both ways of a branch were taken, since data decides it.
    pub branches_on_data: bool,
    /// A run that counts has met a loop whose number of turns is not known, and has counted a few.
    pub has_open_loop: bool,
    /// The first access to global memory whose address comes from dividing the work-item's id by a variable.
    pub divided_access: Option<LineId>,
    pub seen: Vec<Seen>,
    /// The pointers that are stored in global memory, or given to code that is not followed.
    pub escaped: FxHashSet<Word>,
    /// The first such code that could reach global memory.
    pub unknown: Option<Arc<str>>,
    /// The words that the code uses as pointers.
    pub declared: Vec<Word>,
    /// Each word that was asked for, and whether more was needed than that it looks like an address.
    pub asked: FxHashMap<Word, bool>,
    pub asks_sub_group: bool,
    /// A value that one work-item leaves in local memory was read.
    pub shares_values: bool,
    pub steps: u64,
    pub arrivals: Vec<Arrival>,
    /// Some work-items may miss a barrier that all must pass.
    pub may_diverge: bool,
    /// A barrier may or may not have been passed, so two accesses with different phases may be in one.
    pub has_vague_phases: bool,
    /// Local memory was given to code that is not followed.
    pub hands_over_local: bool,
    /// The pairs of roots at which it is not proved that there is no race.
    pub unproved: Vec<[Root; 2]>,
}

pub struct Machine<'a> {
    pub values: Values<'a>,
    pub run: Run,
    /// What is known of local memory, if every store to it is seen in time.
    pub local: Option<FxHashMap<Shared, Rc<Cells>>>,
    /// In a run of many work-items that has local memory: that one is the first of its group.
    pub being_first: Option<Vec<Fact>>,
    /// Each work-item is run alone.
    pub is_exact: bool,
    /// The position of the one that is running.
    pub item: u32,
    pub sub_group: Option<u32>,
    /// Whether the inputs have what global memory holds.
    pub has_memory: bool,
    /// Each access keeps its [form](Seen::form).
    pub keeps_forms: bool,
    pub counts: bool,
    /// The turns of the loops that are being run for all their later turns at once.
    pub turns: Vec<Symbol>,
    /// The work-item's id has been divided by a number that the compiler did not know.
    pub has_divided: bool,
    pub most_steps: u64,
}

impl Machine<'_> {
    /// How many times an instruction is run on a path with these facts.
    pub fn times(&mut self, facts: &Facts) -> f64 {
        let turns = |&turn: &Symbol| {
            let span = facts.span(&self.values.numbers, &Linear::of(turn));
            self.run.has_open_loop |= span.high >= MOST_COUNTED_TURNS;
            if span.high < MOST_COUNTED_TURNS { (span.high - span.low + 1).max(0) as f64 } else { 1.0 }
        };
        self.turns.iter().map(turns).product()
    }

    pub fn steps(&self) -> u64 {
        self.values.numbers.spent()
    }
}
