//! The report as data. Its fields are those of `--format json`.

use super::causes::Causes;
use super::device::Activity;
use super::failures::{Failure, Failures};
use super::groups::{By, Grouped};
use super::last_seen::LastSeen;
use super::lives::Lives;
use super::ranks::Job;
use super::stuck::{Node, Wait};
use super::tally::{InFlight, MemoryUse, Tally};
use super::times::{Row, Times};
use crate::check::{Finding, Outcome, Severity, troubles::Troubles};
use crate::ending::{self, signal_name};
use crate::unfinished::Launch;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::{cell::OnceCell, cmp::Reverse, collections::BTreeMap, path::PathBuf};
use ur_abi::Space;
use ur_trace::Timeline;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub start_unix_ns: u64,
    pub run_ns: u64,
    /// When the run ended, or the present if it is still going on.
    pub end_ns: u64,
    /// The program's CPU time, or the mean of a job's ranks. It is known only of a whole run that the command started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_ns: Option<u64>,
    pub calls: u64,
    #[serde(flatten)]
    pub causes: Causes,
    pub endings: Vec<Ending>,
    pub processes: Vec<ProcessRow>,
    pub api: Vec<Backend>,
    pub driver: Vec<Row>,
    pub device: Activity,
    pub memory: BTreeMap<Space, MemoryUse>,
    /// With `--by`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Grouped>,
    /// For a parallel job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    pub failures: Vec<Failure>,
    /// Queries whose error is their answer.
    pub probes: Vec<Failure>,
    #[serde(flatten)]
    pub troubles: Troubles,
    pub in_flight: Vec<InFlight>,
    /// After a crash, a failed wait or a hang: the errors of `check` that can cause one.
    pub likely_causes: Vec<Finding>,
    /// The launches that are not known to have ended, oldest first, in each process that is running, did not exit
    /// normally, or had a wait fail. At most 1,000 of each are listed.
    pub unfinished: Vec<Launch>,
    pub unfinished_count: u64,
    /// Whether a crash or a failed wait may be due to any of several of them.
    pub has_several_suspects: bool,
    /// With `--sycl`, the threads that are inside a wait, in each process that is running or did not exit normally.
    pub waits: Vec<Wait>,
    /// With `--host-samples`, the threads of each process that is running, or was stopped by a signal from outside.
    pub last_seen: Vec<LastSeen>,
    /// The SYCL nodes of those processes that are not known to have run. At most 1,000 of each are listed.
    pub pending_nodes: Vec<Node>,
    pub pending_node_count: u64,
    pub completeness: Completeness,
    /// `--data` or `--counters`, if the run was recorded so. Its times are then not those of an ordinary run.
    pub disturbed_by: Vec<&'static str>,
    #[serde(skip)]
    pub(crate) recording: PathBuf,
    /// In bytes, of all device code that was loaded.
    #[serde(skip)]
    pub(crate) module_sizes: FxHashSet<u64>,
    /// Of the code that the recording keeps.
    #[serde(skip)]
    pub(crate) module_hashes: FxHashSet<ur_trace::format::capture::Hash>,
    /// By function, the name that every release has for it, where that is not its own.
    #[serde(skip)]
    portable_names: BTreeMap<String, String>,
}

