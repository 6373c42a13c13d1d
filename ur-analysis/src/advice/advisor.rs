//! Weighs what one process did, and turns it into advice.

use super::AdviceKind;
use super::builds::Builds;
use super::copies::{Copies, HostMemory, Stretch};
use super::inside;
use super::launches::Loops;
use super::migrations::Migrations;
use super::paging::Paging;
use super::patterns::Patterns;
use super::sizes::{Sizes, WIDTHS};
use crate::breakdown::{Own, Part, Parts};
use crate::shares::{Line, Shares};
use crate::traffic::Weighed;
use crate::{count, rules::Rule};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use ur_abi::{Function, Work};
use ur_model::Mark;
use ur_trace::export::text::{duration, size};
use ur_trace::timeline::{CallView, DeviceView};
use ur_trace::{args::Leaf, format::notes::Source, recording::Process};

const LEAST_TRIPS: u64 = 10;
/// To pin memory costs as much as a few copies of it, and smaller copies gain nothing.
const LEAST_COPIES: u64 = 5;
const LEAST_PINNED: u64 = 64 << 10;
/// Where the run has no pinned copy to go by, the share of a GPU's pageable copy that pinning saves.
const PINNING_SAVES: f64 = 0.6;
/// A smaller launch cannot fill a device anyway.
const LEAST_ITEMS: u64 = 1 << 14;
/// On a CPU, a work-group that takes longer has so much to do that its size may not matter.
const SHORT_GROUP_NS: u64 = 50;
/// Kernels with the same fault.
const MOST_APART: usize = 3;
/// The share of a build that a cache or a binary saves.
const CACHE_SAVES: f64 = 0.9;

#[derive(Debug, Clone, Serialize)]
pub struct Advice {
    pub rule: AdviceKind,
    pub gain_ns: u64,
    /// What is slow, and then what to do.
    pub message: String,
    /// The line with the largest share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Where several lines have a share, all of them, largest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Line>,
    /// What makes the calls for itself, such as `sycl::reduction` or `dpnp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made_by: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The first call in question from that line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
}

impl Advice {
    /// Advice that is on no call.
    pub(crate) fn of_run(rule: AdviceKind, gain_ns: u64, message: String) -> Self {
        Self {
            rule,
            gain_ns,
            message,
            source: None,
            lines: Vec::new(),
            made_by: None,
            kernel: None,
            call: None,
            rank: None,
        }
    }

    /// Of all processes, with the highest gain first. A gain under 2% of the run, or under 2 ms, is none.
    pub(crate) fn ranked(all: impl Iterator<Item = Self>, run_ns: u64) -> Vec<Self> {
        let mut all: Vec<_> = all.filter(|advice| advice.gain_ns >= (run_ns / 50).max(2_000_000)).collect();
        all.sort_by_key(|advice| Reverse(advice.gain_ns));
        let mut first_rank = FxHashMap::default();
        all.retain(|advice| {
            *first_rank.entry((advice.rule, advice.source.clone(), advice.kernel.clone())).or_insert(advice.rank)
                == advice.rank
        });
        all
    }
}

pub struct Advisor<'a> {
    process: &'a Process,
    /// By function: whether any rule looks at it.
    is_watched: Vec<bool>,
    patterns: Patterns,
    pub builds: Builds,
    pub copies: Copies,
    pub sizes: Sizes,
    migrations: Migrations<'a>,
    paging: Paging,
    loops: Loops,
    /// By device, as the program's own queries tell it.
    is_gpu: FxHashMap<u64, bool>,
    /// Of all spans.
    device_ns: u64,
}

fn asks_of_device(function: &Function) -> bool {
    function.question().is_some()
        && function.subject().and_then(|param| param.ty.handle()).is_some_and(|kind| kind.name == "device")
}

