//! Puts all hosts on one time line, by their wall clocks.

use super::{Clock, Process, Run};
use crate::format::{extent::Pair, notes::Start};
use std::collections::HashMap;

#[derive(Default)]
struct Host {
    pairs: Vec<Pair>,
    /// Unix time less `CLOCK_MONOTONIC_RAW`.
    unix_offset: Option<u64>,
}

/// Sets every clock, and returns the Unix time from which they count.
pub(super) fn align(runs: &mut [Run], processes: &mut [Process]) -> u64 {
    let key = |start: &Start| (start.host.clone(), start.boot.clone(), start.ticks_are_ns);
    // A process whose first note is damaged most likely ran where the others did.
    let mut starts = runs.iter().map(|run| &run.start).chain(processes.iter().map(|process| &process.start));
    let known = starts.find(|start| start.unix_ns > 0).cloned().unwrap_or_default();
    for process in processes.iter_mut().filter(|process| process.start.unix_ns == 0) {
        (process.start.host, process.start.boot) = (known.host.clone(), known.boot.clone());
    }

    let mut hosts = HashMap::<_, Host>::new();
    let mut add = |start: &Start, pairs: &mut dyn Iterator<Item = Pair>| {
        let host = hosts.entry(key(start)).or_default();
        let offset = (start.unix_ns > 0).then(|| start.unix_ns.wrapping_sub(start.at.ns));
        host.unix_offset = host.unix_offset.or(offset);
        host.pairs.extend(pairs.chain([start.at]).filter(|pair| pair.ns > 0));
    };
    for run in &*runs {
        add(&run.start, &mut run.ending.iter().map(|ending| ending.at));
    }
    for process in &*processes {
        add(
            &process.start,
            &mut process.chunks().map(|chunk| chunk.header.opened).chain(process.exit).chain(process.latest_pair),
        );
    }
    let mut clocks: HashMap<_, _> =
        hosts.iter().map(|(key, host)| (key, Clock::fit(&host.pairs, host.unix_offset.unwrap_or(0)))).collect();
    let origin = clocks.values().map(|clock| clock.offset_ns).min().unwrap_or(0);
    clocks.values_mut().for_each(|clock| clock.offset_ns = clock.offset_ns.saturating_sub(origin));
    runs.iter_mut().for_each(|run| run.clock = clocks[&key(&run.start)]);
    processes.iter_mut().for_each(|process| process.clock = clocks[&key(&process.start)]);
    origin as u64
}
