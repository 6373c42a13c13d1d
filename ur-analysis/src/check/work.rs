//! Applies the rules on what work does to memory.

use super::checked::{Checked, Doubt};
use super::findings::Findings;
use super::graphs::Graphs;
use super::jobs::{Job, Jobs};
use super::kernels::{self, KernelUse, KernelUses};
use super::{memory, pointers::Pointers, race::Races, unwritten::Unwritten};
use crate::model::{Facts, Known};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use ur_abi::Work;
use ur_trace::{format::touches::Touches, names::KernelName, recording::Process, timeline::CallView};

#[derive(Default)]
pub struct WorkRules<'a> {
    jobs: Jobs<'a>,
    graphs: Graphs<'a>,
    races: Races<'a>,
    unwritten: Unwritten,
    pointers: Pointers,
    /// By the address of a kernel's name, with how often it was launched or appended.
    kernels: FxHashMap<usize, (&'a KernelName, Option<&'a Touches>, u64)>,
    /// Runs of graphs whose nodes are not known.
    blind_runs: u64,
    pub checked: Checked,
}

impl<'a> WorkRules<'a> {
    pub fn new(process: &Process) -> Self {
        let mut rules = Self::default();
        rules.unwritten.bypass = process.bypass.as_ref().map(|library| format!("it has loaded {library}"));
        rules
    }

    /// For every call.
    pub fn see(&mut self, known: &Known<'a>, facts: &Facts<'a>, call: &CallView, findings: &mut Findings) {
        let (args, effects) = (call.args(), &call.declaration().effects);
        let own = self.jobs.read(known, facts, call).map(Rc::new);
        memory::check_accesses(known, facts, call, own.as_ref().map_or(&[], |it| &it.parts), findings);
        self.unwritten.see(known, facts, call);
        self.pointers.see(facts, call);
        if let Some(job) = own.as_ref().filter(|it| it.work == Work::Kernel) {
            // CUDA's and HIP's own allocations need no handle from UR.
            let is_open = call.backend().is_some_and(|at| matches!(&*call.process.backends[at], "cuda" | "hip"));
            self.pointers.check(known, facts, job, is_open || self.unwritten.has_native_handles, findings);
            if let Some(name) = job.kernel.filter(|_| facts.mark.is_kept) {
                self.kernels.entry(std::ptr::from_ref(name).addr()).or_insert((name, facts.touches, 0)).2 += 1;
            }
        }
        let is_node = self.graphs.see(known, facts, call, own.as_ref());
        let (mut jobs, checked) = (own.as_slice(), &mut self.checked);
        let mut count = |doubt| checked.count(doubt, facts.mark.is_kept.into());
        let launched = effects.submits.filter(|_| effects.queue.is_some() && !is_node && !call.failed());
        match (launched, args.value(&effects.runs)) {
            (Some(Work::Kernel | Work::Graph), _) if own.is_none() => count(Some(Doubt::MissingCalls)),
            (Some(Work::Graph), Some(graph)) => match self.graphs.nodes(known, graph) {
                Some(nodes) => jobs = nodes,
                None => {
                    self.blind_runs += 1;
                    count(Some(Doubt::UnknownGraph));
                    self.unwritten.run(&Job { writes_anywhere: true, ..Job::default() }, facts.mark, findings);
                }
            },
            _ => {}
        }
        self.races.see(known, facts, call, jobs, findings, |job, doubt| {
            if job.work == Work::Kernel {
                count(doubt.max(job.doubt.get()));
            }
        });
        jobs.iter().filter(|_| !is_node).for_each(|job| self.unwritten.run(job, facts.mark, findings));
    }

    /// What the kernels do, and what could not be checked.
    pub fn finish(self, known: &Known, findings: &mut Findings) -> (KernelUses, Vec<String>) {
        self.pointers.finish(known, findings);
        let mut limits: Vec<_> = self.races.limits().collect();
        let bypass =
            |why| format!("reads of unwritten memory are not checked where the program can write unseen: {why}");
        limits.extend(self.unwritten.bypass.map(bypass));
        let runs = crate::count(self.blind_runs, "run");
        limits.extend(
            (self.blind_runs > 0)
                .then(|| format!("races are not checked in {runs} of graphs that were updated, or made outside UR")),
        );
        let mut all = KernelUses::new();
        for (name, touches, launches) in self.kernels.into_values() {
            kernels::add(&mut all, (name.full.clone(), KernelUse::new(name, touches, launches)));
        }
        (all, limits)
    }
}
