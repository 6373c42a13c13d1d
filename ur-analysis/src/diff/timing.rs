//! What took longer in some runs than in others, and whether that is beyond their noise.

use crate::breakdown::Part;
use crate::report::{Summary, joint_error};
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};

/// Over the runs of one side.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Total {
    /// These two are medians.
    pub calls: u64,
    pub ns: u64,
    /// If it is an estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_ns: Option<u64>,
    /// Of each run, shortest first.
    pub runs_ns: Vec<u64>,
    /// For a kernel, its shortest launch in any run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortest_ns: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Judgement {
    Pass,
    /// It may be past the threshold, and the runs vary too much to tell.
    TooNoisy,
    TooSlow,
}

#[derive(Debug, Serialize)]
pub struct Slower {
    /// `run`, `host`, `kernel`, `transfer` or `call`.
    pub kind: &'static str,
    pub name: String,
    /// Before and after.
    pub totals: [Total; 2],
    pub verdict: Judgement,
}

/// How much may be added.
#[derive(Debug, Clone, Copy)]
pub struct Threshold {
    pub percent: f64,
    pub least_ns: u64,
}

#[derive(Debug, Serialize)]
pub struct Timing {
    pub verdict: Judgement,
    pub run: Slower,
    /// With the most added time first. What got no slower is here only if it is too noisy to tell.
    pub slower: Vec<Slower>,
}

impl Total {
    /// Noise only adds time, so of four runs or more, one may be left out at the slow end.
    fn high(&self) -> u64 {
        self.runs_ns[self.runs_ns.len() - 1 - self.runs_ns.len() / 4]
    }
}

impl Slower {
    pub fn added_ns(&self) -> u64 {
        self.totals[1].ns.saturating_sub(self.totals[0].ns)
    }

    /// That of the added time, if either total is an estimate.
    pub fn error_ns(&self) -> Option<u64> {
        joint_error(self.totals.each_ref().map(|it| it.error_ns))
    }

    /// Infinite for what is new.
    pub fn percent(&self) -> f64 {
        self.added_ns() as f64 * 100.0 / self.totals[0].ns as f64
    }

    /// Whether the runs of that side are all but surely the longer.
    fn is_longer(&self, side: usize) -> bool {
        self.totals[side].runs_ns[0] > self.totals[1 - side].high()
    }

    fn judge(&self, Threshold { percent, least_ns }: Threshold) -> Judgement {
        let is_past = |before: u64, after: u64| {
            let sure_ns = after.saturating_sub(before).saturating_sub(self.error_ns().unwrap_or(0));
            sure_ns >= least_ns && sure_ns as f64 * 100.0 / before as f64 > percent
        };
        let [a, b] = &self.totals;
        // A machine whose speed swings still runs some launch at its best. So this sees through what totals cannot.
        let best = |it: &Total| it.shortest_ns.map(|ns| ns.saturating_mul(it.calls)).filter(|&all| all >= it.ns / 4);
        let is_past_at_best = a.calls == b.calls
            && a.runs_ns.len().min(b.runs_ns.len()) >= 3
            && best(a).zip(best(b)).is_some_and(|(a, b)| is_past(a, b));
        match () {
            _ if is_past(a.runs_ns[0], b.runs_ns[0]) && is_past(a.ns, b.ns) && self.is_longer(1) => Judgement::TooSlow,
            _ if is_past_at_best && (is_past(a.runs_ns[0], b.runs_ns[0]) || is_past(a.ns, b.ns)) => Judgement::TooSlow,
            _ if is_past(a.runs_ns[0], b.runs_ns[0])
                || is_past(a.ns, b.ns)
                || is_past(a.runs_ns[0], b.ns) && is_past(a.runs_ns[0], a.ns) =>
            {
                Judgement::TooNoisy
            }
            _ => Judgement::Pass,
        }
    }
}

/// Of one run: the kind, key, name, calls, time and error of each thing that took time.
fn rows(
    summary: &Summary,
    joins_copies: bool,
) -> impl Iterator<Item = (&'static str, &str, &str, u64, u64, Option<u64>)> {
    let functions =
        summary.api.iter().flat_map(|it| &it.functions).map(|row| ("call", summary.portable_name(&row.name), row));
    let kernels = summary.device.kernels.iter().map(|it| ("kernel", it.full_name.as_str(), &it.row));
    let transfers = summary.device.transfers.iter().map(|it| &it.row);
    let transfers = transfers
        .map(move |row| ("transfer", if joins_copies && row.name.contains(" to ") { "copy" } else { &row.name }, row));
    let all = functions.chain(kernels).chain(transfers).map(|(kind, key, row)| {
        (
            kind,
            key,
            if kind == "kernel" { &row.name } else { key },
            row.calls,
            row.total_ns,
            row.estimate.map(|it| it.error_ns),
        )
    });
    let whole = [("run", "the whole run", summary.run_ns), ("host", "host code", summary.causes.ns_in(Part::Host))];
    all.chain(whole.map(|(kind, name, ns)| (kind, name, name, summary.calls, ns, None)))
}

