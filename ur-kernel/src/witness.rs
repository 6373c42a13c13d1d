//! Looks for a work-item that takes a byte. Bounds rule out half of the launch at a time, and an exact run decides.

use crate::bounds::{SUB_GROUPS, Use};
use crate::bytes::Bytes;
use crate::eval::{Alias, MOST_STEPS, Request, Root, Run, Scope, Seen, run};
use crate::inputs::{Inputs, Word};
use crate::ir::{Line, LineId, Way};
use crate::launch::Launch;
use rustc_hash::FxHashSet;

/// In one search.
const MOST_RUNS: u32 = 160;
/// A larger group is not run item by item.
pub(crate) const LARGEST_GROUP: u64 = 4096;
/// A byte within so many of an end is the better witness of an overrun.
const NEAR: i128 = 16;

/// What is known of a claim.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer<T> {
    /// With a witness.
    Yes(T),
    /// It is proved not to hold.
    No,
    Unknown(Undecided),
}

impl<T> Answer<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Answer<U> {
        match self {
            Self::Yes(witness) => Answer::Yes(change(witness)),
            Self::No => Answer::No,
            Self::Unknown(why) => Answer::Unknown(why),
        }
    }

    pub fn witness(self) -> Option<T> {
        if let Self::Yes(witness) = self { Some(witness) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Undecided {
    /// An address depends on data.
    Data,
    /// The search has taken as long as it may.
    Budget,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Witness {
    /// Its global id, with the dimension that changes fastest first.
    pub item: [u64; 3],
    /// As in the [`Use`].
    pub byte: i128,
    /// Otherwise, whether the access happens depends on data.
    pub is_sure: bool,
    pub line: Option<Line>,
    /// Such as `f32`.
    pub element: Option<&'static str>,
}

/// Runs parts of one launch.
pub struct Search<'a> {
    pub(crate) launch: &'a Launch<'a>,
    /// They agree with the launch, and may have more of its memory.
    pub(crate) inputs: Inputs<'a>,
    /// In steps. Each run takes from it.
    pub(crate) budget: &'a mut u64,
    /// The words whose numbers its runs have needed.
    pub needed: FxHashSet<Word>,
    /// A run was left out or ended early, for want of steps.
    pub was_cut: bool,
}

/// What a search looks for: an access in one way to one of some bytes, or with none, to any.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub root: Root,
    pub way: Way,
    pub bytes: Option<Bytes>,
}

impl Wanted {
    /// The first of the bytes that an access may take.
    fn first_taken(&self, seen: &Seen) -> Option<i128> {
        let is_high = seen.root == Root::Absolute && seen.bytes.first < 0;
        let taken = ((seen.root, seen.way) == (self.root, self.way))
            .then(|| seen.bytes.shifted(if is_high { 1 << 64 } else { 0 }))?;
        self.bytes.map_or(Some(taken.first), |wanted| taken.first_common(&wanted, wanted.first))
    }
}

impl Launch<'_> {
    /// See [`Search::find`]. It has only the memory that the bounds needed.
    pub fn find(&self, used: &Use, wanted: Option<Bytes>, budget: &mut u64) -> Answer<Witness> {
        Search::new(self, &|word| self.word(word), budget).find(used, wanted)
    }
}

impl<'a> Search<'a> {
    pub fn new(launch: &'a Launch<'a>, inputs: Inputs<'a>, budget: &'a mut u64) -> Self {
        Self { launch, inputs, budget, needed: FxHashSet::default(), was_cut: false }
    }

    /// Lets a search take one of so many parts of the steps that are left, so that a hopeless one starves no other.
    pub fn with_share<T>(&mut self, parts: u64, search: impl FnOnce(&mut Self) -> T) -> T {
        let kept = *self.budget - *self.budget / parts;
        *self.budget -= kept;
        let found = search(self);
        *self.budget += kept;
        found
    }

    /// `None` if it would take too long.
    pub(crate) fn spend_on(&mut self, request: Request) -> Option<Run> {
        let most_steps = MOST_STEPS.min(*self.budget);
        let run = (most_steps > 0).then(|| run(Request { most_steps, ..request }).ok()).flatten();
        *self.budget = self.budget.saturating_sub(run.as_ref().map_or(most_steps, |run| run.steps + 50));
        self.was_cut |= run.is_none();
        self.needed
            .extend(run.iter().flat_map(|run| &run.asked).filter_map(|(&word, &is_needed)| is_needed.then_some(word)));
        run
    }

