//! Compares what two runs asked of UR.

use super::run::Run;
use super::threads::{Comparer, Divergence, Ignored, pair};
use crate::count;
use anyhow::Result;
use std::collections::BTreeSet;

#[derive(Debug)]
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
#[derive(Debug)]
pub struct Uneven {
    pub step: String,
    pub counts: [u64; 2],
}

fn uneven(runs: [&Run; 2]) -> Vec<Uneven> {
    // What SYCL builds and caches depends on its release and on the back end.
    let all = runs.iter().flat_map(|run| &run.unordered);
    let comparable = all.filter(|(_, (_, is_portable))| *is_portable || runs[0].stack == runs[1].stack);
    let steps: BTreeSet<_> = comparable.map(|(step, _)| step).collect();
    let counted = steps.into_iter().map(|step| (step, runs.map(|run| run.unordered.get(step).map_or(0, |it| it.0))));
    counted.filter(|(_, [a, b])| a != b).map(|(step, counts)| Uneven { step: step.clone(), counts }).collect()
}

impl Comparison {
    /// With `strict`, a difference in what looks like padding counts too.
    pub fn of(runs: [&Run; 2], strict: bool) -> Result<Self> {
        let (mut comparer, mut divergences) = (Comparer::new(runs, strict), Vec::new());
        let ranks: BTreeSet<_> = runs.iter().flat_map(|run| run.threads.keys().copied()).collect();
        for &rank in &ranks {
            let [a, b] = runs.map(|run| run.threads.get(&rank).map_or(&[][..], Vec::as_slice));
            for threads in pair(a, b) {
                let rank = (ranks.len() > 1).then_some(rank);
                divergences.extend(comparer.compare(threads)?.map(|it| Divergence { rank, ..it }));
            }
        }
        let mut limits = &runs[0].limits | &runs[1].limits;
        if runs[0].stack != runs[1].stack {
            limits.insert("builds, flags and properties are not compared between releases or back ends".into());
        }
        if comparer.uncompared > 0 {
            let steps = count(comparer.uncompared, "step");
            limits.insert(format!("for {steps}, the order after another thread's or much older work is not compared"));
        }
        let steps = runs[0].threads.values().flatten().map(|thread| thread.steps).sum();
        Ok(Self { steps, divergences, uneven: uneven(runs), ignored: comparer.ignored, limits })
    }

    pub fn differs(&self) -> bool {
        !self.divergences.is_empty() || !self.uneven.is_empty()
    }
}
