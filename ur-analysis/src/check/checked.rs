//! How much of each launch the rules have seen, and why not more.

use serde::Serialize;
use std::collections::BTreeMap;
use ur_model::Doubt;

/// Launches of kernels. In a graph, each kernel counts once for each run.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Checked {
    pub launches: u64,
    pub whole: u64,
    pub partly: u64,
    pub not: u64,
    /// Each launch counts under the doubt that hides most of it.
    #[serde(skip)]
    pub doubts: BTreeMap<Doubt, u64>,
}

impl Checked {
    fn extent(&mut self, doubt: Option<Doubt>) -> &mut u64 {
        match doubt {
            None => &mut self.whole,
            Some(doubt) if doubt.hides_all() => &mut self.not,
            Some(_) => &mut self.partly,
        }
    }

    pub(super) fn count(&mut self, doubt: Option<Doubt>, launches: u64) {
        if launches == 0 {
            return;
        }
        self.launches += launches;
        *self.extent(doubt) += launches;
        doubt.into_iter().for_each(|doubt| *self.doubts.entry(doubt).or_default() += launches);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.count(None, other.whole);
        other.doubts.iter().for_each(|(&doubt, &launches)| self.count(Some(doubt), launches));
    }

    /// Counts so many under another doubt.
    pub(super) fn recount(&mut self, before: Option<Doubt>, after: Option<Doubt>, launches: u64) {
        self.launches -= launches;
        *self.extent(before) -= launches;
        self.doubts.retain(|&doubt, count| {
            *count -= if Some(doubt) == before { launches } else { 0 };
            *count > 0
        });
        self.count(after, launches);
    }

    /// Takes back so many that were counted as whole.
    pub(super) fn doubt(&mut self, doubt: Doubt, launches: u64) {
        self.recount(None, Some(doubt), launches);
    }

    /// Says that calls turned out to be missing, so that no launch's order is certain.
    pub(super) fn doubt_all(&mut self) {
        self.doubt(Doubt::UnknownOrder, self.whole);
    }
}
