//! The steps of some threads of one process, read back in the order that they were taken.

use super::run::{Run, Thread};
use super::step::Step;
use anyhow::Result;
use std::collections::{BTreeMap, VecDeque};
use std::{mem::take, rc::Rc};
use ur_model::Frontier;

/// How many steps a runtime may submit while it holds one back.
const MAX_AHEAD: usize = 1024;

/// A step, with its place in the order spelt out.
pub struct Placed {
    pub step: Step,
    pub after: Rc<Frontier>,
    /// All that had been seen to end by then.
    pub ended: Rc<Frontier>,
    /// Among those that are being read.
    pub is_of_first_thread: bool,
}

type Rest<'a> = Box<dyn Iterator<Item = Result<Step>> + 'a>;

pub struct Steps<'a> {
    /// For each thread, its later steps, and what its last one came after.
    threads: Vec<(Rest<'a>, Rc<Frontier>)>,
    /// By turn, the next step of each thread.
    heads: BTreeMap<u64, (usize, Step)>,
    ended: Rc<Frontier>,
    /// Whether waits count only at the next step that cannot have been held back.
    delays_waits: bool,
    /// The first thread's waits that have not counted yet.
    pub waited: Frontier,
    /// Those that [`Self::find`] has passed over.
    pub passed: VecDeque<Placed>,
}

impl<'a> Steps<'a> {
    pub fn new(run: &'a Run, threads: &'a [Thread], delays_waits: bool) -> Result<Self> {
        let threads = threads.iter().map(|thread| (Box::new(run.steps(thread)) as Rest, Rc::default())).collect();
        let (heads, ended, waited, passed) = Default::default();
        let mut steps = Self { threads, heads, ended, delays_waits, waited, passed };
        (0..steps.threads.len()).try_for_each(|thread| steps.refill(thread))?;
        Ok(steps)
    }

    fn refill(&mut self, thread: usize) -> Result<()> {
        let step = self.threads[thread].0.next().transpose()?;
        self.heads.extend(step.map(|step| (step.ordering.turn, (thread, step))));
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Placed>> {
        let Some((_, (thread, mut step))) = self.heads.pop_first() else { return Ok(None) };
        self.refill(thread)?;
        let after = &mut self.threads[thread].1;
        if let Some(new) = step.ordering.after.take() {
            *after = new.into();
        }
        if !step.ordering.ended.tasks().is_empty() {
            Rc::make_mut(&mut self.ended).join(&step.ordering.ended);
        }
        // A thread that helps the runtime waits for other things too.
        let waited = take(&mut step.ordering.waited);
        if thread == 0 {
            self.waited.join(&waited);
            if step.ordering.is_prompt || !self.delays_waits {
                step.ordering.waited = take(&mut self.waited);
            }
        }
        Ok(Some(Placed { step, after: after.clone(), ended: self.ended.clone(), is_of_first_thread: thread == 0 }))
    }

    pub fn next(&mut self) -> Result<Option<Placed>> {
        if self.passed.is_empty() { self.read() } else { Ok(self.passed.pop_front()) }
    }

    /// Takes the first step that is wanted, if it comes soon, and says how many are before it.
    pub fn find(&mut self, is_wanted: impl Fn(&Step) -> bool) -> Result<Option<(usize, Placed)>> {
        for at in 0..MAX_AHEAD {
            if at == self.passed.len() {
                let Some(step) = self.read()? else { break };
                self.passed.push_back(step);
            }
            if is_wanted(&self.passed[at].step) {
                return Ok(self.passed.remove(at).map(|placed| (at, placed)));
            }
        }
        Ok(None)
    }
}
