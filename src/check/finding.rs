//! One finding for people.

use std::io::{self, Write};
use ur_analysis::check::{Cited, Finding, Severity};
use ur_trace::{names::printable, recording::Frame};

/// Of the callers of a finding's line.
const MAX_CALLERS: usize = 4;

pub fn step(out: &mut dyn Write, step: &Cited) -> io::Result<()> {
    let (what, source) = (if step.what.is_empty() { "in" } else { &format!("{} by", step.what) }, step.source.as_ref());
    let (seconds, source) =
        (step.start_ns as f64 / 1e9, source.map(|source| format!(", at {source}")).unwrap_or_default());
    writeln!(out, "  {what} #{} {}, after {seconds:.6} s{source}", step.call, step.function)
}

/// The program's own frames around a call's line: the helper that the line went through, and its callers.
pub fn stack(out: &mut dyn Write, call: &Cited) -> io::Result<()> {
    let own = Vec::from_iter(Frame::own_of(&call.stack).map(|(_, frame)| frame));
    let is_named =
        |frame: &&Frame| call.source.as_ref().is_some_and(|source| source.line_key() == frame.source.line_key());
    let (inner, callers) = own.iter().position(is_named).map_or((&[][..], &own[..]), |at| (&own[..at], &own[at + 1..]));
    inner.first().iter().try_for_each(|helper| writeln!(out, "    through {helper}"))?;
    let mut names = Vec::from_iter(callers.iter().take(MAX_CALLERS).map(|caller| caller.to_string()));
    names.extend((callers.len() > MAX_CALLERS).then(|| "…".into()));
    if names.is_empty() { Ok(()) } else { writeln!(out, "    from {}", names.join(", ")) }
}

pub fn write_finding(out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
    let severity = if finding.severity == Severity::Error { "error" } else { "warning" };
    let rank = finding.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    writeln!(out, "{severity}[{}]: {rank}{}", finding.rule.name(), printable(&finding.message))?;
    if finding.at.call > 0 {
        step(out, &finding.at).and_then(|()| stack(out, &finding.at))?;
    }
    finding.history.iter().filter(|cited| cited.call > 0).try_for_each(|cited| step(out, cited))?;
    if finding.count > 1 && finding.cost_ns.is_none() {
        writeln!(out, "  This is the first of {} like it.", finding.count)?;
    }
    writeln!(out)
}