impl<'a> Advisor<'a> {
    /// `has_all_calls` says that the reader's filter keeps them.
    pub fn new(process: &'a Process, has_all_calls: bool) -> Self {
        let is_watched = process.release.schema.functions.iter().zip(&process.release.roles).map(|(function, role)| {
            let effects = &function.effects;
            let is_memory = role.memory.is_some() || effects.allocates.is_some() || effects.frees.is_some();
            let is_code = effects.action.is_some_and(|action| action != ur_abi::Action::SetArgument);
            is_memory || is_code || effects.submits.is_some() || effects.waits.is_some() || asks_of_device(function)
        });
        let ((patterns, builds, sizes, migrations, is_gpu, device_ns), copies) =
            (Default::default(), Copies::new(process, has_all_calls));
        Self {
            process,
            is_watched: is_watched.collect(),
            patterns,
            builds,
            copies,
            sizes,
            migrations,
            paging: Paging::new(process, has_all_calls),
            loops: Loops::new(process),
            is_gpu,
            device_ns,
        }
    }

    #[inline(always)]
    pub fn call(&mut self, call: &CallView, own: Own) {
        if self.is_watched[call.function] && call.result == Some(0) {
            self.watch(call, own);
        }
        if self.paging.is_watching && call.result == Some(0) {
            self.paging.see(call);
        }
    }

    fn watch(&mut self, call: &CallView, own: Own) {
        let (mark, function) = (Mark::new(call, true), call.declaration());
        self.patterns.see(call, mark, own);
        self.builds.see(call);
        self.loops.see(call, mark, own);
        if function.work() == Some(Work::Kernel) {
            return self.sizes.see(call);
        }
        self.copies.see(call, mark);
        if function.is_query() && call.args().asked().is_some_and(|query| query.name == "UR_DEVICE_INFO_TYPE") {
            call.args().visit_outputs(&mut |leaf: Leaf| {
                if let Leaf::Enum(kinds, kind) = leaf {
                    self.is_gpu.insert(
                        call.args().word(0),
                        kinds.constant(kind).is_some_and(|constant| constant.name.ends_with("_GPU")),
                    );
                }
            });
        }
    }

    /// `subject` is the number of its kernel.
    #[inline]
    pub fn span(&mut self, span: &DeviceView, subject: u32) {
        if span.span.migration().is_some() {
            self.migrations.see(self.process, span);
            return;
        }
        self.device_ns =
            self.device_ns.saturating_add((span.end - span.start).saturating_mul(span.weight().unwrap_or(1)));
        if self.paging.is_watching && span.span.work == Work::Kernel {
            self.paging.time(span, subject);
        }
        match span.span.work {
            Work::Kernel => self.sizes.time(span, subject),
            Work::Copy => self.copies.time(span),
            _ => None,
        };
    }

    fn is_on_gpu(&self, queue: u64, at: u64) -> bool {
        let Some(queue) = self.process.noted(queue, at).map(|noted| &noted.object) else { return false };
        let by_backend =
            queue.backend.as_deref().is_some_and(|backend| ["cuda", "hip", "level_zero"].contains(&backend));
        queue.device.and_then(|device| self.is_gpu.get(&device).copied()).unwrap_or(by_backend)
    }

    fn advice(&self, rule: AdviceKind, gain_ns: u64, origin: u32, message: String) -> Advice {
        let (source, rank) = (self.process.source(origin).cloned(), self.process.start.rank);
        Advice { source, rank, ..Advice::of_run(rule, gain_ns, message) }
    }

    fn at(&self, rule: AdviceKind, gain_ns: u64, shares: &Shares, message: String) -> Advice {
        let (first, mut lines) = (shares.largest(self.process).unwrap_or_default(), shares.lines(self.process));
        if lines.len() == 1 {
            lines.clear();
        }
        let call = Some(first.id).filter(|&id| id != 0);
        Advice { call, lines, ..self.advice(rule, gain_ns, first.origin, message) }
    }

    fn trips(stretch: &Stretch) -> Option<u64> {
        Some(stretch.trips.total()).filter(|&trips| trips >= LEAST_TRIPS)
    }

