//! How long the searches for witnesses may take. It grows with the run, which keeps `check` linear.

/// In the evaluator's steps. The first are a few seconds.
const FIRST_STEPS: u64 = 100_000_000;
const STEPS_FOR_EACH_JOB: u64 = 200;

pub struct Budget(pub u64);

impl Default for Budget {
    fn default() -> Self {
        Self(FIRST_STEPS)
    }
}

impl Budget {
    /// To be called for each piece of work.
    pub fn grow(&mut self) {
        self.0 += STEPS_FOR_EACH_JOB;
    }
}
