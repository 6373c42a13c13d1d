//! Where perf events are forbidden: the time that the scheduler has counted for each thread, which any user may read.

use crate::processes::Processes;
use rustc_hash::FxHashMap;
use std::{fs, time::Duration, time::Instant};
use ur_trace::format::samples::Change;

/// We rest so many times as long as a reading took, so that many threads cost no more than few.
const REST: u32 = 50;
/// Names and mappings are read in one reading of so many.
const RARELY: u64 = 10;

#[derive(Default)]
struct Account {
    /// What has been given out of its running and its preempted time.
    given: [u64; 2],
    /// Its running time when it was last found blocked.
    asleep_at: Option<u64>,
    /// It was given some time in the last reading.
    was_active: bool,
}

pub struct Accounting {
    first_pid: u32,
    /// By pid and tid.
    threads: FxHashMap<(u32, u32), Account>,
    last_ns: u64,
    readings: u64,
}

fn numbers(path: String) -> Vec<u64> {
    fs::read_to_string(path).unwrap_or_default().split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

fn threads_of(pid: u32) -> impl Iterator<Item = (u32, u32)> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(move |entry| Some((pid, entry.file_name().to_str()?.parse().ok()?)))
}

impl Account {
    /// The scheduler counts a wait for a core only when that is over, so what does not fit in `ns` is left for later.
    fn take(&mut self, totals: [u64; 2], ns: u64) -> [u64; 2] {
        let owed = [0, 1].map(|at| totals[at].saturating_sub(self.given[at]));
        let share = (ns as f64 / (owed[0] + owed[1]).max(1) as f64).min(1.0);
        let taken = owed.map(|owed| (owed as f64 * share) as u64);
        self.given = [0, 1].map(|at| self.given[at] + taken[at]);
        taken
    }
}

impl Accounting {
    pub fn new(first_pid: u32) -> Self {
        Self { first_pid, threads: FxHashMap::default(), last_ns: ur_host::monotonic_ns(), readings: 0 }
    }

    /// Returns how long to rest.
    pub fn read(&mut self, now_ns: u64, processes: &mut Processes) -> Duration {
        let (began, is_thorough) = (Instant::now(), self.readings.is_multiple_of(RARELY));
        let (mut earlier, since_ns) = (std::mem::take(&mut self.threads), std::mem::replace(&mut self.last_ns, now_ns));
        let mut pids: Vec<_> = earlier.keys().map(|&(pid, _)| pid).chain([self.first_pid]).collect();
        pids.sort_unstable();
        pids.dedup();
        let (mut at, mut maybe_blocked) = (0, Vec::new());
        while let Some(&pid) = pids.get(at) {
            at += 1;
            for ids @ (_, tid) in threads_of(pid) {
                let file = |name| format!("/proc/{pid}/task/{tid}/{name}");
                let [running, preempted, ..] = numbers(file("schedstat"))[..] else { continue };
                let known = earlier.remove(&ids);
                if is_thorough || known.is_none() {
                    processes.name(since_ns, ids, fs::read_to_string(file("comm")).unwrap_or_default().trim_end());
                }
                if is_thorough || tid == pid {
                    let children = numbers(file("children")).into_iter().map(|child| child as u32);
                    let new: Vec<_> = children.filter(|child| !pids.contains(child)).collect();
                    pids.extend(new);
                }
                let account = self.threads.entry(ids).or_insert(known.unwrap_or_default());
                let [running_ns, preempted_ns] = account.take([running, preempted], now_ns - since_ns);
                let is_active = running_ns + preempted_ns > 0;
                if std::mem::replace(&mut account.was_active, is_active) || is_active || tid == pid {
                    processes.log.push(since_ns, ids, Change::Accounted { running_ns, preempted_ns });
                }
                maybe_blocked.extend((account.asleep_at != Some(running)).then_some((ids, running)));
            }
        }
        earlier.into_keys().for_each(|ids| processes.end(now_ns, ids));
        pids.iter().filter(|_| is_thorough || self.readings == 1).for_each(|&pid| processes.read_maps(pid));
        for (ids, running) in maybe_blocked {
            let is_blocked = processes.look_at(now_ns, ids);
            // Its stack is read again once the mappings are surely those that it runs in.
            self.threads.entry(ids).or_default().asleep_at = (is_blocked && is_thorough).then_some(running);
        }
        self.readings += 1;
        began.elapsed().min(Duration::from_millis(4)) * REST
    }
}
