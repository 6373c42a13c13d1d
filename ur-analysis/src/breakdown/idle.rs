//! What the host does while no device is busy.

use super::part::{Part, Parts};

/// What one function's calls took of a gap.
#[derive(Debug, Clone, Copy)]
pub struct Filler {
    pub function: usize,
    pub part: Part,
    pub calls: u64,
    pub ns: u64,
}

#[derive(Default)]
pub struct Idle {
    /// While no device is busy: since when, and the parts by then.
    pub since: Option<(u64, Parts)>,
    /// Few functions are called in one gap.
    fillers: Vec<Filler>,
}

impl Idle {
    pub fn begin(&mut self, now: u64, parts: Parts) {
        self.since = Some((now, parts));
        self.fillers.clear();
    }

    #[inline]
    pub fn add(&mut self, more: Filler) {
        match self.fillers.iter_mut().find(|filler| filler.function == more.function) {
            Some(filler) => (filler.calls, filler.ns) = (filler.calls + more.calls, filler.ns + more.ns),
            None => self.fillers.push(more),
        }
    }

    /// The function that took most of this part of the gap.
    pub fn largest(&self, part: Part) -> Option<Filler> {
        self.fillers.iter().filter(|filler| filler.part == part).max_by_key(|filler| filler.ns).copied()
    }
}
