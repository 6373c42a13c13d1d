//! The model of one process: objects with their lifetimes, memory with its accesses, and the order of work.
//!
//! It is built in one pass over the calls, from the [`ur_abi::Effects`] of each. An object exists from the exit of the
//! call that returns it, and its address is free from the entry of the call that ends it. So when one thread frees an
//! address during the call that gives it to another, the old object ends and the new one lives.

mod access;
mod adapters;
mod facts;
mod lifetimes;
mod mark;
mod memory;
mod objects;
mod order;
mod sight;
mod state;
mod work;

pub use access::{Access, Mode, Place, Strides, Through};
pub use adapters::FreeWaits;
pub use facts::Facts;
pub use mark::{Context, History, Mark};
pub use memory::{Allocation, Memory};
pub use objects::{Buffer, Constants, Graph, Object, Objects, Queue, State};
pub use order::{Frontier, MAX_LANES, Order, Task};
pub use sight::{Sight, Unknowns};
pub use state::Known;

use crate::code::Kernels;
use std::collections::VecDeque;
use ur_trace::{Filter, recording::Process, timeline::CallView};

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
}

impl<'a> Model<'a> {
    /// The model follows every call. `filter` only decides [`Mark::is_kept`].
    pub fn new(process: &'a Process, filter: &'a Filter) -> Self {
        let known = Known::new(process);
        Self { blind: known.sight.blind.clone(), known, filter, running: VecDeque::new() }
    }

    /// Makes it err the other way: work is pending until a wait, a query or [`Self::saw_end`] proves that it has ended.
    pub fn needing_proof(mut self) -> Self {
        self.known.needs_proof = true;
        self
    }

    /// Makes a wait end work only when it returns. Until then, other threads know nothing from it.
    pub fn timing_waits(mut self) -> Self {
        self.known.times_waits = true;
        self
    }

    /// Makes it leave out the pointers that a kernel never uses, and find those inside structs.
    pub fn with_code(mut self, code: &'a Kernels) -> Self {
        self.known.code = Some(code);
        self
    }

    /// The device has reported the end of this task, and so of those before it in its lane.
    pub fn saw_end(&mut self, task: Task) {
        if self.known.order.squeezed == 0 {
            self.known.order.end(&task.into());
        }
    }

    /// Brings what is known up to this time.
    fn advance(&mut self, now: u64) {
        let known = &mut self.known;
        while let Some((_, end)) = self.blind.pop_if(|(start, _)| *start <= now) {
            known.trust_from(end.saturating_add(1));
        }
        while self.running.front().is_some_and(|(end, _)| *end <= now) {
            let Some((_, Returned { reuses, objects, allocation, found, waited })) = self.running.pop_front() else {
                break;
            };
            known.order.end(&waited);
            found.into_iter().for_each(|handle| known.objects.find(handle));
            objects.into_iter().for_each(|(handle, made)| known.objects.create(handle, made, reuses));
            allocation.into_iter().for_each(|it| known.memory.allocate(*it));
        }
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
        known.kernels.observe(call);
        known.read_inputs(&call.args(), &mut facts);
        known.read_work(call, function, &mut facts);
        if call.args().outputs.is_some() {
            known.read_outputs(call, function, &mut facts);
        }
        let seen = see(known, &facts);
        if !call.failed() {
            known.apply_work(call, &facts);
            known.apply_lifetimes(call, &facts);
        }
        let is_waiting = known.times_waits && !facts.waited.tasks().is_empty();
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
