//! The report for people.

use crate::table::{estimate, table};
use std::io::{self, Write};
use ur_analysis::count;
use ur_analysis::report::{Activity, By, Failure, Grouped, Job, Row, Summary};
use ur_trace::export::text::{duration, size};
use ur_trace::names::printable;

fn total(row: &Row) -> String {
    estimate((row.total_ns, row.estimate.map(|it| it.error_ns)))
}

fn timing(row: &Row) -> Vec<String> {
    let times = [row.average_ns, row.min_ns, row.max_ns].map(duration);
    [row.name.clone(), row.calls.to_string(), total(row), format!("{:.2}", row.percent)]
        .into_iter()
        .chain(times)
        .collect()
}

fn functions(out: &mut dyn Write, title: &str, rows: &[Row]) -> io::Result<()> {
    let rows = rows.iter().map(|row| [timing(row), vec![row.errors.to_string()]].concat());
    table(out, title, &["Function", "Calls", "Total", "%", "Average", "Min", "Max", "Errors"], 1, rows)
}

fn device(activity: &Activity, out: &mut dyn Write) -> io::Result<()> {
    let sources: Vec<_> = activity
        .sources
        .iter()
        .map(|(backend, source)| format!("{backend}{} {source}", if source == "sampled" { "," } else { " by" }))
        .collect();
    let title = format!("Device timing, {}: {}", sources.join(", "), estimate((activity.total_ns, activity.error_ns)));
    let rows = activity
        .kernels
        .iter()
        .map(|it| [timing(&it.row), vec![it.average_delay_ns.map_or("".into(), duration)]].concat());
    table(out, &title, &["Kernel", "Calls", "Total", "%", "Average", "Min", "Max", "Launch to start"], 1, rows)?;
    let rows = activity.transfers.iter().map(|it| {
        let speed = format!("{:.2} GB/s", it.bytes_per_second as f64 / 1e9);
        vec![it.row.name.clone(), it.row.calls.to_string(), total(&it.row), size(it.bytes), speed]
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
    let rows = activity.kernels.iter().map(|it| &it.row).chain(activity.transfers.iter().map(|it| &it.row));
    let counts = rows.filter_map(|row| Some((row.estimate?.timed, row.calls)));
    if let Some((timed, all)) = counts.reduce(|a, b| (a.0 + b.0, a.1 + b.1)) {
        writeln!(
            out,
            "\n{timed} of {} were timed. Counts are exact. A time with ~ is an estimate,",
            count(all, "launch")
        )?;
        writeln!(out, "and ± is its sampling error, which holds 19 times in 20.")?;
        if activity.kernels.iter().any(|it| it.row.average_ns < 100_000) {
            writeln!(
                out,
                "Events can add a few µs to each sample, so kernels under 100 µs may look longer than they are."
            )?;
        }
    }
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

fn groups(by: &Grouped, out: &mut dyn Write) -> io::Result<()> {
    let own = if by.key == By::Range { &["Entered", "Total"][..] } else { &[] };
    let rows = by.rows.iter().map(|it| {
        let range = [it.count.map(|count| count.to_string()), it.total_ns.map(duration)].map(Option::unwrap_or_default);
        let inside = [
            it.calls.to_string(),
            duration(it.api_ns),
            it.spans.to_string(),
            estimate((it.device_ns, it.device_error_ns)),
        ];
        [std::slice::from_ref(&it.name), &range[..own.len()], &inside].concat()
    });
    let header = [&[""], own, &["Calls", "In calls", "Device spans", "On devices"]].concat();
    table(out, &format!("By {}", by.key.name()), &header, 1, rows)
}

fn job(job: &Job, out: &mut dyn Write) -> io::Result<()> {
    let rows = job.totals.iter().chain(job.kernels.iter().take(10)).chain(job.functions.iter().take(10)).map(|it| {
        vec![
            it.name.clone(),
            estimate((it.min_ns, it.error_ns)),
            estimate((it.median_ns, it.error_ns)),
            estimate((it.max_ns, it.error_ns)),
            it.slowest_rank.to_string(),
        ]
    });
    let title = format!("Across {}", count(job.ranks.len() as u64, "rank"));
    table(out, &title, &["", "Min", "Median", "Max", "Slowest rank"], 1, rows)?;
    let slowest = job.ranks.iter().find(|it| it.rank == job.slowest_rank).map_or("", |it| &it.host);
    writeln!(out, "The slowest is rank {}, on {}.", job.slowest_rank, printable(slowest))?;
    let idle: Vec<_> = job.ranks.iter().filter(|it| it.calls == 0).map(|it| it.rank.to_string()).collect();
    if idle.is_empty() { Ok(()) } else { writeln!(out, "Ranks that made no call: {}.", idle.join(", ")) }
}

fn failures(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let row = |it: &Failure| {
        vec![it.function.clone(), it.result.clone(), it.calls.to_string(), format!("#{}", it.first_call)]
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
    let running = |id| summary.processes.iter().any(|it| (it.pid, it.rank) == id && it.state == "running");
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

pub fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    super::unfinished::write(summary, out)?;
    super::stuck::write(summary, out)?;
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
    summary.by.iter().try_for_each(|by| groups(by, out))?;
    summary.job.iter().try_for_each(|it| job(it, out))?;
    failures(summary, out)?;
    ending(summary, out)?;
    let completeness = &summary.completeness;
    let so_far = if summary.processes.iter().any(|it| it.state == "running") { " so far" } else { "" };
    let verdict = if completeness.complete { format!("complete{so_far}.") } else { "not complete:".into() };
    writeln!(out, "\nThe recording is {verdict}")?;
    completeness.gaps.iter().try_for_each(|gap| writeln!(out, "  {}", printable(gap)))?;
    completeness.messages.iter().try_for_each(|message| writeln!(out, "Note: {}", printable(message)))
}
