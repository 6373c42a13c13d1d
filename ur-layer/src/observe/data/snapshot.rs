//! Reads the memory that a launch can reach, before and after it runs, and stores what no replay could make again.

use super::memories::{Memories, Tracked};
use super::transfers::{Access, UrResult};
use super::{addresses::Addresses, scan::Scan, sink::Sink};
use crate::ur::ERROR_UNKNOWN;
use rustc_hash::FxHashSet;
use ur_abi::Space;
use ur_trace::capture::Writer;
use ur_trace::format::capture::{BLOCK, Change, GUARD, Hash, Launch, Results, Step, hash};

/// Memory is read in pieces that fit the processor's cache.
const PIECE: usize = 16 * BLOCK;
/// The results in a memory of up to this size are always stored.
const SMALL_MEMORY: u64 = 4096;
/// The packed bytes of its other results that each launch may store. That is enough for memory of one value.
const ALLOWANCE: u64 = 512;
/// See [`Snapshots::room`].
const LEAST_BUDGET: u64 = 512 << 10;

#[derive(Default)]
pub struct Snapshots {
    piece: Vec<u8>,
    /// The packed bytes of all inputs, and of the results that the budget has paid for.
    inputs: u64,
    results: u64,
    largest: u64,
    /// What is left for this launch. `None` once a block has not fitted.
    allowance: Option<u64>,
}

/// One pass over a launch's memory.
pub struct Look<'a> {
    pub queue: u64,
    pub context: u64,
    pub sink: &'a mut Sink,
    pub snapshots: &'a mut Snapshots,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Inputs,
    Results { keeps_all: bool },
}

impl Snapshots {
    /// Results let a replay say how far off another device is. They may take a quarter more than the inputs.
    fn room(&self) -> u64 {
        let budget = (self.inputs.max(self.largest) / 4 * 5).max(LEAST_BUDGET);
        self.allowance.map_or(0, |allowance| allowance + budget.saturating_sub(self.results))
    }

    fn keep(&mut self, writer: &mut Writer, phase: Phase, memory_size: u64, hash: Hash, bytes: &[u8]) {
        match phase {
            Phase::Inputs => self.inputs += writer.input(hash, bytes),
            Phase::Results { keeps_all } if keeps_all || memory_size <= SMALL_MEMORY => {
                writer.result(hash, bytes, u64::MAX);
            }
            Phase::Results { .. } => match (writer.result(hash, bytes, self.room()), &mut self.allowance) {
                (Some(taken), Some(allowance)) => {
                    self.results += taken.saturating_sub(*allowance);
                    *allowance = allowance.saturating_sub(taken);
                }
                _ => self.allowance = None,
            },
        }
    }
}

