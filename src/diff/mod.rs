//! `urscope diff`.

mod text;
mod timing;

use crate::output::say;
use crate::reading::{Cut, with_progress};
use anyhow::{Context, Result, ensure};
use std::{io::Write, path::PathBuf, process::ExitCode};
use ur_analysis::diff::{Differences, Judgement, Threshold, Timing, ensure_has_events};
use ur_analysis::report::Summary;
use ur_trace::{Recording, Timeline, settings::time};

const KEEPS_NOTHING: &str = "the filter keeps nothing that can be compared";

/// Show where two runs differ, whatever their addresses, threads and timing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  urscope diff good.rec bad.rec\n  urscope diff --timing --threshold 10% --before main-*.rec --after branch-*.rec"
)]
pub struct Diff {
    /// The recording to compare with
    #[arg(required_unless_present_any = ["before", "after"], conflicts_with_all = ["before", "after"])]
    a: Option<PathBuf>,
    /// The recording that may have changed
    #[arg(required_unless_present_any = ["before", "after"])]
    b: Option<PathBuf>,
    /// With --timing, several runs in place of A
    #[arg(long, value_name = "REC", num_args = 1.., requires_all = ["after", "timing"])]
    before: Vec<PathBuf>,
    /// With --timing, several runs in place of B
    #[arg(long, value_name = "REC", num_args = 1.., requires_all = ["before", "timing"])]
    after: Vec<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    #[command(flatten)]
    cut: Cut,
    /// Count differences in what looks like padding too
    #[arg(long, conflicts_with = "timing")]
    strict: bool,
    /// Rank the kernels, transfers and calls that got slower
    #[arg(long)]
    timing: bool,
    /// With --timing, exit 1 if the run, its host code, a kernel or a transfer got slower by more than this, such as 10%,
    /// or if a run did not end as those before did
    #[arg(long, value_name = "PERCENT", requires = "timing", value_parser = percent)]
    threshold: Option<f64>,
    /// With --threshold, the least added time that counts
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "1ms")]
    min_time: u64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn percent(text: &str) -> Result<f64> {
    let number = text
        .trim()
        .trim_end_matches('%')
        .trim_end()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0);
    let number = number.context("it is not a percentage, such as 10%")?;
    ensure!(
        text.contains('%') || !(0.0..1.0).contains(&number) || number == 0.0,
        "write {number}% or {}%",
        number * 100.0
    );
    Ok(number)
}

fn mention_gaps(recording: &Recording) {
    recording.gaps().iter().for_each(|gap| say(&format!("{}: {gap}", recording.folder.display())));
}

impl Diff {
    /// Returns whether the gate fails.
    fn time(&self, out: &mut dyn Write) -> Result<bool> {
        let [before, after] =
            [(&self.a, &self.before), (&self.b, &self.after)].map(|(one, more)| one.iter().chain(more));
        let (recordings, filter) = self.cut.open_all(before.clone().chain(after))?;
        let summary = |recording: &Recording| {
            ensure_has_events(recording)?;
            let summary = with_progress(recording, || Summary::of(&Timeline::new(recording, &filter), None));
            mention_gaps(recording);
            Ok(summary)
        };
        let summaries = recordings.iter().map(summary).collect::<Result<Vec<_>>>()?;
        let has_times =
            |run: &Summary| run.calls > 0 || !run.device.kernels.is_empty() || !run.device.transfers.is_empty();
        ensure!(!self.cut.keeps_only_some() || summaries.iter().any(has_times), KEEPS_NOTHING);
        let threshold = self.threshold.map(|percent| Threshold { percent, least_ns: self.min_time });
        let timing = Timing::of(summaries.split_at(before.count()).into(), threshold);
        match self.format {
            Format::Text => timing::write(&timing, threshold, out)?,
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&timing)?)?,
        }
        Ok(threshold.is_some() && matches!(timing.verdict, Judgement::TooSlow | Judgement::EndedDifferently))
    }

    /// Returns whether they differ.
    fn compare(&self, out: &mut dyn Write) -> Result<bool> {
        let (a, b) = self.a.as_ref().zip(self.b.as_ref()).context("name two recordings")?;
        let (recordings, filter) = self.cut.open_all([a, b])?;
        let [a, b] = [&recordings[0], &recordings[1]];
        let found = with_progress(a, || Differences::of([a, b], &filter, self.strict))?;
        ensure!(!self.cut.keeps_only_some() || !found.equal || found.steps.steps > 0, KEEPS_NOTHING);
        match self.format {
            Format::Text => text::write(&found, out)?,
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&found)?)?,
        }
        recordings.iter().for_each(mention_gaps);
        Ok(!found.equal)
    }

    pub fn run(self) -> Result<ExitCode> {
        let mut printed = Vec::new();
        let differ = if self.timing { self.time(&mut printed)? } else { self.compare(&mut printed)? };
        crate::output::conclude(&printed, differ)
    }
}
