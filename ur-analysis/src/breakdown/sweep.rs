//! Follows one process through time, with the calls and the device work that are going on.

use super::host::HostSweep;
use super::idle::{Filler, Idle};
use super::own::{Own, OwnTimes};
use super::part::{Part, Parts};
use rustc_hash::{FxHashMap, FxHashSet};
use std::convert::Infallible;
use ur_abi::Work;
use ur_model::{Frontier, Model, Sight, Task};
use ur_trace::timeline::{CallView, DeviceView};
use ur_trace::{Event, Timeline, recording::Process};

/// A launch, a free or a release that takes this long is held up by the device, if that is busy.
const HELD_UP_NS: u64 = 100_000;
/// Of calls, and of spans, that go on at once.
const MAX_OPEN: usize = 256;
const MAX_TASKS: usize = 1 << 20;
const GAPS: usize = 5;

/// A kernel, a graph or a kind of transfer, with the number of its object and its [variant](DeviceView::variant).
pub type Blamed = (Work, u32, u32);

/// When the time in a function's calls may be that of a device's work.
#[derive(Clone, Copy, PartialEq)]
enum Waits {
    Never,
    IfLong,
    /// A driver may do a transfer in the call, even if it was not told to block.
    IfBusy,
    Always,
}

struct OpenCall {
    function: usize,
    /// A gap has counted it among its calls.
    is_counted: bool,
    end: u64,
    /// Where none of the work that it waits for is running.
    part: Part,
    waits: bool,
    /// The queue that it waits for, or 0.
    queue: u64,
    /// Of our own time in it, what has not been given out yet.
    own_ns: u64,
}

struct OpenSpan {
    end: u64,
    work: Blamed,
    queue: u64,
    task: Option<Task>,
    /// The kernel beside it is only waiting for its pages.
    is_migration: bool,
    waited_ns: u64,
}

/// A stretch between two pieces of work in which no device ran any.
#[derive(Debug, Clone, Copy)]
pub struct Gap {
    pub start: u64,
    pub parts: Parts,
    /// The function that took most of its largest part.
    pub filler: Option<Filler>,
    pub next: Blamed,
    /// The id of that work's source.
    pub origin: u32,
}

pub struct Sweep<'a> {
    process: &'a Process,
    /// By function.
    kinds: Vec<(Part, Waits)>,
    /// That of the time outside all calls.
    outside: Part,
    first_tid: u32,
    /// The other threads that have launched work since they last waited for an event.
    launchers: FxHashSet<u32>,
    now: u64,
    until: u64,
    calls: Vec<OpenCall>,
    spans: Vec<OpenSpan>,
    /// With the model: by the end of a wait, what it waits for.
    awaited: FxHashMap<u64, Frontier>,
    /// The weightiest kind of work that was submitted since the last wait. A wait goes by it where spans are missing.
    pending: Option<Part>,
    idle: Idle,
    pub own: OwnTimes,
    /// Our own time between calls that has not been given out yet.
    owed_ns: u64,
    /// Our own time beside running work, since a queue last had to wait for the host.
    hidden_ns: u64,
    /// By queue, when its latest span ends.
    busy_until: FxHashMap<u64, u64>,
    pub has_all_spans: bool,
    /// A wait may have been given to work that it did not wait for.
    needs_order: bool,
    pub parts: Parts,
    pub blamed: FxHashMap<Blamed, u64>,
    /// Of the host's time, that in which a device was busy.
    pub overlap_ns: u64,
    pub first_call_ns: Option<u64>,
    /// Longest first.
    pub gaps: Vec<Gap>,
    pub host: Option<Box<HostSweep<'a>>>,
    /// When the next change in its samples is.
    next_change_ns: u64,
    /// The part of the window before the process's first call, which is the host's and is not among `parts`.
    before: std::ops::Range<u64>,
    ring_horizon: u64,
}

