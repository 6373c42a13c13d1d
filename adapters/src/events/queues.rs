//! The queues that are timed by events, and their unread launches. The table is never locked while the adapter runs.

use super::adapter::Adapter;
use super::habits::Marker;
use super::pending::{Pending, Setup};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};
use ur_abi::OwnCall;

/// In place of a queue's handle, for the launches that have outlived their queues.
pub const ORPHANS: u64 = 0;
/// A round gives up on a queue after this many unfinished launches.
const PATIENCE: usize = 256;
/// To ask about a launch that has not finished is wasted, so a quick loop asks no more often than this.
const HARVEST_NS: u64 = 100_000;

pub struct Queue {
    pub setup: Arc<Setup>,
    /// Oldest first.
    pub pending: VecDeque<Pending>,
    /// Its last command has an event only because of us.
    pub ends_with_ours: bool,
    /// The program's.
    pub references: u32,
    /// When a launch last read the events of those before it.
    harvested_ns: u64,
}

#[derive(Default)]
struct Table {
    /// Those that the program holds.
    live: FxHashMap<u64, Queue>,
    orphans: VecDeque<Pending>,
    /// Released queues that profiled only because of us. The program may still have their events.
    were_forced: FxHashSet<u64>,
}

impl Table {
    fn pending(&mut self, handle: u64) -> &mut VecDeque<Pending> {
        self.live.get_mut(&handle).map_or(&mut self.orphans, |queue| &mut queue.pending)
    }
}

pub struct Queues {
    pub adapter: &'static Adapter,
    table: Mutex<Table>,
    /// The collector writes. It takes launches out of the table while it reads them.
    round: RwLock<()>,
}

impl Queues {
    pub fn new(adapter: &'static Adapter) -> Self {
        Self { adapter, table: Mutex::default(), round: RwLock::default() }
    }

    /// Up to 2025.1, a queue that is made from OpenCL's own has the same handle.
    pub fn add(&self, handle: u64, setup: Arc<Setup>) {
        let mut table = self.table.lock().unwrap();
        table.were_forced.remove(&handle);
        let new = Queue { setup, pending: VecDeque::new(), ends_with_ours: false, references: 0, harvested_ns: 0 };
        table.live.entry(handle).or_insert(new).references += 1;
    }

    /// Its unread launches become orphans.
    pub fn remove(&self, handle: u64) {
        let mut table = self.table.lock().unwrap();
        if let Some(mut queue) = table.live.remove(&handle) {
            table.orphans.append(&mut queue.pending);
            table.were_forced.extend(queue.setup.forced.then_some(handle));
        }
    }

    /// `None` for a queue of another source, or one that has been released.
    pub fn with<T>(&self, handle: u64, change: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        self.table.lock().unwrap().live.get_mut(&handle).map(change)
    }

    /// Adds a launch. Returns how many the queue now has, and whether it is time for a [harvest](Self::harvest).
    pub fn push(&self, handle: u64, pending: Pending, is_ours: bool) -> (usize, bool) {
        let mut table = self.table.lock().unwrap();
        let Some(queue) = table.live.get_mut(&handle) else {
            table.orphans.push_back(pending);
            return (0, false);
        };
        let (now, is_due) = (pending.called.ns, pending.called.ns > queue.harvested_ns + HARVEST_NS);
        queue.pending.push_back(pending);
        queue.ends_with_ours = is_ours;
        queue.harvested_ns = if is_due { now } else { queue.harvested_ns };
        (queue.pending.len(), is_due)
    }

    /// Whether it profiles only because of us.
    pub fn is_forced(&self, handle: u64) -> bool {
        let table = self.table.lock().unwrap();
        table.live.get(&handle).map_or_else(|| table.were_forced.contains(&handle), |queue| queue.setup.forced)
    }

