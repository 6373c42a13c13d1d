//! `urscope report`.

mod csv;
mod device;
mod failures;
mod groups;
mod ranks;
mod summary;
mod tally;
pub mod text;

pub use summary::Summary;

use crate::reading::{Reading, mention_gaps, with_progress};
use anyhow::Result;
use std::{io, io::Write, process::ExitCode};
use ur_trace::Timeline;

/// Show where the time went
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  urscope report app.rec\n  urscope report app.rec --from 2s --format json\n  urscope report app.rec --by range"
)]
pub struct Report {
    #[command(flatten)]
    reading: Reading,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Add a table of the time under each of these
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<groups::By>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

impl Report {
    pub fn run(self) -> Result<ExitCode> {
        let (recording, filter) = self.reading.open()?;
        let summary = with_progress(&recording, || Summary::of(&Timeline::new(&recording, &filter), self.by));
        let out = &mut io::stdout().lock();
        match self.format {
            Format::Text => text::write(&summary, out)?,
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&summary)?)?,
            Format::Csv => out.write_all(&csv::render(&summary)?)?,
        }
        if self.format != Format::Text {
            mention_gaps(&recording);
        }
        Ok(ExitCode::SUCCESS)
    }
}