    /// One for each line, or for all that have none.
    fn round_trips(&self) -> impl Iterator<Item = Advice> {
        #[derive(Default)]
        struct Trips {
            shares: Shares,
            most: u64,
            bytes: u64,
            ns: u64,
        }
        let mut lines = BTreeMap::<_, Trips>::new();
        for (&(_, bytes), stretch) in &self.copies.stretches {
            let Some(trips) = Self::trips(stretch) else { continue };
            let source = stretch.trips.largest(self.process).and_then(|first| self.process.source(first.origin));
            let all = lines.entry(source.map(Source::line_key)).or_default();
            all.shares.merge(&stretch.trips);
            (all.most, all.bytes) = (all.most.max(trips), all.bytes.saturating_add(bytes));
            all.ns = stretch.flows.iter().fold(all.ns, |ns, flow| ns.saturating_add(flow.time_of(trips)));
        }
        lines.into_values().map(|Trips { shares, most, bytes, ns }| {
            let what = format!("{} go to the host and back {most} times", size(bytes));
            let message = format!("{what}. Keep the data on the device, and do the host's step in a kernel");
            self.at(AdviceKind::RoundTrip, ns, &shares, message)
        })
    }

    fn pageable_copies(&self) -> Option<Advice> {
        let large = || self.copies.stretches.iter().filter(|((_, bytes), _)| *bytes >= LEAST_PINNED);
        let pinned = || large().filter(|(_, stretch)| stretch.memory == HostMemory::Pinned);
        let ns_a_byte = [0, 1].map(|way| {
            let (ns, bytes) = pinned().fold((0.0, 0.0), |all, ((_, bytes), stretch)| {
                (all.0 + stretch.flows[way].ns as f64, all.1 + stretch.flows[way].timed as f64 * *bytes as f64)
            });
            (bytes > 0.0).then(|| ns / bytes)
        });
        let (mut gain, mut copies, mut shares) = (0.0, 0, Shares::default());
        for ((_, bytes), stretch) in
            large().filter(|(_, stretch)| stretch.memory == HostMemory::Pageable && Self::trips(stretch).is_none())
        {
            let is_repeated = stretch.flows.iter().map(|flow| flow.copies).sum::<u64>() >= LEAST_COPIES;
            if !is_repeated || !self.is_on_gpu(stretch.queue, stretch.first.start) {
                continue;
            }
            for (flow, pinned) in stretch.flows.iter().zip(ns_a_byte) {
                let ns = flow.time_of(flow.copies) as f64;
                gain +=
                    pinned.map_or(ns * PINNING_SAVES, |rate| ns - rate * *bytes as f64 * flow.copies as f64).max(0.0);
                copies += flow.copies;
            }
            shares.merge(&stretch.bytes);
        }
        let message = format!("{copies} copies use pageable host memory. Allocate it once with malloc_host");
        (copies > 0).then(|| self.at(AdviceKind::PageableCopy, gain as u64, &shares, message))
    }

    fn small_groups(&self) -> impl Iterator<Item = Advice> {
        let mut kernels = BTreeMap::<_, Advice>::new();
        for &(number, shape, launches) in &self.sizes.all {
            let ((kernel, at), items) = (launches.first, shape.items());
            let is_gpu = self.is_on_gpu(launches.queue, at);
            let width = WIDTHS[usize::from(!is_gpu)];
            let Some(group) = shape.group().filter(|group| (1..=width / 2).contains(group) && items >= LEAST_ITEMS)
            else {
                continue;
            };
            let name = self.process.noted(kernel, at).and_then(|noted| noted.name());
            let Some(name) =
                name.filter(|_| is_gpu || launches.ns / launches.count.max(1) / (items / group) < SHORT_GROUP_NS)
            else {
                continue;
            };
            let what = format!(
                "{} runs in work-groups of {}, and the device runs {width} in step",
                name.short,
                count(group, "item")
            );
            let Some(shares) = self.sizes.in_small_groups.get(&number) else { continue };
            let new = || self.at(AdviceKind::SmallWorkGroup, 0, shares, format!("{what}. Use groups of 64 or more"));
            let advice = kernels.entry(&name.short).or_insert_with(new);
            advice.kernel = Some(name.short.clone());
            advice.gain_ns = advice.gain_ns.saturating_add(launches.ns / width * (width - group));
        }
        kernels.into_values()
    }

