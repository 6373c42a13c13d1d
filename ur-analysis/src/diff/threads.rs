//! Pairs the threads of two runs, and compares each pair step by step.

use super::ordering::Orders;
use super::run::{Run, Thread};
use super::step::Step;
use super::value::{Change, Value};
use anyhow::Result;
use rustc_hash::FxHashSet;
use std::collections::{BTreeSet, HashMap, VecDeque};
use ur_trace::names::printable;

/// Steps that are kept before and after a divergence.
const CONTEXT: usize = 3;
/// Of the later kinds of change in one thread.
const MAX_LATER: usize = 5;

/// A step, as text.
#[derive(Debug)]
pub struct Line {
    pub call: u64,
    pub text: String,
    pub source: Option<String>,
}

/// Where two threads first differ.
#[derive(Debug, Default)]
pub struct Divergence {
    pub thread: usize,
    /// In a job of several.
    pub rank: Option<u32>,
    /// Counts the thread's steps, from 1.
    pub position: u64,
    /// The last steps that are equal.
    pub before: Vec<Line>,
    /// For each run, the step that differs. If they part there, the next few too.
    pub sides: [Vec<Line>; 2],
    /// Such as `arg2 of axpy: <0000803f> became <0000c03f>`.
    pub cause: Option<String>,
    /// The first of each other kind of change, with its position.
    pub later: Vec<(u64, String)>,
    /// How many steps differ. `None` if the threads part, so that their later steps no longer line up.
    pub changed: Option<u64>,
}

/// Differences in what looks like padding or a host address.
#[derive(Debug)]
pub struct Ignored {
    pub steps: u64,
    pub first: String,
}

pub type Pair<'a> = [Option<&'a Thread>; 2];

/// Threads that did the same are paired whichever began first, and the rest in order.
pub fn pair<'a>(a: &'a [Thread], b: &'a [Thread]) -> Vec<Pair<'a>> {
    let (mut pairs, mut left): (Vec<Pair>, Vec<_>) =
        (a.iter().map(|it| [Some(it), None]).collect(), b.iter().collect());
    for exact in [Some(true), Some(false), None] {
        let (key, mut waiting) =
            (|thread: &Thread| exact.map(|exact| thread.key(exact)), HashMap::<_, VecDeque<_>>::new());
        left.drain(..).for_each(|thread| waiting.entry(key(thread)).or_default().push_back(thread));
        for [ours, theirs] in pairs.iter_mut().filter(|pair| pair[1].is_none()) {
            *theirs = ours.and_then(|ours| waiting.get_mut(&key(ours))?.pop_front());
        }
        left.extend(waiting.into_values().flatten());
        left.sort_by_key(|thread| thread.number);
    }
    pairs.into_iter().chain(left.into_iter().map(|it| [None, Some(it)])).collect()
}

fn line(step: &Step) -> Line {
    Line { call: step.call, text: step.text(), source: step.source.clone() }
}

fn describe([a, b]: [&Step; 2], field: &str, byte: Option<usize>) -> String {
    let [before, after] = [a, b].map(|step| step.field(field).map_or("nothing".into(), |it: &Value| it.around(byte)));
    let place = byte.filter(|&byte| byte >= 8).map(|byte| format!(", byte {byte}")).unwrap_or_default();
    printable(&format!("{field} of {}{place}: {before} became {after}", a.subject()))
}

/// How one pair of steps differs.
struct Difference {
    /// It tells this kind of change from others in the same thread.
    kind: (String, String),
    cause: Option<String>,
    has_parted: bool,
}

pub struct Comparer<'a> {
    runs: [&'a Run; 2],
    strict: bool,
    /// See [`Step::change`].
    padded: FxHashSet<u64>,
    with_details: bool,
    pub ignored: Option<Ignored>,
    /// See [`Orders::uncompared`].
    pub uncompared: u64,
}

