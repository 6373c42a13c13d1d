//! The report's opening when a thread is stuck above UR.

use std::io::{self, Write};
use ur_analysis::{breakdown::HostState, count, report::Summary};
use ur_trace::format::notes::Source;
use ur_trace::{export::text::duration, names::printable};

const MAX_SHOWN: usize = 10;

fn place(lead: &str, source: &Option<Source>) -> String {
    source.as_ref().map(|source| format!("{lead} at {source}")).unwrap_or_default()
}

pub fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let owner = |pid, rank: Option<u32>| match summary.processes.len() {
        1 => String::new(),
        _ => rank.map_or(format!(" of process {pid}"), |rank| format!(" of rank {rank}")),
    };
    for wait in summary.waits.iter().take(MAX_SHOWN) {
        let is_running = summary
            .processes
            .iter()
            .any(|process| (process.pid, process.rank, process.state) == (wait.pid, wait.rank, "running"));
        let verb = if is_running { "has been" } else { "had been" };
        let time = wait.duration_ns.map(|ns| format!(" for {}", duration(ns))).unwrap_or_default();
        let (at, awaited) = (place("", &wait.source), place(". It waits for the work submitted", &wait.awaited));
        let thread = format!("Thread {}{}", wait.tid, owner(wait.pid, wait.rank));
        writeln!(out, "{}", printable(&format!("{thread} {verb} inside {}{at}{time}{awaited}.", wait.function)))?;
    }
    if summary.waits.len() > MAX_SHOWN {
        writeln!(out, "And {} more threads.", summary.waits.len() - MAX_SHOWN)?;
    }
    if summary.waits.iter().any(|wait| wait.source.is_none()) {
        writeln!(out, "SYCL gives no line for some waits. For those, record with --sycl --stacks.")?;
    }
    let (own, others): (Vec<_>, Vec<_>) = summary.last_seen.iter().partition(|thread| thread.is_the_programs);
    for thread in own.iter().take(MAX_SHOWN) {
        let line = thread.source.as_ref().map(|source| format!(" at {}", source.file_and_line())).unwrap_or_default();
        let inside = thread.calls.as_ref().map(|callee| format!(", inside {callee}")).unwrap_or_default();
        let (who, state) = (format!("Thread {}{}", thread.tid, owner(thread.pid, thread.rank)), thread.state.name());
        let when = duration(summary.end_ns.saturating_sub(thread.at_ns));
        let when = if thread.state == HostState::Blocked { format!(", for {when}") } else { String::new() };
        writeln!(
            out,
            "{}",
            printable(&format!("{who} was last seen {state} in {}{line}{inside}{when}.", thread.function))
        )?;
    }
    if own.len() > MAX_SHOWN || !others.is_empty() {
        let more = (own.len() > MAX_SHOWN).then(|| format!("{} more of the program's threads", own.len() - MAX_SHOWN));
        let others =
            (!others.is_empty()).then(|| format!("{} in libraries alone", count(others.len() as u64, "thread")));
        writeln!(
            out,
            "`--format json` has the stacks, and {}.",
            Vec::from_iter(more.into_iter().chain(others)).join(" and ")
        )?;
    }
    let (all, shown) = (summary.pending_node_count, summary.pending_nodes.iter().take(MAX_SHOWN));
    match all {
        0 => {}
        1 => writeln!(out, "1 SYCL node is not known to have run:")?,
        _ => writeln!(out, "{} are not known to have run, oldest first:", count(all, "SYCL node"))?,
    }
    for node in shown {
        let (owner, at, start) = (owner(node.pid, node.rank), place(",", &node.source), node.start_ns as f64 / 1e9);
        writeln!(
            out,
            "  {}",
            printable(&format!("node {} {}{owner}, after {start:.6} s{at}", node.node, node.node_type))
        )?;
    }
    if all > MAX_SHOWN as u64 {
        writeln!(out, "  and {} more.", all - MAX_SHOWN as u64)?;
    }
    if all > 0 || !summary.waits.is_empty() || !summary.last_seen.is_empty() { writeln!(out) } else { Ok(()) }
}
