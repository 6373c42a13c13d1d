//! Divides one process's host time by what its threads were doing, from the host samples.
//!
//! The states come from each switch of a thread, and are exact. A thread's running time then goes to its next sample, and
//! the time in which all are blocked to the next stack at which the first is found asleep.

use rustc_hash::FxHashMap;
use serde::Serialize;
use ur_trace::format::samples::Change;
use ur_trace::samples::{Moment, SampleReader, Stacks};
use ur_trace::{Recording, recording::Process};

/// A thread that runs for so many periods with no sample is in the kernel, where most users may not sample it.
const MOST_PERIODS: u64 = 10;
/// A signal ends the threads of a process within this time.
const DYING_NS: u64 = 100_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HostState {
    Running,
    #[default]
    Blocked,
    /// It could have run, and had no core.
    Preempted,
}

impl HostState {
    pub const ALL: [Self; 3] = [Self::Running, Self::Blocked, Self::Preempted];

    /// As in JSON.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// What some of the host's time is put down to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Spot {
    Stack(u32),
    /// No sample tells.
    Unseen,
    /// The kernel was taking the process apart.
    Ending,
}

/// The latest stack that is known of a thread.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub ns: u64,
    pub state: HostState,
    pub stack: u32,
}

#[derive(Default)]
pub struct SampledThread {
    pub name: String,
    state: HostState,
    seen: Option<Sighting>,
    /// Its latest stack had none of the program's code, as for a worker of a CPU device.
    is_runtimes: bool,
    /// Without perf events: what is left of the running and the preempted time of this interval. Host code gets those
    /// first, since a thread mostly blocks inside a call.
    credit: Option<[u64; 2]>,
    /// Its running time that no sample has been given yet, and the last stack that was given some.
    owed_ns: u64,
    paid: Option<u32>,
}

impl SampledThread {
    /// Without perf events only a blocked thread is seen, and one that has run since may be anywhere.
    pub fn last_seen(&self) -> Option<Sighting> {
        self.seen.filter(|_| self.credit.is_none() || self.state == HostState::Blocked)
    }

    /// How much of so many nanoseconds it may have been running, and preempted.
    fn active(&self, ns: u64) -> [u64; 2] {
        match (self.credit, self.state) {
            (Some(credit), _) => {
                let share = (ns as f64 / credit[0].saturating_add(credit[1]).max(1) as f64).min(1.0);
                credit.map(|left| (left as f64 * share) as u64)
            }
            (None, HostState::Running) => [ns, 0],
            (None, HostState::Preempted) => [0, ns],
            (None, HostState::Blocked) => [0, 0],
        }
    }
}

pub struct HostSweep<'a> {
    reader: SampleReader<'a>,
    next: Option<Moment>,
    pid: u32,
    period_ns: u64,
    threads: FxHashMap<u32, SampledThread>,
    /// The program's threads that are not blocked.
    active: Vec<u32>,
    /// Those that ended last, each with when it did.
    ended: std::collections::VecDeque<(u64, u32, SampledThread)>,
    /// By stack: whether it has code of the program's own, and whether it is in ours.
    kinds: FxHashMap<u32, (bool, bool)>,
    /// How much host time has been divided, and how much of that was beside a device's work.
    spent_ns: [u64; 2],
    /// The blocked time that no stack has been given yet.
    blocked_ns: u64,
    /// The stack at which the first thread has been found asleep, until it wakes.
    asleep: Option<u32>,
    pub states: [u64; 3],
    pub spots: FxHashMap<(HostState, Spot), u64>,
    /// The most threads of the program that could run at once while one of them had no core.
    pub most_runnable: usize,
    /// Of the preempted time, that in which a device was busy.
    pub beside_work_ns: u64,
    pub lost: u64,
}

