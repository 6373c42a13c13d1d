//! Reads a process's [`spans`](crate::format::spans), and puts them in order and on the recording's clock.

use crate::format::ops::{self, blob};
use crate::format::spans::{self, Origin, Span};
use crate::format::{extent::Header, notes::Source};
use crate::names::KernelName;
use crate::recording::{Chunk, Noted, Process, Recording};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use ur_abi::{Space, Work};

/// Device and host clocks agree to within this. A span that starts earlier than its call by more is not believed.
const SKEW_NS: u64 = 1_000_000;
/// No run is longer.
const A_YEAR_NS: u64 = 365 * 86_400 * 1_000_000_000;

/// A span, with its times in the recording.
pub struct Placed {
    pub span: Span,
    pub start: u64,
    pub end: u64,
    /// Why its times cannot be right. It then has no length, and counts in no total.
    pub suspect: Option<&'static str>,
}

fn place(span: Span, process: &Process, run_end: Option<u64>) -> Placed {
    let (raw_end, origin) = match &span {
        Span::Device(device) => (device.end, device.submitted.map(|it| it.origin)),
        Span::Driver(driver) => (driver.end, driver.inside),
        Span::Sycl(sycl) => (sycl.end, None),
        Span::Edge(edge) => (edge.to.ns, None),
        Span::WaitBegin(wait) => (wait.start, None),
        Span::Range(range) => {
            let [start, end] = [range.start, range.end.unwrap_or(range.start)].map(|ticks| process.clock.at(ticks));
            return Placed { span, start, end: end.max(start), suspect: None };
        }
    };
    let (start, duration) = (process.clock.at_ns(span.start()), raw_end.wrapping_sub(span.start()));
    // Just after its call, so that the call comes first in the timeline.
    let earliest = origin.map_or(0, |origin| process.clock.at(origin.ticks).saturating_add(1));
    let limit = run_end.unwrap_or(A_YEAR_NS).saturating_add(SKEW_NS);
    let suspect = match () {
        _ if raw_end < span.start() => Some("it ends before it starts"),
        _ if duration == 0 && matches!(&span, Span::Device(it) if !it.work.may_be_empty()) => Some("it took no time"),
        _ if duration > limit => Some("it is longer than the run"),
        _ if start.saturating_add(duration) > limit => Some("it ends after the run"),
        _ if start.saturating_add(SKEW_NS) < earliest => Some("it starts before its call"),
        _ => None,
    };
    let start = if start > limit { earliest } else { start.max(earliest) };
    Placed { span, start, end: start.saturating_add(if suspect.is_some() { 0 } else { duration }), suspect }
}

pub(super) struct SpanReader<'a> {
    recording: &'a Recording,
    process: &'a Process,
    /// Latest first, so that the next to load is last.
    unloaded: Vec<&'a Chunk>,
    /// By start, then longest first, then as they came. The beginning of a wait is after its end.
    waiting: BTreeMap<(u64, u64, bool, u64), Placed>,
    count: u64,
    /// The extent, and the byte in it, at which to start.
    from: (u64, usize),
}

impl<'a> SpanReader<'a> {
    pub fn new(recording: &'a Recording, process: &'a Process, from: (u64, usize)) -> Self {
        let mut unloaded: Vec<_> =
            process.spans.iter().filter(|it| (it.header.number, it.header.used()) > from).collect();
        unloaded.sort_by_key(|chunk| std::cmp::Reverse(chunk.header.earliest));
        Self { recording, process, unloaded, waiting: BTreeMap::new(), count: 0, from }
    }

    fn next_chunk(&self) -> Option<u64> {
        Some(self.process.clock.at_ns(self.unloaded.last()?.header.earliest))
    }

    /// Nothing that is still to come starts before this.
    pub fn earliest(&self) -> Option<u64> {
        self.waiting.keys().next().map(|key| key.0).into_iter().chain(self.next_chunk()).min()
    }

    /// The next span, if it starts by `until`.
    pub fn next(&mut self, until: u64) -> Option<Placed> {
        while self.earliest()? <= until {
            if self.earliest() != self.next_chunk() {
                return Some(self.waiting.pop_first()?.1);
            }
            let chunk = self.unloaded.pop()?;
            self.load(chunk);
        }
        None
    }

