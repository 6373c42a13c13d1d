//! Compares what two runs asked of UR.

use super::run::{Run, Thread};
use super::step::{Change, Step};
use crate::report::text::count;
use anyhow::Result;
use rustc_hash::FxHashSet;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::Write;

/// Steps that are shown before and after a divergence.
const CONTEXT: usize = 3;
/// Of threads that differ, of later changes in one, and of unordered steps.
const MAX_SHOWN: usize = 5;

type Pair<'a> = [Option<&'a Thread>; 2];

/// Threads that did the same are paired whichever began first, and the rest in order.
fn pair<'a>(a: &'a [Thread], b: &'a [Thread]) -> Vec<Pair<'a>> {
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

fn line(mark: char, step: &Step) -> String {
    format!(
        "{mark} #{} {}{}\n",
        step.call,
        step.text(),
        step.source.as_ref().map(|it| format!(" at {it}")).unwrap_or_default()
    )
}

/// Such as `arg2 of axpy: <0000803f>, … became <0000c03f>, …`.
fn describe(a: &Step, b: &Step, field: &str, byte: Option<usize>) -> Option<String> {
    let (before, after, of) =
        (a.field(field)?, b.field(field)?, a.field("hKernel").map_or(a.name.clone(), ToString::to_string));
    let place = byte.filter(|&byte| byte >= 8).map(|byte| format!(", byte {byte}")).unwrap_or_default();
    Some(ur_trace::args::text::printable(&format!(
        "{field} of {of}{place}: {} became {}",
        before.around(byte),
        after.around(byte)
    )))
}

#[derive(Default)]
struct Doubts {
    padded: FxHashSet<u64>,
    count: u64,
    first: Option<String>,
}

/// Returns what to say of two threads if they differ.
fn compare(runs: [&Run; 2], threads: Pair, strict: bool, doubts: &mut Doubts) -> Result<Option<String>> {
    let (mut a, mut b, mut before) = (runs[0].steps(threads[0]), runs[1].steps(threads[1]), VecDeque::new());
    let (mut text, mut changed, mut seen) = (String::new(), 0, BTreeSet::new());
    for position in 1.. {
        let (ours, theirs) = (a.next().transpose()?, b.next().transpose()?);
        let both = ours.as_ref().zip(theirs.as_ref());
        let (field, byte) = match both.map(|(ours, theirs)| ours.change(theirs, &doubts.padded)) {
            None if ours.is_none() && theirs.is_none() => break,
            None => ("", None),
            Some((Change::Real(byte), field)) => (field, byte),
            Some((Change::Doubtful(byte), field)) if strict => (field, Some(byte)),
            Some((change, field)) => {
                if let (Change::Doubtful(byte), Some((ours, theirs))) = (change, both) {
                    doubts.count += 1;
                    doubts.first = doubts.first.take().or_else(|| describe(ours, theirs, field, Some(byte)));
                }
                before.extend(ours);
                before.drain(..before.len().saturating_sub(CONTEXT));
                continue;
            }
        };
        // Once they do different things, their later steps no longer line up.
        let has_parted = field.is_empty() || field == "hKernel";
        let description = both.and_then(|(ours, theirs)| describe(ours, theirs, field, byte));
        let is_new = seen.len() <= MAX_SHOWN
            && seen.insert((field.to_owned(), ours.as_ref().and_then(|it| it.field("hKernel").cloned())));
        if changed == 0 {
            text += &format!("at step {position}:\n");
            before.iter().for_each(|step| text += &line(' ', step));
            for (mark, step, rest) in [('-', &ours, &mut a), ('+', &theirs, &mut b)] {
                text += &step.as_ref().map_or(format!("{mark} (nothing more)\n"), |step| line(mark, step));
                for step in rest.take(if has_parted { CONTEXT - 1 } else { 0 }) {
                    text += &line(mark, &step?);
                }
            }
            description.inspect(|description| text += &format!("  {description}\n"));
        } else if has_parted || is_new {
            text +=
                &format!("  Then at step {position}, {}\n", description.unwrap_or("they do different things".into()));
        }
        changed += 1;
        if has_parted {
            return Ok(Some(text));
        }
    }
    Ok((changed > 0).then(|| {
        format!("{text}  {} in all {}.\n", count(changed, "step"), if changed == 1 { "differs" } else { "differ" })
    }))
}

/// Returns whether they differ.
pub fn write(runs: [&Run; 2], strict: bool, out: &mut dyn Write) -> Result<bool> {
    let (mut doubts, mut differing) = (Doubts { padded: &runs[0].remains & &runs[1].remains, ..Doubts::default() }, 0);
    let ranks: BTreeSet<_> = runs.iter().flat_map(|run| run.threads.keys()).collect();
    for &rank in &ranks {
        let [a, b] = runs.map(|run| run.threads.get(rank).map_or(&[][..], Vec::as_slice));
        for threads in pair(a, b) {
            let Some(text) = compare(runs, threads, strict, &mut doubts)? else { continue };
            differing += 1;
            if differing <= MAX_SHOWN {
                let rank = if ranks.len() > 1 { format!(" of rank {rank}") } else { String::new() };
                writeln!(
                    out,
                    "Thread {}{rank} first differs {text}",
                    threads[0].or(threads[1]).map_or(0, |it| it.number)
                )?;
            }
        }
    }
    if differing > MAX_SHOWN {
        writeln!(out, "{} differ too.\n", count((differing - MAX_SHOWN) as u64, "more thread"))?;
    }

    // What SYCL builds and caches depends on its release and on the back end.
    let is_comparable = |step: &&String| runs[0].stack == runs[1].stack || step.contains("Free");
    let steps: BTreeSet<_> = runs.iter().flat_map(|run| run.unordered.keys()).filter(is_comparable).collect();
    let counts = steps.into_iter().map(|step| (step, runs.map(|run| run.unordered.get(step).copied().unwrap_or(0))));
    let uneven: Vec<_> = counts.filter(|(_, [a, b])| a != b).collect();
    for (step, [a, b]) in uneven.iter().take(MAX_SHOWN) {
        writeln!(out, "{step:.300}: {} became {b}", count(*a, "call"))?;
    }
    if uneven.len() > MAX_SHOWN {
        writeln!(out, "The counts of {} more differ.", uneven.len() - MAX_SHOWN)?;
    }
    if let Some(first) = doubts.first {
        let steps = count(doubts.count, "step");
        writeln!(
            out,
            "Ignored, unless with --strict: what looks like padding or a host address in {steps}, such as {first}"
        )?;
    }
    let differ = differing > 0 || !uneven.is_empty();
    let steps = runs[0].threads.values().flatten().map(|thread| thread.steps).sum();
    writeln!(
        out,
        "{}",
        if differ {
            "The runs differ.".into()
        } else {
            format!("The runs are equal in their {}.", count(steps, "step"))
        }
    )?;
    Ok(differ)
}
