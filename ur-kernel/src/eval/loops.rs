//! Loops. The first turns are run one by one. All the later ones are run at once, with a symbol for the turn: a value
//! that grew by a constant is guessed to go on so, and the test that led to another turn is guessed to bound that
//! symbol. The loop is run until every guess that is left holds again after a turn, which proves them.

use super::bases::{NOTHING, Value, Values};
use super::machine::Machine;
use super::path::{Company, Path, Phase, SURE, Waiting};
use crate::ir::Label;
use crate::numbers::{Fact, Linear, Origin, Span, Sum, Symbol};
use crate::unread::Unread;
use std::rc::Rc;

/// No work-item has time for more turns.
const MOST_TURNS: i128 = 1 << 40;
/// A loop whose values do not grow evenly is run turn by turn for this long, while the run has taken few steps.
const MOST_UNEVEN_TURNS: u32 = 40;
const FEW_STEPS: u64 = 60_000;
/// Until a run has taken so many, a loop over three dimensions is always run turn by turn. So is any loop of one work-item.
const MANY_STEPS: u64 = 1_000_000;
const MOST_ROUNDS: u32 = 24;

/// By how much each value changed in one turn. `None` if one changed in another way.
fn changes(values: &mut Values, before: &Path, after: &Path) -> Option<Vec<(usize, u32, i64)>> {
    let registers = before.carried.iter().zip(&after.carried).zip(0..);
    let mut pairs: Vec<_> = registers.map(|((&before, &after), register)| (0, register, before, after)).collect();
    for ((before, after), variable) in before.variables.iter().zip(&after.variables).zip(1..) {
        for cell in after.known().iter().filter(|_| !Rc::ptr_eq(before, after)) {
            let old = before.known().binary_search_by_key(&cell.offset, |old| old.offset).ok()?;
            pairs.push((variable, cell.offset, before.known()[old].value, cell.value));
        }
    }
    values.numbers.spend(pairs.len());
    let is_data = |value: Value| values.numbers.origin_of_sum(value.offset).is_data;
    let changed = pairs.into_iter().filter(|&(.., before, after)| before != after && !is_data(after));
    changed.map(|(variable, offset, before, after)| Some((variable, offset, step(before, after)?))).collect()
}

fn step(before: Value, after: Value) -> Option<i64> {
    let is_alike = before.base == after.base && before.offset.terms == after.offset.terms;
    is_alike.then(|| after.offset.constant.wrapping_sub(before.offset.constant))
}

/// The base of a value that has had both of these.
fn widest_base(values: &mut Values, [before, after]: [Value; 2]) -> u32 {
    if before.base == after.base { before.base } else { values.either([before.base, after.base]) }
}

/// All the later turns of a loop.
struct General {
    /// The state before any of them.
    start: Path,
    /// They count from 0. The symbols before this one are older than they are.
    turn: Symbol,
    /// The unknown values that stand for those which change unevenly.
    lost: Vec<Sum>,
    bounds: Vec<Fact>,
    /// While bounds are looked for: the limits on the turn that are left to try, least last. Under them, counters of
    /// 32 bits do not wrap.
    limits: Vec<i128>,
    weight: u64,
    company: Company,
    was_general: bool,
    /// Each round goes back to these.
    exits: Waiting,
    seen: usize,
    counted: usize,
    had_open_loop: bool,
    rounds: u32,
}

