//! A lost device and a failed allocation, for people. `report` and `check` both print them.

use super::finding::{stack, step};
use std::io::{self, Write};
use ur_analysis::check::troubles::{DeviceFault, FailedAllocation, Holding, MemoryInUse};
use ur_analysis::count;
use ur_trace::{export::text::size, names::printable};

const MAX_HOLDERS: usize = 5;
/// Every rank of a job may fail in the same way. The JSON has them all.
const MAX_SHOWN: usize = 3;

fn holder(holding: &Holding) -> String {
    let Holding { source, kind, allocations, bytes, first_call } = holding;
    let what = format!("{:>10} in {}", size(*bytes), count(*allocations, &format!("{} allocation", kind.name())));
    match source {
        Some(source) => format!("{what} at {source}"),
        None if *allocations == 1 => format!("{what}, made by #{first_call}"),
        None => format!("{what} of {} each, the first made by #{first_call}", size(bytes / allocations)),
    }
}

pub fn holders(memory: &MemoryInUse, out: &mut dyn Write) -> io::Result<()> {
    let shown = &memory.holders[..memory.holders.len().min(MAX_HOLDERS)];
    shown.iter().try_for_each(|holding| writeln!(out, "  {}", printable(&holder(holding))))?;
    let rest = shown.iter().fold(memory.held_bytes, |rest, holding| rest.saturating_sub(holding.bytes));
    if rest > 0 {
        writeln!(out, "  {:>10} in others", size(rest))?;
    }
    if !shown.is_empty() && shown.iter().all(|holding| holding.source.is_none()) {
        writeln!(out, "  For their lines, record with --stacks, as `urscope run` does.")?;
    }
    Ok(())
}

/// How much was held, and with `lists` by what.
fn memory(memory: &MemoryInUse, lists: bool, out: &mut dyn Write) -> io::Result<()> {
    match lists && memory.held_bytes > 0 {
        true => writeln!(out, "  {}:", printable(&memory.sentence())).and_then(|()| holders(memory, out)),
        false => writeln!(out, "  {}.", printable(&memory.sentence())),
    }
}

fn heading(rank: Option<u32>, headline: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut text = printable(&rank.map_or(headline.into(), |rank| format!("on rank {rank}, {headline}")));
    text[..1].make_ascii_uppercase();
    writeln!(out, "{text}")
}

fn more(all: usize, noun: &str, out: &mut dyn Write) -> io::Result<()> {
    match all.saturating_sub(MAX_SHOWN) {
        0 => Ok(()),
        hidden => writeln!(out, "--format json lists {}.\n", count(hidden as u64, &format!("more {noun}"))),
    }
}

pub fn device_faults(faults: &[DeviceFault], out: &mut dyn Write) -> io::Result<()> {
    for fault in faults.iter().take(MAX_SHOWN) {
        heading(fault.rank, &fault.headline(), out)?;
        if fault.result.is_some() {
            step(out, &fault.at)?;
        }
        for (sentence, history) in fault.places() {
            writeln!(out, "  {sentence}{}", if history.is_empty() { "." } else { ":" })?;
            history.iter().try_for_each(|cited| write!(out, "  ").and_then(|()| step(out, cited)))?;
        }
        fault.memory.iter().try_for_each(|held| memory(held, held.is_nearly_full, out))?;
        writeln!(out)?;
    }
    more(faults.len(), "fault", out)
}

pub fn failed_allocations(failures: &[FailedAllocation], out: &mut dyn Write) -> io::Result<()> {
    for failure in failures.iter().take(MAX_SHOWN) {
        heading(failure.rank, &failure.headline(), out)?;
        step(out, &failure.at).and_then(|()| stack(out, &failure.at))?;
        if failure.count > 1 {
            writeln!(out, "  This is the first of {} like it.", failure.count)?;
        }
        failure.cause().iter().try_for_each(|cause| writeln!(out, "  {cause}."))?;
        memory(&failure.memory, true, out)?;
        writeln!(out)?;
    }
    more(failures.len(), "failed allocation", out)
}
