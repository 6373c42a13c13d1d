//! Which work comes before which, and which the host knows to have ended.
//!
//! Work is laid out in lanes. In a lane, each task starts only after the one before it has ended. So "all that comes
//! before this task" is one task for each lane, a [`Frontier`], and memory grows with how much work runs side by side,
//! and not with how much there is.
//!
//! A lane holds both how far its work *may* have ended, which gives the program the benefit of every doubt, and how far it
//! is *proved* to have.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

/// With more tasks side by side, a new one is taken to follow the oldest.
pub const MAX_LANES: usize = 1024;

/// One submission.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Task {
    pub lane: u32,
    /// Counts the tasks of the process, from 1.
    pub id: u64,
}

/// Some tasks, with all that are before them in their lanes. It is sorted, and has at most one for each lane.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frontier(SmallVec<[Task; 1]>);

/// The derived one would go task by task.
impl Clone for Frontier {
    #[inline]
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl From<Task> for Frontier {
    fn from(task: Task) -> Self {
        Self(smallvec![task])
    }
}

impl Frontier {
    pub fn tasks(&self) -> &[Task] {
        &self.0
    }

    pub fn holds(&self, task: Task) -> bool {
        self.0.binary_search_by_key(&task.lane, |own| own.lane).is_ok_and(|at| self.0[at].id >= task.id)
    }

    pub fn add(&mut self, task: Task) {
        match self.0.binary_search_by_key(&task.lane, |own| own.lane) {
            Ok(at) => self.0[at].id = self.0[at].id.max(task.id),
            Err(at) => self.0.insert(at, task),
        }
    }

    pub fn join(&mut self, other: &Self) {
        if self.0.is_empty() { self.clone_from(other) } else { other.0.iter().for_each(|&task| self.add(task)) }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Lane {
    last: u64,
    ended: u64,
    /// The same, without the work that is only taken to have ended.
    seen: u64,
    /// The same, without the work for which the program may have waited unseen.
    proved: u64,
}

#[derive(Debug, Default)]
pub struct Order {
    lanes: Vec<Lane>,
    count: u64,
    /// How many tasks found no lane, and were given an order that the program did not ask for.
    pub squeezed: u64,
    /// A task was put in a lane whose last one was not proved to have ended.
    has_borrowed: bool,
}

impl Order {
    /// Whether no thread has yet seen it end.
    pub fn is_pending(&self, task: Task) -> bool {
        self.lanes[task.lane as usize].ended < task.id
    }

    /// Whether it may still be running, for all that is proved.
    pub fn is_unproved(&self, task: Task) -> bool {
        self.lanes[task.lane as usize].proved < task.id
    }

    /// Whether the end of a task proves that of those before it in its lane.
    pub fn has_true_lanes(&self) -> bool {
        !self.has_borrowed
    }

    /// What has ended since `copy` was last given to this. `copy` starts empty.
    pub fn ended_since(&self, copy: &mut Vec<u64>) -> Frontier {
        copy.resize(self.lanes.len(), 0);
        let changed = self.lanes.iter().zip(copy).zip(0..).filter(|((now, before), _)| now.ended != **before);
        let take = |((now, before), lane): ((&Lane, &mut u64), u32)| {
            *before = now.ended;
            Task { lane, id: now.ended }
        };
        Frontier(changed.map(take).collect())
    }

    /// All that the host has waited for, or may have.
    pub fn seen(&self) -> Frontier {
        Frontier(self.lanes.iter().zip(0..).map(|(state, lane)| Task { lane, id: state.seen }).collect())
    }

    /// A new task that comes after `before`, and the frontier that ends with it.
    pub fn submit(&mut self, before: &Frontier) -> (Task, Frontier) {
        let mut frontier = Frontier(before.0.iter().copied().filter(|&task| self.is_unproved(task)).collect());
        let continued = frontier.0.iter().find(|task| self.lanes[task.lane as usize].last == task.id);
        let idle = || self.lanes.iter().position(|lane| lane.proved == lane.last);
        let lane = continued.map(|task| task.lane as usize).or_else(idle).unwrap_or_else(|| self.new_lane());
        self.count += 1;
        self.lanes[lane].last = self.count;
        let task = Task { lane: lane as u32, id: self.count };
        frontier.add(task);
        (task, frontier)
    }

    fn new_lane(&mut self) -> usize {
        if self.lanes.len() < MAX_LANES {
            self.lanes.push(Lane::default());
            return self.lanes.len() - 1;
        }
        let is_busy = |lane: &Lane| lane.ended < lane.last;
        let oldest =
            (0..MAX_LANES).min_by_key(|&lane| (is_busy(&self.lanes[lane]), self.lanes[lane].last)).unwrap_or(0);
        (self.squeezed, self.has_borrowed) = (self.squeezed + u64::from(is_busy(&self.lanes[oldest])), true);
        oldest
    }

    /// The host has seen all of these end.
    pub fn end(&mut self, frontier: &Frontier) {
        self.take_as_awaited(frontier);
        for task in &frontier.0 {
            let lane = &mut self.lanes[task.lane as usize];
            lane.proved = lane.proved.max(task.id);
        }
    }

    /// The program may have waited for them, where that cannot be seen.
    pub fn take_as_awaited(&mut self, frontier: &Frontier) {
        for task in &frontier.0 {
            let lane = &mut self.lanes[task.lane as usize];
            (lane.ended, lane.seen) = (lane.ended.max(task.id), lane.seen.max(task.id));
        }
    }

    /// They have ended, though the program did not ask to wait.
    pub fn take_as_ended(&mut self, frontier: &Frontier) {
        for task in &frontier.0 {
            let lane = &mut self.lanes[task.lane as usize];
            lane.ended = lane.ended.max(task.id);
        }
    }

    pub fn end_all(&mut self) {
        self.lanes.iter_mut().for_each(|lane| (lane.ended, lane.seen, lane.proved) = (lane.last, lane.last, lane.last));
    }
}
