//! The report for people.

use super::{tables, verdict};
use crate::table::table;
use std::io::{self, Write};
use ur_analysis::count;
use ur_analysis::report::{Activity, Failure, Job, Summary};
use ur_trace::export::text::duration;
use ur_trace::names::printable;

const MAX_ADVICE: usize = 5;
/// In bytes. Less is not worth a note.
const LARGE_MIGRATION: u64 = 1 << 20;

/// What the device's tables leave out, or only estimate.
fn device_notes(activity: &Activity, out: &mut dyn Write) -> io::Result<()> {
    let rows = activity
        .kernels
        .iter()
        .map(|kernel| &kernel.row)
        .chain(activity.transfers.iter().map(|transfer| &transfer.row));
    let counts = rows.filter_map(|row| Some((row.estimate?.timed, row.calls)));
    if let Some((timed, all)) = counts.reduce(|a, b| (a.0 + b.0, a.1 + b.1)) {
        writeln!(
            out,
            "\n{timed} of {} were timed. Counts are exact. A time with ~ is an estimate,",
            count(all, "launch")
        )?;
        writeln!(out, "and ± is its sampling error, which holds 19 times in 20.")?;
        if activity.kernels.iter().any(|kernel| kernel.row.average_ns < 100_000) {
            writeln!(
                out,
                "Events can add a few µs to each sample, so kernels under 100 µs may look longer than they are."
            )?;
        }
    }
    if activity.kernels.iter().any(|kernel| kernel.counters.is_some()) {
        writeln!(
            out,
            "\n* It ran alone, while its counters were read. Its time, and most of all its time from launch to"
        )?;
        writeln!(out, "  start, may differ from those of an ordinary run.")?;
    }
    if activity
        .transfers
        .iter()
        .any(|transfer| transfer.row.name == "migration host to device" && transfer.bytes >= LARGE_MIGRATION)
    {
        writeln!(
            out,
            "\nPages migrate at about half their speed while that is recorded, and CUPTI drops some records of a"
        )?;
        writeln!(out, "large migration. So kernels that wait for pages look slower, and more bytes may have moved.")?;
    }
    for (reason, spans) in &activity.suspect {
        writeln!(out, "\nLeft out of the totals: {}, because {reason}.", count(*spans, "span"))?;
    }
    if activity.unmeasured > 0 {
        let (launches, verb) =
            (count(activity.unmeasured, "submission"), if activity.unmeasured == 1 { "has" } else { "have" });
        writeln!(out, "\n{launches} {verb} no device record: {}.", printable(&activity.unmeasured_because.join("; ")))?;
    }
    Ok(())
}

fn job(job: &Job, out: &mut dyn Write) -> io::Result<()> {
    let slowest = job.ranks.iter().find(|rank| rank.rank == job.slowest_rank).map_or("", |rank| &rank.host);
    writeln!(out, "The slowest is rank {}, on {}.", job.slowest_rank, printable(slowest))?;
    let idle: Vec<_> = job.ranks.iter().filter(|rank| rank.calls == 0).map(|rank| rank.rank.to_string()).collect();
    if idle.is_empty() { Ok(()) } else { writeln!(out, "Ranks that made no call: {}.", idle.join(", ")) }
}

fn failures(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let row = |failure: &Failure| {
        vec![
            failure.function.clone(),
            failure.result.clone(),
            failure.calls.to_string(),
            format!("#{}", failure.first_call),
        ]
    };
    let header = ["Function", "Result", "Calls", "First"];
    table(out, "Routine probing: queries whose error is their answer", &header, 2, summary.probes.iter().map(row))?;
    table(out, "Failures", &header, 2, summary.failures.iter().map(row))?;
    for Failure { first_call, said, source, .. } in &summary.failures {
        source.iter().try_for_each(|source| writeln!(out, "  #{first_call} is at {source}"))?;
        if let Some(message) = &said.message {
            writeln!(
                out,
                "  Of #{first_call} the adapter said: {} (code {})",
                printable(message),
                said.code.unwrap_or(0)
            )?;
        }
        if let Some(log) = &said.build_log {
            writeln!(out, "  The build log of #{first_call}:")?;
            log.lines().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
        }
    }
    Ok(())
}

/// `7`, or `7 of rank 2`.
fn which((pid, rank): (u32, Option<u32>)) -> String {
    format!("{pid}{}", rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default())
}

