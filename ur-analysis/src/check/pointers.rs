//! The rule on a kernel's pointers to memory that UR did not give out.

use super::findings::Findings;
use crate::rules::{Rule, Severity};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use ur_model::Budget;
use ur_model::{Facts, History, Job, Kind, Known, Mark, Part, Reach};
use ur_trace::timeline::CallView;

/// Of the doubts that wait for a crash.
const MOST_DOUBTS: usize = 100;
const MOST_REMEMBERED: usize = 1 << 14;

/// Linux maps nothing there, unless a program asks it to.
fn is_wild(address: u64) -> bool {
    !(1 << 16..1 << 47).contains(&address)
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
            && args.asked().is_some_and(|it| it.name == "UR_DEVICE_INFO_USM_SYSTEM_SHARED_SUPPORT")
        {
            let answer = function.question().map(|it| it.answer);
            args.leaves(|param, leaf| {
                if let Some(flags) = leaf.word().filter(|_| answer.is_some_and(|it| std::ptr::eq(it, param))) {
                    self.takes_any = self.takes_any.max(Some(flags != 0));
                }
            });
        }
        if function.allocates().is_some_and(|it| it.is_usm())
            && facts.allocation.as_ref().is_none_or(|it| it.start == 0)
        {
            self.failed_allocation = Some(facts.mark);
        }
    }

    /// `has_native_memory` says that the program may have memory from the driver itself.
    pub fn check(&mut self, known: &Known, job: &Job, has_native_memory: bool, findings: &mut Findings) {
        let is_apart = |address: u64| {
            // It may be freed, or just past an end. Other rules judge those.
            let near = known.memory.last_seen(address);
            near.is_none_or(|it| it.size > 0 && address - it.start >= it.heap_size())
        };
        if !known.sight.memory || !known.sight.blind.is_empty() {
            return;
        }
        for part in job.parts.iter().filter(|it| it.area.kind == Kind::Plain) {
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
                    (format!("{address:#x}, where no memory is"), Severity::Error, Vec::new())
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