    fn page_migrations(&self) -> impl Iterator<Item = Advice> {
        self.migrations.all.values().filter_map(|migrations| {
            let (kernel, _) = migrations.kernels.iter().max_by_key(|(_, ns)| **ns)?;
            let others = if migrations.kernels.len() > 1 {
                format!(" and {}", count(migrations.kernels.len() as u64 - 1, "other kernel"))
            } else {
                String::new()
            };
            let (way, remedy) = match migrations.bytes {
                _ if migrations.is_first_touch() => (
                    "as the device first touched them",
                    "Prefetch it before the first launch, or allocate it with malloc_device",
                ),
                [_, 0] => (
                    "to come from the host",
                    "Prefetch it before the launch, or allocate it with malloc_device and copy it",
                ),
                _ => (
                    "to come from the host, which takes them back",
                    "Prefetch it before each launch, or keep it on the device with malloc_device",
                ),
            };
            let message = format!(
                "{kernel}{others} waited {} for pages of shared memory {way}. {remedy}",
                duration(migrations.ns)
            );
            let advice =
                self.advice(AdviceKind::PageMigration, self.migrations.gain_ns(migrations), migrations.origin, message);
            Some(Advice { kernel: Some(kernel.clone()), call: migrations.call, ..advice })
        })
    }

    /// Where migrations were not recorded.
    fn signs_of_paging(&self) -> Advice {
        let signs = self.paging.signs(self.process);
        let sign = match signs.fault_ns > signs.first_touch_ns {
            true => format!("the host took {} or more between them", count(signs.faults, "page fault")),
            false => "the first to touch it take as long as its pages would to come".into(),
        };
        let message = format!(
            "kernels seem to wait for pages of shared memory: {sign}. Run with --migrations to see which memory, and how long"
        );
        self.advice(AdviceKind::PageMigration, signs.fault_ns.saturating_add(signs.first_touch_ns), 0, message)
    }

    /// `repeated_ns` has advice of its own.
    fn jit(&self, repeated_ns: u64) -> Advice {
        let (ns, longest) = (self.builds.total_ns.saturating_sub(repeated_ns), self.builds.longest.as_ref());
        let kernel = match longest {
            Some((all, kernel, _)) if *all >= ns => format!(", before {kernel}"),
            Some((ns, kernel, _)) => format!(", {} of it before {kernel}", duration(*ns)),
            None => String::new(),
        };
        let message = format!(
            "kernels are compiled for {} at run time{kernel}. Set SYCL_CACHE_PERSISTENT=1, or compile ahead of time",
            duration(ns)
        );
        let advice =
            self.advice(AdviceKind::Jit, (ns as f64 * CACHE_SAVES) as u64, longest.map_or(0, |build| build.2), message);
        Advice { kernel: longest.map(|build| build.1.clone()), ..advice }
    }

    /// For a kernel whose launches took `ns` in all.
    fn inside(&self, kernel: &Weighed, ns: u64) -> Option<Advice> {
        let inside::Fault { rule, gain_ns, message, line } = inside::worst(kernel, ns)?;
        let line =
            line.map(|line| Source { file: Some(line.file.to_string()), line: Some(line.line), ..Source::default() });
        let advice = self.advice(rule, gain_ns as u64, kernel.origin, message);
        let source = line.or_else(|| kernel.name.source.clone()).or(advice.source.clone());
        Some(Advice { source, kernel: Some(kernel.name.short.clone()), ..advice })
    }

