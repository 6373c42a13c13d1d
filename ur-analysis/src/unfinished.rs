//! The launches that are not known to have ended. After a hang or a fault, the cause is among them.

use rustc_hash::FxHashMap;
use serde::Serialize;
use std::convert::Infallible;
use ur_abi::Work;
use ur_model::{Mark, Model, Task};
use ur_trace::args::{KernelArg, KernelArgs};
use ur_trace::format::notes::Source;
use ur_trace::recording::Process;
use ur_trace::timeline::{CallView, DeviceView};
use ur_trace::{Event, Filter, Timeline};

/// Of one process. More are only counted.
const MAX_LISTED: usize = 1000;
/// Of a by-value argument.
const MAX_BYTES: usize = 32;

#[derive(Debug, Clone, Serialize)]
pub struct Launch {
    pub call: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    pub function: String,
    /// Such as `kernel` or `copy`.
    #[serde(rename = "type")]
    pub work: Work,
    /// The kernel's, as text.
    pub arguments: Vec<String>,
    pub queue: String,
    pub start_ns: u64,
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// With `--sync`, the error that the wait for it gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

/// Such as `1 launch and 2 copies`. Of `all`, only these are listed.
pub fn counted(listed: &[Launch], all: u64) -> String {
    if all > listed.len() as u64 {
        return crate::count(all, "submission");
    }
    let noun = |launch: &Launch| match launch.work {
        Work::Fill => "fill",
        work if work.is_transfer() => "copy",
        _ => "launch",
    };
    let counts =
        ["launch", "copy", "fill"].map(|own| (listed.iter().filter(|launch| noun(launch) == own).count() as u64, own));
    Vec::from_iter(counts.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| crate::count(count, noun)))
        .join(" and ")
}

/// Whether no kernel is among them, and the device has reported no fault. A crash is then the host's own.
pub fn are_only_copies(listed: &[Launch], all: u64) -> bool {
    all == listed.len() as u64 && listed.iter().all(|launch| launch.work.is_transfer() && launch.fault.is_none())
}

/// Follows one process's work until it ends.
pub(crate) struct Watch<'a> {
    model: Model<'a>,
    /// By call: its task, and for a graph how many of its nodes have a span.
    open: FxHashMap<u64, (Mark, Task, usize)>,
    /// `open` is cleared of what waits have ended when it grows to this.
    sweep_at: usize,
    /// By call, what the wait of `--sync` gave.
    faults: FxHashMap<u64, u32>,
}

fn faults(process: &Process) -> FxHashMap<u64, u32> {
    process.failed_syncs.iter().filter_map(|(origin, result)| Some((process.call_id(origin)?, *result))).collect()
}

impl<'a> Watch<'a> {
    pub fn new(process: &'a Process, filter: &'a Filter) -> Self {
        let model = Model::new(process, filter);
        Self { model, open: FxHashMap::default(), sweep_at: 1024, faults: faults(process) }
    }

    pub fn call(&mut self, call: &CallView) {
        // A device may find nothing to do for the other kinds, and then gives no record.
        let is_work = call
            .declaration()
            .work()
            .is_some_and(|work| work == Work::Native || !(work == Work::Other || work.may_be_empty()));
        let was_awaited = call.process.runtime.sync && call.end.is_some() && !self.faults.contains_key(&call.id);
        self.model.see(call, |known, facts| {
            if let Some(task) = facts.task.filter(|_| is_work && !was_awaited && facts.mark.is_kept) {
                self.open.insert(call.id, (facts.mark, task, 0));
            }
            if self.open.len() >= self.sweep_at {
                self.open.retain(|id, (_, task, _)| known.order.is_unproved(*task) || self.faults.contains_key(id));
                self.sweep_at = self.sweep_at.max(2 * self.open.len());
            }
        });
    }

    pub fn span(&mut self, span: &DeviceView) -> Option<()> {
        // CUPTI gives a record with no times for work that it did not see end.
        let call = span.call().filter(|_| span.span.end > span.span.start)?;
        let (_, task, nodes) = self.open.get_mut(&call).filter(|_| !self.faults.contains_key(&call))?;
        if span.span.appended.is_some() {
            let graph = span.process.subject(&span.span.submitted?)?;
            *nodes += 1;
            (*nodes >= graph.object.nodes.iter().filter(|node| node.work != Work::Other).count()).then_some(())?;
        }
        self.model.saw_end(*task);
        self.open.remove(&call).map(drop)
    }

    /// Oldest first.
    pub fn finish(self) -> Vec<Mark> {
        let known = self.model.finish();
        let open = self.open.into_values();
        let open = open.filter(|(mark, task, _)| known.order.is_unproved(*task) || self.faults.contains_key(&mark.id));
        let mut marks: Vec<_> = open.map(|(mark, ..)| mark).collect();
        marks.sort_by_key(|mark| (mark.start, mark.id));
        marks
    }
}

fn argument(argument: &KernelArg) -> String {
    match argument {
        KernelArg::Value(bytes) => {
            let shown: String = bytes.iter().take(MAX_BYTES).map(|byte| format!("{byte:02x}")).collect();
            format!("<{shown}{}>", if bytes.len() > MAX_BYTES { "…" } else { "" })
        }
        KernelArg::Pointer(address) => format!("{address:#x}"),
        KernelArg::Buffer(handle) => format!("mem@{handle:#x}"),
        KernelArg::Local(size) => format!("local[{size}]"),
        KernelArg::Other => "?".into(),
    }
}

impl Launch {
    fn of(call: &CallView, kernels: &KernelArgs, fault: Option<u32>) -> Self {
        let (function, start) = (call.declaration(), &call.process.start);
        let queue = function
            .effects
            .queue
            .as_ref()
            .and_then(|param| Some((function.params[param.index].ty.handle()?, param.offset)));
        Self {
            call: call.id,
            kernel: call.kernel().map(|kernel| kernel.short.clone()),
            source: call.source().cloned(),
            function: function.name.clone(),
            work: function.work().unwrap_or_default(),
            arguments: kernels.of(call).map(|(_, value)| argument(value)).collect(),
            queue: queue
                .map(|(kind, at)| call.object(kind, call.args().word(at), false).to_string())
                .unwrap_or_default(),
            start_ns: call.start,
            pid: start.pid,
            rank: start.rank,
            fault: fault.map(|result| call.process.release.result(result).into()),
        }
    }
}

/// The oldest of them, and how many there are. `timeline` is of one process. It is read twice.
pub fn launches(timeline: &Timeline) -> (Vec<Launch>, u64) {
    let (index, process) = timeline.processes().next().expect("it has one");
    let everything = Filter::default();
    let whole = Timeline::new(timeline.recording(), &everything).only(index);
    let mut watch = Watch::new(process, timeline.filter());
    let Ok(_) = whole.for_each(|event| {
        match event {
            Event::Call(call) => watch.call(&call),
            Event::Device(span) => _ = watch.span(&span),
            _ => {}
        }
        Ok::<_, Infallible>(())
    });
    let (marks, faults, mut kernels, mut all) = (watch.finish(), faults(process), KernelArgs::default(), Vec::new());
    let mut wanted: rustc_hash::FxHashSet<_> = marks.iter().take(MAX_LISTED).map(|mark| mark.id).collect();
    // An error only ends the reading early.
    _ = whole.for_each(|event| {
        if let Event::Call(call) = event {
            kernels.observe(&call);
            if wanted.remove(&call.id) {
                all.push(Launch::of(&call, &kernels, faults.get(&call.id).copied()));
            }
        }
        if wanted.is_empty() { Err(()) } else { Ok(()) }
    });
    (all, marks.len() as u64)
}
