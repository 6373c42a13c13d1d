//! What one launch moves and computes.

use super::samples::Sample;
use std::collections::BTreeMap;
use ur_kernel::{Bytes, Launch, Profile, Site, Target, Use, Way, Word};
use ur_trace::args::{KernelArg, number};
use ur_trace::format::notes::Object;

#[derive(Debug, Clone, Default)]
pub struct Effort {
    /// Read and written. Each byte counts once.
    pub bytes: [f64; 2],
    /// Data decides some addresses, so it may take fewer bytes, or more.
    pub may_be_fewer: bool,
    pub may_be_more: bool,
    /// `None` if its work-items take too long to follow.
    pub profile: Option<Profile>,
    /// The pointers through which it takes at least half of the bytes between the first and the last.
    pub dense: Vec<Word>,
}

impl Sample {
    fn argument(&self, index: u32) -> Option<&KernelArg> {
        Some(&self.arguments[self.arguments.binary_search_by_key(&index.into(), |(index, _)| *index).ok()?].1)
    }

    fn allocation(&self, address: u64) -> Option<(u64, u64)> {
        self.allocations.iter().copied().find(|&(start, size)| address.wrapping_sub(start) < size)
    }

    /// Buffers and device globals get addresses that no memory has.
    pub fn word(&self, kernel: &Object, word: Word) -> Option<u64> {
        let made_up = |key: u64| 1 << 63 | (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 42) << 40;
        match word {
            Word::Argument { index, offset, size } => match self.argument(index)? {
                &KernelArg::Buffer(handle) => Some(made_up(handle)),
                value => value.word(offset, size),
            },
            Word::IsAddress { index, offset } => {
                Some(self.allocation(self.argument(index)?.word(offset, 8)?).is_some().into())
            }
            Word::LocalSize(index) => self.argument(index)?.local_size(),
            Word::Global { variable, held } => Some(made_up(u64::from(variable) << 1 | u64::from(held))),
            Word::Constant { id, default } => {
                let own = kernel.constants.iter().find(|(own, _)| *own == id);
                own.map_or(Some(default), |(_, bytes)| (bytes.len() <= 8).then(|| number(bytes)))
                    .filter(|_| !kernel.constants_unknown)
            }
            Word::Memory { .. } | Word::HoldsAddress(_) | Word::Extreme { .. } => None,
        }
    }
}

/// Sets that overlap count as their hull, or as their sum if that is less.
fn union(mut sets: Vec<(Bytes, f64)>) -> f64 {
    sets.sort_by_key(|&(bytes, _)| bytes);
    sets.dedup_by(|(next, more), (all, count)| {
        let overlaps = next.first <= all.last;
        if overlaps {
            *all = all.hull(next);
            *count = (*count + *more).min(all.count() as f64);
        }
        overlaps
    });
    sets.iter().map(|(_, count)| count).sum()
}

/// Whether a work-item reads through this pointer only what it has just written, which needs no trip to memory.
fn only_rereads(profile: &Profile, pointer: Option<Word>) -> bool {
    let own = Vec::from_iter(profile.sites.iter().filter(|site| site.target == Target::Global(pointer)));
    let is_written = |(position, read): (usize, &&Site)| {
        own[..position]
            .iter()
            .any(|earlier| !earlier.way.reads() && earlier.span == read.span && earlier.stride.is_some())
    };
    let mut reads = own.iter().enumerate().filter(|(_, site)| site.way.reads()).peekable();
    !profile.branches_on_data && reads.peek().is_some() && reads.all(is_written)
}

impl Effort {
    /// `profile` is that of the launch.
    pub fn of(launch: &Launch, sample: &Sample, profile: Option<Profile>) -> Self {
        let (bounds, mut effort) = (&launch.bounds, Self::default());
        effort.may_be_more = bounds.unknown.is_some();
        // What all its work-items move through a pointer, where that is known.
        let moved = |pointer: Option<Word>, takes: fn(Way) -> bool| {
            let profile = profile.as_ref()?;
            let own = profile.sites.iter().filter(|site| site.target == Target::Global(pointer) && takes(site.way));
            Some((profile.items * own.map(|site| site.bytes).sum::<f64>(), profile.has_open_loop))
        };
        for (side, takes) in [Way::reads as fn(Way) -> bool, Way::writes].into_iter().enumerate() {
            let mut areas = BTreeMap::<u64, Vec<(Bytes, f64)>>::new();
            for &Use { pointer, bytes, is_open, .. } in bounds.uses.iter().filter(|used| takes(used.way)) {
                if side == 0 && profile.as_ref().is_some_and(|profile| only_rereads(profile, pointer)) {
                    continue;
                }
                let address = pointer.and_then(|word| launch.word(word)).unwrap_or(0);
                let (bytes, allocation) = (bytes.shifted(address.into()), sample.allocation(address));
                let inside =
                    |(start, size): (u64, u64)| bytes.within(start.into(), i128::from(start) + i128::from(size) - 1);
                let own = allocation.and_then(inside).unwrap_or(bytes);
                let mut count = own.count() as f64;
                if is_open {
                    let (moved, is_cut) = moved(pointer, takes).unwrap_or((0.0, true));
                    effort.may_be_fewer = true;
                    effort.may_be_more |= is_cut && allocation.is_none();
                    count = if is_cut && allocation.is_some() { count } else { count.min(moved) };
                }
                effort.dense.extend(pointer.filter(|_| !is_open && 2 * own.count() > own.last - own.first));
                areas.entry(allocation.map_or(address, |(start, _)| start)).or_default().push((own, count));
            }
            effort.bytes[side] = areas.into_values().map(union).sum();
            if [bounds.reads_elsewhere, bounds.writes_elsewhere][side] {
                let (moved, is_cut) = moved(None, takes).unwrap_or((0.0, true));
                (effort.may_be_fewer, effort.may_be_more) = (true, effort.may_be_more || is_cut);
                effort.bytes[side] += moved;
            }
        }
        effort.may_be_fewer |= profile.as_ref().is_some_and(|profile| profile.branches_on_data);
        Self { profile, ..effort }
    }
}
