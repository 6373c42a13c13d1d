//! Whether one total has grown beyond the noise of its runs. Noise only adds time, so the best runs tell the most.

use serde::Serialize;

/// Fewer runs a side do not show their noise.
const FEWEST_RUNS: usize = 3;
const MOST_MORE_RUNS: u64 = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Judgement {
    Pass,
    /// It may be past the threshold, and the runs vary too much to tell.
    TooNoisy,
    TooSlow,
    /// Only of the whole comparison: a run after did not end as those before did.
    EndedDifferently,
}

/// How much may be added.
#[derive(Debug, Clone, Copy)]
pub struct Threshold {
    pub percent: f64,
    pub least_ns: u64,
}

/// One measure of each run before, and of each run after, least first.
#[derive(Clone, Copy)]
pub struct Measure<'a> {
    pub sides: [&'a [u64]; 2],
    /// The threshold is a share of this, and not of the measure itself.
    pub of_ns: Option<u64>,
    /// So much of a difference may be the error of an estimate.
    pub error_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Growth {
    /// The best run is within the threshold.
    None,
    Possible,
    /// The two best runs are past it, and the best after is slower than both before.
    Likely,
    /// The best run and the median are past it, and the sides hardly overlap.
    Sure,
}

pub fn median(sorted: &[u64]) -> u64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// Whether the runs `longer` are all but surely so. Of four others or more, one in four may be left out at the slow end.
pub fn is_longer(longer: &[u64], others: &[u64]) -> bool {
    longer[0] > others[others.len() - 1 - others.len() / 4]
}

impl Measure<'_> {
    fn runs(&self) -> usize {
        self.sides[0].len().min(self.sides[1].len())
    }

    fn is_past(&self, [before, after]: [u64; 2], threshold: Threshold) -> bool {
        let sure_ns = after.saturating_sub(before).saturating_sub(self.error_ns);
        sure_ns >= threshold.least_ns
            && sure_ns as f64 * 100.0 / self.of_ns.unwrap_or(before) as f64 > threshold.percent
    }

    fn growth(&self, threshold: Threshold) -> Growth {
        let ([before, after], is_past) = (self.sides, |pair| self.is_past(pair, threshold));
        match () {
            _ if !is_past([before[0], after[0]]) => Growth::None,
            _ if is_past(self.sides.map(median)) && is_longer(after, before) => Growth::Sure,
            _ if self.runs() >= FEWEST_RUNS && is_past([before[1], after[1]]) && after[0] > before[1] => Growth::Likely,
            _ => Growth::Possible,
        }
    }

    /// The best of n runs is about 2/n of the median's excess above what a quiet machine would give. This is the n at
    /// which that is half the way from the growth that was seen to the threshold.
    fn runs_to_settle(&self, Threshold { percent, .. }: Threshold) -> f64 {
        let [before, after] = self.sides;
        let whole = self.of_ns.unwrap_or(before[0]).max(1) as f64;
        let excess = self.sides.iter().map(|runs| (median(runs) - runs[0]) as f64).sum::<f64>() / 2.0 / whole;
        let growth = (after[0] as f64 - before[0] as f64) / whole;
        4.0 * excess / (growth - percent / 100.0).abs().max(percent / 200.0)
    }
}

/// What is known of one total.
pub struct Evidence<'a> {
    pub times: Measure<'a>,
    /// What a busy machine disturbs less than those.
    pub steady: Option<Measure<'a>>,
    /// It then grows with threads that spin, and misses a program that sleeps. So it must be surer to count.
    pub is_cpu_time: bool,
}

