//! `urscope check`.

mod text;

use crate::reading::{Reading, with_progress};
use anyhow::Result;
use clap::ValueEnum;
use std::{io::Write, process::ExitCode};
use ur_analysis::check::{Outcome, Rule, Severity};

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
    let rules: String = Rule::ALL.iter().map(|it| format!("  {:20} {}\n", it.name(), it.summary())).collect();
    format!(
        "Rules:\n{rules}\nExamples:\n  urscope check app.rec\n  urscope check app.rec --disable tiny-copies,handle-leak --format json"
    )
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let (recording, filter) = self.reading.open()?;
        let outcome = with_progress(&recording, || Outcome::of(&recording, &filter, &self.disable));
        let mut printed = Vec::new();
        match self.format {
            Format::Text => text::write(&outcome, self.coverage, &mut printed)?,
            Format::Json => writeln!(printed, "{}", serde_json::to_string_pretty(&outcome)?)?,
        }
        crate::output::conclude(&printed, outcome.findings.iter().any(|finding| finding.severity == Severity::Error))
    }
}
