//! Applies the rules on what work does to memory.

use super::findings::Findings;
use super::jobs::{Job, Jobs};
use super::kernels::{self, KernelUse, KernelUses};
use super::{memory, pointers::Pointers, race::Races, unwritten::Unwritten};
use crate::model::{Facts, Known, State};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use ur_abi::Work;
use ur_trace::{format::touches::Touches, names::KernelName, recording::Process, timeline::CallView};

#[derive(Default)]
pub struct WorkRules<'a> {
    jobs: Jobs<'a>,
    /// By handle: the call that made a graph, and the jobs of its nodes.
    graphs: FxHashMap<u64, (u64, Vec<Rc<Job<'a>>>)>,
    races: Races<'a>,
    unwritten: Unwritten,
    pointers: Pointers,
    /// By the address of a kernel's name, with how often it was launched or appended.
    kernels: FxHashMap<usize, (&'a KernelName, Option<&'a Touches>, u64)>,
    /// Runs of graphs whose nodes are not known.
    blind_runs: u64,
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
        let mut jobs = own.as_slice();
        if let Some(graph) = args.value(&effects.graph).filter(|_| facts.node.is_some()) {
            let made = known.objects.get(graph).map_or(0, |it| it.made.id);
            let nodes = self.graphs.entry(graph).or_default();
            if nodes.0 != made {
                *nodes = (made, Vec::new());
            }
            nodes.1.extend(own.clone());
            return self.races.see(known, facts, call, jobs, findings);
        }
        if let Some(handle) =
            args.value(&effects.runs).filter(|_| own.as_ref().is_some_and(|it| it.work == Work::Graph))
        {
            let graph = known.objects.get(handle).filter(|it| matches!(&it.state, State::Graph(it) if !it.is_updated));
            match self.graphs.get(&handle).filter(|nodes| graph.is_some_and(|it| it.made.id == nodes.0)) {
                Some((_, nodes)) => jobs = nodes,
                None => {
                    self.blind_runs += 1;
                    self.unwritten.run(&Job { writes_anywhere: true, ..Job::default() }, facts.mark, findings);
                }
            }
        }
        self.races.see(known, facts, call, jobs, findings);
        jobs.iter().for_each(|job| self.unwritten.run(job, facts.mark, findings));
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
            (self.blind_runs > 0).then(|| format!("races are not checked in {runs} of updated or native graphs")),
        );
        let mut all = KernelUses::new();
        for (name, touches, launches) in self.kernels.into_values() {
            kernels::add(&mut all, (name.full.clone(), KernelUse::new(name, touches, launches)));
        }
        (all, limits)
    }
}
