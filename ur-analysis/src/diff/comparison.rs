//! Compares what two runs asked of UR.

use super::divergence::{Divergence, Ignored, Verdict};
use super::pairing::pair;
use super::run::{Run, Thread};
use super::walk::Terms;
use crate::count;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, serde::Serialize)]
pub struct Comparison {
    /// Of the first run's threads.
    pub steps: u64,
    /// One for each pair of threads that differ.
    pub divergences: Vec<Divergence>,
    pub uneven: Vec<Uneven>,
    pub ignored: Option<Ignored>,
    /// What could not be compared, and why.
    pub limits: BTreeSet<String>,
}

/// A step that has no order, such as a build or a free, and that one run has more often.
#[derive(Debug, serde::Serialize)]
pub struct Uneven {
    pub step: String,
    pub counts: [u64; 2],
}

fn uneven(runs: [&Run; 2]) -> Vec<Uneven> {
    // What SYCL builds and caches depends on its release and on the back end.
    let is_one_stack = runs[0].stack == runs[1].stack;
    let counts = [0, 1].map(|side| {
        let (run, other) = (runs[side], runs[1 - side]);
        let mut counts = if is_one_stack { run.builds.comparable(&other.builds) } else { BTreeMap::new() };
        let comparable = run.unordered.iter().filter(|(_, (_, is_portable))| *is_portable || is_one_stack);
        counts.extend(comparable.map(|(step, &(count, _))| (step.clone(), count)));
        counts
    });
    let steps: BTreeSet<_> = counts.iter().flat_map(BTreeMap::keys).collect();
    let counted =
        steps.into_iter().map(|step| (step, counts.each_ref().map(|run| run.get(step).copied().unwrap_or(0))));
    counted.filter(|(_, [a, b])| a != b).map(|(step, counts)| Uneven { step: step.clone(), counts }).collect()
}

/// Thread by thread. But SYCL holds back work that waits for a host task, and any of its threads may then submit it.
/// So where that finds other work, the threads of each process are also compared as one, and the better match stands.
fn compare_rank(terms: &Terms, threads @ [a, b]: [&[Thread]; 2]) -> Result<Verdict> {
    let mut apart = Verdict::default();
    for pair in pair(a, b) {
        apart.add(terms.compare(pair.map(|thread| thread.map_or(&[][..], std::slice::from_ref)), false)?);
    }
    let [ours, theirs] = threads.map(|all| all.chunk_by(|x, y| x.process == y.process).collect::<Vec<_>>());
    if !apart.has_other_work || ours.len() != theirs.len() || !a.iter().chain(b).any(|thread| thread.may_be_deferred) {
        return Ok(apart);
    }
    let mut merged = Verdict::default();
    for (ours, theirs) in ours.into_iter().zip(theirs) {
        merged.add(terms.compare([ours, theirs], true)?);
    }
    let is_better = match merged.divergences.iter().any(|divergence| divergence.changed.is_none()) {
        // With one thread a side, the first step that does not line up is the place to look.
        true => merged.equal > apart.equal && a.len().max(b.len()) > 1,
        false => merged.equal >= apart.equal && merged.moved > 0,
    };
    Ok(if is_better { merged } else { apart })
}

impl Comparison {
    /// With `strict`, a difference in what looks like padding counts too.
    pub fn of(runs: [&Run; 2], strict: bool) -> Result<Self> {
        let (terms, mut all) = (Terms::new(runs, strict), Verdict::default());
        let ranks: BTreeSet<_> = runs.iter().flat_map(|run| run.threads.keys().copied()).collect();
        for &rank in &ranks {
            let threads = runs.map(|run| run.threads.get(&rank).map_or(&[][..], Vec::as_slice));
            let mut verdict = compare_rank(&terms, threads)?;
            verdict.divergences.iter_mut().for_each(|divergence| divergence.rank = (ranks.len() > 1).then_some(rank));
            all.add(verdict);
        }
        let [uncompared, moved] = [all.uncompared, all.moved].map(|steps| count(steps, "step"));
        let notes = [
            (
                runs[0].stack != runs[1].stack,
                "builds, flags and properties are not compared between releases or back ends".into(),
            ),
            (
                all.uncompared > 0,
                format!("for {uncompared}, the order after another thread's or much older work is not compared"),
            ),
            (
                all.moved > 0,
                format!(
                    "{moved} came from another thread or in another turn, as work after a host task may. So the threads were compared as one, and their waits only loosely"
                ),
            ),
        ];
        let mut limits = &runs[0].limits | &runs[1].limits;
        limits.extend(notes.into_iter().filter(|note| note.0).map(|note| note.1));
        let steps = runs[0].threads.values().flatten().map(|thread| thread.steps).sum();
        Ok(Self { steps, divergences: all.divergences, uneven: uneven(runs), ignored: all.ignored, limits })
    }

    pub fn differs(&self) -> bool {
        !self.divergences.is_empty() || !self.uneven.is_empty()
    }
}
