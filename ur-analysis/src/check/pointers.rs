//! The rule on a kernel's pointers to memory that UR did not give out.

use super::findings::Findings;
use super::troubles::Nearby;
use crate::rules::{Rule, Severity};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use ur_model::Budget;
use ur_model::{Facts, History, Job, Kind, Known, Mark, Part, Reach};
use ur_trace::{args::KernelArg, timeline::CallView};

/// Of the doubts that wait for a crash.
const MOST_DOUBTS: usize = 100;
const MOST_REMEMBERED: usize = 1 << 14;

/// Linux maps nothing there, unless a program asks it to. Intel's GPUs have their own memory above it.
fn is_wild(address: u64) -> bool {
    !(1 << 16..1 << 47).contains(&address)
}

/// For a call that has failed. Intel's driver may refuse a pointer to memory that it does not have, so that no kernel is
/// launched. Level Zero's adapter then blames the argument's size.
pub fn check_refused(known: &Known, facts: &Facts, call: &CallView, findings: &mut Findings) -> Option<()> {
    call.result_name().filter(|result| result == "UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE")?;
    call.backend().filter(|&at| call.process.backends[at] == "level_zero")?;
    let kernel = call.kernel().filter(|_| known.sight.has_all_memory())?;
    let (index, address) = call.args().settings().into_iter().find_map(|setting| match setting.value {
        KernelArg::Pointer(address @ 1..) if known.memory.live(address).is_none() => Some((setting.index, address)),
        _ => None,
    })?;
    let freed = known.memory.holding(address);
    // The rules on memory see a launch that brings its own arguments.
    (freed.is_none() || facts.accesses.is_empty()).then_some(())?;
    let rule = if freed.is_some() { Rule::UseAfterFree } else { Rule::BadPointer };
    let is_proved = call.args().settings().len() == 1 || !known.has_native_handles;
    findings.fault(rule, Severity::of(is_proved), facts.mark, || {
        let place = Nearby::all(known, address).first().map_or("in no USM".into(), Nearby::phrase);
        let message =
            format!("argument {index} of {} is {address:#x}, {place}, so the driver refused it", kernel.short);
        (message, freed.map(|allocation| allocation.history()).unwrap_or_default())
    });
    Some(())
}

#[derive(Default)]
pub struct Pointers {
    /// Whether a device takes the host's own memory, if the program has asked.
    takes_any: Option<bool>,
    failed_allocation: Option<Mark>,
    has_failed_wait: bool,
    /// By case, what is said only if the program ends badly.
    doubts: FxHashMap<u64, (Mark, String)>,
    /// By the id of a part, what [`Part::happens`] gave.
    happens: FxHashMap<u64, Option<bool>>,
    budget: Budget,
}

impl Pointers {
    /// For every call.
    pub fn see(&mut self, facts: &Facts, call: &CallView) {
        let (args, function) = (call.args(), call.declaration());
        if call.failed() {
            self.has_failed_wait |= function.effects.waits.is_some() || function.effects.blocking.is_some();
        } else if function.is_query()
            && args.asked().is_some_and(|query| query.name == "UR_DEVICE_INFO_USM_SYSTEM_SHARED_SUPPORT")
        {
            let answer = function.question().map(|question| question.answer);
            args.leaves(|param, leaf| {
                if let Some(flags) = leaf.word().filter(|_| answer.is_some_and(|own| std::ptr::eq(own, param))) {
                    self.takes_any = self.takes_any.max(Some(flags != 0));
                }
            });
        }
        if function.allocates().is_some_and(|space| space.is_usm())
            && facts.allocation.as_ref().is_none_or(|allocation| allocation.start == 0)
        {
            self.failed_allocation = Some(facts.mark);
        }
    }

    /// `has_native_memory` says that the program may have memory from the driver itself.
    pub fn check(&mut self, known: &Known, job: &Job, has_native_memory: bool, findings: &mut Findings) {
        let is_apart = |address: u64| {
            // It may be freed, or just past an end. Other rules judge those.
            let near = known.memory.last_seen(address);
            near.is_none_or(|allocation| allocation.size > 0 && address - allocation.start >= allocation.heap_size())
        };
        if !known.sight.has_all_memory() {
            return;
        }
        for part in job.parts.iter().filter(|part| part.area.kind == Kind::Plain) {
            let &Part { through: Some(through), reach: Reach::Code(.., address), .. } = part else { continue };
            let mut firsts = part.spans().filter(|span| !span.is_open).map(|span| span.bytes.first as u64);
            if !is_apart(address) || !firsts.all(|first| is_apart(first) && is_wild(first) == is_wild(address)) {
                continue;
            }
            if self.happens.len() > MOST_REMEMBERED {
                self.happens.clear();
            }
            self.budget.grow();
            let Some(is_sure) = *self.happens.entry(part.id).or_insert_with(|| part.happens(&mut self.budget.0)) else {
                continue;
            };
            let (name, case) =
                (format!("{through} of {}", job.name()), FxBuildHasher.hash_one((job.family(), through.to_string())));
            let (what, severity, history): (_, _, History) = match (address, self.failed_allocation) {
                (0, _) if !is_sure => continue,
                (0, Some(failed)) => (
                    "null, as an allocation that failed gives".into(),
                    Severity::Error,
                    vec![("not allocated", failed)],
                ),
                (0, None) => ("null".into(), Severity::Error, Vec::new()),
                _ if is_wild(address) && is_sure => {
                    (format!("{address:#x}, where no allocation is"), Severity::Error, Vec::new())
                }
                _ if is_wild(address) || self.takes_any == Some(true) => continue,
                _ => {
                    let device = match self.takes_any {
                        Some(_) => "The device has said that it cannot use the host's heap or stack",
                        None => {
                            "Only a device with system USM can use the host's heap or stack, and the program has not asked"
                        }
                    };
                    let what = format!("{address:#x}, which is not USM, and the kernel uses it. {device}");
                    (what, Severity::of(is_sure && self.takes_any.is_some()), Vec::new())
                }
            };
            let message =
                || format!("{name} is {what}{}", if is_wild(address) { ", and the kernel uses it" } else { "" });
            if !has_native_memory || address < 1 << 16 {
                findings.case(Rule::BadPointer, severity, job.mark, case, || (message(), history));
            } else if self.doubts.len() < MOST_DOUBTS {
                self.doubts.entry(case).or_insert_with(|| (job.mark, message()));
            }
        }
    }

    pub fn finish(self, known: &Known, findings: &mut Findings) {
        let has_ended_badly = self.has_failed_wait || known.process.exit.is_none();
        for (case, (mark, message)) in self.doubts.into_iter().filter(|_| has_ended_badly) {
            findings.case(Rule::BadPointer, Severity::Warning, mark, case, || (message, Vec::new()));
        }
    }
}
