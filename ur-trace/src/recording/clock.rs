//! Turns each host's ticks into nanoseconds since the start of the recording.

use super::Recording;
use crate::format::{extent::Pair, notes::Start};
use std::collections::HashMap;

/// The cycle counter runs at a constant rate against `CLOCK_MONOTONIC_RAW`, so one line fits a whole run.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    anchor: Pair,
    /// Of the anchor, since the start of the recording.
    offset_ns: i64,
    /// Nanoseconds per tick, times 2⁴⁰.
    rate: i64,
}

const SHIFT: u32 = 40;

impl Default for Clock {
    fn default() -> Self {
        Self { anchor: Pair::default(), offset_ns: 0, rate: 1 << SHIFT }
    }
}

impl Clock {
    #[inline]
    pub fn at(&self, ticks: u64) -> u64 {
        let since = i128::from(ticks.wrapping_sub(self.anchor.ticks) as i64) * i128::from(self.rate);
        self.after_anchor((since >> SHIFT) as i64)
    }

    /// For a reading of `CLOCK_MONOTONIC_RAW`.
    pub fn at_ns(&self, ns: u64) -> u64 {
        self.after_anchor(ns.wrapping_sub(self.anchor.ns) as i64)
    }

    #[inline]
    fn after_anchor(&self, ns: i64) -> u64 {
        // Only damaged ticks can wrap, and they have no right answer. Saturating would slow every reader.
        self.offset_ns.wrapping_add(ns).max(0) as u64
    }
}

#[derive(Default)]
struct Host {
    pairs: Vec<Pair>,
    /// Unix time less `CLOCK_MONOTONIC_RAW`.
    unix_offset: Option<u64>,
}

impl Host {
    /// Through the first and the last pair. Its offset is still a Unix time.
    fn fit(&self) -> Clock {
        let anchor = self.pairs.iter().min_by_key(|pair| pair.ns).copied().unwrap_or_default();
        let last = self.pairs.iter().max_by_key(|pair| pair.ns).unwrap_or(&anchor);
        let rate = (u128::from(last.ns - anchor.ns) << SHIFT).checked_div(last.ticks.wrapping_sub(anchor.ticks).into());
        let offset_ns = anchor.ns.wrapping_add(self.unix_offset.unwrap_or(0)) as i64;
        Clock { anchor, offset_ns, rate: rate.and_then(|it| it.try_into().ok()).unwrap_or(1 << SHIFT) }
    }
}

/// Sets every clock in the recording. Hosts are aligned by their wall clocks.
pub(super) fn align(recording: &mut Recording) {
    let key = |start: &Start| (start.host.clone(), start.boot.clone(), start.ticks_are_ns);
    // A process whose first note is damaged most likely ran where the others did.
    let known = recording.starts().find(|start| start.unix_ns > 0).cloned().unwrap_or_default();
    for process in recording.processes.iter_mut().filter(|process| process.start.unix_ns == 0) {
        (process.start.host, process.start.boot) = (known.host.clone(), known.boot.clone());
    }

    let mut hosts = HashMap::<_, Host>::new();
    let mut add = |start: &Start, pairs: &mut dyn Iterator<Item = Pair>| {
        let host = hosts.entry(key(start)).or_default();
        let offset = (start.unix_ns > 0).then(|| start.unix_ns.wrapping_sub(start.at.ns));
        host.unix_offset = host.unix_offset.or(offset);
        host.pairs.extend(pairs.chain([start.at]).filter(|pair| pair.ns > 0));
    };
    for run in &recording.runs {
        add(&run.start, &mut run.ending.iter().map(|ending| ending.at));
    }
    for process in &recording.processes {
        add(
            &process.start,
            &mut process.chunks().map(|chunk| chunk.header.opened).chain(process.exit).chain(process.latest_pair),
        );
    }
    let mut clocks: HashMap<_, _> = hosts.iter().map(|(key, host)| (key, host.fit())).collect();
    let origin = clocks.values().map(|clock| clock.offset_ns).min().unwrap_or(0);
    clocks.values_mut().for_each(|clock| clock.offset_ns = clock.offset_ns.saturating_sub(origin));
    recording.start_unix_ns = origin as u64;
    recording.runs.iter_mut().for_each(|run| run.clock = clocks[&key(&run.start)]);
    recording.processes.iter_mut().for_each(|process| process.clock = clocks[&key(&process.start)]);
}
