//! What slows a kernel from within. docs/rules.md says how each gain is worked out.

use super::AdviceKind;
use crate::traffic::Weighed;
use ur_kernel::{Line, Profile, Site, Target};
use ur_trace::export::text::size;
use ur_trace::format::notes::Hardware;

/// A kernel that moves its bytes at this share of the peak has little to gain, and none can do much better than the second.
const NEAR_PEAK: f64 = 0.6;
const BEST_SHARE: f64 = 0.85;
/// A shorter launch takes about as long whatever it does.
const LEAST_LAUNCH_NS: f64 = 20_000.0;
const LEAST_ITEMS: f64 = 16_384.0;
/// Neighbours that are so far apart share no line of a CPU's cache, and no sector of a GPU's.
const FAR: [i128; 2] = [64, 32];
/// On a GPU, a work-item's own bytes are still in the cache when it comes to them, unless they are more.
const LARGEST_STRUCT: i128 = 64;
/// The shares of a kernel's time that mending each fault saves, if all its work is of that kind.
const STRIDES_COST: f64 = 0.75;
const DIVISION_COSTS: f64 = 0.5;
const DOUBLES_COST: f64 = 0.5;
const MOST_SAVED: f64 = 0.85;
/// What a division and the gathers that it causes take on one thread of a CPU, for each work-item.
const DIVISION_NS: f64 = 4.0;
/// A GPU has so many banks of 4 bytes, and work-items in step. A conflict costs one of its cycles.
const BANKS: i128 = 32;
const CYCLE_NS: f64 = 0.6;
/// So many work-items keep one unit busy: a CPU's thread, and a GPU's multiprocessor.
const TO_FILL: [f64; 2] = [1.0, 256.0];

/// The user cannot change their kernels, or the ranges that the others choose.
const LIBRARIES: [&str; 5] = ["dpctl::", "dpnp::", "oneapi::dpl", "oneapi::mkl", "at::native"];
const RANGE_MAKERS: [&str; 3] = ["Kokkos::", "RAJA::", "detail::reduction"];

pub struct Fault {
    pub rule: AdviceKind,
    pub gain_ns: f64,
    pub message: String,
    pub line: Option<Line>,
}

struct Kernel<'k> {
    weighed: &'k Weighed,
    profile: &'k Profile,
    hardware: Hardware,
    /// Of all its launches.
    ns: f64,
}

fn is_global(site: &&Site) -> bool {
    matches!(site.target, Target::Global(_))
}

fn largest<'s>(sites: impl Iterator<Item = &'s Site>) -> Option<&'s Site> {
    sites.max_by_key(|site| (site.line.is_some(), site.bytes as u64))
}

