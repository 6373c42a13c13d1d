//! The lives of USM allocations, and the bounds of what copies, fills and kernels are given.

use super::findings::{Findings, History, Mark};
use super::handles::{Context, Handles};
use super::pending::Pending;
use super::rules::{Rule, Severity};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use ur_abi::{Space, Work};
use ur_trace::args::{KernelArg, KernelArgs};
use ur_trace::timeline::CallView;

/// Past this many allocations, the freed ones are forgotten.
const MAX_KNOWN: usize = 1 << 19;

#[derive(Debug)]
pub struct Allocation {
    size: u64,
    space: Space,
    context: Option<Context>,
    made: Mark,
    freed: Option<Mark>,
    /// The work that was given it.
    users: Vec<u64>,
}

impl Allocation {
    pub fn of(call: &CallView, context: Option<Context>, made: Mark) -> Option<(u64, Self)> {
        let space = call.declaration().allocates().filter(|&space| space != Space::Buffer)?;
        let mut size = call.bytes(call.process);
        if let Some(height) = call.args().get("height") {
            // Its rows are as long as the pitch that it returned.
            call.args().visit_outputs(&mut |leaf: ur_trace::args::Leaf| {
                if let ur_trace::args::Leaf::Unsigned(pitch) = leaf {
                    size = pitch.saturating_mul(height);
                }
            });
        }
        Some((call.allocation(call.process)?, Self { size, space, context, made, freed: None, users: Vec::new() }))
    }

    fn history(&self) -> History {
        [("allocated", self.made)].into_iter().chain(self.freed.map(|freed| ("freed", freed))).collect()
    }

    fn describe(&self, start: u64) -> String {
        format!("{} of {} memory at {start:#x}", crate::report::text::count(self.size, "byte"), self.space.name())
    }
}

/// An address that a call gives the device.
#[derive(Debug, Clone)]
struct Use {
    what: String,
    address: u64,
    /// `None` for a kernel, which may use any amount.
    len: Option<u64>,
    /// It could be the host's own memory, which may since have been given a freed address.
    may_be_plain: bool,
}

#[derive(Default)]
pub struct Memory {
    /// By address. They never overlap.
    all: BTreeMap<u64, Allocation>,
    inserted: usize,
    /// By command buffer: what its nodes use.
    graphs: FxHashMap<u64, Vec<Use>>,
}

/// The bytes from the first that a copy or fill touches on one side to the last.
fn extent(call: &CallView, side: &str) -> Option<u64> {
    let args = call.args();
    match (args.get("width"), args.get("height"), args.get(&format!("{side}Pitch")).or(args.get("pitch"))) {
        (Some(width), Some(height), Some(pitch)) => {
            Some(height.saturating_sub(1).saturating_mul(pitch).saturating_add(width))
        }
        _ => args.get("size").or(args.get("count")),
    }
}

impl Memory {
    fn before(&self, address: u64) -> Option<(u64, &Allocation)> {
        self.all.range(..=address).next_back().map(|(start, it)| (*start, it))
    }

    fn holding(&self, address: u64) -> Option<(u64, &Allocation)> {
        self.before(address).filter(|(start, it)| address - start < it.size.max(1))
    }

    pub fn allocated(&mut self, start: u64, allocation: Allocation) {
        let first = self.holding(start).map_or(start, |(start, _)| start);
        let reused: Vec<_> = self
            .all
            .range(first..=start.saturating_add(allocation.size.saturating_sub(1)))
            .map(|(at, _)| *at)
            .collect();
        reused.iter().for_each(|at| _ = self.all.remove(at));
        self.all.insert(start, allocation);
        self.inserted += 1;
        if self.inserted.is_multiple_of(MAX_KNOWN) && self.all.len() > MAX_KNOWN {
            self.all.retain(|_, it| it.freed.is_none());
        }
    }

