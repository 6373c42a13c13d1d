//! The launches of one kernel. Those that agree on all that decides their addresses share one run.

use crate::bounds::Bounds;
use crate::inputs::{Inputs, Look, Shape, Word};
use crate::kernel::Kernel;
use crate::unread::Unread;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::{hash::BuildHasher, sync::Arc};

/// Of one kernel. Past this many, they are forgotten.
const MOST_BOUNDS: usize = 256;
const MOST_WITH_MEMORY: usize = 32;
/// A kernel that could not be followed so often is not tried again.
const MOST_FAILURES: u32 = 8;

type Answers = SmallVec<[Option<u64>; 8]>;

fn ask(words: &[Word], inputs: Inputs) -> Answers {
    words.iter().map(|&word| inputs(word)).collect()
}

#[derive(Clone)]
pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub shape: Shape,
    pub bounds: Arc<Bounds>,
    /// All that its runs may ask for, sorted, and the answer for each.
    words: Arc<[Word]>,
    answers: Answers,
    /// A hash of all that decides its bounds.
    pub id: u64,
}

impl Launch<'_> {
    /// Whether it is proved that it stays inside its local memory and its variables, that all its work-items pass each
    /// barrier, and that they do not race unless two of its pointers lie in one allocation.
    pub fn is_sound_inside(&self) -> bool {
        let bounds = &self.bounds;
        bounds.strays.is_empty() && !bounds.may_diverge && !bounds.may_race && !bounds.reads_blank_local
    }

    pub fn word(&self, word: Word) -> Option<u64> {
        self.answers[self.words.binary_search(&word).ok()?]
    }
}

pub struct Launches<'a> {
    kernel: &'a Kernel,
    /// Its pointers, and all else that a run has asked for. They are sorted.
    words: Arc<[Word]>,
    /// By word: whether a run has needed more than that it looks like an address.
    is_needed: Vec<bool>,
    bounds: FxHashMap<(Shape, Answers), Arc<Bounds>>,
    /// The latest last.
    with_memory: Vec<Launch<'a>>,
    failures: (u32, Unread),
}

impl<'a> Launches<'a> {
    pub fn of(kernel: &'a Kernel) -> Self {
        let words: Arc<[Word]> = kernel.pointers().iter().map(|pointer| pointer.word).collect();
        Self {
            kernel,
            is_needed: vec![false; words.len()],
            words,
            bounds: FxHashMap::default(),
            with_memory: Vec::new(),
            failures: (0, Unread::TooLong),
        }
    }

    fn key(&self, answers: &Answers) -> Answers {
        let all = answers.iter().zip(&self.is_needed);
        all.map(|(answer, &is_needed)| answer.map(|word| if is_needed { word } else { Look::of(word) as u64 }))
            .collect()
    }

    /// All its words with those of a run, and which of them are needed.
    fn with_words_of(&self, bounds: &Bounds) -> (Arc<[Word]>, Vec<bool>) {
        let mut all: Vec<_> =
            self.words.iter().copied().zip(self.is_needed.iter().copied()).chain(bounds.asked.clone()).collect();
        all.sort_unstable_by_key(|&(word, is_needed)| (word, !is_needed));
        all.dedup_by_key(|(word, _)| *word);
        (all.iter().map(|(word, _)| *word).collect(), all.iter().map(|(_, is_needed)| *is_needed).collect())
    }

    fn knows_words_of(&self, bounds: &Bounds) -> bool {
        let knows = |(word, &is_needed): (&Word, &bool)| {
            self.words.binary_search(word).is_ok_and(|at| self.is_needed[at] >= is_needed)
        };
        bounds.asked.iter().all(knows)
    }

    fn run(&mut self, shape: &Shape, inputs: Inputs, has_memory: bool) -> Result<Arc<Bounds>, Unread> {
        if self.failures.0 >= MOST_FAILURES {
            return Err(self.failures.1);
        }
        let found = Bounds::of(self.kernel, shape, inputs, has_memory);
        found.map(Arc::new).inspect_err(|&why| self.failures = (self.failures.0 + 1, why))
    }

    pub fn launch(&mut self, shape: Shape, inputs: Inputs) -> Result<Launch<'a>, Unread> {
        let mut answers = ask(&self.words, inputs);
        let mut key = (shape, self.key(&answers));
        let bounds = match self.bounds.get(&key) {
            Some(bounds) => bounds.clone(),
            None => {
                let bounds = self.run(&shape, inputs, false)?;
                if !self.knows_words_of(&bounds) {
                    (self.words, self.is_needed) = self.with_words_of(&bounds);
                    answers = ask(&self.words, inputs);
                    key.1 = self.key(&answers);
                    self.bounds.clear();
                } else if self.bounds.len() >= MOST_BOUNDS {
                    self.bounds.clear();
                }
                self.bounds.insert(key.clone(), bounds.clone());
                bounds
            }
        };
        let id = FxBuildHasher.hash_one((std::ptr::from_ref(self.kernel), key));
        Ok(Launch { kernel: self.kernel, shape, bounds, words: self.words.clone(), answers, id })
    }

    /// The same, for inputs that also give what global memory holds. It shares a run only with a launch that agrees on all.
    pub fn launch_with_memory(&mut self, shape: Shape, inputs: Inputs) -> Result<Launch<'a>, Unread> {
        let agrees = |old: &&Launch| {
            old.shape == shape && old.words.iter().zip(&old.answers).all(|(&word, &answer)| inputs(word) == answer)
        };
        if let Some(old) = self.with_memory.iter().rfind(agrees) {
            return Ok(old.clone());
        }
        let bounds = self.run(&shape, inputs, true)?;
        let words = self.with_words_of(&bounds).0;
        let answers = ask(&words, inputs);
        let id = FxBuildHasher.hash_one((std::ptr::from_ref(self.kernel), shape, &words, &answers));
        let launch = Launch { kernel: self.kernel, shape, bounds, words, answers, id };
        self.with_memory.drain(..self.with_memory.len().saturating_sub(MOST_WITH_MEMORY));
        self.with_memory.push(launch.clone());
        Ok(launch)
    }
}
