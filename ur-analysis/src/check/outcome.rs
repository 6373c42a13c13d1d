//! What `check` says of a recording. Its fields are those of `--format json`.

use super::checked::Checked;
use super::checker::Checker;
use super::crash;
use super::findings::Finding;
use super::kernels::{self, KernelUses};
use crate::code::Kernels;
use crate::rules::{Rule, Severity};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use ur_trace::{Event, Filter, Recording, Timeline};

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub checked: Checked,
    /// Errors first, then in the order of their calls.
    pub findings: Vec<Finding>,
    /// What could not be checked, and why.
    pub limits: BTreeSet<String>,
    /// By entry point of the release.
    pub coverage: BTreeMap<String, Coverage>,
    /// Those that ran.
    pub kernels: KernelUses,
    /// A process was recorded with no header, so only its end was checked.
    pub lacks_arguments: bool,
    /// A process was recorded with `--data`.
    #[serde(skip)]
    pub has_data: bool,
    /// A rule was left out somewhere, or calls are missing.
    #[serde(skip)]
    has_blind_spots: bool,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Coverage {
    pub calls: u64,
    pub succeeded: u64,
    /// The adapter said that it lacks the feature.
    pub unsupported: u64,
}

impl Outcome {
    /// Every call is followed. `filter` chooses those that findings may be about.
    pub fn of(recording: &Recording, filter: &Filter, disabled: &[Rule]) -> Self {
        let all = filter.ranks_alone();
        let timeline = Timeline::new(recording, &all);
        let parts = timeline.split();
        let outcomes = parts.par_iter().map(|part| Self::of_process(part, filter, disabled));
        let mut outcome = outcomes.reduce(Self::default, Self::merge);
        let runs = recording.runs.iter().filter(|run| filter.ranks.holds(run.start.rank.unwrap_or(0)));
        outcome
            .findings
            .extend(runs.filter(|_| !disabled.contains(&Rule::Crash)).filter_map(|run| crash::check(&timeline, run)));
        outcome.findings.sort_by_key(|finding| (finding.severity, finding.at.start_ns));
        let lacks_calls = recording.lost_calls() > 0 || !recording.damage.list().is_empty();
        outcome.has_blind_spots = lacks_calls || outcome.lacks_arguments || !outcome.limits.is_empty();
        outcome.limits.extend(recording.gaps());
        outcome.limits.extend(kernels::limit(&outcome.kernels));
        outcome
    }

    /// Makes errors of these rules' warnings.
    pub fn deny(&mut self, rules: &[Rule]) {
        self.findings.iter_mut().filter(|it| rules.contains(&it.rule)).for_each(|it| it.severity = Severity::Error);
        self.findings.sort_by_key(|finding| (finding.severity, finding.at.start_ns));
    }

    pub fn has_checked_everything(&self) -> bool {
        self.checked.whole == self.checked.launches && !self.has_blind_spots
    }

    pub fn count(&self, severity: Severity) -> u64 {
        self.findings.iter().filter(|it| it.severity == severity).count() as u64
    }

    fn of_process(timeline: &Timeline, filter: &Filter, disabled: &[Rule]) -> Self {
        let (_, process) = timeline.processes().next().expect("it has one");
        let schema = &process.release.schema;
        let unsupported = schema.value("UR_RESULT_ERROR_UNSUPPORTED_FEATURE");
        let code = Kernels::of(process);
        let mut checker = Checker::new(process, &code, filter, disabled);
        let mut coverage = vec![Coverage::default(); schema.functions.len()];
        let Ok(_) = timeline.for_each(|event| {
            if let Event::Call(call) = event
                && checker.see(&call)
            {
                let covered = &mut coverage[call.function];
                covered.calls += 1;
                covered.succeeded += u64::from(call.result == Some(0));
                covered.unsupported += u64::from(call.failed() && call.result == unsupported);
            }
            Ok::<_, Infallible>(())
        });
        let (mut findings, mut limits, kernels, mut checked) = checker.finish();
        // Damage is known only now, and may have hidden any call.
        if timeline.recording().damage.list().iter().any(|it| it.starts_with(&*process.folder.to_string_lossy())) {
            findings.retain(|finding| !finding.rule.needs_every_call());
            checked.doubt_all();
            limits.push("objects are not checked in a process whose recording is damaged".into());
        }
        let named = schema.functions.iter().map(|it| it.name.clone()).zip(coverage);
        let coverage = named.filter(|(name, _)| ur_abi::is_adapter_function(name)).collect();
        Self {
            checked,
            has_data: process.capture.is_some(),
            has_blind_spots: false,
            findings,
            limits: limits.into_iter().collect(),
            coverage,
            kernels,
            lacks_arguments: schema.has_only_names(),
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.checked.add(&other.checked);
        self.findings.extend(other.findings);
        self.limits.extend(other.limits);
        other.kernels.into_iter().for_each(|it| kernels::add(&mut self.kernels, it));
        self.has_data |= other.has_data;
        self.lacks_arguments |= other.lacks_arguments;
        for (name, more) in other.coverage {
            let all = self.coverage.entry(name).or_default();
            all.calls += more.calls;
            all.succeeded += more.succeeded;
            all.unsupported += more.unsupported;
        }
        self
    }
}