    pub fn references_to(&self, event: u64) -> u32 {
        let table = self.table.lock().unwrap();
        let all = table.live.values().flat_map(|queue| &queue.pending).chain(&table.orphans);
        all.filter(|pending| pending.holds(event)).count() as u32
    }

    /// Keeps the collector out, for as long as every launch must be in the table.
    pub fn exclude_collector(&self) -> RwLockReadGuard<'_, ()> {
        self.round.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that have unread launches, and the orphans.
    pub fn busy(&self, chosen: impl Fn(u64, &Setup) -> bool) -> Vec<u64> {
        let table = self.table.lock().unwrap();
        let busy =
            table.live.iter().filter(|(handle, queue)| !queue.pending.is_empty() && chosen(**handle, &queue.setup));
        busy.map(|(handle, _)| *handle).chain((!table.orphans.is_empty()).then_some(ORPHANS)).collect()
    }

    /// Records a queue's launches, up to the first that has not finished or is not ripe. The `newest` are left alone.
    pub fn harvest(&self, handle: u64, newest: usize) {
        let oldest = || {
            let mut table = self.table.lock().unwrap();
            let list = table.pending(handle);
            list.front()
                .is_some_and(|oldest| list.len() > newest && oldest.is_ripe(list.len() - 1))
                .then(|| list.pop_front())?
        };
        while let Some(pending) = oldest() {
            if !pending.record() {
                return self.table.lock().unwrap().pending(handle).push_front(pending);
            }
        }
    }

    /// Shows `is_done` each of a queue's launches, with how many are behind it, and lets go of those that it is done with.
    pub fn sweep(&self, handle: u64, mut is_done: impl FnMut(&Pending, usize) -> bool) {
        let mut left = std::mem::take(self.table.lock().unwrap().pending(handle));
        let mut behind = left.len();
        left.retain(|pending| {
            behind -= 1;
            !is_done(pending, behind)
        });
        let mut table = self.table.lock().unwrap();
        let list = table.pending(handle);
        left.append(list);
        *list = left;
    }

    /// Records the chosen launches that have finished, and lets go of the others where `abandon` gives a reason.
    pub fn settle(&self, chosen: impl Fn(u64, &Setup) -> bool, abandon: impl Fn(&Pending) -> Option<&'static str>) {
        for handle in self.busy(&chosen) {
            self.sweep(handle, |pending, _| {
                chosen(pending.queue(), &pending.setup)
                    && (pending.record_patiently()
                        || abandon(pending).map(|reason| self.adapter.host.explain(reason)).is_some())
            });
        }
    }

    /// The collector's round. On a queue that runs out of order, finished launches may lie behind one that hangs.
    pub fn collect_ripe(&self) {
        let Ok(_round) = self.round.try_write() else { return };
        for handle in self.busy(|_, _| true) {
            let mut unfinished = 0;
            self.sweep(handle, |pending, behind| {
                let is_due = unfinished < PATIENCE && pending.setup.habits.is_thread_safe && pending.is_ripe(behind);
                let is_done = is_due && pending.record();
                unfinished += usize::from(is_due && !is_done);
                is_done
            });
        }
    }

    /// OpenCL's adapter keeps a queue's last event, which keeps the queue, until a command comes that has none.
    pub fn forget_our_last_event(&self, handle: u64) {
        let is_kept = |queue: &mut Queue| {
            std::mem::take(&mut queue.ends_with_ours) && queue.setup.habits.marker == Some(Marker::Wait)
        };
        if self.with(handle, is_kept) == Some(true) {
            // SAFETY: the program has not released the queue since it last used it.
            unsafe { self.adapter.host.call(OwnCall::EnqueueEventsWait, &[handle, 0, 0, 0]) };
        }
    }

    pub fn of_context(&self, context: u64) -> Vec<u64> {
        let table = self.table.lock().unwrap();
        table.live.iter().filter(|(_, queue)| queue.setup.context == context).map(|(handle, _)| *handle).collect()
    }
}
