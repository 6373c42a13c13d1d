//! Adds up one process's events.

use super::course::Course;
use super::device_tally::DeviceTally;
use super::failures::Failures;
use super::groups::{By, Groups};
use super::stuck::Stuck;
use super::times::Times;
use crate::traffic::{Samples, Weighed};
use crate::unfinished::{self, Launch};
use crate::{advice::Advisor, breakdown::Sweep};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::{collections::BTreeMap, convert::Infallible};
use ur_abi::Space;
use ur_model::Kernels;
use ur_trace::recording::Process;
use ur_trace::timeline::{CallView, Leftovers};
use ur_trace::{Event, Timeline};

#[derive(Debug, Clone, Serialize)]
pub struct InFlight {
    pub call: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    pub start_ns: u64,
    /// As `print` shows it.
    pub text: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct MemoryUse {
    pub allocations: u64,
    pub peak_bytes: u64,
    pub final_bytes: u64,
}

pub struct Tally<'a> {
    pub process: &'a Process,
    /// By back end, with none first, then by function.
    pub api: Vec<Vec<Times>>,
    /// By back end, with none first. Calls inside other calls do not count again.
    pub api_ns: Vec<u64>,
    pub failures: Failures,
    pub in_flight: Vec<InFlight>,
    pub last_ns: u64,
    pub device: DeviceTally<'a>,
    pub driver: FxHashMap<&'a str, Times>,
    pub memory: BTreeMap<Space, MemoryUse>,
    pub groups: Groups,
    pub sweep: Sweep<'a>,
    pub advisor: Advisor<'a>,
    pub course: Course,
    samples: Samples<'a>,
    /// Once it has finished.
    pub weighed: Vec<Weighed>,
    /// The oldest, and how many there are.
    pub unfinished: (Vec<Launch>, u64),
    pub(super) stuck: Stuck,
    /// By thread, the end of the last call counted in `api_ns`. The latest thread's is in `last_outer`.
    outer_ends: FxHashMap<u32, u64>,
    last_outer: (u32, u64),
}

/// More are counted, but not listed.
const MAX_IN_FLIGHT: usize = 1000;

impl<'a> Tally<'a> {
    /// `timeline` is of one process.
    pub fn of(timeline: &Timeline<'a>, by: Option<By>) -> Self {
        let (_, process) = timeline.processes().next().expect("it has one");
        let read = || {
            let mut tally = Self::new(timeline, by);
            let Ok(outcome) = timeline.for_each(
                #[inline(always)]
                |event| {
                    tally.see(event);
                    Ok::<_, Infallible>(())
                },
            );
            (tally, outcome)
        };
        let ((mut tally, outcome), code) = rayon::join(read, || Kernels::of(process));
        tally.finish(timeline, outcome, &code);
        tally
    }

    /// To be given the events of `timeline`, which is of one process.
    pub fn new(timeline: &Timeline<'a>, by: Option<By>) -> Self {
        let (_, process) = timeline.processes().next().expect("it has one");
        let (backends, filter) = (process.backends.len() + 1, timeline.filter());
        Self {
            process,
            api: vec![vec![Times::default(); process.release.roles.len()]; backends],
            api_ns: vec![0; backends],
            failures: Failures::default(),
            in_flight: Vec::new(),
            last_ns: 0,
            device: DeviceTally::new(process),
            driver: FxHashMap::default(),
            memory: BTreeMap::new(),
            groups: Groups::new(by),
            sweep: Sweep::new(timeline, process),
            advisor: Advisor::new(process, filter.names.keeps_all() && filter.from_ns == 0 && !filter.failed),
            course: Course::new(),
            samples: Samples::new(process),
            weighed: Vec::new(),
            unfinished: Default::default(),
            stuck: Stuck::default(),
            outer_ends: FxHashMap::default(),
            last_outer: (0, 0),
        }
    }

    #[inline(always)]
    pub fn see(&mut self, event: Event) {
        match event {
            Event::Call(call) => self.call(&call),
            other => self.other(other),
        }
    }

