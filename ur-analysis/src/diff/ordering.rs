//! Compares the order that two runs asked for.
//!
//! A runtime drops a dependency on work that it has seen end, so wait lists differ from run to run. What one run
//! asked for must therefore only *hold* in the other: it was asked for there too, or that work had already ended.

use super::steps::Placed;
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, rc::Rc};
use ur_model::{Frontier, Task};

/// A dependency on a step that is further back than this is not compared.
const MAX_REMEMBERED: usize = 1 << 16;

/// One step of both runs.
struct Pair {
    tasks: [Task; 2],
    /// Such as `step 7 (axpy)`.
    label: String,
}

#[derive(Default)]
pub struct Orders {
    /// Oldest first.
    pairs: VecDeque<Rc<Pair>>,
    /// For each run, by the id of a task.
    by_task: [FxHashMap<u64, Rc<Pair>>; 2],
    /// What the last pair of steps came after.
    last_after: [Rc<Frontier>; 2],
    /// Steps that come after work which has no pair, because it is another thread's or too far back.
    pub uncompared: u64,
}

impl Orders {
    /// The latest work that one run has in `asked`, and for which `holds` is false in the other.
    fn unmatched(&self, asked: [&Frontier; 2], holds: impl Fn(usize, Task) -> bool) -> Option<(&'static str, &str)> {
        [(0, 1, "no longer"), (1, 0, "now")].into_iter().find_map(|(run, other, when)| {
            let pairs = asked[run].tasks().iter().filter_map(|task| self.by_task[run].get(&task.id));
            let latest = pairs.filter(|pair| !holds(other, pair.tasks[other])).max_by_key(|pair| pair.tasks[run].id)?;
            Some((when, latest.label.as_str()))
        })
    }

    fn dependency(&mut self, steps: [&Placed; 2]) -> Option<String> {
        // With the same wait lists as the last steps, nothing new can be missing.
        if steps.iter().zip(&self.last_after).all(|(step, last)| Rc::ptr_eq(&step.after, last)) {
            return None;
        }
        self.last_after = steps.map(|step| step.after.clone());
        let is_unpaired = |&task: &Task| !steps[0].ended.holds(task) && !self.by_task[0].contains_key(&task.id);
        self.uncompared += u64::from(steps[0].after.tasks().iter().any(is_unpaired));
        let holds = |run: usize, task| steps[run].after.holds(task) || steps[run].ended.holds(task);
        let (when, earlier) = self.unmatched(steps.map(|step| &*step.after), holds)?;
        Some(format!("it {when} comes after {earlier}"))
    }

    fn wait(&self, steps: [&Placed; 2]) -> Option<String> {
        let waited = steps.map(|step| &step.step.ordering.waited);
        let (when, earlier) = self.unmatched(waited, |run, task| steps[run].ended.holds(task))?;
        Some(format!("the host {when} waits for {earlier} before it"))
    }

    /// To be given each pair of steps in turn. Says how their order differs.
    pub fn compare(&mut self, steps: [&Placed; 2], label: impl FnOnce() -> String) -> Option<String> {
        let difference = self.dependency(steps).or_else(|| self.wait(steps));
        if let [Some(a), Some(b)] = steps.map(|step| step.step.ordering.task) {
            let is_full = self.pairs.len() == MAX_REMEMBERED;
            let (oldest, pair) =
                (is_full.then(|| self.pairs.pop_front()), Rc::new(Pair { tasks: [a, b], label: label() }));
            for (run, by_task) in self.by_task.iter_mut().enumerate() {
                oldest.iter().flatten().for_each(|oldest| _ = by_task.remove(&oldest.tasks[run].id));
                by_task.insert(pair.tasks[run].id, pair.clone());
            }
            self.pairs.push_back(pair);
        }
        difference
    }

    /// `waited` is what each thread waited for after its last step, and `seen` all that its process ever did.
    pub fn compare_ends(&self, waited: [&Frontier; 2], seen: [&Frontier; 2]) -> Option<String> {
        let (when, earlier) = self.unmatched(waited, |run, task| seen[run].holds(task))?;
        Some(format!("the host {when} waits for {earlier}"))
    }
}