impl General {
    fn new(machine: &mut Machine, before: &Path, mut start: Path, exits: Waiting) -> Self {
        let turn = machine.values.numbers.symbol(Span::new(0, MOST_TURNS), Origin::GROUP);
        let (mut lost, mut steps) = (Vec::new(), Vec::new());
        start.zip(&mut machine.values, before, |values, _, [after, before]| {
            if before == after {
                return after;
            }
            let [before, after] = [before, after].map(|value| values.plain(value));
            let Some(step) = step(before, after) else {
                lost.push(values.numbers.unknown(64));
                return Value { base: widest_base(values, [before, after]), offset: lost[lost.len() - 1] };
            };
            steps.extend(
                Some(step.unsigned_abs()).filter(|&step| after.base == NOTHING && (1..1 << 28).contains(&step)),
            );
            let turn = values.numbers.alone(turn);
            Value { offset: values.numbers.add(after.offset, step, turn, 64), ..after }
        });
        let limit = |step: Option<&u64>| (1 << 30) / i128::from(*step.unwrap_or(&1));
        let mut limits = vec![MOST_TURNS, limit(steps.iter().min()), limit(steps.iter().max())];
        limits.dedup();
        let (weight, was_general) = (std::mem::take(&mut start.weight), std::mem::replace(&mut start.is_general, true));
        let (company, seen) = (start.company, machine.run.seen.len());
        start.company = Company { share: SURE, parted: company.parted.map(|(branch, _)| (branch, u64::MAX)) };
        machine.turns.push(turn);
        let (counted, had_open_loop) = (machine.run.arithmetic.len(), machine.run.has_open_loop);
        Self {
            counted,
            had_open_loop,
            start,
            turn,
            lost,
            bounds: Vec::new(),
            limits,
            weight,
            company,
            was_general,
            exits,
            seen,
            rounds: 0,
        }
    }

    fn next_round(&self, values: &Values) -> Path {
        let mut path = self.start.clone();
        let limit = self.limits.last().map(|&limit| Fact::new(&Linear::of(self.turn), Span::at_most(limit)));
        self.bounds.iter().chain(&limit).for_each(|bound| _ = path.facts.assume(&values.numbers, bound));
        path
    }

    /// Gives up the guesses on values that a turn has broken. Returns whether there were any.
    fn weaken(&mut self, values: &mut Values, after: &Path) -> bool {
        let old = self.start.clone();
        self.start.zip(values, after, |values, _, [guess, after]| {
            let step = values.numbers.linear(guess.offset).factor(self.turn);
            let next = Value { offset: guess.offset.shifted(step), ..guess };
            if after == next || values.plain(after) == values.plain(next) {
                return guess;
            }
            let both = [guess, after].map(|value| values.plain(value));
            if !self.lost.contains(&guess.offset) {
                self.lost.push(values.numbers.unknown(64));
                return Value { base: widest_base(values, both), offset: self.lost[self.lost.len() - 1] };
            }
            Value { base: widest_base(values, both), ..guess }
        });
        old.carried != self.start.carried || old.variables != self.start.variables
    }

    /// The bound on the next turn that a fact about this one suggests, if it holds for the first.
    fn bound_from(&self, values: &Values, fact: Fact) -> Option<Fact> {
        let (&(_, factor), others) = fact.terms.split_last().filter(|(last, _)| last.0 == self.turn)?;
        let gap = i128::from(fact.is_hole);
        let span = match factor > 0 {
            true => Span::at_most(Some(fact.span).filter(|span| span.has_high())?.high - gap),
            false => Span::at_least(Some(fact.span).filter(|span| span.has_low())?.low + gap),
        };
        let (span, others) = (span.plus(Span::at(factor.into())), Linear { terms: others.into(), constant: 0 });
        let is_limit = others.terms.is_empty() && self.limits.last().is_some_and(|&limit| span.high > limit);
        let holds_at_first = self.start.facts.entails(&values.numbers, &Fact::new(&others, span));
        (holds_at_first && !is_limit).then_some(Fact { span, is_hole: false, ..fact })
    }

    /// `again` is the state after a turn, if another can follow. Returns whether the round has proved its guesses.
    fn settle(&mut self, values: &mut Values, again: Option<Path>) -> bool {
        // Every guess holds for the first of these turns, so if none can follow, that is the last.
        let Some(after) = again else { return true };
        self.start.phase.either(after.phase, values);
        let parts = self.start.company.parted.is_none() && after.company.parted.is_some();
        self.start.company.parted =
            self.start.company.parted.or(after.company.parted.map(|(branch, _)| (branch, u64::MAX)));
        if self.weaken(values, &after) || parts {
            return false;
        }
        if let Some(&limit) = self.limits.last() {
            self.bounds = after.facts.all().filter_map(|fact| self.bound_from(values, fact)).collect();
            self.limits.truncate(if self.bounds.is_empty() { self.limits.len() - 1 } else { 0 });
            return self.bounds.is_empty() && limit == MOST_TURNS;
        }
        let guessed = self.bounds.len();
        self.bounds.retain(|bound| {
            let step = Span::at(-i128::from(bound.linear().factor(self.turn)));
            after.facts.entails(&values.numbers, &Fact { span: bound.span.plus(step), ..bound.clone() })
        });
        self.bounds.len() == guessed
    }
}