    /// The sizes that a sub-group may have, as far as they matter.
    pub(crate) fn sub_groups(&self) -> &'a [u32] {
        let all = if self.launch.bounds.asks_sub_group { &SUB_GROUPS[..] } else { &SUB_GROUPS[..1] };
        self.launch.kernel.program.sub_group.as_ref().map_or(all, std::slice::from_ref)
    }

    /// `None` if it would take too long.
    pub(crate) fn run(
        &mut self,
        scope: Scope,
        is_exact: bool,
        sub_group: u32,
        aliases: Option<&[Alias]>,
    ) -> Option<Run> {
        let Launch { kernel, shape, bounds, .. } = self.launch;
        let all = self.inputs;
        let inputs = |word| all(word).filter(|_| !bounds.may_write(word, all));
        let whole = kernel.request(&inputs, shape, bounds.has_memory);
        let request = Request { launch: Some((shape, scope)), is_exact, sub_group: Some(sub_group), aliases, ..whole };
        self.spend_on(request)
    }

    pub(crate) fn witness(&self, items: &[Scope], seen: &Seen, byte: i128) -> Witness {
        let (item, line) = (items[seen.item as usize].id(&self.launch.shape), self.line(seen.line));
        Witness { item, byte, is_sure: seen.is_sure, line, element: seen.element }
    }

    pub(crate) fn line(&self, line: LineId) -> Option<Line> {
        self.launch.kernel.program.lines.get(line as usize).cloned()
    }

    /// A work-item that takes one of these bytes, through the pointer of a use and in its way. With none, any byte will do.
    /// The earliest work-item is tried first.
    pub fn find(&mut self, used: &Use, bytes: Option<Bytes>) -> Answer<Witness> {
        let (wanted, whole, sizes) =
            (Wanted { root: used.root, way: used.way, bytes }, Scope::whole(&self.launch.shape), self.sub_groups());
        let first = self.among(whole, sizes[0], wanted);
        sizes[1..].iter().fold(first, |answer, &size| {
            let bytes = if let Answer::Yes(Witness { byte, .. }) = answer {
                bytes.map(|_| Bytes::between(byte, byte))
            } else {
                bytes
            };
            match (answer, self.among(whole, size, Wanted { bytes, ..wanted })) {
                (Answer::Yes(first), Answer::Yes(other)) => {
                    Answer::Yes(Witness { is_sure: first.is_sure && other.is_sure, ..first })
                }
                (Answer::No, Answer::No) => Answer::No,
                (Answer::Unknown(why), _) | (_, Answer::Unknown(why)) => Answer::Unknown(why),
                _ => Answer::Unknown(Undecided::Data),
            }
        })
    }

    /// A byte of a use that lies before the first of these or after the last, and as near as can be found.
    pub fn find_outside(&mut self, used: &Use, first: i128, last: i128) -> Answer<Witness> {
        let sides = [
            [last + 1, last + NEAR],
            [first - NEAR, first - 1],
            [last + NEAR + 1, i128::MAX],
            [i128::MIN, first - NEAR - 1],
        ];
        let mut answer = Answer::No;
        for outside in sides.into_iter().filter_map(|[first, last]| used.bytes.within(first, last)) {
            match self.find(used, Some(outside)) {
                Answer::No => {}
                Answer::Yes(witness) => return Answer::Yes(witness),
                unknown => answer = unknown,
            }
        }
        answer
    }

    pub(crate) fn among(&mut self, whole: Scope, sub_group: u32, wanted: Wanted) -> Answer<Witness> {
        // Work-items that hand one another values are run as a group.
        let first_axis =
            if self.launch.bounds.shares_values && whole.first(3).count() <= LARGEST_GROUP { 3 } else { 0 };
        let (mut left, mut likely, mut doubt) = (vec![whole, whole.first(first_axis)], None, None);
        left.dedup();
        for _ in 0..MOST_RUNS {
            let Some(scope) = left.pop() else { break };
            let halves = scope.split(first_axis);
            let Some(run) = self.run(scope, halves.is_none(), sub_group, None) else {
                return Answer::Unknown(Undecided::Budget);
            };
            let mut is_near = false;
            for (seen, byte) in run.seen.iter().filter_map(|seen| Some((seen, wanted.first_taken(seen)?))) {
                let is_vague = seen.is_open || (halves.is_none() && !seen.is_exact);
                if (is_vague && wanted.bytes.is_some()) || (halves.is_none() && seen.is_ambiguous) {
                    doubt = Some(if seen.is_open { Undecided::Data } else { Undecided::Budget });
                } else if halves.is_some() {
                    is_near = true;
                } else if seen.is_sure {
                    return Answer::Yes(self.witness(&scope.items(), seen, byte));
                } else if likely.is_none() {
                    likely = Some(self.witness(&scope.items(), seen, byte));
                }
            }
            if let Some(witness) = likely {
                return Answer::Yes(witness);
            }
            left.extend(halves.into_iter().flatten().rev().filter(|_| is_near));
        }
        doubt.or((!left.is_empty()).then_some(Undecided::Budget)).map_or(Answer::No, Answer::Unknown)
    }
}
