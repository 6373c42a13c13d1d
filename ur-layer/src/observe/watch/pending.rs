//! The work that the program has not waited for. Only the reader judges, so an error here costs time or a finding, and
//! gives no false one.

use super::area::Key;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const MOST_TASKS: usize = 1 << 17;

pub struct Task {
    after: Vec<u64>,
    event: Option<u64>,
    pub areas: Vec<Key>,
    pub thread: u32,
    /// When its call returned, and how long it would then have run beside the host, had the layer not waited for it.
    pub overlap: Option<(u64, u64)>,
    /// How often the program was told that it had not ended.
    pub denials: u8,
}

#[derive(Default)]
struct Queue {
    is_in_order: bool,
    /// The task that all later ones come after.
    gate: Option<u64>,
    /// All its tasks are these, or before them.
    tips: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Work,
    Marker,
    Barrier,
}

#[derive(Default)]
pub struct Pending {
    tasks: BTreeMap<u64, Task>,
    /// By handle, its task.
    events: FxHashMap<u64, u64>,
    queues: FxHashMap<u64, Queue>,
    count: u64,
}

impl Pending {
    pub fn add_queue(&mut self, handle: u64, is_in_order: bool) {
        self.queues.insert(handle, Queue { is_in_order, ..Queue::default() });
    }

    /// Whether the program can wait for its work only through UR.
    pub fn follows(&self, queue: u64) -> bool {
        self.queues.contains_key(&queue)
    }

    pub fn forget_queue(&mut self, queue: u64) {
        self.queues.remove(&queue);
    }

    /// The last tasks of a queue, or that of an event.
    pub fn behind(&self, handle: u64) -> Vec<u64> {
        self.queues
            .get(&handle)
            .map_or_else(|| self.events.get(&handle).copied().into_iter().collect(), |queue| queue.tips.clone())
    }

    pub fn all(&self) -> Vec<u64> {
        self.tasks.keys().copied().collect()
    }

    /// Returns its id, and those of the tasks that it comes directly after.
    pub fn submit(
        &mut self,
        queue: u64,
        step: Step,
        list: &[u64],
        event: Option<u64>,
        areas: Vec<Key>,
    ) -> (u64, Vec<u64>) {
        self.count += 1;
        let (id, mut after) =
            (self.count, Vec::from_iter(list.iter().filter_map(|event| self.events.get(event)).copied()));
        if let Some(queue) = self.queues.get_mut(&queue) {
            if queue.is_in_order || (step != Step::Work && list.is_empty()) {
                after.append(&mut queue.tips);
            } else {
                after.extend(queue.gate);
            }
            if queue.tips.len() == queue.tips.capacity() {
                queue.tips.retain(|tip| self.tasks.contains_key(tip));
                queue.tips.reserve(queue.tips.len());
            }
            queue.tips.push(id);
            queue.gate = if step == Step::Barrier { Some(id) } else { queue.gate };
        }
        self.events.extend(event.map(|event| (event, id)));
        let thread = crate::sys::fork::tid();
        self.tasks.insert(id, Task { after: after.clone(), event, areas, thread, overlap: None, denials: 0 });
        (id, after)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Task> {
        self.tasks.get_mut(&id)
    }

    /// The oldest, if there are too many.
    pub fn excess(&self) -> Option<u64> {
        self.tasks.keys().next().copied().filter(|_| self.tasks.len() > MOST_TASKS)
    }

    /// Removes these and all that are before them.
    pub fn end(&mut self, mut ids: Vec<u64>) -> Vec<(u64, Task)> {
        let mut ended = Vec::new();
        while let Some(id) = ids.pop() {
            let Some(mut task) = self.tasks.remove(&id) else { continue };
            ids.append(&mut task.after);
            task.event
                .filter(|event| self.events.get(event) == Some(&id))
                .inspect(|event| _ = self.events.remove(event));
            ended.push((id, task));
        }
        ended
    }
}
