//! Applies every rule to one process.

use super::adapter::Adapter;
use super::aside::Aside;
use super::checked::Checked;
use super::findings::{Finding, Findings};
use super::{data, handles, kernels::KernelUses, memory, work::WorkRules};
use crate::rules::Rule;
use crate::{advice::Patterns, breakdown::Own};
use rustc_hash::FxHashSet;
use ur_model::{Kernels, Known, Model, Pace};
use ur_trace::{Filter, format::spans, format::watch::Touch, recording::Process, timeline::CallView};

pub struct Checker<'a> {
    model: Model<'a>,
    findings: Findings<'a>,
    work: WorkRules<'a>,
    adapter: Adapter,
    advice: Patterns,
    /// With `--data`, the launches and copies that the filter keeps.
    kept: FxHashSet<u64>,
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
    limits.into_iter().filter(|limit| limit.0).map(|limit| limit.1.into()).chain(known.notes()).collect()
}

impl<'a> Checker<'a> {
    pub fn new(process: &'a Process, code: &'a Kernels, filter: &'a Filter, disabled: &'a [Rule], pace: Pace) -> Self {
        let (model, findings) = (Model::with_kernels(process, filter, code), Findings::new(process, disabled));
        Self {
            model,
            findings,
            work: WorkRules::new(pace),
            adapter: Adapter::default(),
            advice: Patterns::default(),
            kept: FxHashSet::default(),
        }
    }

    /// To be given every call, in order. Returns whether the filter keeps it.
    pub fn see(&mut self, call: &CallView) -> bool {
        let findings = &mut self.findings;
        self.model.see(call, |known, facts| {
            handles::check_inputs(known, facts, call, findings);
            self.work.see(known, facts, call, findings);
            if call.declaration().frees() {
                memory::check_free(known, facts, call, findings);
            }
            self.adapter.see(call, facts.mark, known.sight.objects && known.sight.blind.is_empty(), findings);
            if facts.mark.is_kept {
                self.advice.see(call, facts.mark, Own::measured(call));
                self.kept.extend((call.process.capture.is_some() && call.declaration().launches()).then_some(call.id));
            }
            facts.mark.is_kept
        })
    }

    /// See [`Model::see_block`].
    pub fn see_block(&mut self, block: &spans::Block, now: u64) {
        self.model.see_block(block, now);
    }

    /// To be given each, in its place among the calls.
    pub fn see_touch(&mut self, touch: &Touch, now: u64) {
        self.work.host.see_touch(self.model.at(now), touch, &mut self.findings);
    }

    /// Whether `--watch` could have found more.
    pub fn lacks_watch(&self) -> bool {
        self.work.host.has_exposed_work && !self.findings.process.runtime.watch
    }

    /// The findings with what is none, the limits, what the kernels do, and how much of their launches was checked.
    pub fn finish(mut self) -> ((Vec<Finding>, Aside), Vec<String>, KernelUses, Checked) {
        self.work.settle(&mut self.findings);
        let (known, checked) = (self.model.finish(), std::mem::take(&mut self.work.checked));
        if known.process.exit.is_some() {
            memory::check_leaks(&known, &mut self.findings);
            handles::check_leaks(&known, &mut self.findings);
        }
        self.advice.found(known.process).into_iter().for_each(|advice| self.findings.advice(advice));
        let (kernels, more) = self.work.finish(&known, &mut self.findings);
        let of_data = data::check(&mut self.findings, &self.kept);
        let of_data = of_data.unwrap_or_else(|error| vec![format!("data is not checked: {error:#}")]);
        ((self.findings.all, self.findings.aside), [limits(&known), more, of_data].concat(), kernels, checked)
    }
}