    fn load(&mut self, chunk: &Chunk) {
        let mut ops = Vec::new();
        chunk.load(&self.process.folder, &mut ops, &self.recording.damage);
        self.recording.progress.fetch_add(chunk.header.used() as u64, Relaxed);
        let read = if chunk.header.number == self.from.0 { self.from.1.saturating_sub(Header::SIZE) } else { 0 };
        let (mut rest, run_end) = (ops.get(read..).unwrap_or_default(), self.process.end_ns);
        while !rest.is_empty() {
            let blob = rest.split_first_chunk::<6>().and_then(|(&[a, b, len @ ..], rest)| {
                let op = Some(u16::from_le_bytes([a, b])).filter(|op| op & ops::KIND == ops::BLOB)?;
                Some((op & ops::OPERAND, rest.split_at_checked(u32::from_le_bytes(len) as usize)?))
            });
            let Some((kind, (bytes, after))) = blob else {
                let what = format!(
                    "extent {} of the spans is damaged from its byte {}",
                    chunk.header.number,
                    ops.len() - rest.len()
                );
                return self.recording.damage.add(&chunk.path(&self.process.folder), what);
            };
            if let Some(span) = Span::decode(bytes).filter(|_| kind == blob::SPAN) {
                let placed = place(span, self.process, run_end);
                self.count += 1;
                let is_beginning = matches!(placed.span, Span::WaitBegin(_));
                self.waiting.insert((placed.start, !placed.end, is_beginning, self.count), placed);
            }
            rest = after;
        }
    }
}

/// A span of one kind, and what the rest of the recording says about it.
pub struct SpanView<'a, T> {
    pub span: &'a T,
    pub start: u64,
    pub end: u64,
    pub suspect: Option<&'static str>,
    pub process: &'a Process,
    pub process_index: usize,
    /// Whether the call or node that it came from is in the same timeline.
    pub call_is_shown: bool,
    /// Of the call that it came from, or for a range, of its start.
    pub scope: super::Scope<'a>,
}

pub type DeviceView<'a> = SpanView<'a, spans::Device>;
pub type DriverView<'a> = SpanView<'a, spans::Driver>;
pub type SyclView<'a> = SpanView<'a, spans::Sycl>;
pub type RangeView<'a> = SpanView<'a, spans::Range>;
pub type EdgeView<'a> = SpanView<'a, spans::Edge>;

impl Process {
    /// The id of a call, if it was recorded.
    pub fn call_id(&self, origin: &Origin) -> Option<u64> {
        let thread = self.thread(origin.thread).filter(|_| origin.call > 0)?;
        Some(thread.first_id + origin.call % crate::recording::CALLS_PER_THREAD)
    }

    /// The kernel or graph that an operation runs.
    pub fn subject(&self, operation: &spans::Operation) -> Option<&Noted> {
        self.noted(operation.subject, self.clock.at(operation.origin.ticks))
    }
}

impl<'a> DeviceView<'a> {
    pub fn call(&self) -> Option<u64> {
        self.process.call_id(&self.span.submitted?.origin)
    }

    pub fn appended_by(&self) -> Option<u64> {
        self.process.call_id(&self.span.appended?.origin)
    }

    /// When its call began.
    pub fn submitted_ns(&self) -> Option<u64> {
        Some(self.process.clock.at(self.span.submitted?.origin.ticks))
    }

