//! Walks two sequences of steps side by side.

use super::divergence::{Divergence, Ignored, Line, Verdict};
use super::ordering::Orders;
use super::residue::Residue;
use super::run::{Run, Thread};
use super::step::Step;
use super::steps::{Placed, Steps};
use super::value::Change;
use anyhow::Result;
use std::collections::{BTreeSet, VecDeque};
use ur_trace::names::printable;

/// Steps that are kept before and after a divergence.
const CONTEXT: usize = 3;
/// Of the later kinds of change in one thread.
const MAX_LATER: usize = 5;
/// Past this many steps that have no equal, threads that are compared as one are taken to have parted.
const MAX_SEARCHES: u64 = 1000;

/// What holds for every walk through two runs.
pub struct Terms<'a> {
    runs: [&'a Run; 2],
    strict: bool,
    residues: [&'a Residue; 2],
    with_details: bool,
}

/// How one pair of steps differs.
#[derive(Default)]
struct Difference {
    /// Its field and its subject, which tell this kind of change from others. There is no field if only order differs.
    kind: (Option<String>, String),
    cause: Option<String>,
    has_parted: bool,
}

struct Walk<'a> {
    terms: &'a Terms<'a>,
    threads: [&'a [Thread]; 2],
    /// A step may then come early or late, and from any thread.
    is_merged: bool,
    steps: [Steps<'a>; 2],
    orders: Orders,
    position: u64,
    changed: u64,
    before: VecDeque<Step>,
    kinds: BTreeSet<(Option<String>, String)>,
    verdict: Verdict,
}

fn describe([a, b]: [&Step; 2], field: &str, byte: Option<usize>) -> String {
    let [before, after] = [a, b].map(|step| step.field(field).map_or("nothing".into(), |value| value.around(byte)));
    let place = byte.filter(|&byte| byte >= 8).map(|byte| format!(", byte {byte}")).unwrap_or_default();
    printable(&format!("{field} of {}{place}: {before} became {after}", a.subject()))
}

fn is_like(a: &Step, b: &Step) -> bool {
    a.name == b.name && a.subject() == b.subject()
}

impl<'a> Terms<'a> {
    pub fn new(runs: [&'a Run; 2], strict: bool) -> Self {
        let (residues, with_details) = (runs.map(|run| &run.residue), runs[0].stack == runs[1].stack);
        Self { runs, strict, residues, with_details }
    }

    /// Each side is one thread or none, or if `is_merged` all the threads of a process.
    pub fn compare(&self, threads: [&[Thread]; 2], is_merged: bool) -> Result<Verdict> {
        // While the program waits, its own thread may submit what was held back. So a wait before work says little.
        let delays_waits = threads.iter().any(|thread| thread.len() > 1);
        let [a, b] = [0, 1].map(|run| Steps::new(self.runs[run], threads[run], delays_waits));
        let steps = [a?, b?];
        let (orders, position, changed, before, kinds, verdict) = Default::default();
        let mut walk =
            Walk { terms: self, threads, is_merged, steps, orders, position, changed, before, kinds, verdict };
        while walk.advance()? {}
        Ok(Verdict { uncompared: walk.orders.uncompared, ..walk.verdict })
    }
}

impl Walk<'_> {
    /// The second run's step for one of the first's, and how many of its steps that passes over.
    fn partner(&mut self, ours: Option<&Step>) -> Result<Option<(usize, Placed)>> {
        let (terms, theirs) = (self.terms, &mut self.steps[1]);
        if let Some(a) = ours.filter(|_| self.is_merged && self.changed < MAX_SEARCHES) {
            let is_equal = |b: &Step| !matches!(a.change(b, terms.residues, terms.with_details).0, Change::Real(_));
            // In a loop, a step that has changed in one round has its equal in the next.
            let is_before_next = std::cell::Cell::new(true);
            let found = theirs.find(|b| {
                let is_wanted = is_like(a, b) && is_equal(b) && is_before_next.get();
                is_before_next.set(is_before_next.get() && !(is_like(a, b) && a.has_texts_of(b)));
                is_wanted
            })?;
            if let Some(found) = if found.is_some() { found } else { theirs.find(|b| is_like(a, b))? } {
                return Ok(Some(found));
            }
        }
        Ok(theirs.next()?.map(|placed| (0, placed)))
    }

    fn difference(&mut self, placed: [&Placed; 2], passed: usize) -> Option<Difference> {
        let steps @ [a, b] = placed.map(|placed| &placed.step);
        let found = |field: Option<&str>, cause, has_parted| {
            Some(Difference { kind: (field.map(Into::into), a.subject().into()), cause, has_parted })
        };
        if !is_like(a, b) {
            let cause = (a.name == b.name).then(|| printable(&format!("{} became {}", a.subject(), b.subject())));
            return found(Some(""), cause, true);
        }
        self.verdict.moved += u64::from(passed > 0 || placed[0].is_of_first_thread != placed[1].is_of_first_thread);
        let order = self.orders.compare(placed, || format!("step {} ({})", self.position, a.subject()));
        let is_before = |task| placed[1].after.holds(task) && !placed[1].ended.holds(task);
        let early =
            self.steps[1].passed.iter().take(passed).find(|placed| placed.step.ordering.task.is_some_and(is_before));
        let order = order
            .or(early.map(|placed| format!("it now comes after #{} ({})", placed.step.call, placed.step.subject())));
        match a.change(b, self.terms.residues, self.terms.with_details) {
            (Change::Real(byte), field) => {
                return found(Some(field), Some(describe(steps, field, byte)), a.field("result") != b.field("result"));
            }
            (Change::Doubtful(byte), field) if self.terms.strict => {
                return found(Some(field), Some(describe(steps, field, Some(byte))), false);
            }
            (Change::Doubtful(byte), field) => {
                let first = || Ignored { steps: 0, first: describe(steps, field, Some(byte)) };
                self.verdict.ignored.get_or_insert_with(first).steps += 1
            }
            (Change::None, _) => {}
        }
        found(None, Some(printable(&format!("{}: {}", a.subject(), order?))), false)
    }

    fn last_wait(&mut self) -> Option<Difference> {
        let [a, b] = [self.threads[0].first()?, self.threads[1].first()?];
        self.steps.iter_mut().zip([a, b]).for_each(|(steps, thread)| steps.waited.join(&thread.waited));
        let cause = self.orders.compare_ends(self.steps.each_ref().map(|steps| &steps.waited), [&a.seen, &b.seen])?;
        Some(Difference { cause: Some(printable(&cause)), ..Difference::default() })
    }

    /// Compares the next pair of steps. Returns whether there may be more.
    fn advance(&mut self) -> Result<bool> {
        self.position += 1;
        let ours = self.steps[0].next()?;
        let theirs = self.partner(ours.as_ref().map(|placed| &placed.step))?;
        let is_end = ours.is_none() && theirs.is_none();
        let difference = match (&ours, &theirs) {
            (Some(a), Some((passed, b))) => self.difference([a, b], *passed),
            (None, None) => self.last_wait(),
            _ => Some(Difference { kind: (Some(String::new()), String::new()), cause: None, has_parted: true }),
        };
        let Some(difference) = difference else {
            self.verdict.equal += u64::from(self.changed == 0 && !is_end);
            self.before.extend(ours.map(|placed| placed.step));
            self.before.drain(..self.before.len().saturating_sub(CONTEXT));
            return Ok(!is_end);
        };
        let has_parted = difference.has_parted;
        self.note(difference, [ours, theirs.map(|(_, placed)| placed)])?;
        Ok(!has_parted && !is_end)
    }

    fn note(&mut self, Difference { kind, cause, has_parted }: Difference, steps: [Option<Placed>; 2]) -> Result<()> {
        self.changed += 1;
        self.verdict.has_other_work |= kind.0.is_some();
        let is_new = self.kinds.len() <= MAX_LATER && self.kinds.insert(kind);
        let (position, changed) = (self.position, (!has_parted).then_some(self.changed));
        if let Some(first) = self.verdict.divergences.first_mut() {
            first.changed = changed;
            if has_parted || is_new {
                first.later.push((position, cause.unwrap_or("they do different things".into())));
            }
            return Ok(());
        }
        let mut sides = steps.map(|step| step.iter().map(|placed| Line::from(&placed.step)).collect::<Vec<_>>());
        for (side, rest) in sides.iter_mut().zip(&mut self.steps).filter(|_| has_parted) {
            for _ in 1..CONTEXT {
                side.extend(rest.next()?.map(|placed| Line::from(&placed.step)));
            }
        }
        let thread = self
            .threads
            .iter()
            .find_map(|thread| thread.first())
            .filter(|_| !self.is_merged)
            .map(|thread| thread.number);
        let (before, later) = (self.before.iter().map(Line::from).collect(), Vec::new());
        self.verdict.divergences.push(Divergence {
            thread,
            rank: None,
            position,
            before,
            sides,
            cause,
            later,
            changed,
        });
        Ok(())
    }
}
