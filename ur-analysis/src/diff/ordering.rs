//! Compares the order that two threads asked for.
//!
//! A runtime drops a dependency on work that it has seen end, so wait lists differ from run to run. What one run
//! asked for must therefore only *hold* in the other: it was asked for there too, or that work had already ended.

use crate::model::{Frontier, Task};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// A dependency on a step that is further back than this is not compared.
const MAX_REMEMBERED: usize = 1 << 16;

/// A step's place in the order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ordering {
    pub task: Option<Task>,
    /// What it comes after. `None` if that is the same as for its thread's last step.
    pub after: Option<Frontier>,
    /// What its thread has waited for since its last step.
    pub waited: Frontier,
    /// What any thread has seen end since then.
    pub ended: Frontier,
}

/// One step of both threads.
struct Pair {
    tasks: [Task; 2],
    /// Such as `step 7 (axpy)`.
    label: String,
}

#[derive(Default)]
pub struct Orders {
    pairs: VecDeque<Pair>,
    /// These two are of the current step, for each run.
    after: [Frontier; 2],
    ended: [Frontier; 2],
    /// Steps that come after work which has no pair, because it is another thread's or too far back.
    pub uncompared: u64,
}

impl Orders {
    fn pair(&self, run: usize, task: Task) -> Option<&Pair> {
        self.pairs.binary_search_by_key(&task.id, |it| it.tasks[run].id).ok().map(|at| &self.pairs[at])
    }

    /// The latest work that one run has in `asked`, and for which the other has neither `granted` nor an end.
    fn unmatched(&self, asked: [&Frontier; 2], granted: [&Frontier; 2]) -> Option<(&'static str, &str)> {
        [(0, 1, "no longer"), (1, 0, "now")].into_iter().find_map(|(run, other, when)| {
            let pairs = asked[run].tasks().iter().filter_map(|&task| self.pair(run, task));
            let lacks =
                |it: &&Pair| !granted[other].holds(it.tasks[other]) && !self.ended[other].holds(it.tasks[other]);
            Some((when, pairs.filter(lacks).max_by_key(|it| it.tasks[run].id)?.label.as_str()))
        })
    }

    /// To be given each pair of steps in turn. Says how their order differs.
    pub fn compare(&mut self, steps: [&Ordering; 2], label: impl FnOnce() -> String) -> Option<String> {
        for (run, step) in steps.into_iter().enumerate() {
            self.ended[run].join(&step.ended);
            step.after.iter().for_each(|after| self.after[run].clone_from(after));
        }
        let (after, nothing) = (self.after.each_ref(), Frontier::default());
        let wait = self.unmatched(steps.map(|it| &it.waited), [&nothing; 2]);
        let wait = wait.map(|(when, earlier)| format!("the host {when} waits for {earlier} before it"));
        // With the same wait lists as the last steps, nothing new can be missing.
        let is_new = steps.iter().any(|it| it.after.is_some());
        let dependency = is_new.then(|| self.unmatched(after, after)).flatten();
        let dependency = dependency.map(|(when, earlier)| format!("it {when} comes after {earlier}"));
        let is_unpaired = |&task: &Task| !self.ended[0].holds(task) && self.pair(0, task).is_none();
        self.uncompared += u64::from(is_new && after[0].tasks().iter().any(is_unpaired));
        if let [Some(a), Some(b)] = steps.map(|it| it.task) {
            if self.pairs.len() == MAX_REMEMBERED {
                self.pairs.pop_front();
            }
            self.pairs.push_back(Pair { tasks: [a, b], label: label() });
        }
        dependency.or(wait)
    }

    /// `waited` is what each thread waited for after its last step, and `seen` all that its process ever did.
    pub fn compare_ends(&self, waited: [&Frontier; 2], seen: [&Frontier; 2]) -> Option<String> {
        self.unmatched(waited, seen).map(|(when, earlier)| format!("the host {when} waits for {earlier}"))
    }
}