impl<'a> Sweep<'a> {
    pub fn new(timeline: &Timeline<'a>, process: &'a Process) -> Self {
        let (filter, runtime) = (timeline.filter(), &process.runtime);
        let kinds = process.release.schema.functions.iter().map(|function| {
            let is_memory_or_queue =
                matches!(function.kind_of(function.effects.releases.as_ref()), Some("mem" | "queue" | "context"));
            let waits = match function.work().filter(|_| function.launches()) {
                Some(work) if work.is_transfer() => Waits::IfBusy,
                _ if function.launches() || function.effects.frees.is_some() || is_memory_or_queue => Waits::IfLong,
                _ if function.effects.waits.is_some() => Waits::Always,
                _ => Waits::Never,
            };
            (Part::of_call(function), waits)
        });
        let has_all_calls =
            runtime.only.is_empty() && runtime.skip.is_empty() && filter.names.keeps_all() && !filter.failed;
        let (calls, spans, awaited, pending, idle, needs_order, parts, blamed, overlap_ns, first_call_ns, gaps) =
            Default::default();
        let host = HostSweep::new(timeline.recording(), process).map(Box::new);
        Self {
            next_change_ns: host.as_ref().map_or(u64::MAX, |host| host.next_ns()),
            host,
            before: filter.from_ns..filter.from_ns.max(process.start_ns()),
            ring_horizon: process.ring_horizon(),
            process,
            kinds: kinds.collect(),
            outside: if has_all_calls && process.status.errno == 0 { Part::Host } else { Part::Other },
            first_tid: process.threads.first().map_or(0, |thread| thread.tid),
            launchers: FxHashSet::default(),
            now: filter.from_ns.max(process.start_ns()),
            until: filter.to_ns.unwrap_or(u64::MAX),
            has_all_spans: !process.activity.is_empty() && !runtime.sampled,
            own: OwnTimes::new(process),
            owed_ns: 0,
            hidden_ns: 0,
            busy_until: FxHashMap::default(),
            calls,
            spans,
            awaited,
            pending,
            idle,
            needs_order,
            parts,
            blamed,
            overlap_ns,
            first_call_ns,
            gaps,
        }
    }

    pub fn outside(&self) -> Part {
        self.outside
    }

    /// The position of the weightiest of the spans that this call waits for.
    #[inline]
    fn awaited_by(&self, call: &OpenCall) -> Option<usize> {
        let frontier = self.awaited.get(&call.end);
        let is_awaited = |span: &OpenSpan| frontier.zip(span.task).is_none_or(|(all, task)| all.holds(task));
        let awaited = self.spans.iter().enumerate().filter(|(_, span)| is_awaited(span));
        awaited.max_by_key(|(_, span)| (span.is_migration, Part::of_work(span.work.0))).map(|(at, _)| at)
    }

    /// How much of the next stretch is our own. The threads that are in calls have equal shares of it.
    #[inline(always)]
    fn take_own(&mut self, ns: u64) -> u64 {
        let take = |left: &mut u64| std::mem::replace(left, left.saturating_sub(ns)).min(ns);
        match &mut self.calls[..] {
            [] => take(&mut self.owed_ns),
            [call] => take(&mut call.own_ns),
            calls => {
                let count = calls.len() as u64;
                calls.iter_mut().map(|call| take(&mut call.own_ns) / count).sum()
            }
        }
    }

    /// Gives out a stretch in which nothing begins or ends.
    #[inline(always)]
    fn spend(&mut self, mut ns: u64) {
        let mut best = (self.outside, None);
        for call in &self.calls {
            let span = if call.waits && !self.spans.is_empty() { self.awaited_by(call) } else { None };
            if let Some(span) = span.map(|at| &self.spans[at]) {
                let is_elsewhere = call.queue != 0 && call.queue != span.queue;
                self.needs_order |=
                    self.spans.len() > 1 || span.end > call.end.saturating_add(HELD_UP_NS) || is_elsewhere;
            }
            best = best.max((span.map_or(call.part, |at| Part::of_work(self.spans[at].work.0)), span));
        }
        let own = self.take_own(ns);
        if best.1.is_none() {
            self.parts[Part::Tracing] += own;
            self.hidden_ns += if self.spans.is_empty() { 0 } else { own };
            ns -= own;
        } else {
            // Without our work, the host would only have waited longer.
            self.parts[Part::Tracing] -= self.hidden_ns;
            ns += std::mem::take(&mut self.hidden_ns);
        }
        self.parts[best.0] += ns;
        if self.idle.since.is_some()
            && let Some(call) = self.calls.iter_mut().find(|call| call.part == best.0)
        {
            let calls = u64::from(!std::mem::replace(&mut call.is_counted, true));
            self.idle.add(Filler { function: call.function, part: call.part, calls, ns });
        }
        match best {
            (_, Some(at)) => self.spans[at].waited_ns += ns,
            (Part::Host, _) if !self.spans.is_empty() => self.overlap_ns += ns,
            _ => {}
        }
    }

