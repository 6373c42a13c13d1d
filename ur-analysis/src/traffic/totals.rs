//! Adds up the launches of each kernel.

use super::samples::{Sampled, Samples};
use super::{effort::Effort, peaks::Peak};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use ur_kernel::Launches;
use ur_model::Kernels;
use ur_trace::format::notes::Hardware;
use ur_trace::{names::KernelName, recording::Process};

/// How a count stands to the truth, where it is not exact.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtMost,
    AtLeast,
    About,
}

impl Bound {
    fn of([may_be_less, may_be_more]: [bool; 2]) -> Option<Self> {
        [[None, Some(Self::AtLeast)], [Some(Self::AtMost), Some(Self::About)]][usize::from(may_be_less)]
            [usize::from(may_be_more)]
    }

    /// It goes before the number.
    pub fn sign(bound: Option<Self>) -> &'static str {
        bound.map_or("", |bound| ["≤ ", "≥ ", "≈ "][bound as usize])
    }
}

/// Of all the launches of a kernel.
#[derive(Debug, Clone, Serialize)]
pub struct Traffic {
    pub bytes_read: u64,
    pub bytes_written: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_bound: Option<Bound>,
    pub bytes_per_second: u64,
    pub flops: u64,
    pub double_flops: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flops_bound: Option<Bound>,
    pub flops_per_second: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<Peak>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_percent: Option<f64>,
}

/// One kernel of one process.
pub struct Weighed {
    pub name: KernelName,
    pub number: u32,
    /// The id of the source of its first launch.
    pub origin: u32,
    pub hardware: Option<Hardware>,
    pub peak: Option<Peak>,
    pub launches: u64,
    /// Of all of those.
    pub bytes: [f64; 2],
    pub flops: [f64; 2],
    /// For the bytes and the operations: whether they may be fewer, and whether more.
    doubts: [[bool; 2]; 2],
    /// The launch that does most of the work, with the number of launches that it stands for.
    pub usual: (Effort, f64),
}

fn weigh(process: &Process, sampled: &Sampled, code: &Kernels) -> Option<Weighed> {
    let (kernel, (queue, at, origin)) = (&sampled.kernel.object, sampled.first);
    let (mut launches, mut profiles, mut efforts) =
        (Launches::of(&code.whole(kernel)?.kernel), FxHashMap::default(), Vec::new());
    for sample in sampled.samples.iter().filter(|sample| sample.launches + sample.others > 0.0) {
        let launch = launches.launch(sample.shape, &|word| sample.word(kernel, word)).ok()?;
        let profile = profiles.entry(launch.id).or_insert_with(|| launch.profile()).clone();
        efforts.push((Effort::of(&launch, sample, profile), sample.launches + sample.others));
    }
    let flops = |effort: &Effort| effort.profile.as_ref().map_or([0.0; 2], |profile| profile.flops);
    let total = |of: &dyn Fn(&Effort) -> [f64; 2]| {
        [0, 1].map(|side| efforts.iter().map(|(effort, times)| of(effort)[side] * times).sum::<f64>())
    };
    let any = |holds: &dyn Fn(&Effort) -> bool| efforts.iter().any(|(effort, _)| holds(effort));
    let first = &efforts.first()?.0;
    let is_guess = sampled.samples.iter().any(|sample| sample.others > 0.0)
        && any(&|effort| (effort.bytes, flops(effort)) != (first.bytes, flops(first)));
    let doubts = [
        [any(&|effort| effort.may_be_fewer), any(&|effort| effort.may_be_more)],
        [
            any(&|effort| effort.profile.as_ref().is_some_and(|profile| profile.branches_on_data)),
            any(&|effort| effort.profile.as_ref().is_none_or(|profile| profile.has_open_loop)),
        ],
    ];
    let device =
        process.noted(queue, at).and_then(|queue| process.noted(queue.object.device?, at)).map(|device| &device.object);
    let (bytes, all_flops) = (total(&|effort| effort.bytes), total(&flops));
    let work =
        |(effort, times): &(Effort, f64)| (effort.bytes.iter().chain(&flops(effort)).sum::<f64>() * times) as u64;
    Some(Weighed {
        name: sampled.name.clone(),
        number: kernel.number,
        origin,
        hardware: device.and_then(|device| device.hardware),
        peak: device.and_then(|device| Peak::of(process, device)),
        launches: sampled.launches,
        bytes,
        flops: all_flops,
        doubts: doubts.map(|sides| sides.map(|doubt| doubt || is_guess)),
        usual: efforts.into_iter().max_by_key(work)?,
    })
}

impl Weighed {
    /// Those of a process whose code can be followed.
    pub fn all(process: &Process, samples: &Samples, code: &Kernels) -> Vec<Self> {
        let mut all: Vec<_> = Vec::from_iter(samples.kernels.values())
            .into_par_iter()
            .filter_map(|sampled| weigh(process, sampled, code))
            .collect();
        all.sort_by_key(|weighed| weighed.number);
        all
    }
}

impl Traffic {
    /// For `launches` that took `ns` in all, of the kernels that have one name. `None` if there are no such kernels.
    pub(crate) fn of(kernels: &[&Weighed], launches: u64, ns: u64) -> Option<Self> {
        // Some launches may lack a time, and some times a launch.
        let share = launches as f64
            / Some(kernels.iter().map(|kernel| kernel.launches).sum::<u64>()).filter(|&all| all > 0)? as f64;
        let total = |of: fn(&Weighed) -> f64| kernels.iter().map(|kernel| of(kernel)).sum::<f64>() * share;
        let (read, written) = (total(|kernel| kernel.bytes[0]), total(|kernel| kernel.bytes[1]));
        let (flops, rate) =
            (total(|kernel| kernel.flops[0] + kernel.flops[1]), |all: f64| all * 1e9 / ns.max(1) as f64);
        let [bytes_bound, flops_bound] =
            [0, 1].map(|what| Bound::of([0, 1].map(|side| kernels.iter().any(|kernel| kernel.doubts[what][side]))));
        let peak = kernels[0].peak.filter(|&peak| kernels.iter().all(|kernel| kernel.peak == Some(peak)));
        Some(Self {
            bytes_read: read.round() as u64,
            bytes_written: written.round() as u64,
            bytes_bound,
            bytes_per_second: rate(read + written) as u64,
            flops: flops.round() as u64,
            double_flops: total(|kernel| kernel.flops[1]).round() as u64,
            flops_bound,
            flops_per_second: rate(flops) as u64,
            peak,
            peak_percent: peak.map(|peak| 100.0 * rate(read + written) / peak.bytes_per_second as f64),
        })
    }
}
