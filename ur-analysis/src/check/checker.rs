//! Applies every rule to one process.

use super::adapter::Adapter;
use super::findings::{Finding, Findings};
use super::{handles, memory};
use crate::advice::Patterns;
use crate::model::{Known, Model};
use crate::rules::Rule;
use ur_trace::{Filter, recording::Process, timeline::CallView};

pub struct Checker<'a> {
    model: Model<'a>,
    findings: Findings<'a>,
    adapter: Adapter,
    advice: Patterns,
}

/// What could not be checked, and why.
fn limits(known: &Known) -> Vec<String> {
    let sight = &known.sight;
    let limits = [
        (!sight.memory, "USM is not checked, since allocations or frees are missing"),
        (!sight.objects, "handles and kernel arguments are not checked, since calls are missing"),
        (!sight.order, "pending work is not checked, since waits may be missing"),
        (!sight.blind.is_empty(), "objects are checked only between pauses, and after the start of the ring"),
        (known.process.exit.is_none(), "leaks are not checked in a process that has not exited normally"),
    ];
    limits.into_iter().filter(|it| it.0).map(|it| it.1.into()).chain(known.notes()).collect()
}

impl<'a> Checker<'a> {
    pub fn new(process: &'a Process, filter: &'a Filter, disabled: &'a [Rule]) -> Self {
        let (model, findings) = (Model::new(process, filter), Findings::new(process, disabled));
        Self { model, findings, adapter: Adapter::default(), advice: Patterns::default() }
    }

    /// To be given every call, in order. Returns whether the filter keeps it.
    pub fn see(&mut self, call: &CallView) -> bool {
        let findings = &mut self.findings;
        self.model.see(call, |known, facts| {
            handles::check_inputs(known, facts, call, findings);
            memory::check_accesses(known, facts, call, findings);
            if call.declaration().frees() {
                memory::check_free(known, facts, call, findings);
            }
            self.adapter.see(call, facts.mark, known.sight.objects && known.sight.blind.is_empty(), findings);
            if facts.mark.is_kept {
                self.advice.see(call, facts.mark);
            }
            facts.mark.is_kept
        })
    }

    /// The findings, and the limits.
    pub fn finish(mut self) -> (Vec<Finding>, Vec<String>) {
        let known = self.model.finish();
        if known.process.exit.is_some() {
            memory::check_leaks(&known, &mut self.findings);
            handles::check_leaks(&known, &mut self.findings);
        }
        self.advice.found().into_iter().for_each(|it| self.findings.advice(it));
        (self.findings.all, limits(&known))
    }
}