/// A loop that is being run.
pub struct Loop {
    pub start: Label,
    pub end: Label,
    /// The paths that have come back to its start.
    pub again: Waiting,
    pub exits: Waiting,
    turns: u32,
    /// That in which it was entered.
    phase: Phase,
    /// The state before this turn, if it may be the last that is run alone, and what the turn before it changed.
    before: Option<Path>,
    changes: Option<Vec<(usize, u32, i64)>>,
    general: Option<Box<General>>,
}

impl Loop {
    pub fn new(start: Label, end: Label, phase: Phase) -> Self {
        let (again, exits) = (Waiting::default(), Waiting::default());
        Self { start, end, again, exits, turns: 0, phase, before: None, changes: None, general: None }
    }

    /// When no path is left inside it: the state in which it is run once more, or `None` if it is done.
    pub fn turn(&mut self, machine: &mut Machine) -> Result<Option<Path>, Unread> {
        let again = self.again.take_before(Label::MAX).map(|(_, path)| path);
        if let Some(general) = &mut self.general {
            general.rounds += 1;
            if general.settle(&mut machine.values, again) {
                self.leave(machine);
                return Ok(None);
            }
            machine.run.seen.truncate(general.seen);
            machine.run.arithmetic.truncate(general.counted);
            machine.run.has_open_loop = general.had_open_loop;
            self.exits = Waiting::default();
            return (general.rounds < MOST_ROUNDS)
                .then(|| Some(general.next_round(&machine.values)))
                .ok_or(Unread::TooLong);
        }
        let Some(after) = again else { return Ok(None) };
        self.turns += 1;
        let (steps, is_decided) = (machine.steps(), self.exits.paths().is_empty());
        if machine.is_exact && steps < MANY_STEPS && (is_decided || self.turns < 8) {
            return Ok(Some(after));
        }
        let Some(before) = self.before.replace(after.clone()) else { return Ok(Some(after)) };
        let changes = changes(&mut machine.values, &before, &after);
        let (is_even, fewest) = (changes.is_some(), if is_decided && steps < MANY_STEPS { 4 } else { 2 });
        let is_even = is_even && (std::mem::replace(&mut self.changes, changes) == self.changes || !is_decided);
        let most = if is_decided { MOST_UNEVEN_TURNS } else { MOST_UNEVEN_TURNS / 4 };
        if self.turns < fewest || (!is_even && self.turns < most && steps < FEW_STEPS) {
            return Ok(Some(after));
        }
        let general = General::new(machine, &before, after, std::mem::take(&mut self.exits));
        Ok(Some(self.general.insert(general.into()).next_round(&machine.values)))
    }

    /// A loop is taken to end, so its exits share the weight with which its later turns began.
    fn leave(&mut self, machine: &mut Machine) {
        let Some(general) = self.general.take() else { return };
        machine.turns.pop();
        let (mut paths, values) = (std::mem::replace(&mut self.exits, general.exits).into_paths(), &mut machine.values);
        let (mut weight, mut company) = (general.weight, general.company);
        let has_parted = paths.iter().any(|(_, path)| path.company.parted.is_some());
        while let Some((label, mut path)) = paths.pop() {
            (path.weight, path.company) = (weight, company);
            if !paths.is_empty() {
                path.weight /= 2;
                [path.company, company] = company.split(has_parted.then(|| values.numbers.spent()));
            }
            weight -= path.weight;
            if machine.is_exact && general.start.phase != self.phase {
                // Work-items may have run different numbers of its turns alone.
                path.phase = self.phase.after(self.start.into(), true, [true; 2]);
            }
            self.exits.add(values, label, Path { is_general: general.was_general, ..path });
        }
    }
}
