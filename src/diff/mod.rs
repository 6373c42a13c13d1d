//! `urscope diff`.

mod calls;
mod normalise;
mod run;
mod step;
mod timing;

use crate::reading::{Cut, with_progress};
use crate::{report::Summary, say};
use anyhow::{Context, Result, ensure};
use std::{path::PathBuf, process::ExitCode};
use ur_trace::{Timeline, settings::time};

/// Show where two runs differ, whatever their addresses, threads and timing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  urscope diff good.rec bad.rec\n  urscope diff --timing --threshold 10% main.rec branch.rec"
)]
pub struct Diff {
    /// The recording to compare with
    a: PathBuf,
    /// The recording that may have changed
    b: PathBuf,
    #[command(flatten)]
    cut: Cut,
    /// Count differences in what looks like padding too
    #[arg(long, conflicts_with = "timing")]
    strict: bool,
    /// Rank the kernels, transfers and calls that got slower
    #[arg(long)]
    timing: bool,
    /// With --timing, exit 1 if any of them got slower by more than this, such as 10%
    #[arg(long, value_name = "PERCENT", requires = "timing", value_parser = percent)]
    threshold: Option<f64>,
    /// With --threshold, the least added time that counts
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "1ms")]
    min_time: u64,
}

fn percent(text: &str) -> Result<f64> {
    let number =
        text.trim().trim_end_matches('%').trim_end().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    let number = number.context("it is not a percentage, such as 10%")?;
    ensure!(
        text.contains('%') || !(0.0..1.0).contains(&number) || number == 0.0,
        "write {number}% or {}%",
        number * 100.0
    );
    Ok(number)
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        let (opened, mut printed) = ([self.cut.open(&self.a)?, self.cut.open(&self.b)?], Vec::new());
        for (recording, _) in &opened {
            ensure!(
                recording.size() > 0,
                "{} has nothing to compare. {}",
                recording.folder.display(),
                recording.gaps().join(". ")
            );
        }
        let differ = if self.timing {
            let summaries = opened
                .each_ref()
                .map(|(it, filter)| with_progress(it, || Summary::of(&Timeline::new(it, filter), None)));
            timing::write(&summaries, self.threshold, self.min_time, &mut printed)?
        } else {
            let [a, b] = opened.each_ref().map(|(it, filter)| with_progress(it, || run::Run::read(it, filter)));
            calls::write([&a?, &b?], self.strict, &mut printed)?
        };
        for (recording, _) in &opened {
            recording.gaps().iter().for_each(|gap| say(&format!("{}: {gap}", recording.folder.display())));
        }
        crate::conclude(&printed, differ)
    }
}
