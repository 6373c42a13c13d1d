//! What `check` says of a recording. Its fields are those of `--format json`.

use super::aside::Aside;
use super::checked::Checked;
use super::checker::Checker;
use super::crash;
use super::findings::Finding;
use super::kernels::{self, KernelUses};
use super::troubles::{Troubles, is_troubled};
use crate::advice::IdleWaits;
use crate::rules::{Rule, Severity};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use ur_model::{Kernels, Pace};
use ur_trace::{Event, Filter, Recording, Timeline};

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub checked: Checked,
    /// Errors first, and of those the ones inside kernels. Then in the order of their calls.
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub aside: Aside,
    #[serde(flatten)]
    pub troubles: Troubles,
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
    /// A process was recorded without `--watch`, and gave a device memory that the host can use.
    pub lacks_watch: bool,
    /// How many calls could be read, with those that the filter leaves out.
    #[serde(skip)]
    pub calls_read: u64,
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
        let outcomes = parts.par_iter().map(|part| {
            let code = Kernels::of(part.processes().next().expect("it has one").1);
            Self::of_process(part, &code, filter, disabled, Pace::Thorough, |check| {
                let Ok(_) = part.for_each(|event| {
                    check(event);
                    Ok::<_, Infallible>(())
                });
            })
        });
        outcomes.reduce(Self::default, Self::merge).concluded(&timeline, filter, disabled)
    }

    /// Adds what belongs to the whole run to the merged outcomes of the timeline's processes.
    pub(crate) fn concluded(mut self, timeline: &Timeline, filter: &Filter, disabled: &[Rule]) -> Self {
        let recording = timeline.recording();
        let runs = recording.runs.iter().filter(|run| filter.ranks.holds(run.start.rank.unwrap_or(0)));
        if !disabled.contains(&Rule::Crash) {
            let crashes = runs.filter_map(|run| crash::check(timeline, run)).collect();
            self.findings.extend(crash::with_device_faults(timeline, crashes, &self.troubles.device_faults));
        }
        self.sort();
        let lacks_calls = recording.lost_calls() > 0 || !recording.damage.list().is_empty();
        self.has_blind_spots = lacks_calls || self.lacks_arguments || !self.limits.is_empty();
        self.limits.extend(recording.gaps());
        self.limits.extend(kernels::limit(&self.kernels));
        self
    }

    /// A fault inside a kernel comes before a crash or a failure that it may have caused.
    fn sort(&mut self) {
        self.findings.sort_by_key(|finding| (finding.severity, !finding.rule.is_inside_kernel(), finding.at.start_ns));
    }

    /// Makes errors of these rules' warnings.
    pub fn deny(&mut self, rules: &[Rule]) {
        self.findings
            .iter_mut()
            .filter(|finding| rules.contains(&finding.rule))
            .for_each(|finding| finding.severity = Severity::Error);
        self.sort();
    }

    pub fn has_checked_everything(&self) -> bool {
        self.checked.whole == self.checked.launches && !self.has_blind_spots
    }

    pub fn count(&self, severity: Severity) -> u64 {
        self.findings.iter().filter(|finding| finding.severity == severity).count() as u64
    }

    /// `timeline` is of one process. `read` is to give each of its events to the function that it is handed.
    pub(crate) fn of_process(
        timeline: &Timeline,
        code: &Kernels,
        filter: &Filter,
        disabled: &[Rule],
        pace: Pace,
        read: impl FnOnce(&mut dyn FnMut(Event)),
    ) -> Self {
        let (_, process) = timeline.processes().next().expect("it has one");
        let schema = &process.release.schema;
        let unsupported = schema.value("UR_RESULT_ERROR_UNSUPPORTED_FEATURE");
        let mut checker = Checker::new(process, code, filter, disabled, pace);
        let mut coverage = vec![Coverage::default(); schema.functions.len()];
        let (mut waits, mut calls_read, mut has_trouble) = (IdleWaits::default(), 0, false);
        let mut views = super::views::Views::default();
        read(&mut |event| match event {
            Event::Call(call) => {
                calls_read += 1;
                if !checker.see(&call) {
                    return;
                }
                let covered = &mut coverage[call.function];
                covered.calls += 1;
                covered.succeeded += u64::from(call.result == Some(0));
                covered.unsupported += u64::from(call.failed() && call.result == unsupported);
                has_trouble |= is_troubled(&call);
                waits.call(&call);
            }
            Event::Block(block) => checker.see_block(block.span, block.start),
            Event::Touch(touch) => checker.see_touch(touch.span, touch.start),
            Event::Named((call, name)) => views.add(call, name),
            Event::Device(span) => waits.span(&span),
            _ => {}
        });
        let lacks_watch = checker.lacks_watch();
        let ((mut findings, aside), mut limits, kernels, mut checked) = checker.finish();
        for finding in findings.iter_mut().filter(|finding| finding.rule == Rule::WaitPerLaunch) {
            let (cost_ns, sentence) = waits.cost_of(finding.cost_ns.unwrap_or(0));
            (finding.cost_ns, finding.message) = (Some(cost_ns), format!("{}. {sentence}", finding.message));
        }
        findings.iter_mut().for_each(|finding| views.name_in(finding));
        // Damage is known only now, and may have hidden any call.
        if timeline
            .recording()
            .damage
            .list()
            .iter()
            .any(|damage| damage.starts_with(&*process.folder.to_string_lossy()))
        {
            findings.retain(|finding| !finding.rule.needs_every_call());
            checked.doubt_all();
            limits.push("objects are not checked in a process whose recording is damaged".into());
        }
        let named = schema.functions.iter().map(|function| function.name.clone()).zip(coverage);
        let coverage = named.filter(|(name, _)| ur_abi::is_adapter_function(name)).collect();
        Self {
            checked,
            has_data: process.capture.is_some(),
            lacks_watch,
            calls_read,
            has_blind_spots: false,
            findings,
            aside,
            troubles: Troubles::of(timeline, filter, has_trouble),
            limits: limits.into_iter().collect(),
            coverage,
            kernels,
            lacks_arguments: schema.has_only_names(),
        }
    }

    pub(crate) fn merge(mut self, other: Self) -> Self {
        self.checked.add(&other.checked);
        self.findings.extend(other.findings);
        self.aside.merge(other.aside);
        self.troubles = self.troubles.merge(other.troubles);
        self.limits.extend(other.limits);
        other.kernels.into_iter().for_each(|kernel| kernels::add(&mut self.kernels, kernel));
        self.calls_read += other.calls_read;
        self.has_data |= other.has_data;
        self.lacks_watch |= other.lacks_watch;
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