impl Kernel<'_> {
    fn fault(&self, rule: AdviceKind, gain_ns: f64, line: Option<Line>, message: String) -> Option<Fault> {
        Some(Fault { rule, gain_ns, line, message: message.replacen("{}", &self.weighed.name.short, 1) })
    }

    /// Whether the launch takes the bytes between those of two neighbours, and they do not.
    fn is_strided(&self, site: &Site) -> bool {
        let (Target::Global(Some(pointer)), Some(stride)) = (site.target, site.stride.map(i128::abs)) else {
            return false;
        };
        let line = FAR[usize::from(self.hardware.is_gpu)];
        let is_near = |other: &&Site| other.target == site.target && (other.span[0] - site.span[0]).abs() < stride;
        let own: f64 = self.profile.sites.iter().filter(is_near).map(|other| other.bytes).sum();
        let walks = own >= (stride.min(4 * line) / 2) as f64 && (!self.hardware.is_gpu || stride <= LARGEST_STRUCT);
        stride >= line && !walks && self.weighed.usual.0.dense.contains(&pointer)
    }

    fn strides(&self) -> Option<Fault> {
        let strided = || self.profile.sites.iter().filter(|site| self.is_strided(site));
        let worst = largest(strided()).filter(|_| self.profile.items >= LEAST_ITEMS || self.hardware.is_gpu)?;
        let all: f64 = self.profile.sites.iter().filter(is_global).map(|site| site.bytes).sum();
        let share = (2.0 * strided().map(|site| site.bytes).sum::<f64>() / all).min(1.0);
        let (verb, apart) =
            (if worst.way.writes() { "write" } else { "read" }, size(worst.stride?.unsigned_abs() as u64));
        let remedy =
            "Let the range's last index be the one that goes along the array, or go through a tile of local memory";
        let message = format!("neighbouring work-items of {{}} {verb} bytes that are {apart} apart. {remedy}");
        self.fault(AdviceKind::StridedAccess, self.ns * share * STRIDES_COST, worst.line.clone(), message)
    }

    /// A GPU runs each work-item's division beside the others' loads.
    fn division(&self) -> Option<Fault> {
        let line = self.profile.divided_access.clone().filter(|_| !self.hardware.is_gpu)?;
        let most =
            self.profile.items * self.weighed.launches as f64 * DIVISION_NS / f64::from(self.hardware.units.max(1));
        let message = "{} makes its index with % and /, so the CPU divides for each work-item and cannot load vectors. Use a 2-D range";
        self.fault(AdviceKind::StridedAccess, most.min(self.ns * DIVISION_COSTS), line, message.into())
    }

    fn banks(&self) -> Option<Fault> {
        // How many of the work-items in step come to one bank.
        let ways = |site: &Site| {
            let width = if matches!(site.element, Some("f64" | "i64" | "pointer")) { 8 } else { 4 };
            let words =
                site.stride.filter(|&stride| site.target == Target::Local && stride != 0 && stride % width == 0)?
                    / width;
            Some(((1_i128 << words.trailing_zeros().min(6)).min(BANKS * 4 / width), site.bytes / width as f64))
                .filter(|(ways, _)| *ways >= 4)
        };
        let worst = largest(self.profile.sites.iter().filter(|site| self.hardware.is_gpu && ways(site).is_some()))?;
        let cycles: f64 =
            self.profile.sites.iter().filter_map(ways).map(|(ways, accesses)| (ways - 1) as f64 * accesses).sum();
        let warps = self.profile.items * self.weighed.launches as f64 / BANKS as f64;
        let message = format!(
            "{} neighbouring work-items of {{}} use one bank of local memory, and take turns. Pad each row of the array by one element",
            ways(worst)?.0
        );
        self.fault(
            AdviceKind::BankConflict,
            cycles * warps * CYCLE_NS / f64::from(self.hardware.units.max(1)),
            worst.line.clone(),
            message,
        )
    }

    fn doubles(&self) -> Option<Fault> {
        let has = |element| self.profile.sites.iter().any(|site| site.element == Some(element));
        let ([single, double], bytes) = (self.weighed.flops, self.weighed.bytes[0] + self.weighed.bytes[1]);
        // With less arithmetic than that, memory is the limit.
        (has("f32") && !has("f64") && double >= bytes * if self.hardware.is_gpu { 4.0 } else { 1.0 }).then_some(())?;
        let share = double / (single + double);
        let message = format!(
            "{{}} has only floats for data, but does {:.0}% of its arithmetic in double precision. Write constants as 0.5f, and keep variables float",
            100.0 * share
        );
        self.fault(
            AdviceKind::DoublePrecision,
            self.ns * (2.0 * share).min(1.0) * DOUBLES_COST,
            self.profile.double_line.clone(),
            message,
        )
    }

    fn smallness(&self) -> Option<Fault> {
        let wanted = f64::from(self.hardware.units) * TO_FILL[usize::from(self.hardware.is_gpu)];
        let (items, work) = (self.profile.items, self.weighed.usual.0.bytes.iter().sum::<f64>());
        // A work-item that goes through no array has nothing to share out.
        (2.0 * items <= wanted && work / items >= 4096.0).then_some(())?;
        let message = format!(
            "{{}} has {}, and it takes {wanted} to fill the device. Share each one's loop among many",
            crate::count(items as u64, "work-item")
        );
        self.fault(
            AdviceKind::SmallLaunch,
            self.ns * (1.0 - items / wanted),
            largest(self.profile.sites.iter().filter(is_global))?.line.clone(),
            message,
        )
    }
}

/// The fault with the highest gain, for a kernel whose launches took `ns` in all.
pub fn worst(weighed: &Weighed, ns: u64) -> Option<Fault> {
    let is_in = |libraries: &[&str]| libraries.iter().any(|library| weighed.name.full.contains(library));
    (!is_in(&LIBRARIES)).then_some(())?;
    let kernel =
        Kernel { weighed, profile: weighed.usual.0.profile.as_ref()?, hardware: weighed.hardware?, ns: ns as f64 };
    let least_ns =
        weighed.peak.map_or(0.0, |peak| (weighed.bytes[0] + weighed.bytes[1]) * 1e9 / peak.bytes_per_second as f64);
    (least_ns < NEAR_PEAK * kernel.ns && kernel.ns >= LEAST_LAUNCH_NS * weighed.launches as f64).then_some(())?;
    let faults = [kernel.strides(), kernel.banks(), kernel.doubles()];
    let faults =
        faults.into_iter().chain([kernel.division(), kernel.smallness()].into_iter().filter(|_| !is_in(&RANGE_MAKERS)));
    let worst = faults.flatten().max_by_key(|fault| fault.gain_ns as u64)?;
    Some(Fault { gain_ns: worst.gain_ns.min(kernel.ns * MOST_SAVED).min(kernel.ns - least_ns / BEST_SHARE), ..worst })
}
