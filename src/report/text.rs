//! The report for people.

use super::summary::{Row, Summary};
use comfy_table::{CellAlignment, Table, presets};
use std::io::{self, Write};
use ur_trace::args::text::printable;
use ur_trace::export::text::duration;

/// A table whose first `left` columns are text, and the others numbers. Nothing is written if it has no rows.
pub fn table(
    out: &mut dyn Write,
    title: &str,
    header: &[&str],
    left: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0)).set_cell_alignment(if at < left {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    if table.is_empty() { Ok(()) } else { writeln!(out, "\n{}\n{}", printable(title), table.trim_fmt()) }
}

pub fn count(number: u64, thing: &str) -> String {
    let ending = if thing.ends_with(['s', 'h']) { "es" } else { "s" };
    format!("{number} {thing}{}", if number == 1 { "" } else { ending })
}

fn timing(row: &Row) -> Vec<String> {
    let times = [row.average_ns, row.min_ns, row.max_ns].map(duration);
    [row.name.clone(), row.calls.to_string(), duration(row.total_ns), format!("{:.2}", row.percent)]
        .into_iter()
        .chain(times)
        .collect()
}

fn heading(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let mut releases: Vec<_> =
        summary.processes.iter().map(|it| it.release.as_str()).filter(|it| !it.is_empty()).collect();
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
    let running = |pid| summary.processes.iter().any(|process| process.pid == pid && process.state == "running");
    if !summary.in_flight.is_empty() || summary.endings.iter().any(|ending| ending.signal.is_some()) {
        writeln!(out)?;
    }
    for ending in &summary.endings {
        let Some(signal) = &ending.signal else { continue };
        let place = match summary.in_flight.iter().filter(|call| call.pid == ending.pid).count() {
            0 => " outside any UR call.",
            1 => " inside this call:",
            _ => " with these calls in flight:",
        };
        writeln!(out, "Process {} died of {signal}{place}", ending.pid)?;
        for call in summary.in_flight.iter().filter(|call| call.pid == ending.pid) {
            writeln!(out, "  [{}] #{} {}", call.tid, call.call, call.text)?;
        }
    }
    let died = |pid| summary.endings.iter().any(|ending| ending.pid == pid && ending.signal.is_some());
    for call in summary.in_flight.iter().filter(|call| !died(call.pid)) {
        let verb = if running(call.pid) { "is" } else { "ended" };
        let since = duration(call.start_ns);
        writeln!(out, "Thread {} of process {} {verb} inside this call, begun at {since}:", call.tid, call.pid)?;
        writeln!(out, "  #{} {}", call.call, call.text)?;
    }
    Ok(())
}

pub fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    heading(summary, out)?;
    for backend in &summary.api {
        let title = format!("API timing, {}: {}", backend.backend, duration(backend.total_ns));
        let rows = backend.functions.iter().map(|row| [timing(row), vec![row.errors.to_string()]].concat());
        table(out, &title, &["Function", "Calls", "Total", "%", "Average", "Min", "Max", "Errors"], 1, rows)?;
    }
    let failures = summary.failures.iter();
    let rows = failures
        .map(|it| vec![it.function.clone(), it.result.clone(), it.calls.to_string(), format!("#{}", it.first_call)]);
    table(out, "Failures", &["Function", "Result", "Calls", "First"], 2, rows)?;
    ending(summary, out)?;
    let completeness = &summary.completeness;
    writeln!(out, "\nThe recording is {}", if completeness.complete { "complete." } else { "not complete:" })?;
    completeness.gaps.iter().try_for_each(|gap| writeln!(out, "  {}", printable(gap)))?;
    completeness.messages.iter().try_for_each(|message| writeln!(out, "Note: {}", printable(message)))
}