    pub fn free(&mut self, call: &CallView, context: Option<Context>, pending: &Pending, findings: &mut Findings) {
        let (address, at) = (call.args().get("pMem").unwrap_or(0), findings.mark(call));
        let Some((start, it)) = self.holding(address) else { return };
        let mut fault = |rule, message: String, more: Option<(&'static str, Mark)>| {
            findings.fault(rule, Severity::Error, at, || (message, it.history().into_iter().chain(more).collect()));
        };
        match (it.freed, start == address) {
            (Some(_), true) => return fault(Rule::DoubleFree, format!("{} are freed again", it.describe(start)), None),
            (None, false) => {
                return fault(
                    Rule::InvalidFree,
                    format!("the address is {} bytes into {}", address - start, it.describe(start)),
                    None,
                );
            }
            (Some(_), false) => return,
            (None, true) => {}
        }
        if let Some((own, used)) = it.context.zip(context).filter(|(own, used)| own != used) {
            fault(
                Rule::WrongContext,
                format!("{} belong to context#{}, and are freed in context#{}", it.describe(start), own.1, used.1),
                None,
            );
        }
        // An enqueued free waits its turn.
        if let Some(user) =
            it.users.iter().rev().find_map(|&work| pending.get(work)).filter(|_| call.name() == "urUSMFree")
        {
            let message = format!("{} are freed with no wait for work that uses them", it.describe(start));
            fault(Rule::FreeWhilePending, message, Some(("used", user)));
        }
        if !call.failed() {
            self.all.entry(start).and_modify(|it| (it.freed, it.users) = (Some(at), Vec::new()));
        }
    }

    fn uses(&self, call: &CallView, work: Work, kernels: &KernelArgs) -> Vec<Use> {
        let (args, mut uses) = (call.args(), Vec::new());
        let is_live =
            |name| args.get(name).and_then(|address| self.holding(address)).is_some_and(|(_, it)| it.freed.is_none());
        match work {
            Work::Kernel => uses.extend(kernels.of(call).filter_map(|(index, argument)| {
                let &KernelArg::Pointer(address) = argument else { return None };
                Some(Use { what: format!("argument {index}"), address, len: None, may_be_plain: false })
            })),
            Work::Copy | Work::Fill if !call.name().contains("Image") && !call.name().contains("Rect") => {
                for (name, side, other) in
                    [("pDst", "dst", "pSrc"), ("pSrc", "src", "pDst"), ("pMem", "", ""), ("pMemory", "", "")]
                {
                    // A copy nearly always has the device on one side.
                    let may_be_plain = work == Work::Copy && (is_live(other) || args.get(other).is_none());
                    uses.extend(args.get(name).map(|address| Use {
                        what: name.into(),
                        address,
                        len: extent(call, side),
                        may_be_plain,
                    }));
                }
            }
            Work::Graph => uses
                .extend(args.get("hCommandBuffer").and_then(|it| self.graphs.get(&it)).into_iter().flatten().cloned()),
            _ => {}
        }
        uses
    }

    fn check(&self, call: &CallView, used: &Use, context: Option<Context>, findings: &mut Findings) -> Option<()> {
        let (start, it) = self.before(used.address)?;
        let (offset, at) = (used.address - start, findings.mark(call));
        let mut fault = |rule, severity, what: String| {
            let kernel = call.kernel().map(|kernel| format!(" of {}", kernel.short)).unwrap_or_default();
            findings.fault(rule, severity, at, || {
                (format!("{}{kernel} {what} {}", used.what, it.describe(start)), it.history())
            });
        };
        match (it.freed, used.len) {
            (Some(_), _) if offset < it.size => {
                // Only OpenCL's CPU device takes its device memory from the host's heap.
                let is_apart =
                    it.space == Space::Device && call.backend().is_some_and(|at| call.process.backends[at] != "opencl");
                let is_sure = !used.may_be_plain || is_apart || offset == 0;
                fault(
                    Rule::UseAfterFree,
                    if is_sure { Severity::Error } else { Severity::Warning },
                    format!("is {offset} bytes into the freed"),
                );
            }
            (None, Some(len)) if offset < it.size && offset.saturating_add(len) > it.size => {
                fault(Rule::OutOfBounds, Severity::Error, format!("takes {len} bytes at offset {offset} of"));
            }
            // A kernel may be given the end of an allocation. One that is given an address far beyond may be meant for
            // memory that UR did not allocate.
            (None, len)
                if !used.may_be_plain
                    && offset >= it.size + u64::from(len.is_none())
                    && offset - it.size <= it.size.max(4096) =>
            {
                fault(Rule::OutOfBounds, Severity::Error, format!("is {} bytes past the end of", offset - it.size));
            }
            (None, _) if offset < it.size && (it.space != Space::Host || used.len.is_none()) => {
                let (own, other) = it.context.zip(context).filter(|(own, other)| own != other)?;
                fault(
                    Rule::WrongContext,
                    Severity::Error,
                    format!("is used in context#{}, but context#{} holds its", other.1, own.1),
                );
            }
            _ => {}
        }
        Some(())
    }

