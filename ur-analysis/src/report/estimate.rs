//! Totals from `--device sampled`. Every launch is counted. Those that were not timed are taken to be as long as the
//! samples of their stratum, each weighted by how many launches it stands for.

use rustc_hash::FxHashMap;
use ur_trace::format::spans::Stratum;
use ur_trace::timeline::{CallView, DeviceView};

/// With fewer samples than this, their own spread says too little.
const FEW: f64 = 8.0;

/// Weights, and the weighted durations and their squares.
#[derive(Debug, Clone, Copy, Default)]
struct Moments([f64; 3]);

impl Moments {
    fn add(&mut self, weight: f64, ns: f64) {
        self.0.iter_mut().zip([1.0, ns, ns * ns]).for_each(|(sum, more)| *sum += weight * more);
    }

    fn mean(&self) -> f64 {
        self.0[1] / self.0[0]
    }

    /// The weighted sum of the squared distances from `mean`.
    fn scatter(&self, mean: f64) -> f64 {
        (self.0[2] - 2.0 * mean * self.0[1] + mean * mean * self.0[0]).max(0.0)
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Samples {
    plain: Moments,
    /// By how many other launches each stands for.
    weighted: Moments,
    /// By what each adds to the variance of the total.
    doubt: Moments,
}

impl Samples {
    fn add(&mut self, untimed: f64, ns: f64) {
        self.plain.add(1.0, ns);
        self.weighted.add(untimed, ns);
        self.doubt.add(untimed * (untimed + 1.0), ns);
    }

    fn are_enough(&self) -> bool {
        self.weighted.0[0].powi(2) > FEW * self.doubt.0[0]
    }

    /// The total time of so many launches that were not timed, and its variance.
    fn predict(&self, launches: f64) -> (f64, f64) {
        let (count, stood_for) = (self.plain.0[0], self.weighted.0[0]);
        let mean = if stood_for > 0.0 { self.weighted.mean() } else { self.plain.mean() };
        if self.are_enough() {
            let of_mean = self.doubt.scatter(mean) / stood_for.powi(2);
            return (launches * mean, launches.powi(2) * of_mean + launches * self.weighted.scatter(mean) / stood_for);
        }
        let spread = if count > 1.0 { self.plain.scatter(mean) / (count - 1.0) } else { mean * mean };
        let effective = if stood_for > 0.0 { stood_for.powi(2) / self.doubt.0[0] } else { count };
        (launches * mean, spread * (launches.powi(2) / effective + launches))
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Counted {
    launches: u64,
    bytes: u64,
    /// Of those launches.
    own: Samples,
    /// With those whose calls a ring or a filter has left out.
    all: Samples,
    all_bytes: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Estimate {
    pub launches: u64,
    pub timed: u64,
    pub bytes: u64,
    pub total_ns: u64,
    pub variance: f64,
}

/// Two standard errors, so the true total is within this about 19 times in 20.
pub fn error_ns(variance: f64) -> u64 {
    (2.0 * variance.sqrt()).ceil() as u64
}

/// Of a sum or a difference of totals that were sampled apart. `None` stands for a total that is no estimate.
pub fn joint_error(errors: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    errors.into_iter().flatten().map(|ns| ns as f64).reduce(f64::hypot).map(|ns| ns.round() as u64)
}

#[derive(Debug, Clone, Default)]
pub struct Strata(FxHashMap<Stratum, Counted>);

impl Strata {
    pub fn launch(&mut self, call: &CallView) {
        if let Some(stratum) = call.stratum() {
            self.count(stratum, if stratum.work.is_transfer() { call.bytes(call.process) } else { 0 });
        }
    }

    fn count(&mut self, stratum: Stratum, bytes: u64) {
        let counted = self.0.entry(stratum).or_default();
        (counted.launches, counted.bytes) = (counted.launches + 1, counted.bytes.saturating_add(bytes));
    }

    pub fn sample(&mut self, span: &DeviceView) {
        let Some(stratum) = span.stratum() else { return };
        let (counted, untimed) = (self.0.entry(stratum).or_default(), span.span.untimed);
        counted.all.add(untimed.into(), (span.end - span.start) as f64);
        counted.all_bytes = counted.all_bytes.saturating_add(span.span.bytes.saturating_mul(1 + u64::from(untimed)));
        if span.call_is_shown {
            counted.own.add(untimed.into(), (span.end - span.start) as f64);
        }
    }

    /// `wider` has the samples of the whole process. A stratum that has none even there has no estimate, and only its
    /// count of launches. With `counts_unseen`, the weights stand in for a stratum's calls if the timeline had none of them.
    pub fn estimates(
        &self,
        wider: &Self,
        counts_unseen: bool,
    ) -> impl Iterator<Item = (Stratum, Option<Estimate>, u64)> {
        self.0.iter().filter(move |(_, counted)| counted.launches > 0 || counts_unseen).map(
            move |(stratum, counted)| {
                let wide = wider.0.get(stratum).map_or(counted.all, |counted| counted.all);
                let (launches, bytes, own) = match counted.launches {
                    0 => ((counted.all.plain.0[0] + counted.all.weighted.0[0]) as u64, counted.all_bytes, counted.all),
                    launches => (launches, counted.bytes, counted.own),
                };
                let estimate = (wide.plain.0[0] > 0.0).then(|| {
                    let timed = own.plain.0[0] as u64;
                    let rest = launches.saturating_sub(timed) as f64;
                    let (ns, mut variance) = if own.are_enough() { own } else { wide }.predict(rest);
                    if counted.launches == 0 {
                        variance += own.doubt.0[2];
                    }
                    Estimate { launches, timed, bytes, total_ns: (own.plain.0[1] + ns).round() as u64, variance }
                });
                (*stratum, estimate, launches)
            },
        )
    }
}

#[test]
fn the_true_total_is_within_the_error_about_19_times_in_20() {
    let (mut dice, stratum) = (fastrand::Rng::with_seed(16), Stratum::new(ur_abi::Work::Kernel, 1, 0));
    let mut within = 0;
    for _ in 0..200 {
        let (mut strata, mut truth) = (Strata::default(), 0);
        for at in 0..4000 {
            let (ns, stride) = (if at % 16 == 0 { 900_000 } else { dice.u64(90_000..110_000) }, 1 + at / 200);
            strata.count(stratum, 0);
            truth += ns;
            if dice.u32(..stride) == 0 {
                let counted = strata.0.get_mut(&stratum).unwrap();
                counted.own.add((stride - 1).into(), ns as f64);
                counted.all = counted.own;
            }
        }
        let estimate = strata.estimates(&strata, false).next().unwrap().1.unwrap();
        assert_eq!(estimate.launches, 4000);
        within += u32::from(estimate.total_ns.abs_diff(truth) <= error_ns(estimate.variance));
    }
    assert!((180..200).contains(&within), "{within}");
}
