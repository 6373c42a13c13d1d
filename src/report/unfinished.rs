//! The report's opening after a hang or a fault.

use crate::check::troubles;
use std::io::{self, Write};
use ur_analysis::unfinished::{Launch, are_only_copies, counted};
use ur_analysis::{count, report::Summary};
use ur_trace::names::printable;

const MAX_SHOWN: usize = 10;
const MAX_CAUSES: usize = 3;

fn line(launch: &Launch, is_one_of_several: bool) -> String {
    let Launch { call, queue, .. } = launch;
    let what = match &launch.kernel {
        Some(kernel) => format!("{kernel}({:.300})", launch.arguments.join(", ")),
        None => format!("{} ({})", launch.work.name(), launch.function),
    };
    let owner = launch.rank.map_or(format!(" of process {}", launch.pid), |rank| format!(" of rank {rank}"));
    let owner = if is_one_of_several { &owner } else { "" };
    let source = launch.source.as_ref().map(|source| format!(", at {source}")).unwrap_or_default();
    let fault = launch.fault.as_ref().map(|result| format!(": the wait for it gave {result}")).unwrap_or_default();
    printable(&format!("#{call} {what} on {queue}{owner}, after {:.6} s{source}{fault}", launch.start_ns as f64 / 1e9))
}

fn likely_causes(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let all = summary.likely_causes.len();
    if all > 0 {
        writeln!(out, "The checks found {} that can make a program crash or hang:", count(all as u64, "error"))?;
    }
    summary.likely_causes.iter().take(MAX_CAUSES).try_for_each(|cause| crate::check::write_finding(out, cause))
}

pub fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    likely_causes(summary, out)?;
    suspects(summary, out)
}

/// What the driver said, and the work that it may be about.
pub fn suspects(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    troubles::failed_allocations(&summary.troubles.failed_allocations, out)?;
    troubles::device_faults(&summary.troubles.device_faults, out)?;
    launches(summary, out)
}

/// Those that follow one another and are alike share a line.
fn launches(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let are_alike = |left: &Launch, right: &Launch| {
        let kind = |launch: &Launch| {
            (launch.pid, launch.rank, launch.kernel.clone(), launch.function.clone(), launch.queue.clone())
        };
        kind(left) == kind(right)
            && (&left.arguments, &left.source, &left.fault) == (&right.arguments, &right.source, &right.fault)
    };
    let rows = Vec::from_iter(summary.unfinished.chunk_by(are_alike).take(MAX_SHOWN));
    let (all, shown) = (summary.unfinished_count, &summary.unfinished[..rows.iter().map(|row| row.len()).sum()]);
    let has_bad_access =
        summary.endings.iter().any(|ending| matches!(ending.signal.as_deref(), Some("SIGSEGV" | "SIGBUS")));
    let only_copies = all > 0 && are_only_copies(&summary.unfinished, all);
    if has_bad_access && only_copies && summary.in_flight.is_empty() && summary.likely_causes.is_empty() {
        writeln!(
            out,
            "The program crashed outside UR, with no kernel running. `urscope check -- CMD` gives the host's line."
        )?;
    }
    match all {
        0 => return Ok(()),
        1 => writeln!(out, "{} is not known to have ended:", counted(&summary.unfinished, all))?,
        _ => writeln!(out, "{} are not known to have ended, oldest first:", counted(&summary.unfinished, all))?,
    }
    for row in rows {
        let more = if row.len() > 1 {
            format!(", and {} like it up to #{}", row.len() - 1, row[row.len() - 1].call)
        } else {
            String::new()
        };
        writeln!(out, "  {}{more}", line(&row[0], summary.processes.len() > 1))?;
    }
    if all > shown.len() as u64 {
        writeln!(out, "  and {} more.", all - shown.len() as u64)?;
    }
    if summary.has_several_suspects {
        writeln!(
            out,
            "If the device faulted, it may be in any of them. `record --sync` waits after each launch, and so names one."
        )?;
    } else if all > 1 && summary.device.sources.is_empty() {
        writeln!(out, "With no device times, only a wait shows that work has ended.")?;
    }
    if all > 1 && summary.device.sources.iter().any(|(_, source)| source == "sampled") {
        writeln!(out, "Only some launches were timed, so the oldest of these may have ended unseen.")?;
    }
    if shown.iter().all(|launch| launch.source.is_none()) {
        writeln!(out, "For source lines, record with --sycl or --stacks.")?;
    }
    writeln!(out)
}
