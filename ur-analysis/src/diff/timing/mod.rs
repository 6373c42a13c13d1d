//! What took longer in some runs than in others, and whether that fails a gate.

mod endings;
mod noise;
mod pairs;
mod totals;

pub use noise::{Judgement, Threshold};
pub use totals::Total;

use crate::breakdown::Part;
use crate::report::{Summary, joint_error};
use endings::Endings;
use noise::{Evidence, Measure, is_longer};
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeSet};

#[derive(Debug, Serialize)]
pub struct Change {
    /// `run`, `host`, `kernel`, `transfer` or `call`.
    pub kind: &'static str,
    pub name: String,
    /// Before and after.
    pub totals: [Total; 2],
    pub verdict: Judgement,
}

#[derive(Debug, Serialize)]
pub struct Timing {
    pub verdict: Judgement,
    pub endings: Endings,
    /// About how many more runs a side would settle all that is too noisy to tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_runs: Option<u64>,
    pub run: Change,
    /// With the most added time first. What got no slower is here only if it is too noisy to tell.
    pub slower: Vec<Change>,
    /// With the most saved time first. What is gone has no calls in the later runs.
    pub faster: Vec<Change>,
}

impl Change {
    pub fn added_ns(&self) -> u64 {
        self.totals[1].ns.saturating_sub(self.totals[0].ns)
    }

    pub fn saved_ns(&self) -> u64 {
        self.totals[0].ns.saturating_sub(self.totals[1].ns)
    }

    /// That of the added time, if either total is an estimate.
    pub fn error_ns(&self) -> Option<u64> {
        joint_error(self.totals.each_ref().map(|total| total.error_ns))
    }

    /// Infinite for what is new.
    pub fn percent(&self) -> f64 {
        self.added_ns() as f64 * 100.0 / self.totals[0].ns as f64
    }

    fn evidence(&self) -> Evidence<'_> {
        let [before, after] = &self.totals;
        let times =
            Measure { sides: [&before.runs_ns, &after.runs_ns], of_ns: None, error_ns: self.error_ns().unwrap_or(0) };
        // The quickest launches say little where launches differ widely, and so does CPU time where a program sleeps.
        let is_telling = |total: &Total| total.steady_ns.first().is_some_and(|&ns| ns >= total.runs_ns[0] / 4);
        let of_ns = (self.kind == "host").then_some(before.runs_ns[0]);
        let steady = Measure { sides: [&before.steady_ns, &after.steady_ns], of_ns, error_ns: 0 };
        let is_cpu_time = matches!(self.kind, "run" | "host");
        Evidence { times, steady: self.totals.iter().all(is_telling).then_some(steady), is_cpu_time }
    }
}

/// Whether the host asks for the work in another way, as with fewer waits, by the numbers of its calls.
fn has_host_changed(sides: [&[&Summary]; 2]) -> bool {
    let [before, after] = sides.map(|runs| runs.iter().map(|run| run.calls).collect::<BTreeSet<_>>());
    before.last() < after.first() || after.last() < before.first()
}

/// Whether both runs launch this kernel alike, from the same modules. Where a recording has no code, their sizes must do.
fn is_unchanged(kernel: &str, [before, after]: [&Summary; 2]) -> bool {
    let launches = |run: &Summary| {
        let sizes = run.causes.launch_sizes.iter().filter(|size| size.kernel == kernel);
        sizes.map(|size| (size.global, size.local, size.calls)).collect::<BTreeSet<_>>()
    };
    let [own, other] = [before, after].map(|run| &run.module_hashes);
    (own == other || own.is_empty() || other.is_empty())
        && before.module_sizes == after.module_sizes
        && launches(before) == launches(after)
}

/// Whether a total may have grown only because time has moved to it from elsewhere.
fn is_excused(total: &Change, run: &Change, sides: [&[&Summary]; 2]) -> bool {
    let [before, after] = &run.totals;
    let [is_best_faster, is_median_faster] = [after.runs_ns[0] < before.runs_ns[0], after.ns < before.ns];
    let is_same_work = total.totals[0].calls == total.totals[1].calls;
    match total.kind {
        _ if is_longer(&before.runs_ns, &after.runs_ns) => true,
        "call" => run.verdict != Judgement::TooSlow,
        // A host that waits less runs beside the device's work, and on a CPU takes time from it.
        _ if !has_host_changed(sides) => false,
        "host" => is_best_faster && is_median_faster,
        _ => {
            (is_best_faster || is_median_faster) && is_same_work && is_unchanged(&total.name, sides.map(|runs| runs[0]))
        }
    }
}

impl Timing {
    /// Each side has at least one run.
    pub fn of(sides: [&[Summary]; 2], threshold: Option<Threshold>) -> Self {
        let (endings, [before, after]) = Endings::of(sides);
        let sides = [&before[..], &after];
        let judged = totals::totals(sides).map(|(kind, name, totals)| {
            let total = Change { kind, name: name.into(), totals, verdict: Judgement::Pass };
            Change {
                verdict: threshold.map_or(Judgement::Pass, |threshold| total.evidence().judge(threshold)),
                ..total
            }
        });
        let (mut runs, mut slower): (Vec<_>, Vec<_>) = judged.partition(|total| total.kind == "run");
        let mut run = runs.pop().expect("each side has one");
        // With a filter on names there is no whole run, and each total counts by itself.
        if sides.into_iter().flatten().all(|run| run.causes.ns_in(Part::Host) == 0) {
            run.verdict = Judgement::Pass;
        } else {
            let excused =
                slower.iter_mut().filter(|total| total.verdict != Judgement::Pass && is_excused(total, &run, sides));
            excused.for_each(|total| total.verdict = Judgement::Pass);
        }
        let mut faster =
            Vec::from_iter(slower.extract_if(.., |total| total.added_ns() == 0 && total.verdict == Judgement::Pass));
        faster.retain(|total| total.saved_ns() > 0);
        faster.sort_by_key(|total| Reverse(total.saved_ns()));
        slower.sort_by_key(|total| Reverse(total.added_ns()));
        let noisy = slower.iter().chain([&run]).filter(|total| total.verdict == Judgement::TooNoisy);
        let more_runs = threshold.and_then(|threshold| noisy.map(|total| total.evidence().more_runs(threshold)).max());
        let verdict = match endings.odd.iter().any(|odd| odd.is_after) {
            true => Judgement::EndedDifferently,
            false => slower.iter().map(|total| total.verdict).fold(run.verdict, Ord::max),
        };
        Self { verdict, endings, more_runs, run, slower, faster }
    }
}
