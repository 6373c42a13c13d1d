//! The rules on memory: frees, leaks, and the bounds of what copies, fills and kernels are given.

use super::findings::Findings;
use crate::count;
use crate::rules::{Rule, Severity};
use ur_abi::{Space, Work};
use ur_model::{Access, Allocation, Facts, FreeWaits, Kind, Known, Part, Place, Through};
use ur_trace::timeline::CallView;

fn describe(allocation: &Allocation) -> String {
    format!("{} of {} memory at {:#x}", count(allocation.size, "byte"), allocation.space.name(), allocation.start)
}

/// For a call that frees USM.
pub fn check_free(known: &Known, facts: &Facts, call: &CallView, findings: &mut Findings) -> Option<()> {
    let effects = &call.declaration().effects;
    let address = call.args().value(&effects.frees)?;
    let allocation = known.memory.holding(address).filter(|allocation| allocation.space.is_usm())?;
    let mut fault =
        |rule, message| findings.fault(rule, Severity::Error, facts.mark, || (message, allocation.history()));
    match (allocation.freed, address - allocation.start) {
        (Some(_), 0) => fault(Rule::DoubleFree, format!("{} are freed again", describe(allocation))),
        (Some(_), _) => {}
        (None, 0) => {
            if let Some((own, used)) = allocation.context.zip(facts.context).filter(|(own, used)| own != used) {
                let contexts = format!("belong to context#{}, and are freed in context#{}", own.number, used.number);
                fault(Rule::WrongContext, format!("{} {contexts}", describe(allocation)));
            }
            // An enqueued free comes only after its own queue's work and its list of events, if those are followed.
            let (waits, is_followed) = (FreeWaits::of(call), effects.queue.is_none() || facts.is_followed);
            let user = allocation
                .pending_user(&known.order, &facts.after)
                .filter(|_| is_followed && waits != FreeWaits::Yes)?;
            findings.fault(Rule::FreeWhilePending, Severity::of(waits == FreeWaits::No), facts.mark, || {
                let message = format!("{} are freed with no wait for work that uses them", describe(allocation));
                (message, allocation.history().into_iter().chain([("used", user)]).collect())
            });
        }
        (None, offset) => {
            fault(Rule::InvalidFree, format!("the address is {offset} bytes into {}", describe(allocation)))
        }
    }
    Some(())
}

/// One access of one call.
struct Use<'a, 'f> {
    known: &'a Known<'a>,
    facts: &'a Facts<'f>,
    call: &'a CallView<'a>,
    access: &'a Access<'a>,
}

impl Use<'_, '_> {
    /// Such as `argument 0 of axpy`.
    fn name(&self) -> String {
        let own = self.access.through.to_string();
        match (self.access.node, self.call.kernel()) {
            (Some(call), _) => format!("{own} of the node that #{call} appended"),
            (_, Some(kernel)) => format!("{own} of {}", kernel.short),
            _ => own,
        }
    }

    /// Whether the program may mean memory that UR did not give it, such as its own heap.
    fn may_be_plain(&self) -> bool {
        let is_on_device = |other: &Access| match other.place {
            Place::Address(address) => self.known.memory.live(address).is_some(),
            Place::Buffer { .. } => true,
        };
        match (self.access.through, self.call.declaration().work()) {
            // Some devices take any of the host's addresses.
            (Through::Argument(_) | Through::Member(..), _) => self.known.unknowns.foreign_pointers > 0,
            // A copy nearly always has the device on one side.
            (_, Some(Work::Copy)) => {
                let mut others = self.facts.accesses.iter().filter(|access| access.through != self.access.through);
                others.next().is_none_or(is_on_device)
            }
            (_, work) => !matches!(work, Some(Work::Fill | Work::Graph)),
        }
    }

    /// Whether the host's heap cannot have addresses in or beside this. OpenCL's CPU device takes all from there.
    fn is_apart(&self, allocation: &Allocation) -> bool {
        allocation.space == Space::Device
            && self.call.backend().is_some_and(|at| self.call.process.backends[at] != "opencl")
    }

    /// A struct may hold a pointer that a launch has no use for.
    fn is_surely_used(&self, part: Option<&Part>, budget: &mut u64) -> bool {
        !matches!(self.access.through, Through::Member(..)) || part.and_then(|part| part.happens(budget)) == Some(true)
    }

