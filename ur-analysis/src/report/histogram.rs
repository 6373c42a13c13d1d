//! The spread of some durations, to within a sixteenth of each.

use rustc_hash::FxHashMap;

/// Each duration in it counts as their mean. So no percentile is at odds with the least or the mean of them all.
#[derive(Debug, Clone, Copy, Default)]
struct Bucket {
    count: u64,
    ns: u64,
}

impl Bucket {
    #[inline]
    fn add(&mut self, more: Self) {
        (self.count, self.ns) = (self.count.saturating_add(more.count), self.ns.saturating_add(more.ns));
    }
}

/// By bucket, of which each doubling has 16.
#[derive(Debug, Clone, Default)]
pub struct Histogram(FxHashMap<u16, Bucket>);

impl Histogram {
    #[inline]
    pub fn add(&mut self, ns: u64, weight: u64) {
        let shift = ns.max(16).ilog2() - 4;
        let bucket = self.0.entry((16 * u64::from(shift) + (ns >> shift)) as u16).or_default();
        bucket.add(Bucket { count: weight, ns: ns.saturating_mul(weight) });
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&key, &bucket)| self.0.entry(key).or_default().add(bucket));
    }

    /// The durations below which so many in a hundred lie. One that falls between two is between their values.
    pub fn percentiles<const N: usize>(&self, percents: [u64; N]) -> [u64; N] {
        let mut buckets: Vec<_> = self.0.iter().filter(|(_, bucket)| bucket.count > 0).collect();
        buckets.sort_unstable_by_key(|(key, _)| **key);
        let last = buckets.iter().map(|(_, bucket)| bucket.count as f64).sum::<f64>() - 1.0;
        let nth = |position: f64| {
            let mut count = 0.0;
            let found = buckets.iter().find(|(_, bucket)| {
                count += bucket.count as f64;
                count > position
            });
            found.map_or(0.0, |(_, bucket)| bucket.ns as f64 / bucket.count as f64)
        };
        percents.map(|percent| {
            let position = last * percent as f64 / 100.0;
            let (below, above) = (nth(position.floor()), nth(position.ceil()));
            (below + (above - below) * position.fract()) as u64
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(times: impl IntoIterator<Item = u64>) -> Histogram {
        let mut histogram = Histogram::default();
        times.into_iter().for_each(|ns| histogram.add(ns, 1));
        histogram
    }

    #[test]
    fn percentiles_are_within_a_sixteenth() {
        for (found, exact) in of(1..=100_000).percentiles([5, 50, 95]).into_iter().zip([5_000, 50_000, 95_000]) {
            assert!(found.abs_diff(exact) <= exact / 16, "{found} for {exact}");
        }
        assert_eq!(
            [of([1000, 3000]), of([1000, 2001, 9000]), of([])].map(|all| all.percentiles([50])[0]),
            [2000, 2001, 0]
        );
    }

    /// Half of the times are at least the median, and the others at least the least. So too from above.
    #[test]
    fn a_median_is_possible_beside_the_least_the_mean_and_the_most() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (least, width) = (random.u64(1..1 << 30), 1 << random.u32(..30));
            let times: Vec<_> =
                (0..random.usize(1..30)).map(|_| least + random.u64(..width) / random.u64(1..9)).collect();
            let ([median], mean) =
                (of(times.clone()).percentiles([50]), times.iter().sum::<u64>() / times.len() as u64);
            let (least, most) = (times.iter().min().unwrap(), times.iter().max().unwrap());
            assert!((median + least) / 2 <= mean && mean <= (median + most).div_ceil(2), "{median} of {times:?}");
        }
    }
}