    #[inline(always)]
    fn advance(&mut self, to: u64) {
        let to = to.min(self.until);
        if self.next_change_ns < to {
            self.follow_samples(to);
        }
        self.advance_plainly(to);
    }

    /// Tells the samples' sweep how much time the host has had by `ns`, which is now or before the first call. Returns
    /// whether the calls of that moment are known.
    fn spend_on_host(&self, host: &mut HostSweep, ns: u64) -> bool {
        let is_seen = ns >= self.ring_horizon && !self.process.is_paused_at(ns) && self.outside == Part::Host;
        let before = ns.clamp(self.before.start, self.before.end) - self.before.start;
        host.spend_until(before.saturating_add(self.parts[Part::Host]), self.overlap_ns, is_seen);
        is_seen
    }

    #[inline(never)]
    fn follow_samples(&mut self, to: u64) {
        let Some(mut host) = self.host.take() else { return };
        while let Some(ns) = Some(host.next_ns()).filter(|&ns| ns < to) {
            self.advance_plainly(ns);
            let is_seen = self.spend_on_host(&mut host, ns);
            host.step(is_seen && self.calls.is_empty());
        }
        (self.next_change_ns, self.host) = (host.next_ns(), Some(host));
    }

    #[inline(always)]
    fn advance_plainly(&mut self, to: u64) {
        while self.now < to {
            let ends = self.calls.iter().map(|call| call.end).chain(self.spans.iter().map(|span| span.end));
            let next = ends.fold(to, u64::min).max(self.now);
            self.spend(next - self.now);
            self.now = next;
            self.calls.retain(|call| call.end > next);
            if self.spans.iter().any(|span| span.end <= next) {
                self.end_spans();
            }
        }
    }

    fn end_spans(&mut self) {
        for span in self.spans.extract_if(.., |span| span.end <= self.now).filter(|span| span.waited_ns > 0) {
            *self.blamed.entry(span.work).or_default() += span.waited_ns;
        }
        if self.spans.is_empty() {
            self.idle.begin(self.now, self.parts);
            self.calls.iter_mut().for_each(|call| call.is_counted = false);
        }
    }

    /// Whether it is a call that a runtime's own thread would make, as it waits for work and cleans up after it. The
    /// program loses no time in that.
    fn is_helping(&mut self, call: &CallView) -> bool {
        let (function, (part, waits)) = (call.declaration(), self.kinds[call.function]);
        if function.launches() {
            self.launchers.insert(call.tid);
        }
        let is_its_own = match waits {
            Waits::Always if function.kind_of(function.effects.waits.as_ref()) == Some("event") => {
                self.launchers.remove(&call.tid)
            }
            Waits::Always => true,
            _ => self.launchers.contains(&call.tid) || function.allocates().is_some() || part >= Part::Startup,
        };
        !is_its_own && self.process.runtime.through_sycl
    }

    /// Returns our own time in it and around it.
    #[inline(always)]
    pub fn call(&mut self, call: &CallView) -> Own {
        self.first_call_ns.get_or_insert(call.start);
        self.advance(call.start);
        let own = self.own.of(call);
        let (end, (mut part, waits)) = (call.end.unwrap_or(u64::MAX), self.kinds[call.function]);
        if call.depth > 0 || self.calls.len() >= MAX_OPEN || (call.tid != self.first_tid && self.is_helping(call)) {
            return own;
        }
        // Beside the call of another thread, our work between calls has no moment to itself.
        if self.calls.is_empty() {
            self.owed_ns = self.owed_ns.saturating_add(own.outside);
        }
        let ns = (end - call.start).saturating_sub(own.inside);
        let mut queue = 0;
        if waits != Waits::Never {
            let (function, is_always) = (call.declaration(), waits == Waits::Always);
            if is_always && function.kind_of(function.effects.waits.as_ref()) == Some("queue") {
                queue = call.args().word(0);
            }
            self.pending = self.pending.max(function.work().filter(|_| function.launches()).map(Part::of_work));
            if is_always || call.args().value(&function.effects.blocking) > Some(0) {
                let submitted = self.pending.take();
                // Work that has not ended has no span, so a wait that has not returned cannot go by spans.
                if !self.has_all_spans || call.end.is_none() {
                    part = submitted.unwrap_or(Part::Other);
                }
            }
        }
        let waits = waits != Waits::Never && (waits != Waits::IfLong || ns > HELD_UP_NS);
        self.calls.push(OpenCall {
            function: call.function,
            is_counted: false,
            end,
            part,
            waits,
            queue,
            own_ns: own.inside,
        });
        own
    }