impl<'a> HostSweep<'a> {
    /// `None` if the process was not sampled.
    pub fn new(recording: &'a Recording, process: &'a Process) -> Option<Self> {
        let mut reader = SampleReader::new(recording, process)?;
        Some(Self {
            next: reader.next(),
            reader,
            pid: process.start.pid,
            period_ns: process.samples.as_ref()?.sampling.period_ns,
            threads: FxHashMap::default(),
            active: Vec::new(),
            ended: Default::default(),
            kinds: FxHashMap::default(),
            spent_ns: [0; 2],
            blocked_ns: 0,
            asleep: None,
            states: [0; 3],
            spots: FxHashMap::default(),
            most_runnable: 0,
            beside_work_ns: 0,
            lost: 0,
        })
    }

    pub fn stacks(&self) -> &Stacks<'a> {
        &self.reader.stacks
    }

    /// When the next change is.
    pub fn next_ns(&self) -> u64 {
        self.next.as_ref().map_or(u64::MAX, |moment| moment.ns)
    }

    /// Those that are alive, or else those that were until the process ended.
    pub fn last_threads(&self) -> impl Iterator<Item = (u32, &SampledThread)> {
        let ended = self.ended.iter().filter(|_| self.threads.is_empty()).map(|(_, tid, thread)| (*tid, thread));
        self.threads.iter().map(|(tid, thread)| (*tid, thread)).chain(ended)
    }

    fn give(&mut self, state: HostState, spot: Spot, ns: u64) {
        if ns > 0 {
            let total = self.spots.entry((state, spot)).or_default();
            *total = total.saturating_add(ns);
        }
    }

    /// Divides the time since the last change, by which the host has had `host_ns` in all. `overlap_ns` of that
    /// was beside a device's work. Without `counts`, the time is dropped.
    pub fn spend_until(&mut self, host_ns: u64, overlap_ns: u64, counts: bool) {
        let before = std::mem::replace(&mut self.spent_ns, [host_ns, overlap_ns]);
        let (ns, overlap_ns) = (host_ns.saturating_sub(before[0]), overlap_ns.saturating_sub(before[1]));
        if ns == 0 || !counts {
            return;
        }
        if self.active.is_empty() && !self.threads.contains_key(&self.pid) {
            let ns = if self.ended.is_empty() { 0 } else { ns };
            self.states[HostState::Running as usize] += ns;
            return self.give(HostState::Running, Spot::Ending, ns);
        }
        // The threads that could run have equal shares of each moment.
        // One that no stack has shown to be the program's has a share only where no other wants it.
        let pid = self.pid;
        let is_known = |tid: u32, thread: &SampledThread| tid == pid || thread.seen.is_some();
        let threads = || self.active.iter().map(|tid| (*tid, &self.threads[tid]));
        let has_known = threads().any(|(tid, thread)| is_known(tid, thread) && thread.active(ns) != [0, 0]);
        let sharing = threads().filter(|&(tid, thread)| !has_known || is_known(tid, thread));
        let wanted: f64 = sharing.flat_map(|(_, thread)| thread.active(ns)).map(|ns| ns as f64).sum();
        let (share, mut left) = ((ns as f64 / wanted.max(1.0)).min(1.0), ns);
        for tid in &self.active {
            let thread = self.threads.get_mut(tid).expect("it has not ended");
            let active = if !has_known || is_known(*tid, thread) { thread.active(ns) } else { [0, 0] };
            thread.credit = thread.credit.map(|credit| [0, 1].map(|at| credit[at].saturating_sub(active[at])));
            let [running, preempted] = active.map(|ns| (ns as f64 * share) as u64);
            thread.owed_ns += running;
            self.states[HostState::Running as usize] += running;
            self.states[HostState::Preempted as usize] += preempted;
            self.beside_work_ns += (preempted as f64 * overlap_ns as f64 / ns as f64) as u64;
            left = left.saturating_sub(running + preempted);
            self.most_runnable = self.most_runnable.max(if preempted > 0 { self.active.len() } else { 0 });
        }
        if wanted < ns as f64 {
            self.states[HostState::Blocked as usize] += left;
            self.blocked_ns += left;
        }
    }

    /// Gives a thread's running time to the stack of a sample. With `None`, no more samples of it will come.
    fn pay(&mut self, tid: u32, stack: Option<u32>) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let (ns, before) = (std::mem::take(&mut thread.owed_ns), std::mem::replace(&mut thread.paid, stack));
        let function = |stack: u32| self.reader.stacks.view(stack).function();
        let is_sure = ns <= MOST_PERIODS.saturating_mul(self.period_ns)
            || stack.zip(before).is_some_and(|(stack, before)| function(stack) == function(before));
        let sure_ns = if is_sure { ns } else { self.period_ns };
        self.give(HostState::Running, stack.or(before).map_or(Spot::Unseen, Spot::Stack), sure_ns);
        self.give(HostState::Running, Spot::Unseen, ns - sure_ns);
    }

    /// The blocked time so far goes to the stack at which the first thread sleeps, if that is known.
    fn pay_blocked(&mut self) {
        if let Some(stack) = self.asleep.take() {
            let ns = std::mem::take(&mut self.blocked_ns);
            self.give(HostState::Blocked, Spot::Stack(stack), ns);
        }
    }

    fn see_stack(&mut self, tid: u32, seen: Sighting, is_host: bool) {
        let stacks = &self.reader.stacks;
        let (is_own, is_ours) = *self.kinds.entry(seen.stack).or_insert_with(|| {
            let view = stacks.view(seen.stack);
            (view.source().is_some(), view.is_in_urscope())
        });
        let thread = self.threads.entry(tid).or_default();
        (thread.state, thread.seen, thread.is_runtimes) = (seen.state, Some(seen), !is_own && tid != self.pid);
        match seen.state {
            HostState::Running if thread.is_runtimes => self.pay(tid, None),
            HostState::Running if is_host && !is_ours => self.pay(tid, Some(seen.stack)),
            _ => {}
        }
    }

    /// Takes the next change. `is_host` says whether it comes in the host's time.
    pub fn step(&mut self, is_host: bool) {
        let Some(Moment { ns, tid, change }) = std::mem::replace(&mut self.next, self.reader.next()) else { return };
        if tid == self.pid && change.may_wake() {
            self.pay_blocked();
        }
        let mut set = |state| self.threads.entry(tid).or_default().state = state;
        match change {
            Change::Runs => set(HostState::Running),
            Change::Preempted => set(HostState::Preempted),
            Change::Blocks => set(HostState::Blocked),
            Change::Sample(stack) => self.see_stack(tid, Sighting { ns, state: HostState::Running, stack }, is_host),
            Change::Asleep(stack) => {
                self.see_stack(tid, Sighting { ns, state: HostState::Blocked, stack }, is_host);
                // A stack inside a call says nothing of the host's own waits.
                if tid == self.pid && !self.kinds[&stack].1 {
                    self.asleep = Some(stack);
                }
            }
            Change::Accounted { running_ns, preempted_ns } => {
                let thread = self.threads.entry(tid).or_default();
                thread.credit = Some([running_ns, preempted_ns]);
                thread.state = if running_ns | preempted_ns == 0 { HostState::Blocked } else { HostState::Running };
            }
            Change::Named(name) => self.threads.entry(tid).or_default().name = name,
            Change::Lost(records) => self.lost = self.lost.saturating_add(records),
            Change::Ends => {
                self.pay(tid, None);
                self.ended.extend(self.threads.remove(&tid).map(|thread| (ns, tid, thread)));
                self.ended.drain(..self.ended.partition_point(|(end, ..)| end.saturating_add(DYING_NS) < ns));
            }
        }
        self.active.retain(|&other| other != tid);
        let is_active = |thread: &SampledThread| {
            !thread.is_runtimes && (thread.credit.is_some() || thread.state != HostState::Blocked)
        };
        self.active.extend(self.threads.get(&tid).is_some_and(is_active).then_some(tid));
    }

    /// Once all of the host's time has been spent.
    pub fn finish(&mut self) {
        Vec::from_iter(self.threads.keys().copied()).into_iter().for_each(|tid| self.pay(tid, None));
        self.pay_blocked();
        let ns = std::mem::take(&mut self.blocked_ns);
        self.give(HostState::Blocked, Spot::Unseen, ns);
    }
}
