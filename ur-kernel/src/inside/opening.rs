//! Runs that believe all that memory holds when the launch starts, even where the launch writes it.
//!
//! In a launch with no race, a work-item reads those first values until a write is ordered before it. So a race among the
//! accesses up to that point shows that the launch has one, whatever order its work-items run in.

use super::faults::Fault;
use super::sample::{Sample, around, scopes};
use crate::eval::{Alias, Request, Root, Scope, Seen};
use crate::inputs::Word;
use crate::witness::Search;
use rustc_hash::FxHashSet;

/// So many of the first groups are run too, since data may give few of them work.
const MOST_GROUPS: u64 = 32;
/// No more groups are run once those before have taken so many steps.
const ENOUGH_STEPS: u64 = 3_000_000;

impl Search<'_> {
    /// Whether the launch may write what a load reads.
    fn is_unsteady(&self, read: &Seen) -> bool {
        let base = match read.root {
            Root::Given(word) => (self.inputs)(word),
            Root::Absolute => Some(0),
            Root::Elsewhere | Root::Local(_) | Root::Private { .. } => None,
        };
        base.is_some_and(|base| {
            let [first, last] = [read.bytes.first, read.bytes.last].map(|byte| base.wrapping_add(byte as u64));
            self.launch.bounds.may_write(Word::Extreme { first, last, size: 1, is_greatest: true }, self.inputs)
        })
    }

    /// Drops each access that comes after an atomic read, or after a load that an earlier write may have changed.
    fn keep_opening(&self, all: &mut Vec<Seen>) {
        // The work-items that have written global memory or have read too much, and the phases in which they did.
        let [mut writers, mut lost] = [(); 2].map(|()| (FxHashSet::default(), FxHashSet::default()));
        all.retain(|seen| {
            let follows = |(items, phases): &(FxHashSet<_>, FxHashSet<_>)| {
                items.contains(&seen.item) || phases.iter().any(|&phase| phase != seen.phase)
            };
            let mark = |(items, phases): &mut (FxHashSet<_>, FxHashSet<_>)| {
                items.insert(seen.item);
                phases.insert(seen.phase);
            };
            if follows(&lost) {
                return false;
            }
            if seen.way.is_atomic() || (seen.way.reads() && follows(&writers) && self.is_unsteady(seen)) {
                mark(&mut lost);
            }
            if seen.way.writes() && !matches!(seen.root, Root::Local(_) | Root::Private { .. }) {
                mark(&mut writers);
            }
            true
        });
    }

    fn opening(&mut self, scope: Scope, sub_group: u32) -> Option<Sample> {
        let (shape, has_memory) = (&self.launch.shape, true);
        let whole = self.launch.kernel.request(self.inputs, shape, has_memory);
        let request = Request { launch: Some((shape, scope)), is_exact: true, sub_group: Some(sub_group), ..whole };
        let mut run = self.spend_on(request).filter(|run| run.unknown.is_none())?;
        self.keep_opening(&mut run.seen);
        Some(Sample { items: scope.items(), run, is_group: shape.local.is_some() })
    }

    /// The races that the first values of memory show. It proves none absent.
    pub(super) fn opening_races(&mut self, aliases: &[Alias], sub_group: u32) -> Option<Vec<Fault>> {
        let (shape, bounds) = (&self.launch.shape, &self.launch.bounds);
        let mut all = scopes(shape, false);
        let first = self.opening(*all.first().filter(|_| bounds.unknown.is_none())?, sub_group)?;
        first.run.asked.keys().find(|&&word| word.memory().is_some() && (self.inputs)(word).is_some())?;
        let starts = (1..MOST_GROUPS).map(|group| group * first.items.len() as u64).filter(|&id| id < shape.global[0]);
        for scope in starts.filter_map(|id| around(shape, [id, 0, 0])) {
            all.extend((!all.contains(&scope)).then_some(scope));
        }
        let (mut steps, mut samples) = (first.run.steps, vec![first]);
        for &scope in &all[1..] {
            let Some(sample) = (steps < ENOUGH_STEPS).then(|| self.opening(scope, sub_group)).flatten() else { break };
            steps += sample.run.steps;
            samples.push(sample);
        }
        Some(self.races(&samples, aliases, sub_group).0)
    }
}