impl Look<'_> {
    /// Brings the scans of a memory up to date. Returns what has changed, if anything.
    unsafe fn at(&mut self, tracked: &mut Tracked, addresses: &Addresses, phase: Phase) -> UrResult<Option<Change>> {
        // After an error, the next look starts from nothing.
        let (mut blocks, memory) = (std::mem::take(&mut tracked.blocks), &tracked.memory);
        let access = Access { queue: self.queue, memory, handle: tracked.handle };
        let (mut change, mut has_moved) = (Change { memory: memory.id, ..Change::default() }, false);
        let mut piece = std::mem::take(&mut self.snapshots.piece);
        piece.resize(PIECE, 0);
        for start in (0..memory.size).step_by(PIECE) {
            let piece = &mut piece[..PIECE.min((memory.size - start) as usize)];
            // SAFETY: the queue is alive, and no memory is freed while the capture's lock is held.
            unsafe { access.read(start as i64, piece) }?;
            let writer = self.sink.writer.as_mut().ok_or(ERROR_UNKNOWN)?;
            for (at, bytes) in (start as usize / BLOCK..).zip(piece.chunks(BLOCK)) {
                let (hash, old) = (hash(bytes), blocks.get(at));
                let is_fresh =
                    |scan: &&Scan| scan.hash == hash && scan.epoch.is_none_or(|epoch| epoch == addresses.epoch);
                if old.filter(is_fresh).is_some() {
                    continue;
                }
                // The host may pack a pointer anywhere. Kernels write far more, and seldom do.
                let step = if phase == Phase::Inputs || old.is_some_and(|old| old.portable.is_some()) { 1 } else { 4 };
                let twin = at.checked_sub(1).and_then(|before| blocks.get(before)).filter(is_fresh).cloned();
                let new = twin.unwrap_or_else(|| Scan::of(bytes, hash, addresses, step, Some(self.context)));
                has_moved |= old.is_some_and(|old| old.portable != new.portable);
                if old.is_none_or(|old| old.hash != hash) {
                    change.add(at as u32, hash);
                    self.snapshots.keep(writer, phase, memory.size, hash, bytes);
                    for (size, first) in change.new_nans.iter_mut().enumerate() {
                        let nan = new.nans[size].filter(|_| old.is_none_or(|old| old.nans[size].is_none()));
                        *first = first.or(nan.map(|offset| (at * BLOCK + usize::from(offset)) as u64));
                    }
                }
                if at < blocks.len() { blocks[at] = new } else { blocks.push(new) }
            }
            self.sink.flush();
        }
        self.snapshots.piece = piece;
        change.pointers = (0..).zip(&blocks).filter_map(|(at, scan)| Some((at, scan.portable?))).collect();
        change.nans = Scan::first_nans(&blocks);
        let writes = std::mem::take(&mut tracked.nan_writes);
        change.by = [0, 1, 2].map(|size| {
            let nan = change.new_nans[size]?;
            writes.iter().rev().find(|(nans, _)| nans[size] == Some(nan)).map(|(_, origin)| *origin)
        });
        tracked.blocks = blocks;
        Ok((has_moved || !change.blocks.is_empty()).then_some(change))
    }

    /// Follows pointers from the memories that the launch lists, and adds those that they lead to.
    pub unsafe fn before(&mut self, memories: &mut Memories, launch: &mut Launch) -> UrResult {
        let (mut seen, mut next) = (FxHashSet::default(), 0);
        launch.memories.retain(|&id| seen.insert(id));
        while let Some(id) = launch.memories.get(next) {
            let tracked = memories.all.get_mut(id).ok_or(ERROR_UNKNOWN)?;
            if !std::mem::replace(&mut tracked.is_announced, true) {
                self.sink.writer.as_mut().ok_or(ERROR_UNKNOWN)?.step(&Step::Memory(tracked.memory.clone()));
            }
            self.snapshots.largest = self.snapshots.largest.max(tracked.memory.size);
            // SAFETY: as for the caller.
            launch.inputs.extend(unsafe { self.at(tracked, &memories.addresses, Phase::Inputs) }?);
            let access = Access { queue: self.queue, memory: &tracked.memory, handle: tracked.handle };
            for (start, pattern) in tracked.memory.guards() {
                // SAFETY: the guard lies within what was allocated.
                unsafe { access.write(start, &[pattern; GUARD as usize]) }?;
            }
            let targets: Vec<_> = tracked.blocks.iter().flat_map(|scan| &scan.targets).copied().collect();
            // Borrowed addresses may have nothing behind them.
            let is_readable =
                |id: &u32| memories.all.get(id).is_some_and(|tracked| tracked.memory.space != Space::Borrowed);
            launch.memories.extend(targets.into_iter().filter(|id| is_readable(id) && seen.insert(*id)));
            next += 1;
        }
        Ok(())
    }

    pub unsafe fn after(&mut self, memories: &mut Memories, reached: &[u32], keeps_all: bool) -> UrResult<Results> {
        let mut results = Results::default();
        self.snapshots.allowance = Some(ALLOWANCE);
        for id in reached {
            let tracked = memories.all.get_mut(id).ok_or(ERROR_UNKNOWN)?;
            // SAFETY: as for the caller.
            results.changes.extend(unsafe { self.at(tracked, &memories.addresses, Phase::Results { keeps_all }) }?);
            let access = Access { queue: self.queue, memory: &tracked.memory, handle: tracked.handle };
            for (start, _) in tracked.memory.guards() {
                let mut guard = [0; GUARD as usize];
                // SAFETY: the guard lies within what was allocated.
                unsafe { access.read(start, &mut guard) }?;
                results.overruns.extend(tracked.memory.overrun(start, &guard));
            }
        }
        Ok(results)
    }
}
