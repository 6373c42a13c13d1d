//! `urscope check`.

mod finding;
mod text;
pub mod troubles;

pub use finding::write_finding;
pub use text::{extent, tally, write_extent};

use crate::reading::{Reading, with_progress};
use crate::record::{Record, exit_code};
use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use std::{ffi::OsString, io::Write, path::Path, process::ExitCode};
use ur_analysis::check::{Outcome, Rule, Severity};
use ur_trace::{Filter, Recording};

/// Find races, misuse by the program, breaches of the spec by the adapter, and slow patterns
#[derive(clap::Args)]
#[command(after_help = help(), override_usage = USAGE)]
pub struct Check {
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    judging: Judging,
}

/// Record a program and check it. It is recorded with --stacks, --tables and --watch, and the recording is kept only with -o
#[derive(clap::Args)]
#[command(after_help = help(), override_usage = USAGE, mut_arg("output", |flag| flag.hide_default_value(true)))]
pub struct CheckProgram {
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    record: Record,
}

#[derive(clap::Args)]
struct Judging {
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Switch these rules off
    #[arg(long, value_name = "RULE,…", value_delimiter = ',', value_parser = Rule::parse)]
    disable: Vec<Rule>,
    /// Make errors of these rules' warnings, or with `warnings`, of all. With `unchecked`, fail unless everything was checked
    #[arg(long, value_name = "RULE,…", value_delimiter = ',', value_parser = denied)]
    deny: Vec<Denied>,
    /// List what each kernel does with its pointers, and every entry point with how often it was called
    #[arg(long)]
    coverage: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

const USAGE: &str = "urscope check [OPTIONS] <REC>\n       urscope check [OPTIONS] [those of `record`] -- <CMD>...";
/// The hidden name of [`CheckProgram`].
pub const OF_PROGRAM: &str = "check-program";

#[derive(Clone, Copy, PartialEq)]
enum Denied {
    Rule(Rule),
    Warnings,
    Unchecked,
}

fn denied(text: &str) -> Result<Denied, String> {
    match text.trim().to_lowercase().as_str() {
        "warnings" => Ok(Denied::Warnings),
        "unchecked" => Ok(Denied::Unchecked),
        _ => Rule::parse(text).map(Denied::Rule).map_err(|rules| format!("{rules}; or give `warnings` or `unchecked`")),
    }
}

fn help() -> String {
    let rules: String =
        crate::explain::entries().filter(|entry| Rule::parse(entry.name).is_ok()).map(|entry| entry.listed()).collect();
    format!(
        "Rules, of which `urscope explain RULE` says more:\n{rules}\nExamples:\n  urscope check -- ./app --size 1024\n  urscope check --deny warnings -- ./app\n  \
        urscope check app.rec --disable tiny-copies,handle-leak --format json"
    )
}

/// Gives `check -- CMD` its own subcommand, since `--only` and `--skip` mean other things there. One folder after `--` is
/// a recording.
pub fn route(mut words: Vec<OsString>) -> Vec<OsString> {
    let command = words.iter().skip(1).position(|word| !word.as_encoded_bytes().starts_with(b"-")).map(|at| at + 1);
    let rest = words.iter().position(|word| word == "--").map(|at| &words[at + 1..]);
    let is_program = rest.is_some_and(|rest| !matches!(rest, [only] if Path::new(only).is_dir()));
    if let Some(at) = command.filter(|&at| words[at] == "check" && is_program) {
        words[at] = OF_PROGRAM.into();
    }
    words
}

impl Judging {
    /// Prints the outcome. The status is 1 if that has errors, or leaves unchecked what must not be.
    fn judge(&self, recording: &Recording, filter: &Filter) -> Result<ExitCode> {
        let mut outcome = with_progress(recording, || Outcome::of(recording, filter, &self.disable));
        if outcome.calls_read == 0 && !outcome.has_data && outcome.findings.is_empty() {
            let why = Vec::from_iter(recording.gaps()).join("; ");
            bail!("nothing was checked, since no call in {} can be read. {why}", recording.folder.display());
        }
        let is_denied = |rule: &Rule| self.deny.contains(&Denied::Warnings) || self.deny.contains(&Denied::Rule(*rule));
        outcome.deny(&Rule::ALL.iter().copied().filter(is_denied).collect::<Vec<_>>());
        let mut printed = Vec::new();
        match self.format {
            Format::Text => text::write(&outcome, self.coverage, &mut printed)?,
            Format::Json => writeln!(printed, "{}", serde_json::to_string_pretty(&outcome)?)?,
        }
        let is_short = self.deny.contains(&Denied::Unchecked) && !outcome.has_checked_everything();
        let status = crate::output::conclude(&printed, is_short || outcome.count(Severity::Error) > 0);
        if is_short {
            crate::output::say("not everything was checked, and --deny unchecked makes that a failure");
        }
        status
    }
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let (recording, filter) = self.reading.open()?;
        self.judging.judge(&recording, &filter)
    }
}

impl CheckProgram {
    pub fn run(mut self) -> Result<ExitCode> {
        self.record.imply_stacks();
        self.record.tables |= std::env::var_os("URSCOPE_TABLES").is_none();
        self.record.watch |= std::env::var_os("URSCOPE_WATCH").is_none();
        self.record.prints_to_stderr = self.judging.format == Format::Json;
        let temporary = (!self.record.has_output()).then(tempfile::tempdir).transpose()?;
        let folder = temporary.as_ref().map_or_else(|| self.record.output(), |folder| folder.path().join("check.rec"));
        let status = self.record.record(&folder)?;
        // Each rank of a job checks itself, since none knows when the others have ended.
        let own = ur_host::rank()
            .map_or(folder.clone(), |(rank, _)| folder.join(format!("{}{rank}", ur_trace::format::RANK)));
        if !Recording::has_processes(&own) {
            ensure!(ur_host::rank().is_some() || !status.success(), ur_trace::NO_CALLS);
            return Ok(exit_code(status));
        }
        let verdict = self.judging.judge(&Recording::open(&own)?, &Filter::default())?;
        Ok(if verdict == ExitCode::SUCCESS { exit_code(status) } else { verdict })
    }
}
