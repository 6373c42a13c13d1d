//! Device activity on Native CPU, from the calls in which its work ends. That adapter's events will not do. Work ends
//! by their account when it is first waited for, and to ask for the event of a copy can make the copy asynchronous.

use super::adapter::Adapter;
use super::queue_properties::QueueProperties;
use crate::hook::{Handles, Hook, Submit};
use crate::host::Host;
use crate::source::{ActivitySource, Hooked, Next};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Mutex;
use ur_abi::{OwnCall, Schema, Work};
use ur_host::foreign::{guarded, load};
use ur_host::monotonic_ns;
use ur_trace::format::spans::{Device, Operation, Span};

pub const BACKEND: &str = "native_cpu";
/// A wait that takes longer has seen its work end. One that starts sooner after the launch cannot be far off.
const PROMPT_NS: u64 = 50_000;
const MAX_RUNNING: usize = 1 << 16;
const UNSEEN: &str = "on an out-of-order queue, Native CPU shows the end only of work that runs alone and is waited \
    for in time (--sync times it all)";

#[derive(Clone, Copy)]
struct Queue {
    context: u64,
    is_in_order: bool,
}

/// The work that has outlasted its call, and has not been waited for.
#[derive(Default)]
struct Running {
    /// By queue. Work that has no event is 0.
    events: FxHashMap<u64, FxHashSet<u64>>,
    /// If there has been only one piece: its span, which ends for now where its call did.
    alone: Option<Device>,
}

pub struct Calls {
    adapter: Adapter,
    /// The layer waits after each launch anyway.
    may_wait: bool,
    queues: Mutex<FxHashMap<u64, Queue>>,
    running: Mutex<Running>,
}

impl Calls {
    /// `None` if the release lacks a constant that is needed.
    pub fn new(host: &'static dyn Host, schema: &Schema, may_wait: bool) -> Option<Self> {
        Some(Self {
            adapter: Adapter::new(host, schema, None)?,
            may_wait,
            queues: <_>::default(),
            running: <_>::default(),
        })
    }

    /// After a call that succeeded, and took from `start` to `end`.
    fn submitted(
        &self,
        submit: &Submit,
        operation: &Operation,
        head: &[u64],
        [start, mut end]: [u64; 2],
    ) -> Option<()> {
        let (queue, host) = (*self.queues.lock().unwrap().get(&operation.queue)?, self.adapter.host);
        let output = submit.event.map_or(0, |word| word.of(head));
        let is_blocking = submit.blocking.is_some_and(|word| word.of(head) != 0);
        let mut has_ended = queue.is_in_order || (submit.work != Work::Kernel && (is_blocking || output == 0));
        // SAFETY: the adapter has just used the queue, and written the event.
        let (span, event) = unsafe {
            if !has_ended && self.may_wait {
                (has_ended, end) = (host.call(OwnCall::QueueFinish, &[operation.queue]) == Some(0), monotonic_ns());
            }
            let span = self.adapter.describe(operation, &submit.transfer, queue.context, head);
            (Device { start, end, ..span }, if output == 0 { 0 } else { load::<u64>(output) })
        };
        if has_ended {
            host.record(&Span::Device(span));
            return Some(());
        }
        let mut running = self.running.lock().unwrap();
        running.alone = running.events.is_empty().then_some(span);
        if running.alone.is_none() {
            host.explain(UNSEEN);
        }
        let events = running.events.entry(operation.queue).or_default();
        events.insert(if events.len() < MAX_RUNNING { event } else { 0 });
        Some(())
    }

    /// After a wait for a queue, or for a list of events.
    fn waited(&self, queue: Option<u64>, list: Option<Handles>, head: &[u64], [start, end]: [u64; 2]) {
        let mut running = self.running.lock().unwrap();
        let (count, first) = list.map_or((0, 0), |list| (list.count.of(head), list.first.of(head)));
        running.events.retain(|&of, events| {
            // SAFETY: the adapter has just read the list.
            (0..count).for_each(|at| _ = events.remove(&unsafe { load::<u64>(first + 8 * at) }));
            Some(of) != queue && !events.is_empty()
        });
        let has_ended = running.events.is_empty();
        match running.alone.take_if(|_| has_ended) {
            Some(span) if end - start > PROMPT_NS || start < span.end + PROMPT_NS => {
                self.adapter.host.record(&Span::Device(Device { end, ..span }));
            }
            Some(_) => self.adapter.host.explain(UNSEEN),
            None => {}
        }
    }
}

impl ActivitySource for Calls {
    fn around(&self, call: &Hooked, head: &mut [u64], next: Next) -> u32 {
        let (start, result, end) = (monotonic_ns(), next(head), monotonic_ns());
        let (times, is_ours) = ([start, end], call.backend.is_some_and(|backend| backend.name == BACKEND));
        let follow_up = || match *call.hook {
            Hook::NewQueue(new) if new.output.of(head) != 0 => {
                // SAFETY: the adapter has just written the handle there.
                let handle = unsafe { load::<u64>(new.output.of(head)) };
                // SAFETY: the adapter has just read these properties.
                let flags = unsafe { QueueProperties::asked(&new, head, &self.adapter.constants) }.flags;
                let queue = Queue {
                    context: new.context.of(head),
                    is_in_order: flags & self.adapter.constants.out_of_order == 0,
                };
                let mut queues = self.queues.lock().unwrap();
                _ = if is_ours { queues.insert(handle, queue) } else { queues.remove(&handle) };
            }
            Hook::Submit(submit) if submit.work != Work::Other => {
                _ = self.submitted(&submit, &call.operation, head, times)
            }
            Hook::Perform { context, transfer, .. } if is_ours => {
                // SAFETY: the head is that of the call, which has just succeeded.
                let span = unsafe { self.adapter.describe(&call.operation, &transfer, context.of(head), head) };
                self.adapter.host.record(&Span::Device(Device { start, end, ..span }));
            }
            Hook::Wait { queue, events } => self.waited(queue.map(|word| word.of(head)), events, head, times),
            _ => {}
        };
        (result == 0).then(|| guarded(follow_up));
        result
    }

    fn collect(&self, last: bool) {
        if last && self.running.lock().unwrap().alone.is_some() {
            self.adapter.host.explain(UNSEEN);
        }
    }

    fn keep_up(&self) {}
}
