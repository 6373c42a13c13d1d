//! Follows a program's objects through its calls, for as long as the recording shows them all.

use super::findings::Findings;
use super::handles::{Handle, Handles};
use super::memory::{Allocation, Memory, check_buffers};
use super::pending::Pending;
use std::collections::BTreeMap;
use ur_abi::Function;
use ur_trace::timeline::CallView;
use ur_trace::{args::KernelArgs, recording::Process, settings::Globs};

/// Which kinds of rule the recording has every call for.
#[derive(Clone, Copy)]
struct Sight {
    memory: bool,
    handles: bool,
    waits: bool,
}

/// What a call returned. It exists from the call's end, since another thread may free the same address until then.
struct Outputs(Vec<(u64, Option<Handle>)>, Option<(u64, Allocation)>);

#[derive(Default)]
struct Known {
    handles: Handles,
    memory: Memory,
    pending: Pending,
    kernels: KernelArgs,
    /// By the end and id of their calls.
    coming: BTreeMap<(u64, u64), Outputs>,
}

pub struct Program {
    sight: Sight,
    known: Known,
    /// The stretches of time in which calls are missing, latest first.
    blind: Vec<(u64, u64)>,
}

impl Program {
    /// With it come the reasons why some rules cannot be applied.
    pub fn new(process: &Process) -> (Self, Vec<&'static str>) {
        let (globs, is_whole) = (Globs::new(&process.runtime.only, &process.runtime.skip), process.status.errno == 0);
        let has_all = |needed: &dyn Fn(&Function) -> bool| {
            is_whole
                && process.release.schema.functions.iter().filter(|it| needed(it)).all(|it| globs.keeps(&[&it.name]))
        };
        let handles = has_all(&|it| !it.is_query() || it.name.contains("NativeHandle"));
        let sight = Sight {
            memory: has_all(&|it| it.frees() || (it.allocates().is_some() && it.name.contains("USM"))),
            handles,
            waits: handles && has_all(&|it| it.name.starts_with("urEventGet") || it.name == "urQueueGetInfo"),
        };
        let mut blind: Vec<_> = process
            .ring_has_turned()
            .then(|| (0, process.ring_horizon()))
            .into_iter()
            .chain(process.pauses())
            .collect();
        blind.sort_by_key(|&stretch| std::cmp::Reverse(stretch));
        let limits = [
            (!sight.memory, "USM is not checked, since allocations or frees are missing"),
            (!sight.handles, "handles and kernel arguments are not checked, since calls are missing"),
            (!sight.waits, "pending work is not checked, since waits may be missing"),
            (!blind.is_empty(), "objects are checked only between pauses, and after the start of the ring"),
            (process.exit.is_none(), "leaks are not checked in a process that has not exited normally"),
        ];
        (Self { sight, known: Known::default(), blind }, limits.into_iter().filter(|it| it.0).map(|it| it.1).collect())
    }

    /// Brings what is known up to this time. Returns whether the recording has all calls then.
    fn advance(&mut self, now: u64) -> bool {
        while let Some(&(_, end)) = self.blind.last().filter(|(start, _)| *start <= now) {
            self.known = Known::default();
            if now <= end {
                return false;
            }
            self.blind.pop();
        }
        let known = &mut self.known;
        while let Some(Outputs(handles, allocation)) =
            known.coming.first_entry().filter(|it| it.key().0 <= now).map(|it| it.remove())
        {
            for (handle, made) in handles {
                made.as_ref().inspect(|_| known.memory.forget_graph(handle));
                known.handles.returned(handle, made);
            }
            allocation.into_iter().for_each(|(address, it)| known.memory.allocated(address, it));
        }
        true
    }

    pub fn see(&mut self, call: &CallView, work: Option<ur_abi::Work>, findings: &mut Findings) {
        if !self.advance(call.start) {
            return;
        }
        let (Self { sight, known, .. }, mark, function) = (self, findings.mark(call), call.declaration());
        let (mut context, mut id) = (None, None);
        if sight.handles {
            context = known.handles.inputs(call, findings);
            known.kernels.observe(call);
        }
        if sight.waits {
            id = known.pending.see(call, mark, &known.handles);
        }
        if function.frees() {
            known.memory.free(call, context, &known.pending, findings);
        } else if let Some(work) = work {
            check_buffers(call, &known.handles, findings);
            known.memory.submit(call, work, (id, &known.pending), context, &known.kernels, findings);
        } else if function.name.starts_with("urCommandBufferUpdate") {
            known.memory.forget_graph(call.args().word(0));
        }
        let Some(end) = call.end.filter(|_| !call.failed()) else { return };
        let handles = if sight.handles { Handles::outputs(call, context, mark) } else { Vec::new() };
        let allocation = Allocation::of(call, context, mark).filter(|_| sight.memory);
        if !handles.is_empty() || allocation.is_some() {
            known.coming.insert((end, call.id), Outputs(handles, allocation));
        }
    }

    pub fn finish(mut self, findings: &mut Findings) {
        if findings.process.exit.is_some() && self.advance(u64::MAX) {
            self.known.memory.leaks(findings);
            self.known.handles.leaks(findings);
        }
    }
}