    /// Checks what a call submits or appends. `id` is that of its work, if it is pending.
    pub fn submit(
        &mut self,
        call: &CallView,
        work: Work,
        (id, pending): (Option<u64>, &Pending),
        context: Option<Context>,
        kernels: &KernelArgs,
        findings: &mut Findings,
    ) {
        let uses = self.uses(call, work, kernels);
        for used in &uses {
            self.check(call, used, context, findings);
            let start = self.holding(used.address).filter(|(_, it)| it.freed.is_none()).map(|(start, _)| start);
            if let Some((it, id)) = start.and_then(|start| self.all.get_mut(&start)).zip(id) {
                if it.users.len() == it.users.capacity() {
                    it.users.retain(|&work| pending.get(work).is_some());
                    it.users.reserve(it.users.len());
                }
                it.users.push(id);
            }
        }
        if let Some(graph) = call.args().get("hCommandBuffer").filter(|_| work != Work::Graph && !call.failed()) {
            let of_node =
                |used: Use| Use { what: format!("{} of the node that #{} appended", used.what, call.id), ..used };
            // What is wrong with them now has just been said.
            let sound: Vec<_> = uses
                .into_iter()
                .filter(|it| self.holding(it.address).is_some_and(|(_, it)| it.freed.is_none()))
                .collect();
            self.graphs
                .entry(graph)
                .or_default()
                .extend(sound.into_iter().map(|used| Use { len: Some(0), ..of_node(used) }));
        }
    }

    /// For a command buffer that is new, or whose nodes may have been given other arguments.
    pub fn forget_graph(&mut self, graph: u64) {
        self.graphs.remove(&graph);
    }

    pub fn leaks(&self, findings: &mut Findings) {
        let mut leaked: Vec<_> = self.all.iter().filter(|(_, it)| it.freed.is_none()).collect();
        leaked.sort_by_key(|(_, it)| it.made.id);
        for (start, it) in leaked {
            // One byte is a placeholder, such as dpctl keeps for each extension module until the process ends.
            let (severity, verb) = if it.size > 1 { (Severity::Error, "are") } else { (Severity::Warning, "is") };
            findings.fault(Rule::UsmLeak, severity, it.made, || {
                (format!("{} {verb} never freed", it.describe(*start)), Vec::new())
            });
        }
    }
}

/// Checks the offsets and sizes that a call gives for buffers.
pub fn check_buffers(call: &CallView, handles: &Handles, findings: &mut Findings) {
    let args = call.args();
    for (buffer, offset) in [
        ("hBuffer", "offset"),
        ("hBufferSrc", "srcOffset"),
        ("hBufferDst", "dstOffset"),
        ("hSrcMem", "srcOffset"),
        ("hDstMem", "dstOffset"),
    ] {
        let (Some(it), Some(offset), Some(len)) =
            (args.get(buffer).and_then(|it| handles.live(it)), args.get(offset), args.get("size"))
        else {
            continue;
        };
        if let Some(size) = it.size.filter(|&size| offset.saturating_add(len) > size) {
            let describe = || {
                (
                    format!("it takes {len} bytes at offset {offset} of {}, which has {size} bytes", it.name()),
                    it.history(),
                )
            };
            findings.fault(Rule::OutOfBounds, Severity::Error, findings.mark(call), describe);
        }
    }
}
