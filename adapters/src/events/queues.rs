//! The queues that are timed by events, and their unread launches. No lock is held while the adapter runs.

use super::adapter::Adapter;
use super::pending::{Marker, Pending, Setup};
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, sync::Mutex};
use ur_abi::OwnCall;

pub struct Queue {
    pub setup: Setup,
    /// Oldest first.
    pub pending: VecDeque<Pending>,
    /// Its last command has an event only because of us.
    pub ends_with_ours: bool,
}

pub struct Queues {
    pub adapter: &'static Adapter,
    by_handle: Mutex<FxHashMap<u64, Queue>>,
}

impl Queues {
    pub fn new(adapter: &'static Adapter) -> Self {
        Self { adapter, by_handle: Mutex::default() }
    }

    /// A queue that had this address before may still have launches to read.
    pub fn add(&self, handle: u64, setup: Setup) {
        let mut queues = self.by_handle.lock().unwrap();
        let pending = queues.remove(&handle).map(|old| old.pending).unwrap_or_default();
        queues.insert(handle, Queue { setup, pending, ends_with_ours: false });
    }

    /// `None` for a queue of another source.
    pub fn with<T>(&self, handle: u64, change: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        self.by_handle.lock().unwrap().get_mut(&handle).map(change)
    }

    /// Adds a launch, and returns how many the queue now has.
    pub fn push(&self, handle: u64, pending: Pending, is_ours: bool) -> Option<usize> {
        let mut queues = self.by_handle.lock().unwrap();
        let queue = queues.get_mut(&handle)?;
        queue.pending.push_back(pending);
        queue.ends_with_ours = is_ours;
        Some(queue.pending.len())
    }

    /// Whether it profiles only because of us.
    pub fn is_forced(&self, handle: u64) -> bool {
        self.with(handle, |queue| queue.setup.forced).unwrap_or(false)
    }

    pub fn references_to(&self, event: u64) -> u32 {
        let queues = self.by_handle.lock().unwrap();
        queues.values().flat_map(|queue| &queue.pending).filter(|pending| pending.holds(event)).count() as u32
    }

    /// Records a queue's launches, up to the first that has not finished.
    pub fn harvest(&self, handle: u64) {
        while let Some(Some(pending)) = self.with(handle, |queue| queue.pending.pop_front()) {
            if !pending.record() {
                self.with(handle, |queue| queue.pending.push_front(pending));
                return;
            }
        }
    }

    pub fn harvest_all(&self) {
        let queues = self.by_handle.lock().unwrap();
        let busy: Vec<_> = queues.iter().filter(|(_, it)| !it.pending.is_empty()).map(|(handle, _)| *handle).collect();
        drop(queues);
        busy.into_iter().for_each(|handle| self.harvest(handle));
    }

    /// Records every finished launch of the chosen queues, and lets go of the others where `abandon` gives a reason.
    pub fn sweep(&self, chosen: impl Fn(u64, &Setup) -> bool, abandon: impl Fn(&Pending) -> Option<&'static str>) {
        let mut taken = Vec::new();
        for (&handle, queue) in self.by_handle.lock().unwrap().iter_mut() {
            if !queue.pending.is_empty() && chosen(handle, &queue.setup) {
                taken.push((handle, std::mem::take(&mut queue.pending)));
            }
        }
        for (handle, mut left) in taken {
            left.retain(|pending| {
                if pending.record() {
                    return false;
                }
                let Some(reason) = abandon(pending) else { return true };
                self.adapter.host.explain(reason);
                false
            });
            self.with(handle, |queue| {
                left.append(&mut queue.pending);
                queue.pending = left;
            });
        }
    }

    /// OpenCL's adapter keeps a queue's last event, which keeps the queue, until a command comes that has none.
    pub fn forget_our_last_event(&self, chosen: impl Fn(u64, &Setup) -> bool) {
        let mut handles = Vec::new();
        for (&handle, queue) in self.by_handle.lock().unwrap().iter_mut() {
            if queue.ends_with_ours && queue.setup.marker == Some(Marker::Wait) && chosen(handle, &queue.setup) {
                queue.ends_with_ours = false;
                handles.push(handle);
            }
        }
        for handle in handles {
            // SAFETY: the program has not released the queue since it last used it.
            unsafe { self.adapter.host.call(OwnCall::EnqueueEventsWait, &[handle, 0, 0, 0]) };
        }
    }
}
