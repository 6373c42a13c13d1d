//! Races among the accesses of some exact runs, and reads of local memory that nothing has written.

use super::faults::{Fault, FaultKind};
use super::sample::Sample;
use crate::eval::{Alias, Phase, Root, Seen, Shared, Stored, place};
use crate::ir::Way;
use crate::witness::Search;
use rustc_hash::{FxHashMap, FxHashSet};

/// With more to try, the runs are not judged in full.
const MOST_PAIRS: usize = 20_000_000;
/// Of one launch. Each is of other lines.
const MOST_RACES: usize = 8;

#[derive(Clone, Copy)]
struct Access<'a> {
    /// Its memory. That of a group also has the position of its sample.
    memory: (Root, usize),
    first: i128,
    last: i128,
    sample: usize,
    seen: &'a Seen,
    /// Its group writes an atomic after it, and has read one before it.
    releases: bool,
    acquires: bool,
    /// A read of the bytes that its work-item has just written, or a write of those that it has just read.
    is_reply: bool,
    blank: Option<Blank>,
}

/// Before any barrier, a work-item has begun its use of some local memory with a read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Blank {
    /// How many accesses it had made by then.
    position: u32,
    /// It goes on to write there, before a barrier.
    is_written: bool,
}

/// By work-item, memory and first byte.
fn blanks(all: &[Seen]) -> FxHashMap<(u32, Root, i128), Option<Blank>> {
    let (mut found, mut counts) = (FxHashMap::default(), FxHashMap::<u32, u32>::default());
    for seen in all.iter().filter(|seen| seen.phase == Phase::default() && matches!(seen.root, Root::Local(_))) {
        let position = *counts.entry(seen.item).and_modify(|count| *count += 1).or_default();
        let first = (seen.way == Way::Read).then_some(Blank { position, is_written: false });
        let blank: &mut Option<Blank> = found.entry((seen.item, seen.root, seen.bytes.first)).or_insert(first);
        blank.iter_mut().for_each(|blank| blank.is_written |= seen.way.writes());
    }
    found
}

impl Access<'_> {
    /// Of a few that agree on this, the first and the last stand for all.
    fn kind(&self) -> impl Ord + use<> {
        let Seen { way, line, phase, is_sure, stored, .. } = *self.seen;
        (
            self.memory,
            self.first,
            self.last,
            self.sample,
            phase,
            way,
            line,
            is_sure,
            stored.is_some(),
            (self.releases, self.acquires, self.is_reply, self.blank),
        )
    }
}

/// The exact accesses of a sample to memory that work-items share.
fn accesses<'a>(sample: &'a Sample, position: usize, aliases: &[Alias]) -> impl Iterator<Item = Access<'a>> {
    // The work-items of a group take turns from barrier to barrier, so a later phase lies later in the list.
    let (all, mut marks) = (&sample.run.seen, FxHashMap::<Option<u32>, [Option<usize>; 3]>::default());
    for (order, seen) in all.iter().enumerate().filter(|(_, seen)| seen.way.is_atomic()) {
        for owner in [Some(seen.item), None] {
            let [acquire, release, wait] = marks.entry(owner).or_default();
            *acquire = acquire.or(seen.way.reads().then_some(order));
            *wait = wait.or((seen.way.reads() && !seen.is_sure).then_some(order));
            *release = seen.way.writes().then_some(order).or(*release);
        }
    }
    let is_shared = |(_, seen): &(usize, &Seen)| {
        seen.is_exact && !matches!(seen.root, Root::Elsewhere | Root::Private { .. } | Root::Local(Shared::Any))
    };
    let (mut earlier, blanks) = (FxHashSet::default(), blanks(all));
    all.iter().enumerate().filter(is_shared).map(move |(order, seen)| {
        let has = |mark: usize, is_placed: fn(&usize, &usize) -> bool| {
            let [own, any] = [Some(seen.item), None].map(|owner| {
                marks.get(&owner).and_then(|marks| marks[mark]).filter(|atomic| is_placed(atomic, &order))
            });
            own.is_some() || any.is_some_and(|atomic| all[atomic].phase != seen.phase)
        };
        let (root, shift) = place(seen.root, aliases);
        let memory = (root, if matches!(root, Root::Local(_)) { position } else { 0 });
        let (first, last) = (seen.bytes.first + shift, seen.bytes.last + shift);
        let key = |writes: bool| (seen.item, seen.phase, memory.0, first as u64, last as u64, writes);
        let is_reply = earlier.contains(&key(!seen.way.writes()));
        earlier.extend(seen.is_sure.then(|| key(seen.way.writes())));
        // An access that happens whatever an atomic returns is ordered only by a loop that waits, whose later turns are unsure.
        let (acquires, releases) = (has(if seen.is_sure { 2 } else { 0 }, usize::lt), has(1, usize::gt));
        let blank = (seen.phase == Phase::default()).then(|| *blanks.get(&(seen.item, seen.root, seen.bytes.first))?);
        Access { memory, first, last, sample: position, seen, acquires, releases, is_reply, blank: blank.flatten() }
    })
}

