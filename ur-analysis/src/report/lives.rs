//! When the run, and each rank of a job, began and ended.

use super::tally::Tally;
use std::collections::BTreeMap;
use ur_trace::{Filter, Timeline};

#[derive(Debug, Clone, Copy)]
pub struct Life {
    pub start: u64,
    /// The present, for one that is still going on.
    pub end: u64,
}

impl Life {
    /// How much of it the filter keeps.
    pub fn ns_in(self, filter: &Filter) -> u64 {
        filter.window(self.end).saturating_sub(filter.window(self.start))
    }
}

pub struct Lives {
    /// Of all that the filter keeps.
    pub whole: Life,
    /// It is empty outside a job.
    ranks: BTreeMap<u32, Life>,
}

impl Lives {
    pub fn of(timeline: &Timeline, tallies: &[Tally]) -> Self {
        let (recording, mut ranks) = (timeline.recording(), BTreeMap::new());
        let end_of = |tally: &Tally| {
            let ended = if tally.process.is_live { Some(recording.now_ns()) } else { tally.process.end_ns };
            ended.unwrap_or(0).max(tally.last_ns).max(tally.device.last_ns)
        };
        for run in &recording.runs {
            let Some(rank) = run.start.rank.filter(|&rank| timeline.filter().ranks.holds(rank)) else { continue };
            let [start, end] = [&run.start.at, run.ending.as_ref().map_or(&run.start.at, |ending| &ending.at)];
            ranks.insert(rank, Life { start: run.clock.at(start.ticks), end: run.clock.at(end.ticks) });
        }
        for tally in tallies {
            // A worker of a launcher that was recorded with it, such as torchrun, is taken to start with that.
            let Some(rank) = tally.process.start.rank else { continue };
            let life = ranks.entry(rank).or_insert(Life { start: 0, end: 0 });
            life.end = life.end.max(end_of(tally));
        }
        let last = tallies.iter().map(end_of).chain(ranks.values().map(|life| life.end)).max().unwrap_or(0);
        let whole = match ranks.len() < recording.ranks().len() {
            true => Life { start: ranks.values().map(|life| life.start).min().unwrap_or(0), end: last },
            false => Life { start: 0, end: last.max(recording.end_ns().unwrap_or(0)) },
        };
        Self { whole, ranks }
    }

    pub fn of_rank(&self, rank: u32) -> Life {
        self.ranks.get(&rank).copied().unwrap_or(self.whole)
    }
}