/// How a program that the command started came to its end.
#[derive(Debug, Serialize)]
pub struct Ending {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub pid: u32,
    pub code: Option<i32>,
    pub signal: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ProcessRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub pid: u32,
    pub host: String,
    pub command: Vec<String>,
    pub release: String,
    pub entrance: String,
    pub threads: usize,
    pub calls: u64,
    /// `running`, `exited`, or `stopped` by a signal, `_exit` or `exec`.
    pub state: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Backend {
    pub backend: String,
    pub total_ns: u64,
    pub functions: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Completeness {
    /// Every call of the run is in the recording, and so is every device time that was asked for.
    pub complete: bool,
    pub lost_calls: u64,
    pub gaps: Vec<String>,
    /// What the layer said while the program ran.
    pub messages: Vec<String>,
}

/// Stands for the back end of calls that take no handle.
const LOADER: &str = "loader";

/// A function that is new to us may give a device work, which then has no span.
fn unknown_work(tallies: &[Tally]) -> Option<String> {
    let tallies = tallies.iter().filter(|tally| !tally.process.release.schema.has_only_names());
    let rows = tallies
        .flat_map(|tally| tally.api.iter().flat_map(|times| tally.process.release.schema.functions.iter().zip(times)));
    let may_submit = |function: &ur_abi::Function| {
        !function.effects.classified && (function.opaque || function.handle("queue").is_some())
    };
    let called = rows.filter(|(function, times)| times.calls > 0 && may_submit(function));
    let names: std::collections::BTreeSet<_> = called.map(|(function, _)| function.name.as_str()).collect();
    let names = Vec::from_iter(names).join(", ");
    (!names.is_empty()).then(|| format!("it has no device times for what these new functions may submit: {names}"))
}

fn api(tallies: &[Tally]) -> Vec<Backend> {
    let mut backends = BTreeMap::<&str, (u64, BTreeMap<&str, Times>)>::new();
    for tally in tallies {
        let unplaced = if tally.process.release.schema.has_only_names() { "unknown" } else { LOADER };
        let names = [unplaced].into_iter().chain(tally.process.backends.iter().map(String::as_str));
        for ((name, functions), ns) in names.zip(&tally.api).zip(&tally.api_ns) {
            let (total, rows) = backends.entry(name).or_default();
            *total = total.saturating_add(*ns);
            for (function, times) in
                tally.process.release.schema.functions.iter().zip(functions).filter(|(_, times)| times.calls > 0)
            {
                rows.entry(&function.name).or_default().merge(times);
            }
        }
    }
    let backend = |(name, (total_ns, rows)): (&str, (u64, BTreeMap<&str, Times>))| Backend {
        backend: name.into(),
        total_ns,
        functions: Row::all(&rows, total_ns),
    };
    let mut backends: Vec<_> =
        backends.into_iter().map(backend).filter(|backend| !backend.functions.is_empty()).collect();
    backends.sort_by_key(|backend| (backend.backend == LOADER, Reverse(backend.total_ns)));
    backends
}

fn driver(tallies: &[Tally]) -> Vec<Row> {
    let mut merged = BTreeMap::<_, Times>::new();
    tallies
        .iter()
        .flat_map(|tally| &tally.driver)
        .for_each(|(name, times)| merged.entry(*name).or_default().merge(times));
    Row::all(&merged, merged.values().fold(0, |sum, times| sum.saturating_add(times.total)))
}

/// The peak is the highest of any one process.
fn memory(tallies: &[Tally]) -> BTreeMap<Space, MemoryUse> {
    let mut merged = BTreeMap::<_, MemoryUse>::new();
    for (space, memory) in tallies.iter().flat_map(|tally| &tally.memory) {
        let all = merged.entry(*space).or_default();
        all.allocations += memory.allocations;
        all.peak_bytes = all.peak_bytes.max(memory.peak_bytes);
        all.final_bytes = all.final_bytes.saturating_add(memory.final_bytes);
    }
    merged
}

fn cpu_ns(timeline: &Timeline) -> Option<u64> {
    let filter = Some(timeline.filter()).filter(|filter| filter.from_ns == 0 && filter.to_ns.is_none())?;
    let runs = timeline.recording().runs.iter().filter(|run| filter.ranks.holds(run.start.rank.unwrap_or(0)));
    let times = runs.map(|run| run.ending.as_ref()?.cpu_ns).collect::<Option<Vec<_>>>()?;
    times.iter().copied().fold(0, u64::saturating_add).checked_div(times.len() as u64)
}

/// With no `outcome`, the checks are run if a process has gone wrong.
fn likely_causes(timeline: &Timeline, tallies: &[Tally], outcome: Option<&Outcome>) -> Vec<Finding> {
    let has_gone_wrong = |tally: &&Tally| {
        let has_crashed = ending::signal_of(timeline.recording(), tally.process).is_some_and(ending::is_crash);
        has_crashed || tally.failures.has_fault || tally.unfinished.1 > 0
    };
    let wrong: FxHashSet<_> = tallies
        .iter()
        .filter(has_gone_wrong)
        .map(|tally| (tally.process.start.pid, tally.process.start.rank))
        .collect();
    if wrong.is_empty() {
        return Vec::new();
    }
    let own = OnceCell::new();
    let outcome =
        outcome.unwrap_or_else(|| own.get_or_init(|| Outcome::of(timeline.recording(), timeline.filter(), &[])));
    let is_likely = |finding: &&Finding| {
        let is_crash_in_host =
            finding.rule == crate::rules::Rule::Crash && finding.at.call == 0 && !finding.at.stack.is_empty();
        finding.severity == Severity::Error
            && (finding.rule.can_stop_a_run() || is_crash_in_host)
            && wrong.contains(&(finding.pid, finding.rank))
    };
    outcome.findings.iter().filter(is_likely).cloned().collect()
}

fn troubles(timeline: &Timeline, tallies: &[Tally]) -> Troubles {
    let parts = timeline.split();
    let of = |(part, tally): (_, &Tally)| Troubles::of(part, timeline.filter(), tally.failures.has_trouble);
    parts.iter().zip(tallies).map(of).fold(Troubles::default(), Troubles::merge)
}

fn process(tally: &Tally) -> ProcessRow {
    let process = tally.process;
    ProcessRow {
        rank: process.start.rank,
        pid: process.start.pid,
        host: process.start.host.clone(),
        command: process.start.command.clone(),
        release: process.release.schema.release.clone(),
        entrance: process.runtime.entrance.clone(),
        threads: process.threads.len(),
        calls: tally.api.iter().flatten().map(|times| times.calls).sum(),
        state: match process.exit {
            Some(_) => "exited",
            None if process.is_live => "running",
            None => "stopped",
        },
    }
}

impl Summary {
    /// See [`ur_abi::Function::portable_name`].
    pub fn portable_name<'a>(&'a self, function: &'a str) -> &'a str {
        self.portable_names.get(function).map_or(function, String::as_str)
    }

    pub fn of(timeline: &Timeline, by: Option<By>) -> Self {
        let tallies = timeline.split().par_iter().map(|timeline| Tally::of(timeline, by)).collect();
        Self::of_tallies(timeline, by, tallies, None)
    }

    /// There is one for each of the timeline's processes, in their order.
    pub(super) fn of_tallies(
        timeline: &Timeline,
        by: Option<By>,
        tallies: Vec<Tally>,
        outcome: Option<&Outcome>,
    ) -> Self {
        let recording = timeline.recording();
        let processes: Vec<_> = tallies.iter().map(process).collect();
        let lives = Lives::of(timeline, &tallies);
        let endings = recording.runs.iter().filter(|run| timeline.filter().ranks.holds(run.start.rank.unwrap_or(0)));
        let endings = endings.filter_map(|run| Some((run.start.rank, run.ending.as_ref()?)));
        let (failures, probes) = Failures::merge(tallies.iter().map(|tally| &tally.failures));
        let device = Activity::of(
            &tallies.iter().map(|tally| &tally.device).collect::<Vec<_>>(),
            tallies.iter().flat_map(|tally| &tally.weighed),
        );
        let has_counters = device.kernels.iter().any(|kernel| kernel.counters.is_some());
        let gaps = [recording.gaps(), unknown_work(&tallies).into_iter().collect()].concat();
        let mut messages: Vec<_> = tallies.iter().flat_map(|tally| tally.process.messages.clone()).collect();
        let mut unfinished: Vec<_> = tallies.iter().flat_map(|tally| tally.unfinished.0.clone()).collect();
        unfinished.sort_by_key(|launch| launch.start_ns);
        let mut pending_nodes: Vec<_> = tallies.iter().flat_map(|tally| tally.stuck.nodes(tally.process)).collect();
        pending_nodes.sort_by_key(|node| node.start_ns);
        messages.sort();
        messages.dedup();
        messages.retain(|message| !gaps.contains(message));
        Self {
            start_unix_ns: recording.start_unix_ns,
            run_ns: lives.whole.ns_in(timeline.filter()),
            end_ns: lives.whole.end,
            cpu_ns: cpu_ns(timeline),
            causes: Causes::of(&tallies, timeline.filter(), &lives),
            calls: processes.iter().map(|process| process.calls).sum(),
            endings: endings
                .map(|(rank, ending)| Ending {
                    rank,
                    pid: ending.pid,
                    code: ending.code,
                    signal: ending.signal.map(signal_name),
                })
                .collect(),
            processes,
            api: api(&tallies),
            driver: driver(&tallies),
            device,
            memory: memory(&tallies),
            by: by.map(|by| Grouped::of(by, tallies.iter().map(|tally| &tally.groups))),
            job: Job::of(timeline, &tallies),
            failures,
            probes,
            troubles: outcome.map_or_else(|| troubles(timeline, &tallies), |outcome| outcome.troubles.clone()),
            in_flight: tallies.iter().flat_map(|tally| tally.in_flight.clone()).collect(),
            recording: recording.folder.clone(),
            module_hashes: tallies.iter().flat_map(|tally| tally.process.modules.values()).copied().collect(),
            module_sizes: tallies.iter().flat_map(|tally| &tally.advisor.builds.module_sizes).copied().collect(),
            portable_names: tallies
                .iter()
                .flat_map(|tally| &tally.process.release.schema.functions)
                .filter_map(|function| Some((function.name.clone(), function.effects.like.clone()?)))
                .collect(),
            disturbed_by: [
                ("--data", tallies.iter().any(|tally| tally.process.capture.is_some())),
                ("--counters", has_counters),
            ]
            .into_iter()
            .filter_map(|(flag, is_on)| is_on.then_some(flag))
            .collect(),
            likely_causes: likely_causes(timeline, &tallies, outcome),
            unfinished,
            unfinished_count: tallies.iter().map(|tally| tally.unfinished.1).sum(),
            has_several_suspects: tallies.iter().any(|tally| {
                let signal = ending::signal_of(recording, tally.process).filter(|&signal| ending::is_crash(signal));
                let has_crashed = signal.is_some_and(|signal| ending::fault_in_host(tally.process, signal).is_none());
                let has_kernel = !crate::unfinished::are_only_copies(&tally.unfinished.0, tally.unfinished.1);
                tally.unfinished.1 > 1
                    && !tally.process.runtime.sync
                    && ((has_crashed && has_kernel) || tally.failures.has_fault)
            }),
            waits: tallies.iter().flat_map(|tally| tally.stuck.waits()).collect(),
            last_seen: tallies.iter().flat_map(|tally| LastSeen::of(timeline, tally)).collect(),
            pending_nodes,
            pending_node_count: tallies.iter().map(|tally| tally.stuck.node_count()).sum(),
            completeness: Completeness {
                complete: gaps.is_empty(),
                lost_calls: recording.lost_calls(),
                gaps,
                messages,
            },
        }
    }
}
