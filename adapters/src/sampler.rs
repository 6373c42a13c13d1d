//! Chooses the launches that `--device sampled` times. Each is timed with a chance of one in its stratum's *stride*,
//! whatever came before, so no loop can fall into step with the choice. A stride starts at 1. It grows as far as the
//! stratum's total stays well known, and further if the budget, which all strata share, asks for that.

use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ur_trace::format::spans::{Device, Stratum};

const MAX_STRIDE: u32 = 1024;
/// A stratum is timed about once in this much of its own time, or more often.
const MAX_GAP_NS: f64 = 10e6;
/// The stride is the count of launches so far over a *pace*. The budget apart, that is at least this.
const LEAST_PACE: f64 = 16.0;
/// Until this many times are in, which may be long after their launches, the pace is that for times that vary widely.
const FIRST_TIMES: u32 = 64;
const FIRST_PACE: f64 = 4096.0;
/// For work that is longer than this on average, the pace keeps the standard error of the total near `ERROR`.
const LONG_NS: f64 = 50e3;
const ERROR: f64 = 0.01;
/// The budget gains a sample in this much time, and spends about half of that. On CUDA a sample costs about 10 µs.
const CREDIT_NS: f64 = 1e6;
/// How many samples it starts with, and how many it can save up.
const FIRST_CREDIT: f64 = 64.0;
const MAX_CREDIT: f64 = 4096.0;
/// With nothing left, a stratum still gets a second sample, since the first launch is seldom like the others.
const POOREST_PACE: f64 = 1.0 / 32.0;
/// Past this many strata, all start again.
const MAX_STRATA: usize = 1 << 16;
const SLOTS: usize = 1 << 13;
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
    /// `affordable` is the highest pace that the budget allows.
    fn stride(&self, affordable: f64) -> u32 {
        let [count, sum, squares] = self.sums;
        let mean = sum / count;
        let pace = match () {
            _ if self.times < FIRST_TIMES => FIRST_PACE,
            _ if mean < LONG_NS => LEAST_PACE,
            _ => LEAST_PACE.max((squares / count / mean.powi(2) - 1.0) / ERROR.powi(2)),
        };
        let most = if count > 0.0 { MAX_GAP_NS / mean } else { f64::INFINITY };
        ((1.0 + self.launches / pace.min(affordable)).min(most) as u32).clamp(1, MAX_STRIDE)
    }
}

struct State {
    strata: FxHashMap<Stratum, Known>,
    /// In samples. The first of each stratum is free, since a first launch costs the program far more itself.
    credit: f64,
    /// When it last grew, from the first launch on.
    credited_ns: Option<u64>,
}

impl State {
    fn earn(&mut self, now_ns: u64) {
        let before = self.credited_ns.unwrap_or(now_ns).min(now_ns);
        self.credit = MAX_CREDIT.min(self.credit + (now_ns - before) as f64 / CREDIT_NS);
        self.credited_ns = self.credited_ns.max(Some(now_ns));
    }

    /// While the run lasts as long again, a stratum takes about as many samples as its pace.
    fn affordable_pace(&self) -> f64 {
        POOREST_PACE.max(self.credit / self.strata.len().max(1) as f64)
    }
}

