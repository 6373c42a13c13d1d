//! Chooses what to run, and says how much that has settled.

use super::faults::{Fault, FaultKind, Inspection};
use super::sample::{Sample, around, scopes};
use crate::eval::{Alias, Root, Scope, place};
use crate::witness::{Answer, Search, Undecided, Wanted, Witness};
use crate::{bounds::Use, bytes::Bytes};

/// A launch whose work-items take fewer steps together is run whole, if a proof is lacking.
const SMALL_LAUNCH: u64 = 3_000_000;
/// So many bytes that the first work-item takes are looked for in the rest of the launch.
const MOST_PROBES: usize = 4;

impl Search<'_> {
    fn sample(&mut self, scope: Scope, sub_group: u32) -> Option<Sample> {
        let (run, is_group) = (self.run(scope, true, sub_group, None)?, self.launch.shape.local.is_some());
        Some(Sample { items: scope.items(), run, is_group })
    }

    /// The groups far from the first that take what its first work-item does.
    fn rivals(&mut self, first: &Sample, aliases: &[Alias], sub_group: u32) -> Vec<Scope> {
        let (launch, mut found) = (self.launch, Vec::new());
        let own =
            first.run.seen.iter().filter(|seen| seen.item == 0 && seen.is_exact && matches!(seen.root, Root::Given(_)));
        let clashing =
            own.flat_map(|seen| launch.bounds.uses.iter().map(move |used| (seen, used))).filter_map(|(seen, used)| {
                let [(own, from), (other, to)] = [seen.root, used.root].map(|root| place(root, aliases));
                let clashes = own == other
                    && (seen.way.writes() || used.way.writes())
                    && !(seen.way.is_atomic() && used.way.is_atomic());
                let bytes = Bytes::between(seen.bytes.first, seen.bytes.last).shifted(from - to);
                used.bytes.first_common(&bytes, bytes.first).filter(|_| clashes).map(|_| Wanted {
                    root: used.root,
                    way: used.way,
                    bytes: Some(bytes),
                })
            });
        for wanted in clashing.take(MOST_PROBES) {
            let mut halves = std::iter::successors(Scope::whole(&launch.shape).split(3), |[low, _]| low.split(3));
            let rival = halves.find_map(|[_, high]| self.among(high, sub_group, wanted).witness());
            found.extend(rival.and_then(|rival| around(&launch.shape, rival.item)));
        }
        found
    }

    /// The faults with one size of sub-group, and whether every work-item was judged.
    fn run_some(&mut self, aliases: &[Alias], may_race: bool, sub_group: u32) -> Option<(Vec<Fault>, bool)> {
        let (shape, bounds) = (&self.launch.shape, &self.launch.bounds);
        let (first, all) = (self.sample(around(shape, [0; 3])?, sub_group)?, Scope::whole(shape).count());
        let is_small = (first.run.steps / first.items.len() as u64).saturating_mul(all) < SMALL_LAUNCH;
        let mut others = if may_race || bounds.may_diverge { scopes(shape, is_small).split_off(1) } else { Vec::new() };
        for rival in if may_race && !is_small { self.rivals(&first, aliases, sub_group) } else { Vec::new() } {
            others.extend((!others.contains(&rival) && rival.first(0) != first.items[0]).then_some(rival));
        }
        let (mut steps, mut samples) = (first.run.steps, vec![first]);
        for scope in others {
            samples.extend(
                (steps < 2 * SMALL_LAUNCH)
                    .then(|| self.sample(scope, sub_group))
                    .flatten()
                    .inspect(|sample| steps += sample.run.steps),
            );
        }
        if let Some(fault) = samples.iter().find_map(|sample| self.divergence(sample, sub_group)) {
            // What is ordered by what is not defined from there on.
            return Some((vec![fault], true));
        }
        let (mut faults, has_all_pairs) =
            if may_race { self.races(&samples, aliases, sub_group) } else { (Vec::new(), true) };
        let is_hidden = |sample: &Sample| sample.run.seen.iter().any(|seen| !seen.is_sure || !seen.is_exact);
        let needs_data = samples.iter().any(is_hidden) || (bounds.has_memory && !is_small);
        if may_race && needs_data && faults.iter().all(|fault| fault.kind == FaultKind::Overwrite) {
            faults = self.opening_races(aliases, sub_group).filter(|found| !found.is_empty()).unwrap_or(faults);
        }
        faults.extend(bounds.reads_blank_local.then(|| self.blank_read(&samples[0])).flatten());
        let written = |root| {
            bounds.uses.iter().all(|used| used.root != root)
                || bounds
                    .uses
                    .iter()
                    .any(|used| used.way.writes() && place(used.root, aliases).0 == place(root, aliases).0)
        };
        let is_exact = |sample: &Sample| {
            !sample.run.has_vague_phases && sample.run.seen.iter().all(|seen| seen.is_exact || !written(seen.root))
        };
        let has_all =
            samples.iter().map(|sample| sample.items.len() as u64).sum::<u64>() == all && samples.iter().all(is_exact);
        Some((faults, (has_all && has_all_pairs) || !(may_race || bounds.may_diverge)))
    }

    /// Runs a small launch whole, which follows the loops that its bounds cannot sum up. It looks for a byte of a use
    /// outside memory of this size.
    fn outside_in_any(&mut self, used: &Use, size: u64) -> Option<Answer<Witness>> {
        let (shape, mut is_inside) = (&self.launch.shape, true);
        for &sub_group in self.sub_groups() {
            let first = self.sample(around(shape, [0; 3])?, sub_group)?;
            let steps = (first.run.steps / first.items.len() as u64).max(1).saturating_mul(Scope::whole(shape).count());
            let mut others = if steps < SMALL_LAUNCH { scopes(shape, true).split_off(1) } else { return None };
            let (mut next, mut steps) = (Some(first), 0);
            while let Some(Sample { items, run, .. }) = next {
                let own = run.seen.iter().filter(|seen| (seen.root, seen.way) == (used.root, used.way));
                for seen in own.filter(|seen| seen.bytes.first < 0 || seen.bytes.last >= size.into()) {
                    let byte = if seen.bytes.first < 0 { seen.bytes.first } else { seen.bytes.first.max(size.into()) };
                    if seen.is_exact && seen.is_sure && self.sub_groups().len() == 1 {
                        return Some(Answer::Yes(self.witness(&items, seen, byte)));
                    }
                    is_inside = false;
                }
                steps += run.steps;
                (is_inside && steps < 2 * SMALL_LAUNCH).then_some(())?;
                next = others.pop().map_or(Some(None), |scope| self.sample(scope, sub_group).map(Some))?;
            }
        }
        Some(Answer::No)
    }

    fn look_at_strays(&mut self, inspection: &mut Inspection) {
        for used in &self.launch.bounds.strays {
            let size = self.launch.kernel.size_of(used.root, self.inputs);
            let answer = size.map(|size| {
                match self.with_share(8, |search| search.find_outside(used, 0, i128::from(size) - 1)) {
                    Answer::Unknown(why) => {
                        self.with_share(2, |search| search.outside_in_any(used, size)).unwrap_or(Answer::Unknown(why))
                    }
                    known => known,
                }
            });
            match answer.unwrap_or(Answer::Unknown(Undecided::Data)) {
                Answer::Yes(witness) => inspection
                    .faults
                    .push(Fault { kind: FaultKind::OutOfBounds, deeds: vec![self.deed(used.root, used.way, witness)] }),
                Answer::Unknown(why) => inspection.loose_bounds = Some(why),
                Answer::No => {}
            }
        }
    }

    /// All but the bounds of global memory, which only the caller knows.
    pub fn inspect(&mut self, aliases: &[Alias]) -> Inspection {
        let (launch, mut inspection) = (self.launch, Inspection::default());
        self.look_at_strays(&mut inspection);
        let (sizes, needs_proof) = (self.sub_groups(), launch.bounds.may_race || !aliases.is_empty());
        let may_race = needs_proof && sizes.iter().any(|&size| self.has_no_race(aliases, size).is_none());
        if !may_race && !launch.bounds.may_diverge && !launch.bounds.reads_blank_local {
            return inspection;
        }
        // A barrier of a sub-group orders more with a larger one. So a fault counts only if each size has one of its kind.
        let sizes = if launch.kernel.program.sub_group.is_none() && launch.kernel.program.meets_in_sub_groups() {
            &crate::bounds::SUB_GROUPS
        } else {
            sizes
        };
        let (mut faults, mut is_whole) = self.run_some(aliases, may_race, sizes[0]).unwrap_or_default();
        for &size in &sizes[1..] {
            if faults.is_empty() && !is_whole {
                break;
            }
            let (others, is_other_whole) = self.run_some(aliases, may_race, size).unwrap_or_default();
            let count = faults.len().max(others.len());
            faults.retain(|fault| {
                others.iter().any(|other| std::mem::discriminant(&other.kind) == std::mem::discriminant(&fault.kind))
            });
            is_whole &= is_other_whole && (count == 0 || !faults.is_empty());
        }
        inspection.is_sampled = !is_whole && faults.iter().all(|fault| fault.kind == FaultKind::Unwritten);
        inspection.faults.extend(faults);
        inspection
    }
}
