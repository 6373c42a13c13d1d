//! Where UR's adapters wait, and where they do not, as their source has it.

use crate::order::Frontier;
use rustc_hash::FxHashMap;
use ur_trace::timeline::CallView;

fn backend<'a>(call: &CallView<'a>) -> &'a str {
    call.backend().map_or("", |at| &call.process.backends[at])
}

/// Whether a call that frees USM waits for the work that uses it, as the spec asks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FreeWaits {
    Yes,
    /// Level Zero's second adapter hands pooled memory out again at once. A recording does not say which adapter it had.
    Maybe,
    No,
}

impl FreeWaits {
    pub fn of(call: &CallView) -> Self {
        match backend(call) {
            // `sycl::free` need not wait, so its caller must, whatever the adapter does.
            _ if call.declaration().effects.waits.is_none() || call.process.runtime.through_sycl => Self::No,
            "native_cpu" => Self::No,
            "level_zero" => Self::Maybe,
            _ => Self::Yes,
        }
    }
}

#[derive(Default)]
struct Holders {
    events: u64,
    /// Its work, once the program has released it.
    work: Option<Frontier>,
}

/// An adapter waits for a queue's work as it destroys the queue, except on OpenCL. On CUDA and HIP each event holds its
/// queue, which so ends with the last of them. Queues go by the ids of the calls that made them.
#[derive(Default)]
pub struct QueueEnds {
    queues: FxHashMap<u64, Holders>,
    /// By handle, the queue of each event that holds one.
    events: FxHashMap<u64, u64>,
}

impl QueueEnds {
    pub fn add_event(&mut self, call: &CallView, event: u64, queue: u64) {
        if matches!(backend(call), "cuda" | "hip") && self.events.insert(event, queue).is_none() {
            self.queues.entry(queue).or_default().events += 1;
        }
    }

    /// At a queue's last release. Returns the work that the call waits for.
    pub fn release_queue(&mut self, call: &CallView, queue: u64, work: Frontier) -> Option<Frontier> {
        match self.queues.get_mut(&queue) {
            Some(holders) => holders.work.replace(work).and(None),
            None => (backend(call) != "opencl").then_some(work),
        }
    }

    /// Likewise for an event.
    pub fn release_event(&mut self, event: u64) -> Option<Frontier> {
        let queue = self.events.remove(&event)?;
        let holders = self.queues.get_mut(&queue)?;
        holders.events -= 1;
        (holders.events == 0).then(|| self.queues.remove(&queue)?.work)?
    }
}
