//! The report for people.

use super::device::Activity;
use super::summary::{Row, Summary};
use comfy_table::{CellAlignment, Table, presets};
use std::io::{self, Write};
use ur_trace::args::text::printable;
use ur_trace::export::text::{duration, size};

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

fn functions(out: &mut dyn Write, title: &str, rows: &[Row]) -> io::Result<()> {
    let rows = rows.iter().map(|row| [timing(row), vec![row.errors.to_string()]].concat());
    table(out, title, &["Function", "Calls", "Total", "%", "Average", "Min", "Max", "Errors"], 1, rows)
}

fn device(activity: &Activity, out: &mut dyn Write) -> io::Result<()> {
    let sources: Vec<_> = activity.sources.iter().map(|(backend, source)| format!("{backend} by {source}")).collect();
    let title = format!("Device timing, {}: {}", sources.join(", "), duration(activity.total_ns));
    let rows = activity
        .kernels
        .iter()
        .map(|it| [timing(&it.row), vec![it.average_delay_ns.map_or("".into(), duration)]].concat());
    table(out, &title, &["Kernel", "Calls", "Total", "%", "Average", "Min", "Max", "Launch to start"], 1, rows)?;
    let rows = activity.transfers.iter().map(|it| {
        let speed = format!("{:.2} GB/s", it.bytes_per_second as f64 / 1e9);
        vec![it.row.name.clone(), it.row.calls.to_string(), duration(it.row.total_ns), size(it.bytes), speed]
    });
    table(out, "Transfers", &["Direction", "Calls", "Total", "Bytes", "Bandwidth"], 1, rows)?;
    let rows = activity.devices.iter().map(|it| {
        let share = format!("{:.2}", 100.0 * it.busy_ns as f64 / it.busy_ns.saturating_add(it.idle_ns).max(1) as f64);
        vec![
            format!("{} {}", it.device, it.name),
            it.pid.to_string(),
            duration(it.busy_ns),
            duration(it.idle_ns),
            share,
        ]
    });
    table(
        out,
        "Devices, from their first work to their last",
        &["Device", "Process", "Busy", "Idle", "% busy"],
        1,
        rows,
    )?;
    for (reason, spans) in &activity.suspect {
        writeln!(out, "\nLeft out of the totals: {}, because {reason}.", count(*spans, "span"))?;
    }
    if activity.unmeasured > 0 {
        let (launches, verb) =
            (count(activity.unmeasured, "launch"), if activity.unmeasured == 1 { "has" } else { "have" });
        writeln!(out, "\n{launches} {verb} no device record: {}.", printable(&activity.unmeasured_because.join("; ")))?;
    }
    Ok(())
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
        let place = match running(call.pid) {
            true => format!("has been inside this call for {}", duration(summary.end_ns.saturating_sub(call.start_ns))),
            false => "ended inside this call".into(),
        };
        writeln!(out, "Thread {} of process {} {place}:", call.tid, call.pid)?;
        writeln!(out, "  #{} {}", call.call, call.text)?;
    }
    Ok(())
}

pub fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    heading(summary, out)?;
    for backend in &summary.api {
        functions(
            out,
            &format!("API timing, {}: {}", backend.backend, duration(backend.total_ns)),
            &backend.functions,
        )?;
    }
    functions(out, "Driver calls", &summary.driver)?;
    device(&summary.device, out)?;
    let memory = summary.memory.iter();
    let rows = memory.map(|(space, it)| {
        vec![space.name().into(), it.allocations.to_string(), size(it.peak_bytes), size(it.final_bytes)]
    });
    table(out, "Memory", &["Kind", "Allocations", "Peak", "At the end"], 1, rows)?;
    if let Some(by) = &summary.by {
        let rows = by.rows.iter().map(|it| {
            vec![
                it.name.clone(),
                it.calls.to_string(),
                duration(it.api_ns),
                it.spans.to_string(),
                duration(it.device_ns),
            ]
        });
        table(
            out,
            &format!("By {}", by.key.name()),
            &["", "Calls", "In calls", "Device spans", "On devices"],
            1,
            rows,
        )?;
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
