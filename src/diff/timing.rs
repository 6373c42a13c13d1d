//! A comparison of times, for people.

use crate::table::{estimate, table};
use std::io::{self, Write};
use ur_analysis::count;
use ur_analysis::diff::{Judgement, Slower, Threshold, Timing, Total};
use ur_trace::export::text::duration;

/// What is past the threshold, or may be, is never left out.
const MAX_SHOWN: usize = 20;

/// Such as `1.20 s (1.18 s to 1.31 s)`.
fn spread(total: &Total) -> String {
    let middle = estimate((total.ns, total.error_ns));
    match total.runs_ns[..] {
        [least, .., most] => format!("{middle} ({} to {})", duration(least), duration(most)),
        _ => middle,
    }
}

fn row(it: &Slower) -> Vec<String> {
    let [a, b] = &it.totals;
    let change = if a.calls == 0 { "new".into() } else { format!("+{:.1}%", it.percent()) };
    let verdict = ["", "too noisy", "too slow"][it.verdict as usize];
    let names = [it.kind.into(), it.name.clone(), a.calls.to_string(), b.calls.to_string()];
    [names, [spread(a), spread(b), estimate((it.added_ns(), it.error_ns())), change]]
        .concat()
        .into_iter()
        .chain([verdict.into()])
        .collect()
}

pub fn write(timing: &Timing, threshold: Option<Threshold>, out: &mut dyn Write) -> io::Result<()> {
    let [before, after] = &timing.run.totals;
    writeln!(out, "The run time of {} became {}.", spread(before), spread(after))?;
    let all = || {
        [&timing.run].into_iter().filter(|it| it.added_ns() > 0 || it.verdict != Judgement::Pass).chain(&timing.slower)
    };
    let shown = all().enumerate().filter(|(at, it)| *at < MAX_SHOWN || it.verdict != Judgement::Pass);
    let header = ["", "", "Calls in A", "Calls in B", "A", "B", "Added", "Change", ""];
    table(out, "What got slower", &header, 2, shown.map(|(_, it)| row(it)))?;
    let Some(Threshold { percent, least_ns }) = threshold else { return Ok(()) };
    let [slow, noisy] =
        [Judgement::TooSlow, Judgement::TooNoisy].map(|kind| all().filter(|it| it.verdict == kind).count() as u64);
    writeln!(out, "\n{} failed the threshold of {percent}% and {}.", count(slow, "total"), duration(least_ns))?;
    if noisy > 0 {
        writeln!(
            out,
            "For {} the runs are too noisy to tell. Add runs, or use a quieter machine.",
            count(noisy, "total")
        )?;
    }
    if before.runs_ns.len().min(after.runs_ns.len()) < 3 {
        writeln!(out, "So few runs do not show their noise. Give five a side, with --before and --after.")?;
    }
    Ok(())
}
