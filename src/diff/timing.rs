//! A comparison of times, for people.

use crate::table::{estimate, table};
use std::io::{self, Write};
use ur_analysis::count;
use ur_analysis::diff::{Change, Judgement, Threshold, Timing, Total};
use ur_trace::{export::text::duration, names::printable};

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

fn row(change: &Change) -> Vec<String> {
    let [a, b] = &change.totals;
    let by_percent = match (a.calls, b.calls, change.saved_ns()) {
        (0, ..) => "new".into(),
        (_, 0, _) => "gone".into(),
        (.., 0) => format!("+{:.1}%", change.percent()),
        (.., saved) => format!("-{:.1}%", saved as f64 * 100.0 / a.ns as f64),
    };
    let verdict = match change.verdict {
        Judgement::TooNoisy => "too noisy",
        Judgement::TooSlow => "too slow",
        Judgement::Pass | Judgement::EndedDifferently => "",
    };
    let names = [change.kind.into(), change.name.clone(), a.calls.to_string(), b.calls.to_string()];
    [names, [spread(a), spread(b), estimate((change.added_ns().max(change.saved_ns()), change.error_ns())), by_percent]]
        .concat()
        .into_iter()
        .chain([verdict.into()])
        .collect()
}

pub fn write(timing: &Timing, threshold: Option<Threshold>, out: &mut dyn Write) -> io::Result<()> {
    let ([before, after], endings) = (&timing.run.totals, &timing.endings);
    for odd in &endings.odd {
        let recording = printable(&odd.recording);
        writeln!(out, "{recording} {}, so its times show nothing. A usual run before {}.", odd.ending, endings.usual)?;
    }
    if endings.odd.is_empty() && !endings.are_usually_well() {
        writeln!(out, "Every run {}.", endings.usual)?;
    }
    writeln!(out, "The run time of {} became {}.", spread(before), spread(after))?;
    let all = || {
        [&timing.run]
            .into_iter()
            .filter(|row| row.added_ns() > 0 || row.verdict != Judgement::Pass)
            .chain(&timing.slower)
    };
    // Calls always differ by a few microseconds.
    let matters =
        |change: &&Change| change.kind != "call" || change.added_ns().max(change.saved_ns()) >= before.ns / 1000;
    let shown =
        all().enumerate().filter(|(at, row)| (*at < MAX_SHOWN && matters(row)) || row.verdict != Judgement::Pass);
    let header = ["", "", "Calls in A", "Calls in B", "A", "B", "Added", "Change", ""];
    table(out, "What got slower", &header, 2, shown.map(|(_, change)| row(change)))?;
    let faster = [&timing.run]
        .into_iter()
        .filter(|run| run.saved_ns() > 0 && run.verdict == Judgement::Pass)
        .chain(&timing.faster);
    table(
        out,
        "What got faster",
        &header.map(|name| if name == "Added" { "Saved" } else { name }),
        2,
        faster.filter(matters).take(MAX_SHOWN).map(row),
    )?;
    let Some(Threshold { percent, least_ns }) = threshold else { return Ok(()) };
    let [slow, noisy] =
        [Judgement::TooSlow, Judgement::TooNoisy].map(|kind| all().filter(|row| row.verdict == kind).count() as u64);
    if timing.verdict == Judgement::EndedDifferently {
        return writeln!(out, "\nThe gate fails, since a run did not end as those before did.");
    }
    writeln!(out, "\n{} failed the threshold of {percent}% and {}.", count(slow, "total"), duration(least_ns))?;
    if let Some(more) = timing.more_runs {
        let (totals, runs) = (count(noisy, "total"), count(more, "more run"));
        writeln!(out, "For {totals} the runs are too noisy to tell. About {runs} a side should settle that.")?;
    }
    if before.runs_ns.len().min(after.runs_ns.len()) < 3 {
        writeln!(out, "So few runs do not show their noise. Give five a side, with --before and --after.")?;
    }
    Ok(())
}
