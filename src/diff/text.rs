//! A comparison for people.

use std::io::{self, Write};
use ur_analysis::count;
use ur_analysis::data::DataComparison;
use ur_analysis::diff::{Comparison, Differences, Divergence, Line, Uneven, Unwaited};
use ur_trace::{export::text::size, format::notes::Source, names::printable};

/// Of the threads that differ, and of the steps that have no order.
const MAX_SHOWN: usize = 5;

fn lines(out: &mut dyn Write, mark: char, lines: &[Line]) -> io::Result<()> {
    for Line { call, text, source } in lines {
        writeln!(
            out,
            "{mark} #{call} {text}{}",
            source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default()
        )?;
    }
    Ok(())
}

fn divergence(out: &mut dyn Write, parting: &Divergence) -> io::Result<()> {
    let rank = parting.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
    let is_at_end = parting.sides.iter().all(Vec::is_empty);
    let place = if is_at_end { "after its last step".into() } else { format!("at step {}", parting.position) };
    let who = parting.thread.map_or("The work".into(), |thread| format!("Thread {thread}"));
    writeln!(out, "{who}{rank} first differs {place}:")?;
    lines(out, ' ', &parting.before)?;
    for (mark, side) in ['-', '+'].into_iter().zip(&parting.sides).filter(|_| !is_at_end) {
        if side.is_empty() { writeln!(out, "{mark} (nothing more)")? } else { lines(out, mark, side)? }
    }
    parting.cause.iter().try_for_each(|cause| writeln!(out, "  {cause}"))?;
    parting.later.iter().try_for_each(|(position, cause)| writeln!(out, "  Then at step {position}, {cause}"))?;
    if let Some(changed) = parting.changed {
        writeln!(out, "  {} in all {}.", count(changed, "step"), if changed == 1 { "differs" } else { "differ" })?;
    }
    writeln!(out)
}

fn calls([a, b]: [u64; 2], source: &Option<Source>, rank: Option<u32>) -> String {
    let ids = if a == b { format!("#{a}") } else { format!("#{a} and #{b}") };
    let [source, rank] =
        [source.as_ref().map(|source| format!(" at {source}")), rank.map(|rank| format!(" of rank {rank}"))];
    format!("{ids}{}{}", source.unwrap_or_default(), rank.unwrap_or_default())
}

fn data(DataComparison { results, copied, .. }: &DataComparison, out: &mut dyn Write) -> io::Result<()> {
    for copy in copied.iter().filter(|copy| copy.is_first).take(MAX_SHOWN) {
        let (direction, calls) =
            (if copy.is_upload { "to" } else { "from" }, calls(copy.calls, &copy.source, copy.rank));
        writeln!(
            out,
            "The first data that differs is in a copy of {} {direction} the device, {calls}.\n",
            size(copy.bytes)
        )?;
    }
    for differing in results.iter().take(MAX_SHOWN) {
        let (kernel, calls) = (printable(&differing.kernel), calls(differing.calls, &differing.source, differing.rank));
        writeln!(
            out,
            "The first launch whose results differ is {kernel}, {calls}:\n  {}",
            printable(&differing.result)
        )?;
        match &differing.input {
            Some(input) => writeln!(out, "  Its inputs differ too: {}", printable(input))?,
            None if differing.has_all_inputs => {
                writeln!(out, "  Its inputs are equal, so the cause is in the kernel or the device.")?
            }
            None => writeln!(out, "  Its captured inputs are equal, but it may use memory that the captures lack.")?,
        }
        writeln!(out, "  The results of {} differ in all.\n", count(differing.count, "launch"))?;
    }
    Ok(())
}

pub fn write(found: &Differences, out: &mut dyn Write) -> io::Result<()> {
    let (comparison, of_data) = (&found.steps, found.data.as_ref());
    for Unwaited { run, finding } in found.unwaited.iter().take(MAX_SHOWN) {
        let change = ["now comes before", "no longer comes before"][*run];
        writeln!(out, "A wait {change} the host's use of memory. Only in the {} run:", ["first", "second"][*run])?;
        crate::check::write_finding(out, finding)?;
    }
    of_data.into_iter().try_for_each(|compared| data(compared, out))?;
    let Comparison { divergences, uneven, .. } = comparison;
    divergences.iter().take(MAX_SHOWN).try_for_each(|found| divergence(out, found))?;
    if divergences.len() > MAX_SHOWN {
        writeln!(out, "{} differ too.\n", count((divergences.len() - MAX_SHOWN) as u64, "more thread"))?;
    }
    for Uneven { step, counts: [a, b] } in uneven.iter().take(MAX_SHOWN) {
        writeln!(out, "{step:.300}: {} became {b}", count(*a, "call"))?;
    }
    if uneven.len() > MAX_SHOWN {
        writeln!(out, "The counts of {} more differ.", uneven.len() - MAX_SHOWN)?;
    }
    if let Some(ignored) = &comparison.ignored {
        let what = format!("what looks like padding or a host address in {}", count(ignored.steps, "step"));
        writeln!(out, "Ignored, unless with --strict: {what}, such as {}", ignored.first)?;
    }
    let mut limits = comparison.limits.iter().chain(of_data.iter().flat_map(|data| &data.limits));
    limits.try_for_each(|limit| writeln!(out, "Note: {}", printable(limit)))?;
    let steps = count(comparison.steps, "step");
    match of_data.filter(|data| data.launches + data.copies > 0) {
        _ if !found.equal => writeln!(out, "The runs differ."),
        None => writeln!(out, "The runs are equal in their {steps}."),
        Some(DataComparison { launches, copies, .. }) => {
            let (launches, copies) = (count(*launches, "launch"), count(*copies, "transfer"));
            writeln!(out, "The runs are equal in their {steps}, and in the data of {launches} and {copies}.")
        }
    }
}
