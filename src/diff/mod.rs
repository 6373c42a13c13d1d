//! `urscope diff`.

mod text;

use crate::output::say;
use crate::reading::{Cut, with_progress};
use anyhow::{Context, Result, ensure};
use std::{io::Write, path::PathBuf, process::ExitCode};
use ur_analysis::diff::{Comparison, Run, Slower, slower};
use ur_analysis::{count, report::Summary};
use ur_trace::{Timeline, export::text::duration, settings::time};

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
    /// Returns whether anything is past the threshold.
    fn write_timing(&self, summaries @ [a, b]: [&Summary; 2], out: &mut dyn Write) -> Result<bool> {
        let slower = slower(summaries);
        let too_slow = |it: &Slower| self.threshold.is_some_and(|most| it.is_past(self.min_time, most));
        writeln!(out, "The run time of {} became {}.", duration(a.run_ns), duration(b.run_ns))?;
        text::write_slower(&slower, too_slow, out)?;
        let past = slower.iter().filter(|it| too_slow(it)).count() as u64;
        if let Some(threshold) = self.threshold {
            let (totals, least) = (count(past, "total"), duration(self.min_time));
            writeln!(out, "\n{totals} grew by more than {threshold}% and by {least} or more.")?;
        }
        Ok(past > 0)
    }

    pub fn run(self) -> Result<ExitCode> {
        let (opened, mut printed) = ([self.cut.open(&self.a)?, self.cut.open(&self.b)?], Vec::new());
        for (recording, _) in &opened {
            ensure!(
                recording.size() > 0,
                "{} has nothing to compare. {}",
                recording.folder.display(),
                recording.gaps().join(". ")
            );
            ensure!(
                self.timing || !recording.processes.iter().any(|it| it.release.schema.has_only_names()),
                "{} has no arguments to compare. Record it again with --ur-header, or use --timing",
                recording.folder.display()
            );
        }
        let differ = if self.timing {
            let summaries = opened
                .each_ref()
                .map(|(it, filter)| with_progress(it, || Summary::of(&Timeline::new(it, filter), None)));
            self.write_timing(summaries.each_ref(), &mut printed)?
        } else {
            let read = |(recording, filter): &(_, _)| Run::read(recording, filter);
            let (a, b) = with_progress(&opened[0].0, || rayon::join(|| read(&opened[0]), || read(&opened[1])));
            let comparison = Comparison::of([&a?, &b?], self.strict)?;
            text::write(&comparison, &mut printed)?;
            comparison.differs()
        };
        for (recording, _) in &opened {
            recording.gaps().iter().for_each(|gap| say(&format!("{}: {gap}", recording.folder.display())));
        }
        crate::output::conclude(&printed, differ)
    }
}
