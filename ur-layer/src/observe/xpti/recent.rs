//! The latest values under XPTI's ids. Most are asked for soon or never, so they are indexed only when that is needed.

use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const KEPT: usize = 1 << 18;
/// So many of the newest are searched one by one.
const NEAR: usize = 16;

#[derive(Default)]
pub struct Recent<V> {
    /// Oldest first. A position counts all that were ever in it.
    log: VecDeque<(u64, V)>,
    dropped: usize,
    /// By id, for those before `indexed`: the position of the latest, and of the one before it.
    index: FxHashMap<u64, (usize, Option<usize>)>,
    indexed: usize,
}

impl<V: Copy> Recent<V> {
    pub fn push(&mut self, id: u64, value: V) {
        if self.log.len() == KEPT {
            self.log.pop_front();
            self.dropped += 1;
        }
        self.log.push_back((id, value));
    }

    fn positions(&mut self, id: u64) -> Option<(usize, Option<usize>)> {
        let from = self.indexed.max(self.dropped);
        for (&(id, _), at) in self.log.range(from - self.dropped..).zip(from..) {
            self.index.entry(id).and_modify(|places| *places = (at, Some(places.0))).or_insert((at, None));
        }
        self.indexed = self.dropped + self.log.len();
        if self.index.len() > KEPT + KEPT / 2 {
            self.index.retain(|_, (at, _)| *at >= self.dropped);
        }
        self.index.get(&id).copied()
    }

    pub fn latest(&mut self, id: u64) -> Option<&mut V> {
        let near = (0..self.log.len()).rev().take(NEAR).find(|&at| self.log[at].0 == id);
        let mut at = near.or_else(|| self.positions(id)?.0.checked_sub(self.dropped))?;
        // One that is still in use must not be dropped.
        if self.log.len() - at > KEPT / 2 {
            self.push(id, self.log[at].1);
            at = self.log.len() - 1;
        }
        Some(&mut self.log[at].1)
    }

    pub fn before_latest(&mut self, id: u64) -> Option<V> {
        let at = self.positions(id)?.1?.checked_sub(self.dropped)?;
        Some(self.log[at].1)
    }
}
