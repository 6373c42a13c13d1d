//! Which work the program cannot know to have finished, because it has not waited for it or for anything after it.

use super::findings::Mark;
use super::handles::Handles;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use ur_trace::args::Leaf;
use ur_trace::timeline::CallView;

/// Older work is taken to have finished.
const MAX_PENDING: usize = 1 << 16;

#[derive(Default)]
struct Queue {
    in_order: bool,
    /// The work that all later work waits for.
    gate: Option<u64>,
    /// The work since then.
    open: Vec<u64>,
}

#[derive(Default)]
pub struct Pending {
    /// By id: its call, and the work that it waits for.
    work: BTreeMap<u64, (Mark, Vec<u64>)>,
    count: u64,
    queues: FxHashMap<u64, Queue>,
    events: FxHashMap<u64, u64>,
}

fn has_constant(call: &CallView, part: &str) -> bool {
    let mut found = false;
    call.args().visit(&mut |leaf: Leaf| {
        found |= match leaf {
            Leaf::Enum(item, value) => item.constant(value).is_some_and(|it| it.name.contains(part)),
            Leaf::Flags(item, value) => item.values.iter().any(|it| it.value & value != 0 && it.name.contains(part)),
            _ => false,
        }
    });
    found
}

impl Pending {
    pub fn get(&self, id: u64) -> Option<Mark> {
        Some(self.work.get(&id)?.0)
    }

    fn finish(&mut self, mut ids: Vec<u64>) {
        while let Some(id) = ids.pop() {
            ids.extend(self.work.remove(&id).into_iter().flat_map(|(_, before)| before));
        }
    }

    fn finish_queue(&mut self, queue: u64) {
        let ids = self.queues.get_mut(&queue).map(|it| it.open.drain(..).chain(it.gate.take()).collect());
        self.finish(ids.unwrap_or_default());
    }

    /// The work behind the events that a call takes.
    fn awaited(&self, call: &CallView) -> Vec<u64> {
        let mut ids = Vec::new();
        call.args().each(|param, _, leaf| match leaf {
            Leaf::Handle(kind, event) if kind.name == "event" && !param.out => ids.extend(self.events.get(&event)),
            _ => {}
        });
        ids
    }

    /// Returns the id of the work that the call submits, if that is pending.
    pub fn see(&mut self, call: &CallView, mark: Mark, handles: &Handles) -> Option<u64> {
        let (args, name) = (call.args(), call.name());
        let first = args.word(0);
        match name {
            _ if call.failed() => {}
            "urQueueCreate" => {
                let queue = Queue { in_order: !has_constant(call, "OUT_OF_ORDER"), ..Queue::default() };
                self.queues.insert(call.allocation(call.process)?, queue);
            }
            "urQueueFinish" => self.finish_queue(first),
            "urDeviceWaitExp" => self.work.clear(),
            // From then on the program can wait without our seeing it. Most adapters wait at a queue's last release.
            "urQueueGetNativeHandle" | "urQueueRelease" if handles.live(first).is_none_or(|it| it.is_shared) => {
                self.finish_queue(first);
                self.queues.remove(&first);
            }
            "urEventWait" | "urEventGetNativeHandle" | "urEventSetCallback" | "urEventGetProfilingInfo" => {
                self.finish(self.awaited(call))
            }
            "urEventGetInfo" if has_constant(call, "STATUS_COMPLETE") => self.finish(self.awaited(call)),
            "urEventRelease" if handles.live(first).is_none() => _ = self.events.remove(&first),
            "urQueueGetInfo" if has_constant(call, "INFO_EMPTY") => {
                let mut is_empty = false;
                args.visit_outputs(&mut |leaf: Leaf| is_empty |= matches!(leaf, Leaf::Bool(true)));
                is_empty.then(|| self.finish_queue(first))?;
            }
            // What a queue captures into a graph does not run then.
            "urQueueBeginGraphCaptureExp" | "urQueueBeginCaptureIntoGraphExp" => _ = self.queues.remove(&first),
            _ if call.declaration().handle("queue").is_some() && call.declaration().param("phEvent").is_some() => {
                return self.submit(call, mark);
            }
            _ => {}
        }
        None
    }

    fn submit(&mut self, call: &CallView, mark: Mark) -> Option<u64> {
        let (args, mut before) = (call.args(), self.awaited(call));
        self.count += 1;
        let (id, queue) = (self.count, self.queues.get_mut(&args.word(call.declaration().handle("queue")?.offset)));
        let is_followed = queue.is_some();
        if let Some(queue) = queue {
            let waits_for_all =
                call.name().starts_with("urEnqueueEventsWait") && args.get("numEventsInWaitList") == Some(0);
            before.extend(queue.gate);
            if queue.in_order || waits_for_all {
                before.append(&mut queue.open);
            }
            queue.open.drain(..queue.open.len().saturating_sub(2 * MAX_PENDING).next_multiple_of(MAX_PENDING));
            if queue.in_order || call.name().contains("Barrier") { queue.gate = Some(id) } else { queue.open.push(id) }
        }
        args.visit_outputs(&mut |leaf: Leaf| match leaf {
            Leaf::Handle(kind, event) if kind.name == "event" => _ = self.events.insert(event, id),
            _ => {}
        });
        self.work.insert(id, (mark, before));
        if self.work.len() > MAX_PENDING {
            self.work.pop_first();
        }
        let blocks =
            args.function.params.iter().any(|param| param.name.starts_with("blocking") && args.word(param.offset) != 0);
        if blocks || !is_followed {
            self.finish(vec![id]);
        }
        Some(id)
    }
}
