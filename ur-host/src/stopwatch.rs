//! Times our own work around a call of the program's.

use crate::clocks::monotonic_ns;

pub struct Stopwatch {
    start: u64,
    /// When the program's call began and ended. If it is made twice, the first was ours.
    call: Option<(u64, u64)>,
}

impl Stopwatch {
    #[inline]
    pub fn start() -> Self {
        Self { start: monotonic_ns(), call: None }
    }

    /// Makes the program's call.
    #[inline]
    pub fn pause<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let (start, outcome) = (monotonic_ns(), call());
        self.call = Some((start, monotonic_ns()));
        outcome
    }

    /// The nanoseconds before the call, and those after it. Unless `apart`, they all count as the latter.
    #[inline]
    pub fn stop(self, apart: bool) -> (u64, u64) {
        let now = monotonic_ns();
        let (start, end) = self.call.unwrap_or((now, now));
        let (before, after) = (start - self.start, now - end);
        if apart { (before, after) } else { (0, before + after) }
    }
}
