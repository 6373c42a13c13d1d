//! Each kernel's launches by their size.

use crate::shares::Shares;
use rustc_hash::FxHashMap;
use ur_model::Mark;
use ur_trace::timeline::{CallView, DeviceView, Shape, Shapes};

/// Past this many, new sizes are not told apart.
const MAX_SIZES: usize = 1 << 14;
/// How many work-items run in step: in a GPU's warp, and in a CPU's vector.
pub const WIDTHS: [u64; 2] = [32, 8];

#[derive(Debug, Clone, Copy)]
pub struct Launches {
    pub queue: u64,
    /// The handle of the kernel, and when it was first launched so.
    pub first: (u64, u64),
    /// With `--device sampled`, these two are estimates.
    pub count: u64,
    pub ns: u64,
    pub min_ns: u64,
}

#[derive(Default)]
pub struct Sizes {
    shapes: Shapes,
    /// By the number of the kernel.
    positions: FxHashMap<(u32, Shape), usize>,
    pub all: Vec<(u32, Shape, Launches)>,
    /// By the number of the kernel, the time of the launches whose groups would fill at most half a warp.
    pub in_small_groups: FxHashMap<u32, Shares>,
    latest: usize,
}

impl Sizes {
    #[inline]
    pub fn see(&mut self, call: &CallView) {
        self.shapes.see(call);
    }

    /// For the span of the kernel with this number.
    #[inline]
    pub fn time(&mut self, span: &DeviceView, kernel: u32) -> Option<()> {
        let shape = self.shapes.of(span)?;
        if self.all.get(self.latest).is_none_or(|latest| (latest.0, latest.1) != (kernel, shape)) {
            self.latest = self.positions.get(&(kernel, shape)).copied().or_else(|| self.add(span, kernel, shape))?;
        }
        let (launches, weight) = (&mut self.all[self.latest].2, span.weight().unwrap_or(1));
        (launches.count, launches.min_ns) = (launches.count + weight, launches.min_ns.min(span.end - span.start));
        launches.ns = launches.ns.saturating_add((span.end - span.start).saturating_mul(weight));
        if shape.group().is_some_and(|group| group <= WIDTHS[0] / 2) {
            let launch = Mark { id: span.call().unwrap_or(0), origin: span.origin().unwrap_or(0), ..Mark::default() };
            self.in_small_groups.entry(kernel).or_default().add(launch, (span.end - span.start).saturating_mul(weight));
        }
        Some(())
    }

    /// By the number of a kernel, the time of its average launch.
    pub fn averages(&self) -> FxHashMap<u32, u64> {
        let mut totals = FxHashMap::<_, (u64, u64)>::default();
        for (kernel, _, launches) in &self.all {
            let (ns, count) = totals.entry(*kernel).or_default();
            (*ns, *count) = (ns.saturating_add(launches.ns), *count + launches.count);
        }
        totals.into_iter().map(|(kernel, (ns, count))| (kernel, ns / count.max(1))).collect()
    }

    fn add(&mut self, span: &DeviceView, kernel: u32, shape: Shape) -> Option<usize> {
        let launch = span.span.appended.or(span.span.submitted).filter(|_| self.all.len() < MAX_SIZES)?;
        let first = (launch.subject, span.process.clock.at(launch.origin.ticks));
        self.positions.insert((kernel, shape), self.all.len());
        self.all.push((
            kernel,
            shape,
            Launches { queue: span.span.submitted?.queue, first, count: 0, ns: 0, min_ns: u64::MAX },
        ));
        Some(self.all.len() - 1)
    }
}
