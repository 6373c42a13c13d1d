//! Applies the rules on what work does to memory.

use super::checked::Checked;
use super::findings::Findings;
use super::graphs::Graphs;
use super::host::HostRaces;
use super::kernels::{self, KernelUse, KernelUses};
use super::{blocks, inside, memory, pointers, pointers::Pointers, race::Races, unwritten::Unwritten, users::Turn};
use rustc_hash::FxHashMap;
use std::{collections::BTreeSet, sync::Arc};
use ur_abi::Work;
use ur_model::Budget;
use ur_model::{Code, Doubt, Facts, Inspector, Job, Known, Pace};
use ur_trace::{format::notes::Object, names::KernelName, timeline::CallView};

/// One kernel.
struct Launched<'a> {
    name: &'a KernelName,
    /// Without its code, it has its note.
    code: Result<&'a Code, &'a Object>,
    /// How often it was launched or appended.
    launches: u64,
    /// That which hides most of any of those, whatever ran beside it.
    doubt: Option<Doubt>,
}

#[derive(Default)]
pub struct WorkRules<'a> {
    budget: Budget,
    graphs: Graphs<'a>,
    inspector: Inspector<'a>,
    races: Races<'a>,
    pub host: HostRaces<'a>,
    unwritten: Unwritten,
    pointers: Pointers,
    /// By the address of a kernel's name.
    kernels: FxHashMap<usize, Launched<'a>>,
    /// The names of the code that launches gave pointers to, and that is not followed.
    unfollowed: BTreeSet<Arc<str>>,
    /// Runs of graphs whose nodes are not known.
    blind_runs: u64,
    pub checked: Checked,
}

impl<'a> WorkRules<'a> {
    pub fn new(pace: Pace) -> Self {
        Self { inspector: Inspector::new(pace), ..Self::default() }
    }

    /// For every call.
    pub fn see(&mut self, known: &Known<'a>, facts: &Facts<'a>, call: &CallView, findings: &mut Findings) {
        let (args, effects) = (call.args(), &call.declaration().effects);
        let own = &facts.job;
        own.iter().for_each(|_| self.budget.grow());
        memory::check_accesses(known, facts, call, &mut self.budget.0, findings);
        own.iter().for_each(|job| blocks::check(known, job, &mut self.budget.0, findings));
        self.unwritten.see(known, facts, call);
        self.pointers.see(facts, call);
        if call.failed() {
            pointers::check_refused(known, facts, call, findings);
        }
        if let Some(job) = own.as_ref().filter(|job| job.work == Work::Kernel) {
            // CUDA's and HIP's own allocations need no handle from UR.
            let is_open = call.backend().is_some_and(|at| matches!(&*call.process.backends[at], "cuda" | "hip"));
            self.pointers.check(known, job, is_open || known.has_native_handles, findings);
            self.inspector.see(job);
            let noted = call.noted_kernel().and_then(|noted| known.process.noted(noted.object.handle, call.start));
            if let Some((name, noted)) = job.kernel.zip(noted).filter(|_| facts.mark.is_kept) {
                let code = facts.code.ok_or(&noted.object);
                let first = Launched { name, code, launches: 0, doubt: None };
                let kernel = self.kernels.entry(std::ptr::from_ref(name).addr()).or_insert(first);
                (kernel.launches, kernel.doubt) = (kernel.launches + 1, kernel.doubt.max(job.doubt.get()));
                self.unfollowed.extend(job.launch.iter().filter_map(|launch| launch.bounds.unknown.clone()));
            }
        }
        // A graph's node needs its verdict before the graph runs.
        if self.inspector.is_full() || (own.is_some() && facts.task.is_none()) {
            self.settle(findings);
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
        jobs.iter().filter(|_| !is_node).for_each(|job| self.unwritten.run(job, facts.mark, findings));
        facts.task.inspect(|&task| self.host.see(known, facts, Turn::of(task, facts, call), jobs));
        self.races.see(known, facts, call, jobs, findings, &mut self.checked);
    }

    /// Gives the launches that have waited for it their verdicts.
    pub fn settle(&mut self, findings: &mut Findings) {
        for (job, verdict) in self.inspector.settle(&findings.process.searches) {
            inside::report(&job, &verdict, findings);
            job.add_doubt(verdict.doubt);
            job.counted.get().inspect(|&before| self.checked.recount(before, before.max(verdict.doubt), 1));
            let name = job.kernel.filter(|_| job.mark.is_kept).map(|name| std::ptr::from_ref(name).addr());
            if let Some(kernel) = name.and_then(|name| self.kernels.get_mut(&name)) {
                kernel.doubt = kernel.doubt.max(verdict.doubt);
            }
        }
    }

    /// What the kernels do, and what could not be checked.
    pub fn finish(self, known: &Known, findings: &mut Findings) -> (KernelUses, Vec<String>) {
        self.pointers.finish(known, findings);
        let mut limits: Vec<_> = self.races.limits().chain(self.host.limits()).collect();
        let bypass =
            |why| format!("reads of unwritten memory are not checked where the program can write unseen: {why}");
        limits.extend(known.bypass.as_ref().map(bypass));
        let runs = crate::count(self.blind_runs, "run");
        limits.extend(
            (self.blind_runs > 0)
                .then(|| format!("races are not checked in {runs} of graphs that were updated, or made outside UR")),
        );
        let unfollowed = Vec::from_iter(self.unfollowed.iter().map(|name| &**name));
        limits.extend(
            (!unfollowed.is_empty())
                .then(|| format!("urscope does not follow the use of memory in {}", kernels::some(&unfollowed))),
        );
        let mut all = KernelUses::new();
        for Launched { name, code, launches, doubt } in self.kernels.into_values() {
            let code = code
                .map(|code| &code.kernel)
                .map_err(|kernel| known.code.map(|code| code.lack(kernel)).unwrap_or_default());
            kernels::add(&mut all, (name.full.clone(), KernelUse::new(name, code, launches, doubt)));
        }
        (all, limits)
    }
}
