//! `urscope report`.

mod csv;
mod host;
pub mod html;
mod stuck;
mod tables;
pub mod text;
mod unfinished;
mod verdict;

use crate::reading::{Reading, mention_gaps, with_progress};
use anyhow::Result;
use std::{io, io::Write, process::ExitCode};
use ur_analysis::check::Outcome;
use ur_analysis::report::{By, Summary};
use ur_trace::Timeline;

/// Show where the time went, and what to change
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  urscope report app.rec\n  urscope report app.rec --from 2s --format json\n  urscope report app.rec --by range\n  urscope report app.rec --format html > app.html"
)]
pub struct Report {
    #[command(flatten)]
    reading: Reading,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// In text, show the small rows too
    #[arg(long)]
    all: bool,
    /// Add a table of the time under each of these
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<Key>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
    /// One page that needs no network, with the findings of `check`
    Html,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Key {
    /// The line that made each call. Record with --sycl or --stacks
    Source,
    /// The ranges that the program named. Each includes those inside it
    Range,
}

impl Report {
    pub fn run(self) -> Result<ExitCode> {
        let (recording, filter) = self.reading.open()?;
        let by = self.by.map(|key| if matches!(key, Key::Source) { By::Source } else { By::Range });
        let summary = with_progress(&recording, || Summary::of(&Timeline::new(&recording, &filter), by));
        let out = &mut io::stdout().lock();
        match self.format {
            Format::Text => text::write(&summary, self.all, out)?,
            Format::Html => {
                html::write(&summary, &with_progress(&recording, || Outcome::of(&recording, &filter, &[])), out)?
            }
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&summary)?)?,
            Format::Csv => out.write_all(&csv::render(&summary)?)?,
        }
        if self.format != Format::Text {
            mention_gaps(&recording);
        }
        Ok(ExitCode::SUCCESS)
    }
}