    /// A fault that many kernels have usually comes from one habit or one wrapper, and each alone may gain too little to be shown.
    fn gathered(mut all: Vec<Advice>) -> Vec<Advice> {
        let remedy = |advice: &Advice| advice.message.rsplit_once(". ").map(|(_, remedy)| remedy.to_owned());
        all.sort_by_cached_key(|advice| (remedy(advice), Reverse(advice.gain_ns)));
        let gather = |alike: &[Advice]| match alike[0].message.rsplit_once(". ").filter(|_| alike.len() > MOST_APART) {
            Some((what, remedy)) => {
                let message = format!("{what}, and so it is in {} other kernels. {remedy}", alike.len() - 1);
                vec![Advice { message, gain_ns: alike.iter().map(|advice| advice.gain_ns).sum(), ..alike[0].clone() }]
            }
            None => alike.to_vec(),
        };
        all.chunk_by(|left, right| remedy(left) == remedy(right)).flat_map(gather).collect()
    }

    /// `parts` is the process's breakdown. No gain is more than the time that the program really lost.
    pub fn finish(&self, parts: &Parts, weighed: &[Weighed]) -> Vec<Advice> {
        let (mut all, mut allocations, mut builds, mut repeated_ns) = (Vec::new(), Vec::new(), Vec::new(), 0_u64);
        for pattern in self.patterns.found(self.process) {
            let kind = pattern.rule.advice().expect("a pattern's rule is one on speed");
            let advice = self.at(kind, pattern.spared_ns, &pattern.shares, pattern.message);
            let advice = Advice { made_by: pattern.maker.name(), ..advice };
            match pattern.rule {
                Rule::HotAllocation => allocations.push(advice),
                Rule::RepeatedBuild => {
                    repeated_ns = repeated_ns.saturating_add(pattern.cost_ns);
                    builds.push(advice);
                }
                Rule::WaitPerLaunch => {
                    // With no device times, the device may have been busy throughout the waits.
                    let device_ns = if self.device_ns > 0 { self.device_ns } else { pattern.cost_ns };
                    let gain_ns = advice.gain_ns.saturating_sub(device_ns.max(self.patterns.between_turns_ns));
                    all.push(Advice { gain_ns, ..advice });
                }
                _ => all.push(advice),
            }
        }
        builds.push(self.jit(repeated_ns));
        let transfers = self.round_trips().chain(self.pageable_copies()).chain(self.page_migrations());
        all.extend(sharing(allocations, parts[Part::Allocation]));
        all.extend(sharing(transfers.collect(), parts[Part::Transfer]));
        let averages = self.sizes.averages();
        let inside = weighed
            .iter()
            .filter_map(|kernel| self.inside(kernel, averages.get(&kernel.number)?.saturating_mul(kernel.launches)));
        all.extend(sharing(
            self.small_groups().chain([self.signs_of_paging()]).chain(Self::gathered(inside.collect())).collect(),
            parts[Part::Kernel],
        ));
        let loops = self
            .loops
            .small_launches(|kernel| averages.get(&kernel).copied())
            .into_iter()
            .chain(self.loops.dense_graphs());
        let loops = loops.map(|found| self.at(AdviceKind::ManyLaunches, found.gain_ns, &found.lines, found.message));
        all.extend(sharing(loops.collect(), parts.total() - parts[Part::Tracing] - parts[Part::Kernel]));
        all.extend(sharing(builds, parts[Part::Build]));
        all
    }
}

/// Where the gains of the advice on one part come to more than that part, each gets its share of it.
fn sharing(advice: Vec<Advice>, part_ns: u64) -> impl Iterator<Item = Advice> {
    let claimed = advice.iter().map(|one| u128::from(one.gain_ns)).sum::<u128>().max(part_ns.max(1).into());
    advice
        .into_iter()
        .map(move |one| Advice { gain_ns: (u128::from(one.gain_ns) * u128::from(part_ns) / claimed) as u64, ..one })
}

#[test]
fn advice_on_one_part_shares_its_time() {
    let advice = |gain_ns| Advice::of_run(AdviceKind::Jit, gain_ns, String::new());
    let gains = |part_ns| sharing(vec![advice(600), advice(200)], part_ns).map(|one| one.gain_ns).collect::<Vec<_>>();
    assert_eq!([1000, 100, 0].map(gains), [[600, 200], [75, 25], [0, 0]]);
}