fn is_race(samples: &[Sample], sub_group: u32, [left, right]: [&Access; 2]) -> bool {
    let (own, other, is_one_sample) = (left.seen, right.seen, left.sample == right.sample);
    let is_one_sub_group = own.item / sub_group == other.item / sub_group;
    let is_local = matches!(own.root, Root::Local(_));
    let has_barrier = own.phase.of_memory(is_local) != other.phase.of_memory(is_local)
        || (is_one_sub_group && own.phase != other.phase);
    // Where the driver chooses the groups, any two work-items may be in one.
    let may_meet = is_one_sample || !samples[left.sample].is_group;
    let has_flag = (left.releases && right.acquires) || (right.releases && left.acquires);
    let clashes = (own.way.writes() || other.way.writes()) && !(own.way.is_atomic() && other.way.is_atomic());
    let is_harmless = own.stored.is_some()
        && own.stored == other.stored
        && own.bytes == other.bytes
        && !own.way.reads()
        && !other.way.reads();
    // Where the reader has written the bytes too, the pair of writes tells whether it can read another value.
    let is_read_back = |read: &Access, write: &Access| {
        let is_plain = (read.seen.way, write.seen.way) == (Way::Read, Way::Write);
        is_plain && read.is_reply && !write.is_reply && (read.first, read.last) == (write.first, write.last)
    };
    // All read one place of blank local memory, so none waits for a value. That is left to the rule on unwritten memory.
    let is_blank = left
        .blank
        .zip(right.blank)
        .is_some_and(|(own, other)| own.position == other.position && own.is_written != other.is_written);
    let is_harmless = is_harmless || is_blank || is_read_back(left, right) || is_read_back(right, left);
    let is_ordered = (is_one_sample && own.item == other.item) || (may_meet && has_barrier) || has_flag;
    clashes && !is_harmless && !is_ordered
}

