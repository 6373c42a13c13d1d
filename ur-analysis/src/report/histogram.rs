//! The spread of some durations, to within a sixteenth of each.

use std::collections::BTreeMap;

/// By bucket, of which each doubling has 8.
#[derive(Debug, Clone, Default)]
pub struct Histogram {
    counts: BTreeMap<u16, u64>,
    /// The last bucket, with what is not in `counts` yet.
    latest: (u16, u64),
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, ns: u64, weight: u64) {
        let shift = ns.max(8).ilog2() - 3;
        let bucket = (8 * u64::from(shift) + (ns >> shift)) as u16;
        if bucket != self.latest.0 {
            let (bucket, count) = std::mem::replace(&mut self.latest, (bucket, 0));
            *self.counts.entry(bucket).or_default() += count;
        }
        self.latest.1 += weight;
    }

    pub fn merge(&mut self, other: &Self) {
        for (bucket, count) in other.counts.iter().chain([(&other.latest.0, &other.latest.1)]) {
            *self.counts.entry(*bucket).or_default() += count;
        }
    }

    /// The middle of the bucket below which so many in a hundred lie.
    pub fn percentiles<const N: usize>(&self, percents: [u64; N]) -> [u64; N] {
        let mut all = Self::default();
        all.merge(self);
        let total: u64 = all.counts.values().sum();
        percents.map(|percent| {
            let mut below = 0;
            let found = all.counts.iter().find(|&(_, count)| {
                below += count;
                below * 100 >= (total * percent).max(1)
            });
            let bucket = found.map_or(0, |(&bucket, _)| u64::from(bucket));
            let shift = (bucket / 8).saturating_sub(1);
            ((bucket - 8 * shift) << shift) + (1 << shift >> 1)
        })
    }
}

#[test]
fn percentiles_are_within_a_sixteenth() {
    let mut histogram = Histogram::default();
    (1..=100_000).for_each(|ns| histogram.add(ns, 1));
    for (found, exact) in histogram.percentiles([5, 50, 95]).into_iter().zip([5_000, 50_000, 95_000]) {
        assert!(found.abs_diff(exact) <= exact / 16, "{found} for {exact}");
    }
}
