//! Joins each thread's host samples into nested slices, as a flame chart has them.

use crate::format::notes::Source;
use crate::samples::Sample;

/// Samples that are no more than this far apart are joined.
const GAP_NS: u64 = 1_000_000;
/// When a thread holds so many slices, all are ended, so that memory does not grow with the run.
const MOST_HELD: usize = 4096;

pub struct Flame {
    pub name: String,
    pub start: u64,
    pub end: u64,
    /// For the innermost function of the program's own, the line of its first sample.
    pub source: Option<Source>,
}

/// Of one thread. Viewers need a slice before those inside it, so they are held until the outermost has ended.
#[derive(Default)]
pub struct Flames {
    held: Vec<Flame>,
    /// The positions of those that the last sample was in, outermost first.
    open: Vec<usize>,
}

impl Flames {
    /// Returns the slices that are finished, each before those inside it.
    pub fn add(&mut self, sample: &Sample) -> Vec<Flame> {
        // The copy of a deep stack ends anywhere in a runtime, so such a sample has only one name.
        let function = sample.stack.function();
        let mut names = if sample.stack.source().is_some() { sample.stack.names() } else { vec![&*function] };
        names.extend((!sample.is_running).then_some("(blocked)"));
        let goes_on = |(at, name): &(&usize, &&str)| {
            let flame = &self.held[**at];
            flame.name == **name && sample.start <= flame.end.saturating_add(GAP_NS)
        };
        let kept =
            if self.held.len() < MOST_HELD { self.open.iter().zip(&names).take_while(goes_on).count() } else { 0 };
        let finished = if kept == 0 { self.finish() } else { Vec::new() };
        self.open.truncate(kept);
        self.open.iter().for_each(|&at| self.held[at].end = sample.end);
        for &name in &names[kept..] {
            let source = sample.stack.source().filter(|_| name == function);
            let source = source.map(|source| Source { function: None, column: None, ..source.clone() });
            self.open.push(self.held.len());
            self.held.push(Flame { name: name.into(), start: sample.start, end: sample.end, source });
        }
        finished
    }

    pub fn finish(&mut self) -> Vec<Flame> {
        self.open.clear();
        std::mem::take(&mut self.held)
    }
}
