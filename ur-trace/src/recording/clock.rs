//! Turns each host's ticks into nanoseconds since the start of the recording.

use crate::format::extent::Pair;

/// The cycle counter runs at a constant rate against `CLOCK_MONOTONIC_RAW`, so one line fits a whole run.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    anchor: Pair,
    /// Of the anchor, since the start of the recording.
    pub(super) offset_ns: i64,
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
    /// Through the first and the last pair. Its offset is still a Unix time.
    pub(super) fn fit(pairs: &[Pair], unix_offset: u64) -> Self {
        let anchor = pairs.iter().min_by_key(|pair| pair.ns).copied().unwrap_or_default();
        let last = pairs.iter().max_by_key(|pair| pair.ns).unwrap_or(&anchor);
        let rate = (u128::from(last.ns - anchor.ns) << SHIFT).checked_div(last.ticks.wrapping_sub(anchor.ticks).into());
        let offset_ns = anchor.ns.wrapping_add(unix_offset) as i64;
        Self { anchor, offset_ns, rate: rate.and_then(|rate| rate.try_into().ok()).unwrap_or(1 << SHIFT) }
    }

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