/// By the full name of a kernel.
fn shortest_launches(runs: &[Summary]) -> BTreeMap<&str, u64> {
    let mut all = BTreeMap::new();
    for it in runs.iter().flat_map(|it| &it.device.kernels) {
        all.entry(it.full_name.as_str()).and_modify(|ns| *ns = it.row.min_ns.min(*ns)).or_insert(it.row.min_ns);
    }
    all
}

impl Timing {
    /// Each side has at least one run.
    pub fn of(sides: [&[Summary]; 2], threshold: Option<Threshold>) -> Self {
        // Sampled copies have no direction, so the other runs' are compared without theirs.
        let joins_copies =
            sides.into_iter().flatten().flat_map(|it| &it.device.transfers).any(|it| it.row.name == "copy");
        let mut all = BTreeMap::new();
        for (side, (run, summary)) in (0..2).flat_map(|side| sides[side].iter().enumerate().map(move |it| (side, it))) {
            for (kind, key, name, calls, ns, error_ns) in rows(summary, joins_copies) {
                let new = || (name, sides.map(|runs| vec![(0_u64, 0, None); runs.len()]));
                let sum = &mut all.entry((kind, key)).or_insert_with(new).1[side][run];
                *sum = (sum.0.saturating_add(ns), sum.1 + calls, joint_error([sum.2, error_ns]));
            }
        }
        let total = |mut runs: Vec<(u64, u64, Option<u64>)>| {
            runs.sort_unstable();
            let (ns, calls, error_ns) = runs[(runs.len() - 1) / 2];
            Total {
                calls,
                ns: ns.midpoint(runs[runs.len() / 2].0),
                error_ns,
                runs_ns: runs.iter().map(|it| it.0).collect(),
                shortest_ns: None,
            }
        };
        let shortest = sides.map(shortest_launches);
        let judged = all.into_iter().map(|((kind, key), (name, runs))| {
            let mut it = Slower { kind, name: name.into(), totals: runs.map(total), verdict: Judgement::Pass };
            for (total, shortest) in it.totals.iter_mut().zip(&shortest).filter(|_| kind == "kernel") {
                total.shortest_ns = shortest.get(key).copied();
            }
            Slower { verdict: threshold.map_or(Judgement::Pass, |threshold| it.judge(threshold)), ..it }
        });
        let (mut runs, mut slower): (Vec<_>, Vec<_>) = judged.partition(|it| it.kind == "run");
        let run = runs.pop().expect("each side has one");
        // Time moves between calls at will, so a call counts only if the run itself is too slow, or only calls were kept.
        let is_cut = sides.into_iter().flatten().all(|it| it.causes.ns_in(Part::Host) == 0);
        for it in slower.iter_mut().filter(|_| !is_cut) {
            if run.is_longer(0) || (it.kind == "call" && run.verdict != Judgement::TooSlow) {
                it.verdict = Judgement::Pass;
            }
        }
        slower.retain(|it| it.added_ns() > 0 || it.verdict != Judgement::Pass);
        slower.sort_by_key(|it| Reverse(it.added_ns()));
        let run = Slower { verdict: if is_cut { Judgement::Pass } else { run.verdict }, ..run };
        Self { verdict: slower.iter().map(|it| it.verdict).fold(run.verdict, Ord::max), run, slower }
    }
}

/// What took longer in the second run, with the most added time first.
pub fn slower(summaries: [&Summary; 2]) -> Vec<Slower> {
    let all = Timing::of(summaries.map(std::slice::from_ref), None).slower;
    all.into_iter().filter(|it| it.kind != "host").collect()
}

#[test]
fn only_what_is_beyond_the_noise_is_too_slow() {
    let judge = |sides: [[u64; 5]; 2]| {
        let totals = sides.map(|runs| Total { ns: runs[2], runs_ns: runs.into(), ..Total::default() });
        Slower { kind: "run", name: String::new(), totals, verdict: Judgement::Pass }
            .judge(Threshold { percent: 10.0, least_ns: 1 })
    };
    assert_eq!(judge([[100, 101, 103, 105, 190], [130, 131, 133, 140, 141]]), Judgement::TooSlow);
    assert_eq!(judge([[100, 101, 103, 105, 106], [101, 102, 104, 150, 190]]), Judgement::Pass);
    assert_eq!(judge([[100, 101, 103, 150, 190], [130, 131, 133, 140, 141]]), Judgement::TooNoisy);
    assert_eq!(judge([[100, 130, 140, 150, 190], [101, 131, 133, 140, 141]]), Judgement::TooNoisy);
}

#[test]
fn a_kernels_shortest_launch_settles_noisy_totals() {
    let judge = |shortest_ns: u64, calls: u64| {
        let total = |runs: [u64; 5], shortest_ns, calls| Total {
            calls,
            ns: runs[2],
            runs_ns: runs.into(),
            shortest_ns,
            error_ns: None,
        };
        let totals =
            [total([96, 140, 170, 190, 230], Some(8), 10), total([114, 150, 210, 240, 300], Some(shortest_ns), calls)];
        Slower { kind: "kernel", name: String::new(), totals, verdict: Judgement::Pass }
            .judge(Threshold { percent: 10.0, least_ns: 1 })
    };
    assert_eq!(
        [judge(11, 10), judge(8, 10), judge(11, 9)],
        [Judgement::TooSlow, Judgement::TooNoisy, Judgement::TooNoisy]
    );
}
