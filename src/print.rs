//! `urscope print`.

use crate::reading::{Reading, mention_gaps};
use anyhow::Result;
use std::{io, process::ExitCode};
use ur_trace::Timeline;
use ur_trace::export::{jsonl, text};

/// List a recording's events, one to a line, in time order
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  urscope print app.rec --failed\n  \
    urscope print app.rec --only 'urEnqueue*' --from 1.5s --format jsonl")]
pub struct Print {
    #[command(flatten)]
    reading: Reading,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Jsonl,
}

impl Print {
    pub fn run(self) -> Result<ExitCode> {
        let (recording, filter) = self.reading.open()?;
        let push = match self.format {
            Format::Text => text::push,
            Format::Jsonl => jsonl::push,
        };
        ur_trace::export::stream(&Timeline::new(&recording, &filter), &mut io::stdout().lock(), Vec::new(), push)?;
        mention_gaps(&recording);
        Ok(ExitCode::SUCCESS)
    }
}
