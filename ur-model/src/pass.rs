//! The one pass over a process's calls.

use crate::order::{Frontier, Task};
use crate::{
    facts::Facts, jobs::Jobs, kernels::Kernels, mark::Mark, memory::Allocation, objects::Object, state::Known,
};
use std::{collections::VecDeque, rc::Rc};
use ur_trace::{Filter, format::spans, recording::Process, timeline::CallView};

/// The part of [`Facts`] that takes effect when the call returns.
struct Returned<'a> {
    reuses: bool,
    objects: Vec<(u64, Object<'a>)>,
    allocation: Option<Box<Allocation>>,
    found: Vec<u64>,
    waited: Frontier,
}

pub struct Model<'a> {
    known: Known<'a>,
    filter: &'a Filter,
    /// The calls that return something and have not yet ended, with their ends, in the order of those.
    running: VecDeque<(u64, Returned<'a>)>,
    /// The blind stretches that have not begun, latest first.
    blind: Vec<(u64, u64)>,
    jobs: Option<Jobs<'a>>,
}

impl<'a> Model<'a> {
    /// The model follows every call. `filter` only decides [`Mark::is_kept`].
    pub fn new(process: &'a Process, filter: &'a Filter) -> Self {
        let known = Known::new(process);
        Self { blind: known.sight.blind.clone(), known, filter, running: VecDeque::new(), jobs: None }
    }

    /// The same, with each piece of work's [job](Facts::job). It also leaves out the pointers that a kernel never uses, and
    /// finds those inside structs.
    pub fn with_kernels(process: &'a Process, filter: &'a Filter, kernels: &'a Kernels) -> Self {
        let mut model = Self { jobs: Some(Jobs::new(process)), ..Self::new(process, filter) };
        model.known.code = Some(kernels);
        model
    }

    /// The device has reported the end of this task, and so of those before it in its lane.
    pub fn saw_end(&mut self, task: Task) {
        if self.known.order.has_true_lanes() {
            self.known.order.end(&task.into());
        }
    }

    /// Brings what is known up to this time.
    fn advance(&mut self, now: u64) {
        let known = &mut self.known;
        while let Some((_, end)) = self.blind.pop_if(|(start, _)| *start <= now) {
            known.trust_from(end.saturating_add(1));
            self.jobs.iter_mut().for_each(|jobs| jobs.tables.forget());
        }
        while self.running.front().is_some_and(|(end, _)| *end <= now) {
            let Some((_, Returned { reuses, objects, allocation, found, waited })) = self.running.pop_front() else {
                break;
            };
            known.order.end(&waited);
            found.into_iter().for_each(|handle| known.objects.find(handle));
            objects.into_iter().for_each(|(handle, made)| known.objects.create(handle, made, reuses));
            allocation.into_iter().for_each(|allocation| known.memory.allocate(*allocation));
        }
    }

    /// To be given each block that the program declares, in its place among the calls.
    pub fn see_block(&mut self, block: &spans::Block, now: u64) {
        self.advance(now);
        let known = &mut self.known;
        // A span that was lost may have said that a block's bytes went to another.
        if known.process.status.lost_spans == 0 {
            known.blocks.see(block, known.memory.live(block.address));
        }
    }

    /// What is known at a time that no call given so far starts after.
    pub fn at(&mut self, now: u64) -> &Known<'a> {
        self.advance(now);
        &self.known
    }

    /// To be given every call of the process, in the order of their starts. `see` gets what was known when the call
    /// began, and what the call does.
    pub fn see<T>(&mut self, call: &CallView, see: impl FnOnce(&Known<'a>, &Facts<'a>) -> T) -> T {
        self.advance(call.start);
        let known = &mut self.known;
        let function = &known.process.release.schema.functions[call.function];
        let mut facts = Facts { mark: Mark::new(call, self.filter.keeps(call)), ..Facts::default() };
        if !function.effects.classified && !known.process.release.schema.has_only_names() {
            known.unknowns.unclassified.insert(&function.name);
        }
        known.note_bypass(call);
        known.kernels.observe(call);
        known.read_inputs(&call.args(), &mut facts);
        known.read_work(call, function, &mut facts);
        if call.args().outputs.is_some() {
            known.read_outputs(call, function, &mut facts);
        }
        facts.job = self.jobs.as_mut().and_then(|jobs| jobs.read(known, &facts, call)).map(Rc::new);
        let seen = see(known, &facts);
        if !call.failed() {
            known.apply_work(call, &facts);
            known.apply_lifetimes(call, &facts);
        }
        let is_waiting = !facts.waited.tasks().is_empty();
        let returns = is_waiting || !facts.objects.is_empty() || !facts.found.is_empty() || facts.allocation.is_some();
        if let Some(end) = call.end.filter(|_| returns) {
            let (Facts { objects, allocation, found, waited, .. }, reuses) = (facts, function.effects.reuses);
            let returned = Returned { reuses, objects, allocation: allocation.map(Box::new), found, waited };
            self.running.insert(self.running.partition_point(|(other, _)| *other <= end), (end, returned));
        }
        seen
    }

    /// What is known after the last call.
    pub fn finish(mut self) -> Known<'a> {
        self.advance(u64::MAX);
        self.known
    }
}