impl Search<'_> {
    fn race(&self, samples: &[Sample], mut pair: [&Access; 2]) -> Fault {
        pair.sort_by_key(|access| (!access.seen.way.writes(), access.sample, access.seen.item));
        let ([left, right], byte) = (pair.map(|access| access.seen), pair[0].first.max(pair[1].first));
        let differ = matches!([left.stored, right.stored], [Some(Stored::Number(own)), Some(Stored::Number(other))] if own != other)
            && left.bytes == right.bytes;
        let is_in_one_group = pair[0].sample == pair[1].sample && samples[pair[0].sample].is_group;
        let kind = match differ || left.way.reads() || right.way.reads() {
            true if is_in_one_group && left.phase.group != right.phase.group => FaultKind::Unfenced,
            true => FaultKind::Race { is_in_one_group },
            false => FaultKind::Overwrite,
        };
        let deed = |&Access { seen, sample, first, .. }: &Access| {
            self.deed(seen.root, seen.way, self.witness(&samples[sample].items, seen, seen.bytes.first + byte - first))
        };
        Fault { kind, deeds: pair.map(deed).into() }
    }

    /// Also says whether every pair was judged. One whose guard depends on data is not.
    pub(super) fn races(&mut self, samples: &[Sample], aliases: &[Alias], sub_group: u32) -> (Vec<Fault>, bool) {
        let mut all: Vec<_> =
            samples.iter().zip(0..).flat_map(|(sample, position)| accesses(sample, position, aliases)).collect();
        let written: FxHashSet<_> =
            all.iter().filter(|access| access.seen.way.writes()).map(|access| access.memory).collect();
        all.retain(|access| written.contains(&access.memory));
        all.sort_by_key(Access::kind);
        let ends = |alike: &'_ [Access<'_>]| [0, alike.len() - 1].into_iter().take(alike.len());
        let all: Vec<_> = all
            .chunk_by(|left, right| left.kind() == right.kind())
            .flat_map(|alike| ends(alike).map(|end| &alike[end]))
            .collect();
        let (mut found, mut pairs, mut is_in_doubt) = (FxHashMap::default(), 0, false);
        let sub_group = if self.launch.kernel.program.meets_in_sub_groups() { sub_group } else { 1 };
        for (position, &left) in all.iter().enumerate() {
            for &right in
                all[position + 1..].iter().take_while(|right| right.memory == left.memory && right.first <= left.last)
            {
                pairs += 1;
                if is_race(samples, sub_group, [left, right]) {
                    let mut sides = [left, right].map(|access| (access.seen.line, access.seen.way, access.seen.root));
                    sides.sort_unstable();
                    let count = found.len();
                    match left.seen.is_sure && right.seen.is_sure {
                        true => _ = found.entry(sides).or_insert((count, [left, right])),
                        false => is_in_doubt = true,
                    }
                }
            }
            if pairs > MOST_PAIRS {
                break;
            }
        }
        *self.budget = self.budget.saturating_sub((all.len() + pairs / 4) as u64);
        let mut found: Vec<_> = found.into_values().collect();
        found.sort_by_key(|(rank, _)| *rank);
        let mut faults: Vec<_> = found.into_iter().take(MOST_RACES).map(|(_, pair)| self.race(samples, pair)).collect();
        // To mend a race is to mend the other writes of its statement too.
        let write = |fault: &Fault| (fault.deeds[0].access.clone(), fault.deeds[0].witness.line.clone());
        let racing: Vec<_> = faults.iter().filter(|fault| fault.kind != FaultKind::Overwrite).map(write).collect();
        faults.retain(|fault| fault.kind != FaultKind::Overwrite || !racing.contains(&write(fault)));
        (faults, pairs <= MOST_PAIRS && !is_in_doubt)
    }

    /// A sure read of a byte of local memory that no work-item can have written by then.
    pub(super) fn blank_read(&self, sample: &Sample) -> Option<Fault> {
        let seen = sample.run.seen.iter().filter(|seen| matches!(seen.root, Root::Local(_)));
        let writes = seen.clone().filter(|seen| seen.way.writes());
        let is_clear = sample.is_group
            && !sample.run.hands_over_local
            && writes.clone().all(|seen| seen.root != Root::Local(Shared::Any));
        // By memory and byte, the first access that may write it. One in the same phase as a read is a race, if anything.
        let mut first = FxHashMap::<Root, Vec<Option<(usize, &Seen)>>>::default();
        for (order, write) in seen.clone().enumerate().filter(|(_, seen)| seen.way.writes() && is_clear) {
            let size = self.launch.kernel.size_of(write.root, self.inputs).filter(|&size| size <= 1 << 20)? as usize;
            let bytes = first.entry(write.root).or_insert_with(|| vec![None; size]).iter_mut();
            let (start, end) = (
                write.bytes.first.clamp(0, size as i128) as usize,
                (write.bytes.last + 1).clamp(0, size as i128) as usize,
            );
            bytes.take(end).skip(start).for_each(|byte| *byte = byte.or(Some((order, write))));
        }
        let is_blank = |&(order, read): &(usize, &Seen)| {
            let is_inside = self
                .launch
                .kernel
                .size_of(read.root, self.inputs)
                .is_some_and(|size| (0..size.into()).contains(&read.bytes.first));
            let write = first.get(&read.root).and_then(|bytes| *bytes.get(read.bytes.first as usize)?);
            let is_too_late = |(later, write): (usize, &Seen)| {
                later >= order && (write.item == read.item || write.phase.group != read.phase.group)
            };
            is_inside && read.way.reads() && read.is_exact && read.is_sure && write.is_none_or(is_too_late)
        };
        let (_, read) = seen.enumerate().filter(|_| is_clear).find(is_blank)?;
        Some(Fault {
            kind: FaultKind::Unwritten,
            deeds: vec![self.deed(read.root, read.way, self.witness(&sample.items, read, read.bytes.first))],
        })
    }
}