    fn check_address(&self, address: u64, budget: &mut u64, findings: &mut Findings) -> Option<()> {
        let allocation = self.known.memory.before(address).filter(|allocation| allocation.space.is_usm())?;
        let (offset, len) = (address - allocation.start, self.access.len);
        let mut fault = |rule, is_proved, what: String| {
            let part =
                self.facts.job.iter().flat_map(|job| &job.parts).find(|part| part.through == Some(self.access.through));
            // The kernel adds an offset that takes it to other memory, as for an array that counts from 1.
            let is_elsewhere =
                part.is_some_and(|part| matches!(part.area.kind, Kind::Usm(_)) && part.area.start != allocation.start);
            if is_elsewhere || (rule == Rule::OutOfBounds && matches!(self.access.through, Through::Member(..))) {
                return;
            }
            let describe = || (format!("{} {what} {}", self.name(), describe(allocation)), allocation.history());
            findings.fault(
                rule,
                Severity::of(is_proved && self.is_surely_used(part, budget)),
                self.facts.mark,
                describe,
            );
        };
        if offset >= allocation.size {
            // A kernel may be given the end of an allocation.
            let is_end = offset == allocation.size && len.unwrap_or(0) == 0;
            let is_in_no_other = offset < allocation.heap_size() && !self.may_be_plain();
            let is_near = offset - allocation.size <= allocation.size.max(4096)
                && self.is_apart(allocation)
                && !self.may_be_plain();
            if allocation.freed.is_none() && !is_end && (is_in_no_other || is_near) {
                fault(
                    Rule::OutOfBounds,
                    is_in_no_other,
                    format!("is {} bytes past the end of", offset - allocation.size),
                );
            }
        } else if allocation.freed.is_some() {
            let is_proved = self.is_apart(allocation) || (offset == 0 && !self.may_be_plain());
            // A program that copies from its heap soon has such an address by chance.
            let is_chance = len.is_some() && self.may_be_plain() && self.known.unknowns.foreign_copies > 0;
            if is_proved || !is_chance {
                fault(Rule::UseAfterFree, is_proved, format!("is {offset} bytes into the freed"));
            }
        } else if let Some(len) = len.filter(|&len| offset.saturating_add(len) > allocation.size) {
            fault(Rule::OutOfBounds, true, format!("takes {len} bytes at offset {offset} of"));
        } else {
            let (own, other) = allocation.context.zip(self.facts.context).filter(|(own, other)| own != other)?;
            let what = format!("is used in context#{}, but context#{} holds its", other.number, own.number);
            // To a copy, another context's host memory is at worst pageable.
            fault(Rule::WrongContext, allocation.space != Space::Host || len.is_none(), what);
        }
        Some(())
    }

    fn check_buffer(&self, handle: u64, offset: u64, findings: &mut Findings) -> Option<()> {
        let (buffer, len) = (self.known.objects.live(handle)?, self.access.len.filter(|&len| len > 0)?);
        let size = buffer.size.filter(|&size| offset.saturating_add(len) > size)?;
        findings.fault(Rule::OutOfBounds, Severity::Error, self.facts.mark, || {
            (
                format!("it takes {len} bytes at offset {offset} of {}, which has {size} bytes", buffer.name),
                buffer.history(),
            )
        });
        Some(())
    }
}

/// Checks the memory that a call submits or appends.
pub fn check_accesses(known: &Known, facts: &Facts, call: &CallView, budget: &mut u64, findings: &mut Findings) {
    for access in &facts.accesses {
        let used = Use { known, facts, call, access };
        match access.place {
            // The call that set a newer argument may be missing.
            _ if access.through.argument().is_some() && !known.is_whole_at(call.start) => None,
            Place::Address(address) => used.check_address(address, budget, findings),
            Place::Buffer { handle, offset } => used.check_buffer(handle, offset, findings),
        };
    }
}

/// For a process that has exited.
pub fn check_leaks(known: &Known, findings: &mut Findings) {
    for allocation in known.memory.all_live().into_iter().filter(|allocation| allocation.space.is_usm()) {
        let held = known.process.held_by_statics.get(&allocation.start);
        if held == Some(&true) || findings.is_of_library(allocation.made) {
            findings.aside.kept.allocations += 1;
            continue;
        }
        // One byte is a placeholder, such as dpctl keeps for each extension module until the process ends.
        let is_proved = allocation.size > 1 && held.is_none() && known.unknowns.unclassified.is_empty();
        let doubt = if held.is_some() { ". A static object may still lead there" } else { "" };
        let message = || {
            format!("{} {} never freed{doubt}", describe(allocation), if allocation.size > 1 { "are" } else { "is" })
        };
        findings.fault(Rule::UsmLeak, Severity::of(is_proved), allocation.made, || (message(), Vec::new()));
    }
}
