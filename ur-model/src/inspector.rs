//! Looks inside each launch that differs from those before it. Launches wait until many can be searched side by side.
//!
//! How long a search may take depends only on the launches before it, so every machine gives the same verdicts.

use crate::inquiry::{Inquiry, Verdict};
use crate::job::Job;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Past this many verdicts, or words that they rest on, they are forgotten.
const MOST_KNOWN: usize = 1 << 14;
const MOST_WORDS: usize = 1 << 20;
const MOST_WAITING: usize = 2048;

/// In the evaluator's steps, of which ten million take about a second.
const LONGEST_SEARCH: u64 = 8_000_000;
/// A longer one holds so many accesses that only a few run at once.
const SHORT_SEARCH: u64 = 400_000;
const MOST_LONG_SEARCHES: usize = 3;
/// Any launch may take so many, whatever those before it took.
const SHORTEST_SEARCH: u64 = 30_000;
/// Each launch adds so many to what the searches of its kernel may take.
const STEPS_FOR_EACH_LAUNCH: u64 = 1_000;

/// How long the searches of one kernel may take.
#[derive(Debug, Clone, Copy, Default)]
pub enum Pace {
    #[default]
    Thorough,
    /// For checks that the user has not asked for.
    Brisk,
}

/// How the searches of one kernel have gone.
struct Effort {
    steps_left: u64,
    /// What its next may take. One that is cut short lowers this, since the next is unlikely to end either.
    longest: u64,
    /// How many may run before their outcomes are known.
    at_once: usize,
}

impl Effort {
    fn new(pace: Pace) -> Self {
        let steps_left = match pace {
            Pace::Thorough => 2 * LONGEST_SEARCH,
            Pace::Brisk => SHORT_SEARCH,
        };
        Self { steps_left, longest: LONGEST_SEARCH, at_once: 1 }
    }

    fn allowance(&self) -> u64 {
        self.longest.min(self.steps_left / self.at_once as u64).max(SHORTEST_SEARCH)
    }

    fn learn(&mut self, verdict: &Verdict) {
        self.steps_left = self.steps_left.saturating_sub(verdict.steps);
        if verdict.was_cut {
            self.longest /= 4;
        } else {
            self.longest = self.longest.max(4 * verdict.steps).min(LONGEST_SEARCH);
        }
        let usual = verdict.steps.max(SHORTEST_SEARCH);
        self.at_once = (self.at_once + 1).min((self.steps_left / usual / 4).max(1) as usize);
    }
}

struct Waiting<'a> {
    job: Rc<Job<'a>>,
    inquiry: Inquiry<'a>,
    verdict: Option<Rc<Verdict>>,
}

#[derive(Default)]
pub struct Inspector<'a> {
    pace: Pace,
    /// By the key of an inquiry, the latest.
    known: FxHashMap<u64, Rc<Verdict>>,
    known_words: usize,
    /// By the address of a kernel.
    efforts: FxHashMap<usize, Effort>,
    waiting: Vec<Waiting<'a>>,
}

fn kernel(inquiry: &Inquiry) -> usize {
    std::ptr::from_ref(inquiry.launch.kernel).addr()
}

/// Each comes with the steps that it may take. `done` counts them.
fn search_all(round: &[(&Inquiry, u64)], done: &AtomicU64) -> Vec<Verdict> {
    let mut all: Vec<_> = round.par_iter().map(|&(inquiry, steps)| inquiry.search(steps.min(SHORT_SEARCH))).collect();
    let long = all.iter_mut().zip(round).filter(|(verdict, (_, steps))| verdict.was_cut && *steps > SHORT_SEARCH);
    let long = Vec::from_iter(long);
    done.fetch_add((round.len() - long.len()) as u64, Relaxed);
    let (threads, long) = (long.len().min(MOST_LONG_SEARCHES), Mutex::new(long));
    let search = || {
        for (verdict, &(inquiry, steps)) in std::iter::from_fn(|| long.lock().unwrap().pop()) {
            *verdict = inquiry.search(steps);
            done.fetch_add(1, Relaxed);
        }
    };
    // The heap of a thread stays as large as it has been, so the pool's many threads are kept from these.
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(search)));
    all
}

impl<'a> Inspector<'a> {
    pub fn new(pace: Pace) -> Self {
        Self { pace, ..Self::default() }
    }

    fn recall(known: &FxHashMap<u64, Rc<Verdict>>, inquiry: &Inquiry) -> Option<Rc<Verdict>> {
        known.get(&inquiry.key).filter(|verdict| inquiry.is_settled_by(verdict)).cloned()
    }

    /// To be given each job before it is counted. One that needs a search waits for [`Self::settle`].
    pub fn see(&mut self, job: &Rc<Job<'a>>) {
        let Some(inquiry) = job.inquiry.take() else { return };
        self.efforts.entry(kernel(&inquiry)).or_insert(Effort::new(self.pace)).steps_left += STEPS_FOR_EACH_LAUNCH;
        match Self::recall(&self.known, &inquiry) {
            Some(verdict) if verdict.faults.is_empty() => job.add_doubt(verdict.doubt),
            verdict => self.waiting.push(Waiting { job: job.clone(), inquiry: *inquiry, verdict }),
        }
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() >= MOST_WAITING
    }

    /// Searches the first few that wait of each kernel. Returns whether there were any.
    fn search_some(&mut self, done: &AtomicU64) -> bool {
        let (mut keys, mut counts, mut round) = (FxHashSet::default(), FxHashMap::<_, usize>::default(), Vec::new());
        for (position, waiting) in self.waiting.iter_mut().enumerate().filter(|(_, waiting)| waiting.verdict.is_none())
        {
            let (inquiry, count) = (&waiting.inquiry, counts.entry(kernel(&waiting.inquiry)).or_default());
            let effort = &self.efforts[&kernel(inquiry)];
            if *count < effort.at_once {
                waiting.verdict = Self::recall(&self.known, inquiry);
                // One whose key has a verdict that does not fit it is unlikely to share the next.
                if waiting.verdict.is_none() && (keys.insert(inquiry.key) || self.known.contains_key(&inquiry.key)) {
                    round.push((position, effort.allowance()));
                    *count += 1;
                }
            }
        }
        let inquiries = Vec::from_iter(round.iter().map(|&(position, steps)| (&self.waiting[position].inquiry, steps)));
        for (&(position, _), verdict) in round.iter().zip(search_all(&inquiries, done)) {
            let (waiting, verdict) = (&mut self.waiting[position], Rc::new(verdict));
            self.efforts.entry(kernel(&waiting.inquiry)).and_modify(|effort| effort.learn(&verdict));
            self.known_words += verdict.rests_on.len();
            self.known.insert(waiting.inquiry.key, verdict.clone());
            waiting.verdict = Some(verdict);
        }
        !round.is_empty()
    }

    /// The jobs that have waited, in their order, each with its verdict. `done` counts the searches.
    pub fn settle(&mut self, done: &AtomicU64) -> impl Iterator<Item = (Rc<Job<'a>>, Rc<Verdict>)> {
        while self.search_some(done) {}
        if self.known.len() > MOST_KNOWN || self.known_words > MOST_WORDS {
            (self.known, self.known_words) = Default::default();
        }
        self.waiting.drain(..).map(|waiting| (waiting.job, waiting.verdict.expect("none is left without")))
    }
}
