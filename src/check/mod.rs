//! `urscope check`.

mod adapter;
mod advice;
mod findings;
mod handles;
mod memory;
mod pending;
mod program;
mod rules;
mod text;

use crate::reading::{Reading, with_progress};
use anyhow::Result;
use clap::ValueEnum;
use findings::{Finding, Findings};
use rayon::prelude::*;
use rules::{Rule, Severity};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::{convert::Infallible, io::Write, process::ExitCode};
use ur_trace::{Event, Filter, Timeline};

/// Find misuse by the program, breaches of the spec by the adapter, and slow patterns
#[derive(clap::Args)]
#[command(after_help = help())]
pub struct Check {
    #[command(flatten)]
    reading: Reading,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Switch these rules off
    #[arg(long, value_name = "RULE,…", value_delimiter = ',', value_parser = Rule::parse)]
    disable: Vec<Rule>,
    /// List every entry point, with how often it was called
    #[arg(long)]
    coverage: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

fn help() -> String {
    let rules = Rule::value_variants().iter().filter_map(Rule::to_possible_value);
    let rules: String =
        rules.map(|it| format!("  {:20} {}\n", it.get_name(), it.get_help().unwrap_or_default())).collect();
    format!(
        "Rules:\n{rules}\nExamples:\n  urscope check app.rec\n  urscope check app.rec --disable tiny-copies,handle-leak --format json"
    )
}

#[derive(Default, Serialize)]
struct Outcome {
    findings: Vec<Finding>,
    /// What could not be checked, and why.
    limits: BTreeSet<String>,
    /// By entry point of the release.
    coverage: BTreeMap<String, Coverage>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Coverage {
    calls: u64,
    succeeded: u64,
    /// The adapter said that it lacks the feature.
    unsupported: u64,
}

fn check(timeline: &Timeline, filter: &Filter, disabled: &[Rule]) -> Outcome {
    let (_, process) = timeline.processes().next().expect("it has one");
    let functions = &process.release.schema.functions;
    let (works, unsupported): (Vec<_>, _) = (
        functions.iter().map(|it| it.work()).collect(),
        process.release.schema.value("UR_RESULT_ERROR_UNSUPPORTED_FEATURE"),
    );
    let (mut findings, mut coverage) =
        (Findings::new(process, filter, disabled), vec![Coverage::default(); functions.len()]);
    let ((mut program, mut limits), mut adapter, mut advice) =
        (program::Program::new(process), adapter::Adapter::default(), advice::Advice::default());
    let is_whole = limits.iter().all(|limit| limit.starts_with("leaks"));
    let Ok(_) = timeline.for_each(|event| {
        if let Event::Call(call) = event {
            program.see(&call, works[call.function], &mut findings);
            adapter.see(&call, is_whole, &mut findings);
            if filter.keeps(&call) {
                advice.see(&call, works[call.function], &findings);
                let covered = &mut coverage[call.function];
                covered.calls += 1;
                covered.succeeded += u64::from(call.result == Some(0));
                covered.unsupported += u64::from(call.failed() && call.result == unsupported);
            }
        }
        Ok::<_, Infallible>(())
    });
    program.finish(&mut findings);
    advice.finish(&mut findings);
    // Damage is known only now, and may have hidden any call.
    if timeline.recording().damage.list().iter().any(|it| it.starts_with(&*process.folder.to_string_lossy())) {
        findings.all.retain(|finding| finding.rule > Rule::WrongContext && finding.rule != Rule::ProfilingOrder);
        limits.push("objects are not checked in a process whose recording is damaged");
    }
    let coverage =
        functions.iter().map(|it| it.name.clone()).zip(coverage).filter(|(name, _)| ur_abi::is_adapter_function(name));
    Outcome {
        findings: findings.all,
        limits: limits.into_iter().map(Into::into).collect(),
        coverage: coverage.collect(),
    }
}

impl Outcome {
    fn merge(mut self, other: Self) -> Self {
        self.findings.extend(other.findings);
        self.limits.extend(other.limits);
        for (name, more) in other.coverage {
            let all = self.coverage.entry(name).or_default();
            (all.calls, all.succeeded, all.unsupported) =
                (all.calls + more.calls, all.succeeded + more.succeeded, all.unsupported + more.unsupported);
        }
        self
    }
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let (recording, filter) = self.reading.open()?;
        let all = filter.ranks_alone();
        let parts = Timeline::new(&recording, &all).split();
        let check = || {
            parts.par_iter().map(|part| check(part, &filter, &self.disable)).reduce(Outcome::default, Outcome::merge)
        };
        let mut outcome = with_progress(&recording, check);
        outcome.findings.sort_by_key(|finding| (finding.severity, finding.at.start_ns));
        outcome.limits.extend(recording.gaps());
        let mut printed = Vec::new();
        match self.format {
            Format::Text => text::write(&outcome, self.coverage, &mut printed)?,
            Format::Json => writeln!(printed, "{}", serde_json::to_string_pretty(&outcome)?)?,
        }
        crate::conclude(&printed, outcome.findings.iter().any(|finding| finding.severity == Severity::Error))
    }
}
