//! The findings for people.

use crate::table::table;
use std::collections::HashMap;
use std::io::{self, Write};
use ur_analysis::check::{Cited, Finding, Outcome, Severity};
use ur_analysis::count;
use ur_trace::names::printable;

/// Of each rule. The JSON has more.
const MAX_SHOWN: usize = 10;
const MAX_FRAMES: usize = 12;

fn step(out: &mut dyn Write, step: &Cited) -> io::Result<()> {
    let (what, source) = (if step.what.is_empty() { "in" } else { &format!("{} by", step.what) }, step.source.as_ref());
    let (seconds, source) =
        (step.start_ns as f64 / 1e9, source.map(|source| format!(", at {source}")).unwrap_or_default());
    writeln!(out, "  {what} #{} {}, after {seconds:.6} s{source}", step.call, step.function)?;
    let frames = step.stack.iter().skip_while(|frame| !frame.is_the_programs());
    frames.take(MAX_FRAMES).try_for_each(|frame| writeln!(out, "      {frame:.200}", frame = frame.to_string()))
}

fn finding(out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
    let severity = if finding.severity == Severity::Error { "error" } else { "warning" };
    let rank = finding.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    writeln!(out, "{severity}[{}]: {rank}{}", finding.rule.name(), printable(&finding.message))?;
    [&finding.at].into_iter().chain(&finding.history).filter(|it| it.call > 0).try_for_each(|it| step(out, it))?;
    if finding.count > 1 && finding.cost_ns.is_none() {
        writeln!(out, "  This is the first of {} like it.", finding.count)?;
    }
    writeln!(out)
}

pub fn write(outcome: &Outcome, with_coverage: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut shown = HashMap::<_, usize>::new();
    for it in &outcome.findings {
        if *shown.entry(it.rule).and_modify(|shown| *shown += 1).or_insert(1) <= MAX_SHOWN {
            finding(out, it)?;
        }
    }
    let mut hidden: Vec<_> = shown.into_iter().filter(|&(_, shown)| shown > MAX_SHOWN).collect();
    hidden.sort();
    for (rule, all) in hidden {
        writeln!(out, "{} more findings of {} are listed by --format json.", all - MAX_SHOWN, rule.name())?;
    }
    outcome.limits.iter().try_for_each(|limit| writeln!(out, "Note: {}", printable(limit)))?;

    let coverage = || outcome.coverage.iter();
    writeln!(
        out,
        "The run called {} of {} entry points.",
        coverage().filter(|(_, it)| it.calls > 0).count(),
        coverage().len()
    )?;
    let unsupported: Vec<_> =
        coverage().filter(|(_, it)| it.unsupported > 0 && it.succeeded == 0).map(|(name, _)| name.as_str()).collect();
    if !unsupported.is_empty() {
        writeln!(out, "Unsupported: {}.", unsupported.join(", "))?;
    }
    let rows = coverage().filter(|_| with_coverage).map(|(name, it)| {
        [name.clone()].into_iter().chain([it.calls, it.succeeded, it.unsupported].map(|it| it.to_string())).collect()
    });
    table(out, "Coverage", &["Function", "Calls", "Succeeded", "Unsupported"], 1, rows)?;
    let of = |severity| outcome.findings.iter().filter(|it| it.severity == severity).count() as u64;
    let scope =
        if outcome.lacks_arguments { " in how the program ended. Calls with no arguments are not checked" } else { "" };
    writeln!(out, "{}, {}{scope}.", count(of(Severity::Error), "error"), count(of(Severity::Warning), "warning"))
}