    /// Once it has seen every event.
    pub fn finish(&mut self, timeline: &Timeline<'a>, outcome: Leftovers, code: &Kernels) {
        let process = self.process;
        self.weighed = Weighed::all(process, &self.samples, code);
        self.device.settle(outcome.unmeasured);
        let ended = if process.is_live { Some(timeline.recording().now_ns()) } else { process.end_ns };
        self.sweep.finish(timeline, ended.unwrap_or(0).max(self.last_ns).max(self.device.last_ns));
        self.groups.settle(process, &self.device.strata);
        self.stuck.settle(timeline, process);
        if process.exit.is_none() || self.failures.has_fault || !process.failed_syncs.is_empty() {
            self.unfinished = unfinished::launches(timeline);
        }
    }

    fn other(&mut self, event: Event) {
        match event {
            Event::Device(span) => {
                if let Some(subject) = self.device.add(&span) {
                    self.sweep.span(&span, subject, None);
                    self.advisor.span(&span, subject);
                    if span.weight().is_none() && span.occupies_device() {
                        self.course.span(&span);
                    }
                }
                self.groups.device(&span);
            }
            Event::Range(range) => self.groups.range(&range),
            Event::Driver(call) => {
                let times = self.driver.entry(self.process.text(call.span.name)).or_default();
                times.add(Some(call.end - call.start), call.span.result != 0);
            }
            Event::Memory(now) => {
                self.course.memory(&now);
                let memory = self.memory.entry(now.space).or_default();
                memory.allocations += u64::from(now.allocated);
                (memory.peak_bytes, memory.final_bytes) = (memory.peak_bytes.max(now.bytes), now.bytes);
            }
            Event::Sycl(sycl) => self.stuck.sycl(&sycl),
            Event::OpenWait(wait) => self.stuck.wait(&wait),
            Event::Call(_) | Event::Edge(_) | Event::Block(_) | Event::Touch(_) | Event::Named(_) => {}
        }
    }

    #[inline(always)]
    fn call(&mut self, call: &CallView) {
        let backend = call.backend().map_or(0, |backend| backend + 1);
        let times = &mut self.api[backend][call.function];
        match (call.duration(), call.result) {
            (Some(ns), Some(0)) if times.timed > 0 => times.add_success(ns),
            _ => self.first_or_rare(backend, call),
        }
        self.last_ns = self.last_ns.max(call.end.unwrap_or(call.start));
        if call.tid != self.last_outer.0 {
            self.outer_ends.insert(self.last_outer.0, self.last_outer.1);
            self.last_outer = (call.tid, self.outer_ends.get(&call.tid).copied().unwrap_or(0));
        }
        if let Some((end, ns)) = call.end.zip(call.duration()).filter(|_| call.start >= self.last_outer.1) {
            self.api_ns[backend] = self.api_ns[backend].saturating_add(ns);
            self.last_outer.1 = end;
            self.groups.call(call, ns);
        }
        if self.process.runtime.sampled && self.process.release.roles[call.function].launches {
            self.device.strata.launch(call);
            self.groups.launch(call);
        }
        let own = self.sweep.call(call);
        self.advisor.call(call, own);
        self.samples.see(call);
        self.failures.see(call);
    }

    #[cold]
    fn first_or_rare(&mut self, backend: usize, call: &CallView) {
        self.api[backend][call.function].add(call.duration(), call.failed());
        if call.failed() {
            self.stuck.failure(call);
        }
        if call.result.is_none() && self.in_flight.len() < MAX_IN_FLIGHT {
            self.in_flight.push(InFlight::of(call));
        }
    }
}

impl InFlight {
    fn of(call: &CallView) -> Self {
        let (start, text) = (&call.process.start, ur_trace::args::text::call(call));
        Self {
            call: call.id,
            rank: start.rank,
            pid: start.pid,
            tid: call.tid,
            name: call.name().into(),
            start_ns: call.start,
            text,
        }
    }
}
