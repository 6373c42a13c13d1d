//! A replay for people.

use crate::table::table;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::Path;
use ur_analysis::count;
use ur_replay::{Replayed, Verdict, Verdicts};
use ur_trace::{export::text::duration, names::printable};

/// Of the launches that are not identical, one for each kernel and verdict.
const MAX_SHOWN: usize = 20;

fn title(launch: &Replayed) -> String {
    let [source, rank] = [
        launch.source.as_ref().map(|source| format!(" at {source}")),
        launch.rank.map(|rank| format!(" of rank {rank}")),
    ];
    printable(&format!("#{} {}{}{}", launch.call, launch.kernel, source.unwrap_or_default(), rank.unwrap_or_default()))
}

fn reason(launch: &Replayed) -> String {
    printable(launch.reason.as_deref().unwrap_or(""))
}

fn by_kernel(outcome: &Verdicts, out: &mut dyn Write) -> io::Result<()> {
    let mut kernels = BTreeMap::<&str, Vec<&Replayed>>::new();
    outcome.launches.iter().for_each(|launch| kernels.entry(&launch.kernel).or_default().push(launch));
    let mut kernels: Vec<_> = kernels.into_iter().collect();
    kernels
        .sort_by_key(|(_, launches)| std::cmp::Reverse(launches.iter().map(|launch| launch.verdict.severity()).max()));
    let is_timed = outcome.launches.iter().any(|launch| launch.times.is_some());
    let row = |(kernel, launches): (&str, Vec<&Replayed>)| {
        let counts = Verdict::ALL.map(|verdict| launches.iter().filter(|launch| launch.verdict == verdict).count());
        let times = || launches.iter().filter_map(|launch| launch.times);
        let times = [times().map(|time| time.min_ns).sum(), times().map(|time| time.median_ns).sum()].map(duration);
        let counts = counts.map(|count| if count == 0 { "-".into() } else { count.to_string() });
        [kernel.to_owned()].into_iter().chain(counts).chain(times.into_iter().filter(|_| is_timed)).collect()
    };
    let times = ["least time", "median time"].into_iter().filter(|_| is_timed);
    let header: Vec<_> = ["kernel"].into_iter().chain(Verdict::ALL.map(Verdict::name)).chain(times).collect();
    let title = if is_timed { "Launches by kernel, with the sums of their times" } else { "Launches by kernel" };
    table(out, title, &header, 1, kernels.into_iter().map(row))
}

pub fn write(outcome: &Verdicts, recording: &Path, out: &mut dyn Write) -> io::Result<()> {
    let with = |verdict| outcome.launches.iter().filter(move |launch| launch.verdict == verdict);
    let first = with(Verdict::Different).next();
    match (first, with(Verdict::NotRun).next()) {
        (Some(launch), _) => {
            writeln!(out, "The first launch that is wrong is {}:\n  {}", title(launch), reason(launch))?;
            let folder =
                shlex::try_quote(&recording.to_string_lossy()).map(|quoted| printable(&quoted)).unwrap_or_default();
            writeln!(out, "  To cut it out: urscope extract {folder} --call {} -o reproducer", launch.call)?;
        }
        (None, Some(launch)) => writeln!(
            out,
            "No launch is known to be wrong, but some could not be run or judged. The first is {}:\n  {}",
            title(launch),
            reason(launch)
        )?,
        (None, None) if with(Verdict::Unstable).next().is_some() => {
            writeln!(out, "No launch is known to be wrong. The results of those that are unstable show nothing.")?
        }
        (None, None) => writeln!(out, "No launch is wrong.")?,
    }
    writeln!(
        out,
        "\nCaptured on {}\nReplayed on {}",
        printable(&outcome.captured_on.join("; ")),
        printable(&outcome.replayed_on.join("; "))
    )?;
    by_kernel(outcome, out)?;
    let mut seen: HashSet<_> =
        first.or(with(Verdict::NotRun).next()).map(|launch| (&launch.kernel, launch.verdict)).into_iter().collect();
    let mut others: Vec<_> = outcome
        .launches
        .iter()
        .filter(|launch| launch.reason.is_some() && seen.insert((&launch.kernel, launch.verdict)))
        .collect();
    others.sort_by_key(|launch| std::cmp::Reverse(launch.verdict.severity()));
    writeln!(out)?;
    for launch in others.iter().take(MAX_SHOWN) {
        writeln!(out, "{}: {}: {}", launch.verdict.name(), title(launch), reason(launch))?;
    }
    if others.len() > MAX_SHOWN {
        writeln!(out, "--format json has {} more, and every launch.", others.len() - MAX_SHOWN)?;
    }
    outcome.limits.iter().try_for_each(|limit| writeln!(out, "Note: {}", printable(limit)))?;
    let counts =
        Verdict::ALL.map(|verdict| (with(verdict).count(), verdict.name())).into_iter().filter(|tally| tally.0 > 0);
    let counts: Vec<_> = counts.map(|(number, name)| format!("{number} {name}")).collect();
    writeln!(out, "{}: {}.", count(outcome.launches.len() as u64, "launch"), counts.join(", "))
}