    /// `subject` is the number of its kernel or graph.
    #[inline]
    pub fn span(&mut self, span: &DeviceView, subject: u32, task: Option<Task>) {
        if !self.has_all_spans || self.spans.len() >= MAX_OPEN || !span.occupies_device() {
            return;
        }
        self.advance(span.start);
        let (timed, launch) = (span.span, span.span.submitted.unwrap_or_default());
        let work = (timed.work, subject, span.variant());
        if self.busy_until.insert(launch.queue, span.end) <= span.submitted_ns() {
            self.hidden_ns = 0;
        }
        if let Some((start, before)) = self.idle.since.take()
            && self.gaps.get(GAPS - 1).is_none_or(|shortest| shortest.parts.total() < self.now - start)
        {
            let at = self.gaps.partition_point(|gap| gap.parts.total() >= self.now - start);
            let parts = self.parts.since(&before);
            let filler = self.idle.largest(parts.largest());
            self.gaps.insert(at, Gap { start, parts, filler, next: work, origin: launch.origin.source });
            self.gaps.truncate(GAPS);
        }
        let is_migration = timed.migration().is_some_and(|migration| migration.during.is_some());
        self.spans.push(OpenSpan { end: span.end, work, queue: launch.queue, task, is_migration, waited_ns: 0 });
    }

    /// Nearly always, the work that runs during a wait is what it waits for. Only where that may not be so is the
    /// process read again, with the model, which is several times slower.
    fn with_order(timeline: &Timeline<'a>, process: &'a Process) -> Self {
        let (mut sweep, mut tasks) = (Self::new(timeline, process), FxHashMap::default());
        let mut model = Model::new(process, timeline.filter());
        let Ok(_) = timeline.for_each(|event| {
            match event {
                Event::Call(call) => {
                    sweep.call(&call);
                    sweep.awaited.retain(|&end, _| end > call.start);
                    if tasks.len() > MAX_TASKS {
                        tasks.clear();
                    }
                    model.see(&call, |_, facts| {
                        tasks.extend(facts.task.map(|task| (call.id, task)));
                        let waited = Some(&facts.waited).filter(|frontier| !frontier.tasks().is_empty());
                        sweep.awaited.extend(waited.map(|frontier| (call.end.unwrap_or(u64::MAX), frontier.clone())));
                    });
                }
                Event::Device(span) if span.suspect.is_none() => {
                    let is_node = span.span.appended.is_some();
                    let task =
                        span.call().and_then(|id| if is_node { tasks.get(&id).copied() } else { tasks.remove(&id) });
                    sweep.span(&span, span.subject().map_or(0, |noted| noted.object.number), task);
                }
                _ => {}
            }
            Ok::<_, Infallible>(())
        });
        sweep
    }

    /// Once all has been read. `end_ns` is when the process ended.
    pub fn finish(&mut self, timeline: &Timeline<'a>, end_ns: u64) {
        let (sight, from) = (Sight::of(self.process), timeline.filter().from_ns);
        if self.needs_order && self.outside == Part::Host && from == 0 {
            *self = Self::with_order(timeline, self.process);
        }
        self.advance(end_ns);
        if let Some(mut host) = self.host.take() {
            self.spend_on_host(&mut host, end_ns.min(self.until));
            host.finish();
            self.host = Some(host);
        }
        self.spans.iter_mut().for_each(|span| span.end = 0);
        self.end_spans();
        // Some of our work is recorded only after the host's time that holds it.
        let is_whole = from == 0 && self.until == u64::MAX;
        let owed =
            self.owed_ns.saturating_add(if is_whole { self.own.of_process() } else { 0 }).min(self.parts[self.outside]);
        self.parts[self.outside] -= owed;
        self.parts[Part::Tracing] += owed;
        // Nobody saw what the program did in a pause, or before the start of its ring.
        let from = from.max(self.process.start_ns());
        let unseen = sight.blind.iter().map(|&(start, end)| end.min(self.now).saturating_sub(start.max(from)));
        let unseen = unseen.fold(0, u64::saturating_add).min(self.parts[Part::Host]);
        self.parts[Part::Host] -= unseen;
        self.parts[Part::Other] += unseen;
        self.gaps.retain(|gap| {
            sight.blind.iter().all(|&(start, end)| end < gap.start || gap.start + gap.parts.total() < start)
        });
    }
}
