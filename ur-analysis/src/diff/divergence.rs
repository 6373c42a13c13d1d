//! How two sequences of steps differ, as data.

use super::step::Step;

/// A step, as text.
#[derive(Debug, serde::Serialize)]
pub struct Line {
    pub call: u64,
    pub text: String,
    pub source: Option<String>,
}

/// Where two threads first differ.
#[derive(Debug, Default, serde::Serialize)]
pub struct Divergence {
    /// `None` if the threads of a process were compared as one.
    pub thread: Option<usize>,
    /// In a job of several.
    pub rank: Option<u32>,
    /// Counts the thread's steps, from 1.
    pub position: u64,
    /// The last steps that are equal.
    pub before: Vec<Line>,
    /// For each run, the step that differs. If they part there, the next few too.
    pub sides: [Vec<Line>; 2],
    /// Such as `arg2 of axpy: <0000803f> became <0000c03f>`.
    pub cause: Option<String>,
    /// The first of each other kind of change, with its position.
    pub later: Vec<(u64, String)>,
    /// How many steps differ. `None` if the threads part, so that their later steps no longer line up.
    pub changed: Option<u64>,
}

/// Differences in what looks like padding or a host address.
#[derive(Debug, serde::Serialize)]
pub struct Ignored {
    pub steps: u64,
    pub first: String,
}

impl From<&Step> for Line {
    fn from(step: &Step) -> Self {
        Self { call: step.call, text: step.text(), source: step.source.clone() }
    }
}

/// What came of comparing some threads.
#[derive(Debug, Default)]
pub struct Verdict {
    pub divergences: Vec<Divergence>,
    pub ignored: Option<Ignored>,
    /// How many steps are equal before each first difference.
    pub equal: u64,
    /// Whether any differ in more than their order.
    pub has_other_work: bool,
    /// Steps that come after work of which the other run's was not found.
    pub uncompared: u64,
    /// Steps that the other run took on another thread, or in another turn.
    pub moved: u64,
}

impl Verdict {
    pub fn add(&mut self, other: Self) {
        self.divergences.extend(other.divergences);
        match (&mut self.ignored, other.ignored) {
            (Some(all), Some(more)) => all.steps += more.steps,
            (all @ None, more) => *all = more,
            _ => {}
        }
        self.equal += other.equal;
        self.has_other_work |= other.has_other_work;
        self.uncompared += other.uncompared;
        self.moved += other.moved;
    }
}