impl Evidence<'_> {
    fn steady(&self) -> Option<Measure<'_>> {
        self.steady.filter(|steady| steady.runs() >= FEWEST_RUNS)
    }

    pub fn judge(&self, threshold: Threshold) -> Judgement {
        let (times, [before, after]) = (self.times.growth(threshold), self.times.sides);
        let seems_past = times > Growth::None || self.times.is_past([median(before), median(after)], threshold);
        let is_clear = self.times.is_past([before[before.len() - 1], after[0]], threshold);
        match (times, self.steady().map(|steady| steady.growth(threshold))) {
            (Growth::Sure, Some(Growth::None)) if !is_clear => Judgement::TooNoisy,
            (Growth::Sure, Some(Growth::Possible)) if self.is_cpu_time && !is_clear => Judgement::TooNoisy,
            (Growth::Sure, _) => Judgement::TooSlow,
            (Growth::Likely, Some(Growth::None)) | (_, Some(Growth::Likely)) if self.is_cpu_time => Judgement::TooNoisy,
            (_, Some(Growth::Likely | Growth::Sure)) if seems_past => Judgement::TooSlow,
            (_, Some(Growth::Likely | Growth::Sure)) => Judgement::TooNoisy,
            (_, Some(Growth::None)) => Judgement::Pass,
            _ if seems_past => Judgement::TooNoisy,
            _ => Judgement::Pass,
        }
    }

    /// About how many more runs a side would settle a total that is too noisy.
    pub fn more_runs(&self, threshold: Threshold) -> u64 {
        let needed = self.steady().unwrap_or(self.times).runs_to_settle(threshold).ceil() as u64;
        needed.saturating_sub(self.times.runs() as u64).clamp(FEWEST_RUNS as u64, MOST_MORE_RUNS)
    }
}

#[cfg(test)]
mod tests {
    use super::{Judgement::*, *};

    const TENTH: Threshold = Threshold { percent: 10.0, least_ns: 1 };

    fn measure([before, after]: &[[u64; 5]; 2]) -> Measure<'_> {
        Measure { sides: [before, after], of_ns: None, error_ns: 0 }
    }

    #[test]
    fn only_what_is_beyond_the_noise_is_too_slow() {
        let judge = |times| Evidence { times: measure(&times), steady: None, is_cpu_time: false }.judge(TENTH);
        assert_eq!(judge([[100, 101, 103, 105, 190], [130, 131, 133, 140, 141]]), TooSlow);
        assert_eq!(judge([[100, 101, 103, 105, 106], [101, 102, 104, 150, 190]]), Pass);
        assert_eq!(judge([[100, 130, 140, 150, 190], [101, 131, 133, 140, 141]]), Pass);
        assert_eq!(judge([[100, 101, 103, 150, 190], [130, 131, 133, 140, 141]]), TooNoisy);
        assert_eq!(judge([[100, 101, 103, 150, 190], [101, 131, 133, 140, 141]]), TooNoisy);
    }

    #[test]
    fn what_is_steady_settles_noisy_times() {
        let judge = |times, after| {
            Evidence {
                times: measure(&times),
                steady: Some(measure(&[[80, 81, 82, 95, 140], after])),
                is_cpu_time: false,
            }
            .judge(TENTH)
        };
        let noisy = [[96, 140, 170, 190, 230], [114, 150, 210, 240, 300]];
        assert_eq!(judge(noisy, [104, 105, 106, 107, 150]), TooSlow);
        assert_eq!(judge(noisy, [81, 82, 120, 130, 150]), Pass);
        // Its slow launches have grown, and its quickest have not.
        assert_eq!(judge([[96, 97, 98, 99, 100], [150, 151, 152, 153, 154]], [80, 81, 82, 83, 84]), TooSlow);
    }

    #[test]
    fn cpu_time_settles_a_noisy_run_and_does_not_excuse_sleep() {
        let judge = |times, after| {
            Evidence {
                times: measure(&times),
                steady: Some(measure(&[[80, 81, 82, 83, 84], after])),
                is_cpu_time: true,
            }
            .judge(TENTH)
        };
        let (noisy, same) = ([[96, 140, 170, 190, 230], [114, 150, 210, 240, 300]], [81, 82, 83, 84, 85]);
        assert_eq!([judge(noisy, same), judge(noisy, [94, 95, 96, 97, 98])], [Pass, TooSlow]);
        assert_eq!(judge([[96, 97, 98, 99, 100], [150, 151, 152, 153, 154]], same), TooSlow);
    }

    #[test]
    fn more_noise_takes_more_runs() {
        let more = |times| Evidence { times: measure(&times), steady: None, is_cpu_time: false }.more_runs(TENTH);
        assert_eq!(more([[100, 101, 103, 150, 190], [130, 131, 133, 140, 141]]), 3);
        assert_eq!(more([[100, 120, 130, 150, 190], [112, 131, 150, 160, 170]]), 23);
    }
}
