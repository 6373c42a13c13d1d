//! `urscope print`.

use crate::reading::{Reading, mention_gaps};
use anyhow::Result;
use std::{io, process::ExitCode, thread, time::Duration};
use ur_trace::export::{jsonl, text};
use ur_trace::{Recording, Timeline, timeline::Bookmark};

/// List a recording's events, one to a line, in time order
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  urscope print app.rec --failed\n  \
    urscope print app.rec --only 'urEnqueue*' --from 1.5s --format jsonl")]
pub struct Print {
    #[command(flatten)]
    reading: Reading,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Go on as the recording grows, until its program ends. A call that is stuck for a second is shown in flight
    #[arg(short, long)]
    follow: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Jsonl,
}

impl Print {
    pub fn run(self) -> Result<ExitCode> {
        let (mut recording, filter) = if self.follow { self.reading.open_to_follow()? } else { self.reading.open()? };
        let push = match self.format {
            Format::Text => text::push,
            Format::Jsonl => jsonl::push,
        };
        let mut bookmark = self.follow.then(Bookmark::default);
        loop {
            ur_trace::export::stream(
                &Timeline::new(&recording, &filter),
                bookmark.as_mut(),
                &mut io::stdout().lock(),
                push,
            )?;
            if !self.follow
                || !recording.is_live()
                || filter.to_ns.is_some_and(|to| to < recording.now_ns().saturating_sub(1_000_000_000))
            {
                break;
            }
            thread::sleep(Duration::from_millis(200));
            recording = Recording::open(&self.reading.recording)?;
        }
        mention_gaps(&recording);
        Ok(ExitCode::SUCCESS)
    }
}