    /// Of its append, for a node of a graph that has one.
    pub fn source(&self) -> Option<&'a Source> {
        [self.span.appended, self.span.submitted].into_iter().find_map(|it| self.process.source(it?.origin.source))
    }

    pub fn queue(&self) -> Option<&'a Noted> {
        self.process.noted(self.span.submitted?.queue, self.submitted_ns()?)
    }

    pub fn device(&self) -> Option<&'a Noted> {
        self.process.noted(self.queue()?.object.device?, self.submitted_ns()?)
    }

    fn subject(&self) -> Option<&'a Noted> {
        self.process.subject(&self.span.appended.or(self.span.submitted)?)
    }

    pub fn kernel(&self) -> Option<&'a KernelName> {
        let known = || self.subject()?.name();
        self.process
            .names
            .get(&self.span.name)
            .map(|name| name.kernel())
            .or_else(known)
            .filter(|_| self.span.work == Work::Kernel)
    }

    /// Such as `host to device`.
    pub fn direction(&self) -> Option<String> {
        let (from, to) = (self.span.from, self.span.to);
        (self.span.work == Work::Copy && (from, to) != (Space::Unknown, Space::Unknown))
            .then(|| format!("{} to {}", from.name(), to.name()))
    }

    /// Never the name of a UR function.
    pub fn name(&self) -> std::borrow::Cow<'a, str> {
        match (self.kernel(), self.direction(), self.subject()) {
            (Some(kernel), ..) if self.process.release.is_function(&kernel.short) => {
                format!("kernel {}", kernel.short).into()
            }
            (Some(kernel), ..) => kernel.short.as_str().into(),
            (_, Some(direction), _) => format!("copy {direction}").into(),
            (.., Some(graph)) if self.span.work == Work::Graph => format!("graph#{}", graph.object.number).into(),
            _ => self.span.work.name().into(),
        }
    }

    /// What a graph that is one span holds: each node's name, and the call that appended it.
    pub fn nodes(&self) -> Vec<(&'a str, Option<u64>)> {
        let nodes =
            self.subject().filter(|_| self.span.work == Work::Graph).map_or(&[][..], |graph| &graph.object.nodes);
        let name = |node| Some(self.process.subject(node)?.name()?.short.as_str());
        nodes.iter().map(|node| (name(node).unwrap_or(node.work.name()), self.process.call_id(&node.origin))).collect()
    }
}

impl<'a> DriverView<'a> {
    pub fn call(&self) -> Option<u64> {
        self.process.call_id(&self.span.inside?)
    }

    pub fn name(&self) -> &'a str {
        self.process.text(self.span.name)
    }
}

impl<'a> SyclView<'a> {
    pub fn kind(&self) -> &'static str {
        ["node", "task", "wait"][self.span.kind as usize]
    }

    /// Such as `command_group_node`.
    pub fn node_type(&self) -> Option<&'a str> {
        (self.span.name != 0).then(|| self.process.text(self.span.name))
    }

    /// Such as `task command_group_node`.
    pub fn name(&self) -> String {
        self.node_type().map_or(self.kind().into(), |node_type| format!("{} {node_type}", self.kind()))
    }

    pub fn source(&self) -> Option<&'a Source> {
        self.process.source(self.span.source)
    }
}

impl<'a> RangeView<'a> {
    pub fn name(&self) -> &'a str {
        match &self.span.label {
            spans::Label::Range(name) | spans::Label::Mark(name) => name,
            spans::Label::Correlation(_) => "",
        }
    }

    pub fn is_mark(&self) -> bool {
        matches!(self.span.label, spans::Label::Mark(_))
    }

    pub fn kind(&self) -> &'static str {
        if self.is_mark() { "mark" } else { "range" }
    }

    /// `None` if the program never ended it.
    pub fn ended(&self) -> Option<u64> {
        self.span.end.map(|_| self.end)
    }
}

impl EdgeView<'_> {
    /// The thread and time at which its arrow starts, if that is in the timeline and not later than its end.
    pub fn origin(&self) -> Option<(u32, u64)> {
        let from = self.span.from;
        (self.call_is_shown && from.ns < self.span.to.ns).then(|| (from.tid, self.process.clock.at_ns(from.ns)))
    }
}

#[test]
fn impossible_times_are_flagged_and_no_span_starts_before_its_call() {
    let submitted =
        Some(spans::Operation { origin: Origin { ticks: 5_000_000, ..Origin::default() }, ..Default::default() });
    let placed = |start, end| {
        let span = Span::Device(spans::Device { start, end, submitted, ..Default::default() });
        let placed = place(span, &Process::default(), Some(20_000_000));
        (placed.start, placed.end - placed.start, placed.suspect)
    };
    assert_eq!(placed(6_000_000, 6_000_500), (6_000_000, 500, None));
    assert_eq!(placed(4_999_000, 4_999_500), (5_000_001, 500, None));
    assert_eq!(placed(1_000, 1_500), (5_000_001, 0, Some("it starts before its call")));
    assert_eq!(placed(7_000_000, 6_000_000), (7_000_000, 0, Some("it ends before it starts")));
    assert_eq!(placed(7_000_000, 7_000_000), (7_000_000, 0, Some("it took no time")));
    assert_eq!(placed(7_000_000, 1 << 40), (7_000_000, 0, Some("it is longer than the run")));
    assert_eq!(placed(1 << 40, 5 + (1 << 40)), (5_000_001, 0, Some("it ends after the run")));
}
