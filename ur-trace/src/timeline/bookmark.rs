//! Where reading a live recording stopped, so that it can go on when there is more.

use super::{Call, Objects};
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, path::PathBuf};

/// A call that is in flight for less than this is not shown until it ends.
const STUCK_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Bookmark {
    /// By folder.
    pub(super) processes: FxHashMap<PathBuf, ProcessMark>,
}

#[derive(Default)]
pub(super) struct ProcessMark {
    pub objects: Objects,
    /// By number.
    pub threads: FxHashMap<u32, ThreadMark>,
    /// By number, how many bytes of each extent of spans have been read.
    pub spans: FxHashMap<u64, usize>,
}

#[derive(Default)]
pub(super) struct ThreadMark {
    /// The position in the thread of the latest call that was seen.
    latest: u64,
    /// The calls that were in flight, and whether each has been shown so.
    open: BTreeMap<u64, bool>,
}

impl ThreadMark {
    /// The position of the first call that may have more to show.
    pub fn first_wanted(&self) -> u64 {
        self.open.keys().next().copied().unwrap_or(self.latest + 1)
    }

    /// Whether to show this call now. A stuck call is shown twice: once in flight, and once when it ends.
    pub fn is_news(&mut self, call: &Call, now_ns: u64) -> bool {
        let position = call.id % crate::recording::CALLS_PER_THREAD;
        let shown = match self.open.remove(&position) {
            Some(shown) => shown,
            None if position <= self.latest => return false,
            None => false,
        };
        self.latest = self.latest.max(position);
        if call.end.is_some() && !call.outputs_torn {
            return true;
        }
        let is_stuck = now_ns.saturating_sub(call.start) > STUCK_NS;
        self.open.insert(position, shown || is_stuck);
        is_stuck && !shown
    }
}