pub(super) fn heading(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let mut releases: Vec<_> = summary
        .processes
        .iter()
        .map(|process| process.release.as_str())
        .filter(|release| !release.is_empty())
        .collect();
    releases.sort();
    releases.dedup();
    let threads = count(summary.processes.iter().map(|process| process.threads as u64).sum(), "thread");
    let (calls, processes) = (count(summary.calls, "call"), count(summary.processes.len() as u64, "process"));
    let release =
        if releases.is_empty() { String::new() } else { format!(", UR {}", printable(&releases.join(" and "))) };
    writeln!(out, "Total run time: {} ({calls} from {threads} in {processes}{release})", duration(summary.run_ns))
}

/// What was going on at the end.
fn ending(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let running =
        |id| summary.processes.iter().any(|process| (process.pid, process.rank) == id && process.state == "running");
    if !summary.in_flight.is_empty() || summary.endings.iter().any(|ending| ending.signal.is_some()) {
        writeln!(out)?;
    }
    for ending in &summary.endings {
        let (Some(signal), id) = (&ending.signal, (ending.pid, ending.rank)) else { continue };
        let calls: Vec<_> = summary.in_flight.iter().filter(|call| (call.pid, call.rank) == id).collect();
        let place = match calls.len() {
            0 => " outside any UR call.",
            1 => " inside this call:",
            _ => " with these calls in flight:",
        };
        writeln!(out, "Process {} died of {signal}{place}", which(id))?;
        calls.iter().try_for_each(|call| writeln!(out, "  [{}] #{} {}", call.tid, call.call, call.text))?;
    }
    let died = |id| summary.endings.iter().any(|ending| (ending.pid, ending.rank) == id && ending.signal.is_some());
    for (call, id) in summary.in_flight.iter().map(|call| (call, (call.pid, call.rank))).filter(|&(_, id)| !died(id)) {
        let place = match running(id) {
            true => format!("has been inside this call for {}", duration(summary.end_ns.saturating_sub(call.start_ns))),
            false => "ended inside this call".into(),
        };
        writeln!(out, "Thread {} of process {} {place}:", call.tid, which(id))?;
        writeln!(out, "  #{} {}", call.call, call.text)?;
    }
    Ok(())
}

/// Where the run hangs or has crashed, and how long it took.
fn opening(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    super::unfinished::write(summary, out)?;
    super::stuck::write(summary, out)?;
    heading(summary, out)
}

/// Without `all`, small rows are left out.
pub fn write(summary: &Summary, all: bool, out: &mut dyn Write) -> io::Result<()> {
    opening(summary, out)?;
    verdict::sentences(summary).iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    let advice = &summary.causes.advice;
    if !advice.is_empty() {
        writeln!(out, "\nAdvice, by the time that it would save")?;
    }
    let shown = if all { advice.len() } else { MAX_ADVICE };
    for piece in advice.iter().take(shown) {
        let (what, remedy) = verdict::advice(piece);
        writeln!(out, "  {:>8}  {}\n  {:8}  {}", duration(piece.gain_ns), printable(&what), "", printable(&remedy))?;
    }
    if let Some(first) = advice.first() {
        writeln!(out, "  For more on a piece of advice, run: urscope explain {}", first.rule)?;
    }
    let mut hidden = advice.len().saturating_sub(shown);
    for shown in tables::of(summary) {
        let rows: Vec<_> = shown.rows.iter().filter(|row| all || !row.is_small).collect();
        hidden += shown.rows.len() - rows.len();
        table(
            out,
            &shown.title,
            &shown.header,
            shown.left,
            rows.iter().map(|row| row.cells.iter().map(|cell| cell.0.clone()).collect()),
        )?;
    }
    summary.job.iter().try_for_each(|ranks| job(ranks, out))?;
    if hidden > 0 {
        writeln!(out, "\nLeft out: {}. `urscope report --all` shows them.", count(hidden as u64, "small row"))?;
    }
    closing(summary, out)
}

/// What failed, how the run ended, and what the recording lacks.
pub(super) fn closing(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    device_notes(&summary.device, out)?;
    failures(summary, out)?;
    ending(summary, out)?;
    let completeness = &summary.completeness;
    let so_far = if summary.processes.iter().any(|process| process.state == "running") { " so far" } else { "" };
    let verdict = if completeness.complete { format!("complete{so_far}.") } else { "not complete:".into() };
    writeln!(out, "\nThe recording is {verdict}")?;
    completeness.gaps.iter().try_for_each(|gap| writeln!(out, "  {}", printable(gap)))?;
    completeness.messages.iter().try_for_each(|message| writeln!(out, "Note: {}", printable(message)))
}
