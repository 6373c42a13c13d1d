//! What holds on one way through the code.

use super::bases::{Value, Values};
use super::cells::Cells;
use crate::numbers::{Facts, Origin};
use rustc_hash::FxBuildHasher;
use std::{hash::BuildHasher, rc::Rc};

/// The [weight](Path::weight) of a path that is surely taken.
pub const SURE: u64 = 1 << 63;

/// Whether all the work-items of a group take a path together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Company {
    /// Every branch that may go either way halves it.
    pub share: u64,
    /// If they may have parted: a number for that branch, and the share at which they are all back.
    pub parted: Option<(u64, u64)>,
}

impl Company {
    /// `branch` is a number for one whose condition may differ within a group.
    pub fn split(self, branch: Option<u64>) -> [Self; 2] {
        let parted = self.parted.or(branch.map(|branch| (branch, self.share)));
        [self.share / 2, self.share - self.share / 2].map(|share| Self { share, parted })
    }

    fn merge(self, other: Self) -> Self {
        let whole = |side: Self| side.parted.map_or(side.share, |(_, whole)| whole);
        let parted = match self.parted == other.parted {
            true => self.parted,
            false => self.parted.or(other.parted).map(|(branch, _)| (branch, whole(self).saturating_add(whole(other)))),
        };
        let share = self.share.saturating_add(other.share);
        Self { share, parted: parted.filter(|&(_, whole)| share < whole || whole == 0) }
    }
}

/// Hashes of the barriers that a work-item has passed: those of its group, and since the last of them, those of its
/// sub-group. Nothing orders two accesses with the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Phase {
    pub group: u64,
    pub sub_group: u64,
    /// Like `group`, of the barriers that order local memory, and of those that order global memory.
    fenced: [u64; 2],
}

impl Phase {
    /// `fences` says whether it orders local memory, and global memory.
    pub fn after(self, site: u64, is_wide: bool, fences: [bool; 2]) -> Self {
        let next = |hash: u64| FxBuildHasher.hash_one((hash, site, 1_u8));
        if is_wide {
            let fenced = [0, 1].map(|space| if fences[space] { next(self.fenced[space]) } else { self.fenced[space] });
            Self { group: next(self.group), sub_group: 0, fenced }
        } else {
            Self { sub_group: next(self.sub_group), ..self }
        }
    }

    /// That of the barriers of the group that order one kind of memory.
    pub fn of_memory(self, is_local: bool) -> u64 {
        self.fenced[usize::from(!is_local)]
    }

    /// That of code which follows either.
    pub fn either(self, other: Self, values: &mut Values) -> Self {
        let mix = |own: u64, other: u64| {
            if own == other { own } else { FxBuildHasher.hash_one((own.min(other), own.max(other))) }
        };
        let fenced = [0, 1].map(|space| {
            let (own, other) = (self.fenced[space], other.fenced[space]);
            if own != other {
                values.joined_phases.extend([[mix(own, other), own], [mix(own, other), other]]);
            }
            mix(own, other)
        });
        Self { group: mix(self.group, other.group), sub_group: mix(self.sub_group, other.sub_group), fenced }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Path {
    /// A branch that may go either way halves it, and a merge adds it up. In a run of many work-items, it is that of the
    /// first in each group.
    pub weight: u64,
    /// It stands for all the later turns of a loop.
    pub is_general: bool,
    pub company: Company,
    pub phase: Phase,
    pub facts: Facts,
    /// The function's carried registers, or what it returns.
    pub carried: Vec<Value>,
    /// The work-item's variables.
    pub variables: Vec<Rc<Cells>>,
}

impl Path {
    /// Makes each of its values from itself and that of another path. `combine` also gets the facts of both.
    pub fn zip(
        &mut self,
        values: &mut Values,
        other: &Self,
        mut combine: impl FnMut(&mut Values, &[Facts; 2], [Value; 2]) -> Value,
    ) {
        values.numbers.spend(8 + (self.carried.len() + self.variables.len()) / 4);
        let mut facts = [std::mem::take(&mut self.facts), other.facts.clone()];
        for (own, &other) in self.carried.iter_mut().zip(&other.carried) {
            *own = combine(values, &facts, [*own, other]);
        }
        self.variables.truncate(other.variables.len());
        for (own, other) in
            self.variables.iter_mut().zip(&other.variables).filter(|(own, other)| !Rc::ptr_eq(own, other))
        {
            *own = Cells::zip(values, [own, other], &mut facts, &mut combine).into();
        }
        [self.facts, _] = facts;
    }

    pub fn merge(&mut self, values: &mut Values, other: &Self) {
        let mut common = self.facts.common(&values.numbers, &other.facts);
        let choice = Origin { varies: self.company.parted.or(other.company.parted).is_some(), is_data: false };
        (self.company, self.phase) = (self.company.merge(other.company), self.phase.either(other.phase, values));
        self.zip(values, other, |values, facts, [own, other]| {
            values.join([(own, &facts[0]), (other, &facts[1])], choice, &mut common)
        });
        (self.facts, self.weight) = (common, self.weight + other.weight);
    }
}

/// Paths that wait at blocks. Those at one block are merged.
#[derive(Debug, Clone, Default)]
pub struct Waiting(Vec<(u32, Path)>);

impl Waiting {
    pub fn add(&mut self, values: &mut Values, label: u32, path: Path) {
        match self.0.binary_search_by(|waiting| label.cmp(&waiting.0)) {
            Ok(position) => self.0[position].1.merge(values, &path),
            Err(position) => self.0.insert(position, (label, path)),
        }
    }

    /// The one at the first block, if that is before `end`.
    pub fn take_before(&mut self, end: u32) -> Option<(u32, Path)> {
        self.0.pop_if(|waiting| waiting.0 < end)
    }

    pub fn paths(&mut self) -> &mut [(u32, Path)] {
        &mut self.0
    }

    pub fn into_paths(self) -> Vec<(u32, Path)> {
        self.0
    }
}
