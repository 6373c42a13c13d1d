//! Chooses the launches that `--device sampled` times. Each is timed with a chance of one in its stratum's *stride*,
//! whatever came before, so no loop can fall into step with the choice. A stride starts at 1, and grows as long as the
//! stratum's total stays well known.

use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ur_trace::format::spans::{Device, Stratum};

const MAX_STRIDE: u32 = 1024;
/// A stratum is timed about once in this much of its own time, or more often.
const MAX_GAP_NS: f64 = 10e6;
/// The stride is the count of launches so far over a *pace*, which is at least this.
const LEAST_PACE: f64 = 16.0;
/// Until this many times are in, which may be long after their launches, the pace is that for times that vary widely.
const FIRST_TIMES: u32 = 64;
const FIRST_PACE: f64 = 4096.0;
/// For work that is longer than this on average, the pace keeps the standard error of the total near `ERROR`.
const LONG_NS: f64 = 50e3;
const ERROR: f64 = 0.01;
/// Past this many strata, all start again.
const MAX_STRATA: usize = 1 << 16;
const SLOTS: usize = 1024;
/// In a slot, the bits of the stride. The others are those of the stratum's hash.
const STRIDE: u64 = 0xffff;

#[derive(Default)]
struct Known {
    /// As the strides tell it.
    launches: f64,
    times: u32,
    /// The weights, and the weighted durations and their squares.
    sums: [f64; 3],
}

impl Known {
    fn stride(&self) -> u32 {
        let [count, sum, squares] = self.sums;
        let mean = sum / count;
        let (pace, most) = match () {
            _ if self.times < FIRST_TIMES => (FIRST_PACE, f64::INFINITY),
            _ if mean < LONG_NS => (LEAST_PACE, MAX_GAP_NS / mean),
            _ => (LEAST_PACE.max((squares / count / mean.powi(2) - 1.0) / ERROR.powi(2)), MAX_GAP_NS / mean),
        };
        ((1.0 + self.launches / pace).min(most) as u32).clamp(1, MAX_STRIDE)
    }
}

pub struct Sampler {
    /// Recent strides, by hash. A launch that is not timed reads one, and takes no lock.
    slots: [AtomicU64; SLOTS],
    strata: Mutex<FxHashMap<Stratum, Known>>,
}

/// Every bit of the answer depends on every bit of `word`.
#[inline]
fn scramble(word: u64) -> u64 {
    let fold = |word: u64| {
        let wide = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
        wide as u64 ^ (wide >> 64) as u64
    };
    fold(fold(word))
}

impl Sampler {
    pub fn new() -> Self {
        Self { slots: [const { AtomicU64::new(0) }; _], strata: Mutex::default() }
    }

    /// Its slot, and what marks that as its own.
    #[inline]
    fn slot(&self, stratum: &Stratum) -> (&AtomicU64, u64) {
        let hash = scramble(FxBuildHasher.hash_one(stratum));
        (&self.slots[hash as usize % SLOTS], hash & !STRIDE)
    }

    /// `None` if the launch is not to be timed, and otherwise how many others it stands for. `ticks` is when it was
    /// called, and serves as the dice.
    #[inline]
    pub fn choose(&self, stratum: Stratum, ticks: u64) -> Option<u32> {
        let (slot, mark) = self.slot(&stratum);
        let (held, dice) = (slot.load(Relaxed), scramble(ticks) >> 32);
        let stride = Some((held & STRIDE) as u32).filter(|&stride| held & !STRIDE == mark && stride > 0);
        let is_chosen = |stride: u32| (dice * u64::from(stride)) >> 32 == 0;
        if stride.is_some_and(|stride| !is_chosen(stride)) {
            return None;
        }
        self.change(stratum, |known| {
            let stride = Some(stride.unwrap_or_else(|| known.stride())).filter(|&stride| is_chosen(stride))?;
            known.launches += f64::from(stride);
            Some(stride - 1)
        })?
    }

    #[inline(never)]
    fn change<T>(&self, stratum: Stratum, change: impl FnOnce(&mut Known) -> T) -> Option<T> {
        ur_host::foreign::guarded(|| {
            let mut strata = self.strata.lock().unwrap();
            if strata.len() > MAX_STRATA {
                strata.clear();
            }
            let (known, (slot, mark)) = (strata.entry(stratum).or_default(), self.slot(&stratum));
            let outcome = change(known);
            slot.store(mark | u64::from(known.stride()), Relaxed);
            outcome
        })
    }

    /// Takes the time of a launch that was chosen.
    pub fn learn(&self, span: &Device) {
        let Some(operation) = span.submitted else { return };
        let (weight, ns) = (1.0 + f64::from(span.untimed), span.end.saturating_sub(span.start) as f64);
        self.change(Stratum::new(span.work, operation.subject, span.bytes), |known| {
            // A kernel's first launch may load it too.
            if known.times > 0 {
                known.sums.iter_mut().zip([1.0, ns, ns * ns]).for_each(|(sum, more)| *sum += weight * more);
            }
            known.times = known.times.saturating_add(1);
        });
    }

    /// Its handle now belongs to another kernel or graph.
    pub fn forget(&self, stratum: Stratum) {
        self.change(stratum, |known| *known = Known::default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ur_abi::Work;
    use ur_trace::format::spans::Operation;

    /// Launches come like clockwork, and their times are known 1,000 launches later. Returns how many were timed, and
    /// the weighted mean of those over the true mean.
    fn run(sampler: &Sampler, subject: u64, launches: u64, length: impl Fn(u64) -> u64) -> (usize, f64) {
        let (mut spans, mut learnt) = (Vec::new(), 0);
        for at in 0..launches {
            if let Some(untimed) = sampler.choose(Stratum::new(Work::Kernel, subject, 0), (subject << 40) + 4096 * at) {
                let submitted = Some(Operation { subject, ..Operation::default() });
                let span = Device { start: at, end: at + length(at), work: Work::Kernel, ..Device::default() };
                spans.push(Device { submitted, untimed, ..span });
            }
            if let Some(span) = spans.get(learnt).filter(|span| span.start + 1000 <= at) {
                sampler.learn(span);
                learnt += 1;
            }
        }
        let sum =
            |of: fn(&Device) -> u64| spans.iter().map(|it| u64::from(1 + it.untimed) * of(it)).sum::<u64>() as f64;
        let truth = (0..launches).map(length).sum::<u64>() as f64 / launches as f64;
        (spans.len(), sum(|it| it.end - it.start) / sum(|_| 1) / truth)
    }

    #[test]
    fn short_kernels_are_seldom_timed_and_rare_ones_always() {
        let sampler = Sampler::new();
        assert!((1500..3000).contains(&run(&sampler, 1, 1_000_000, |_| 3000).0));
        assert_eq!(run(&sampler, 2, 3, |_| 3000), (3, 1.0));
        sampler.forget(Stratum::new(Work::Kernel, 1, 0));
        assert_eq!(run(&sampler, 1, 3, |_| 3000), (3, 1.0));
    }

    #[test]
    fn no_period_fools_it() {
        let sampler = Sampler::new();
        for (subject, period) in (1..).zip([2, 3, 16, 32, 64, 2, 16]) {
            let (timed, ratio) = run(&sampler, subject, 200_000, |at| if at % period == 1 { 900_000 } else { 100_000 });
            assert!(timed < 60_000 && (ratio - 1.0).abs() < 0.03, "{timed} and {ratio} for a period of {period}");
        }
    }
}