impl<'a> Comparer<'a> {
    pub fn new(runs: [&'a Run; 2], strict: bool) -> Self {
        let (padded, with_details) = (&runs[0].remains & &runs[1].remains, runs[0].stack == runs[1].stack);
        Self { runs, strict, padded, with_details, ignored: None, uncompared: 0 }
    }

    fn difference(&mut self, steps @ [a, b]: [&Step; 2], position: u64, orders: &mut Orders) -> Option<Difference> {
        let found = |field: &str, cause, has_parted| {
            Some(Difference { kind: (field.into(), a.subject().into()), cause, has_parted })
        };
        if a.name != b.name || a.subject() != b.subject() {
            let cause = (a.name == b.name).then(|| printable(&format!("{} became {}", a.subject(), b.subject())));
            return found("", cause, true);
        }
        let order = orders.compare([&a.ordering, &b.ordering], || format!("step {position} ({})", a.subject()));
        let (change, field) = a.change(b, &self.padded, self.with_details);
        let has_parted = a.field("result") != b.field("result");
        match change {
            Change::Real(byte) => return found(field, Some(describe(steps, field, byte)), has_parted),
            Change::Doubtful(at) if self.strict => return found(field, Some(describe(steps, field, Some(at))), false),
            Change::Doubtful(at) => {
                self.ignored
                    .get_or_insert_with(|| Ignored { steps: 0, first: describe(steps, field, Some(at)) })
                    .steps += 1
            }
            Change::None => {}
        }
        found("its order", Some(printable(&format!("{}: {}", a.subject(), order?))), false)
    }

    pub fn compare(&mut self, threads: Pair) -> Result<Option<Divergence>> {
        let mut rests = [0, 1].map(|run| self.runs[run].steps(threads[run]));
        let (mut orders, mut before, mut kinds) = (Orders::default(), VecDeque::new(), BTreeSet::new());
        let (mut divergence, mut changed) = (None::<Divergence>, 0);
        for position in 1.. {
            let steps = [rests[0].next().transpose()?, rests[1].next().transpose()?];
            let is_end = steps.iter().all(Option::is_none);
            let difference = match (&steps, threads) {
                ([Some(a), Some(b)], _) => self.difference([a, b], position, &mut orders),
                ([None, None], [Some(a), Some(b)]) => {
                    let cause = orders.compare_ends([&a.waited, &b.waited], [&a.seen, &b.seen]);
                    cause.map(|it| Difference {
                        kind: Default::default(),
                        cause: Some(printable(&it)),
                        has_parted: false,
                    })
                }
                _ => Some(Difference { kind: Default::default(), cause: None, has_parted: true }),
            };
            let Some(Difference { kind, cause, has_parted }) = difference else {
                let [ours, _] = steps;
                before.extend(ours);
                before.drain(..before.len().saturating_sub(CONTEXT));
                if is_end { break } else { continue }
            };
            let is_new = kinds.len() <= MAX_LATER && kinds.insert(kind);
            changed += 1;
            let divergence = match &mut divergence {
                Some(first) => {
                    if has_parted || is_new {
                        first.later.push((position, cause.unwrap_or("they do different things".into())));
                    }
                    first
                }
                None => {
                    let mut sides = steps.map(|step| step.iter().map(line).collect::<Vec<_>>());
                    for (side, rest) in sides.iter_mut().zip(&mut rests).filter(|_| has_parted) {
                        rest.take(CONTEXT - 1).try_for_each(|step| step.map(|step| side.push(line(&step))))?;
                    }
                    let (thread, before) = (threads[0].or(threads[1]).map_or(0, |it| it.number), before.iter());
                    let before = before.map(line).collect();
                    divergence.insert(Divergence { thread, position, before, sides, cause, ..Divergence::default() })
                }
            };
            divergence.changed = (!has_parted).then_some(changed);
            if has_parted || is_end {
                break;
            }
        }
        self.uncompared += orders.uncompared;
        Ok(divergence)
    }
}
