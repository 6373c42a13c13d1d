//! A span, and what the rest of the recording says about it.

use crate::format::notes::Source;
use crate::format::spans::{self, Origin};
use crate::names::KernelName;
use crate::recording::{Noted, Process};
use ur_abi::{Space, Work};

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

// To derive these two would ask them of `T`.
impl<T> Copy for SpanView<'_, T> {}

impl<T> Clone for SpanView<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

pub type DeviceView<'a> = SpanView<'a, spans::Device>;
pub type DriverView<'a> = SpanView<'a, spans::Driver>;
pub type SyclView<'a> = SpanView<'a, spans::Sycl>;
pub type RangeView<'a> = SpanView<'a, spans::Range>;
pub type BlockView<'a> = SpanView<'a, spans::Block>;
pub type TouchView<'a> = SpanView<'a, crate::format::watch::Touch>;
pub type EdgeView<'a> = SpanView<'a, spans::Edge>;

impl Process {
    /// The id of a call, if it was recorded.
    #[inline]
    pub fn call_id(&self, origin: &Origin) -> Option<u64> {
        let thread = self.thread(origin.thread).filter(|_| origin.call > 0)?;
        Some(thread.first_id + origin.call % crate::recording::CALLS_PER_THREAD)
    }

    /// The kernel or graph that an operation runs.
    #[inline]
    pub fn subject(&self, operation: &spans::Operation) -> Option<&Noted> {
        self.noted(operation.subject, self.clock.at(operation.origin.ticks))
    }
}

impl<'a> DeviceView<'a> {
    #[inline]
    pub fn call(&self) -> Option<u64> {
        self.process.call_id(&self.span.submitted?.origin)
    }

    pub fn appended_by(&self) -> Option<u64> {
        self.process.call_id(&self.span.appended?.origin)
    }

    /// When its call began.
    #[inline]
    pub fn submitted_ns(&self) -> Option<u64> {
        Some(self.process.clock.at(self.span.submitted?.origin.ticks))
    }

    /// The id of its source: that of its append, for a node of a graph that has one, and for a migration that of its
    /// allocation.
    pub fn origin(&self) -> Option<u32> {
        let calls =
            [self.span.appended, self.span.submitted].map(|operation| operation.map(|operation| operation.origin));
        let allocated = self.span.migration().and_then(|migration| migration.allocated);
        calls
            .into_iter()
            .chain([allocated])
            .flatten()
            .map(|origin| origin.source)
            .find(|&id| id != 0 && self.process.source(id).is_some())
    }

    pub fn source(&self) -> Option<&'a Source> {
        self.process.source(self.origin()?)
    }

    /// For a migration: the call that allocated its memory.
    pub fn allocated_by(&self) -> Option<u64> {
        self.process.call_id(&self.span.migration()?.allocated?)
    }

    /// For a migration: the launch that it held up.
    pub fn held_up(&self) -> Option<u64> {
        self.process.call_id(&self.span.migration()?.during?.origin)
    }

    /// Whether a device worked or waited throughout. Between the pages that the host takes back, the host's code runs.
    #[inline]
    pub fn occupies_device(&self) -> bool {
        self.span.migration().is_none_or(|migration| migration.is_prefetch || self.span.to == Space::Device)
    }

    #[inline]
    pub fn queue(&self) -> Option<&'a Noted> {
        self.process.noted(self.span.submitted?.queue, self.submitted_ns()?)
    }

    #[inline]
    pub fn device(&self) -> Option<&'a Noted> {
        match self.span.stream {
            Some(stream) => self.process.noted(*self.process.driver_devices.get(&stream.device)?, self.start),
            None => self.process.noted(self.queue()?.object.device?, self.submitted_ns()?),
        }
    }

    /// Its queue, such as `queue#1`, or the driver's stream for work from outside UR.
    pub fn place(&self) -> Option<String> {
        if self.span.migration().is_some() {
            return Some("page migration".into());
        }
        let stream = || self.span.stream.map(|stream| format!("stream {}", stream.id));
        self.queue().map(|queue| super::ObjectName::from(queue).to_string()).or_else(stream)
    }

    /// With `--device sampled`: how many launches it stands for, with its own.
    pub fn weight(&self) -> Option<u64> {
        (self.process.runtime.sampled).then(|| 1 + u64::from(self.span.untimed))
    }

    /// See [`CallView::stratum`](super::CallView::stratum).
    pub fn stratum(&self) -> Option<spans::Stratum> {
        let operation = self.span.submitted?;
        let number = self.process.subject(&operation).map_or(0, |noted| noted.object.number.into());
        Some(spans::Stratum::new(operation.work, number, self.span.bytes))
    }

    /// Its kernel or graph.
    #[inline]
    pub fn subject(&self) -> Option<&'a Noted> {
        self.process.subject(&self.span.appended.or(self.span.submitted)?)
    }

    /// The label of a graph's replay is not that of its nodes.
    fn labelled(&self) -> Option<(u32, &'a KernelName)> {
        self.subject()?.name_under(self.scope.label.filter(|_| self.span.appended.is_none()))
    }

    /// Tells apart the names that work with one subject has: the id of its own name, or the position of its label.
    #[inline]
    pub fn variant(&self) -> u32 {
        // Far above the id of any name.
        const LABELLED: u32 = 1 << 31;
        let position = self.scope.label.and_then(|_| self.labelled()).map_or(0, |(position, _)| position);
        if position == 0 { self.span.name } else { LABELLED + position }
    }

    pub fn kernel(&self) -> Option<&'a KernelName> {
        let known = || Some(self.labelled()?.1);
        (self.span.work == Work::Kernel)
            .then(|| self.process.names.get(&self.span.name).map(|name| name.kernel()).or_else(known))?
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
            (_, Some(direction), _) if self.span.migration().is_some() => {
                format!("{} {direction}", self.process.text(self.span.name)).into()
            }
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
    #[inline]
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
            spans::Label::Range(name) | spans::Label::Mark(name) | spans::Label::Kernel(name) => name,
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