pub struct Sampler {
    /// Recent strides, by hash. A launch that is not timed reads one, and takes no lock.
    slots: Box<[AtomicU64]>,
    state: Mutex<State>,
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
        let state = State { strata: FxHashMap::default(), credit: FIRST_CREDIT, credited_ns: None };
        Self { slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(), state: state.into() }
    }

    /// Its slot, and what marks that as its own.
    #[inline]
    fn slot(&self, stratum: &Stratum) -> (&AtomicU64, u64) {
        let hash = scramble(FxBuildHasher.hash_one(stratum));
        (&self.slots[hash as usize % SLOTS], hash & !STRIDE)
    }

    fn publish(&self, stratum: &Stratum, stride: u32) {
        let (slot, mark) = self.slot(stratum);
        // A store would take the line from the threads that launch.
        if slot.load(Relaxed) != mark | u64::from(stride) {
            slot.store(mark | u64::from(stride), Relaxed);
        }
    }

    /// `None` if the launch is not to be timed, and otherwise how many others it stands for. `ticks` is when it was
    /// called, and serves as the dice.
    #[inline]
    pub fn choose(&self, stratum: Stratum, ticks: u64, now_ns: impl FnOnce() -> u64) -> Option<u32> {
        let (slot, mark) = self.slot(&stratum);
        let (held, dice) = (slot.load(Relaxed), scramble(ticks) >> 32);
        let published = if held & !STRIDE == mark { (held & STRIDE) as u32 } else { 1 };
        let is_chosen = |stride: u32| (dice * u64::from(stride)) >> 32 == 0;
        if !is_chosen(published) {
            return None;
        }
        self.locked(|state| {
            state.earn(now_ns());
            if state.strata.len() > MAX_STRATA {
                state.strata.clear();
            }
            let pace = state.affordable_pace();
            let known = state.strata.entry(stratum).or_default();
            // Other strata may have spent the budget since.
            let stride = Some(published.max(known.stride(pace))).filter(|&stride| is_chosen(stride));
            if let Some(stride) = stride {
                state.credit -= if known.launches > 0.0 { 1.0 } else { 0.0 };
                known.launches += f64::from(stride);
            }
            self.publish(&stratum, known.stride(pace));
            Some(stride? - 1)
        })?
    }

    #[inline(never)]
    fn locked<T>(&self, change: impl FnOnce(&mut State) -> T) -> Option<T> {
        ur_host::foreign::guarded(|| change(&mut self.state.lock().unwrap()))
    }

    /// Brings the strides up to date with the budget, and with the times that have come in.
    pub fn review(&self, now_ns: u64) {
        self.locked(|state| {
            if !state.strata.is_empty() {
                state.earn(now_ns);
            }
            let pace = state.affordable_pace();
            state.strata.iter().for_each(|(stratum, known)| self.publish(stratum, known.stride(pace)));
        });
    }

    /// Takes the time of a launch that was chosen.
    pub fn learn(&self, span: &Device) {
        let Some(operation) = span.submitted else { return };
        let (weight, ns) = (1.0 + f64::from(span.untimed), span.end.saturating_sub(span.start) as f64);
        self.locked(|state| {
            let Some(known) = state.strata.get_mut(&Stratum::new(span.work, operation.subject, span.bytes)) else {
                return;
            };
            // A kernel's first launch may load it too.
            if known.times > 0 {
                known.sums.iter_mut().zip([1.0, ns, ns * ns]).for_each(|(sum, more)| *sum += weight * more);
            }
            known.times = known.times.saturating_add(1);
        });
    }

    /// Its handle now belongs to another kernel or graph.
    pub fn forget(&self, stratum: Stratum) {
        self.locked(|state| (state.strata.remove(&stratum), self.publish(&stratum, 1)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ops::Range;
    use ur_abi::Work;
    use ur_trace::format::spans::Operation;

    /// The kernels take turns, each launch follows the one before at once, and there is a review every 40 ms. Returns
    /// the samples, and their weighted mean over the true mean.
    fn run(sampler: &Sampler, kernels: Range<u64>, launches: u64, length: impl Fn(u64) -> u64) -> (Vec<Device>, f64) {
        let (mut spans, mut learnt, mut now) = (Vec::new(), 0, sampler.state.lock().unwrap().credited_ns.unwrap_or(0));
        for (at, subject) in (0..launches).zip(kernels.cycle()) {
            let (start, end) = (now, now + length(at));
            if let Some(untimed) = sampler.choose(Stratum::new(Work::Kernel, subject, 0), now, || now) {
                let submitted = Some(Operation { subject, ..Operation::default() });
                spans.push(Device { start, end, work: Work::Kernel, submitted, untimed, ..Device::default() });
            }
            if start / 40_000_000 < end / 40_000_000 {
                spans[std::mem::replace(&mut learnt, spans.len())..].iter().for_each(|span| sampler.learn(span));
                sampler.review(end);
            }
            now = end;
        }
        let sum = |of: fn(&Device) -> u64| {
            spans.iter().map(|span| u64::from(1 + span.untimed) * of(span)).sum::<u64>() as f64
        };
        let truth = (0..launches).map(length).sum::<u64>() as f64 / launches as f64;
        let ratio = sum(|span| span.end - span.start) / sum(|_| 1) / truth;
        (spans, ratio)
    }

    #[test]
    fn short_kernels_are_seldom_timed_and_rare_ones_always() {
        let sampler = Sampler::new();
        let timed = |kernel, launches| run(&sampler, kernel..kernel + 1, launches, |_| 3000).0.len();
        assert!((1000..2000).contains(&timed(1, 1_000_000)));
        assert_eq!(timed(2, 3), 3);
        sampler.forget(Stratum::new(Work::Kernel, 1, 0));
        assert_eq!(timed(1, 3), 3);
    }

    #[test]
    fn the_budget_holds_from_the_start_with_any_number_of_kernels() {
        for (kernels, launches) in
            [1, 100, 1000].into_iter().flat_map(|kernels| [(kernels, 10_000), (kernels, 400_000)])
        {
            let (spans, ratio) = run(&Sampler::new(), 0..kernels, launches, |_| 25_000);
            let subjects: rustc_hash::FxHashSet<_> = spans.iter().map(|span| span.submitted.unwrap().subject).collect();
            assert_eq!((subjects.len() as u64, ratio), (kernels, 1.0));
            for (count, span) in spans.iter().enumerate() {
                let allowed = FIRST_CREDIT + 1.3 * kernels as f64 + span.start as f64 / CREDIT_NS;
                assert!(count as f64 <= allowed, "{count} samples of {kernels} kernels after {} ns", span.start);
            }
            assert!(spans.len() as u64 > kernels + launches / 800, "{} of {kernels} kernels", spans.len());
        }
    }

    #[test]
    fn no_period_fools_it() {
        for period in [2, 3, 16, 32, 64] {
            let length = |at| if at % period == 1 { 900_000 } else { 100_000 };
            let (spans, ratio) = run(&Sampler::new(), 1..2, 200_000, length);
            assert!(spans.len() < 60_000 && (ratio - 1.0).abs() < 0.03, "{ratio} for a period of {period}");
        }
    }
}
