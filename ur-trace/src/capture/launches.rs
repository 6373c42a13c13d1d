//! What a reader gets of each launch: the whole state of its memory, and not only what had changed.

use crate::format::capture::{Change, Hash, Launch, Memory, Nans, Results};
use crate::format::spans::Origin;
use std::{collections::BTreeMap, sync::Arc};

/// The contents of one memory at one time.
#[derive(Debug, Clone, Default)]
pub struct Image {
    pub blocks: Vec<Hash>,
    /// See [`Change::pointers`].
    pub pointers: BTreeMap<u32, Hash>,
    pub nans: Nans,
}

/// A memory that a launch can reach.
#[derive(Debug, Clone)]
pub struct Reached {
    pub memory: Arc<Memory>,
    pub before: Arc<Image>,
    /// The same as `before` where the launch has no results.
    pub after: Arc<Image>,
}

#[derive(Debug, Clone)]
pub struct Captured {
    /// The id of its call, or 0 if that was not recorded.
    pub call: u64,
    pub launch: Launch,
    pub reached: Vec<Reached>,
    /// `None` if the process ended during the launch, or the launch [lacks](Launch::lacks) something.
    pub results: Option<Results>,
    /// The memories that were freed since the launch before.
    pub freed: Vec<u32>,
}

/// See [`Step::Copied`](crate::format::capture::Step::Copied).
#[derive(Debug, Clone)]
pub struct Copied {
    pub origin: Origin,
    pub size: u64,
    pub is_upload: bool,
    pub hashes: [Hash; 2],
    /// How many launches came before it.
    pub position: usize,
}

impl Image {
    /// `None` if the change does not fit a memory of so many blocks, or leaves one of them unknown.
    pub(super) fn changed(&self, change: &Change, blocks: usize) -> Option<Self> {
        let mut all = self.blocks.clone();
        for &(first, count, hash) in &change.blocks {
            let (first, end) = (first as usize, first as usize + count as usize);
            (first <= all.len() && end <= blocks).then_some(())?;
            all.resize(all.len().max(end), 0);
            all[first..end].fill(hash);
        }
        let pointers = change.pointers.iter().copied().collect();
        (all.len() == blocks).then_some(Self { blocks: all, pointers, nans: change.nans })
    }

    /// The change that makes all of it from nothing.
    pub fn as_change(&self, memory: u32) -> Change {
        let pointers = self.pointers.clone().into_iter().collect();
        let mut change = Change { memory, pointers, nans: self.nans, new_nans: self.nans, ..Change::default() };
        (0..).zip(&self.blocks).for_each(|(block, &hash)| change.add(block, hash));
        change
    }

    /// The hash of a block, whatever addresses its run had.
    pub fn portable(&self, block: usize) -> Hash {
        self.pointers.get(&(block as u32)).copied().unwrap_or(self.blocks[block])
    }
}

impl Reached {
    pub fn is_changed(&self) -> bool {
        self.before.blocks != self.after.blocks
    }

    /// The hashes of the blocks that the launch changed.
    pub fn produced(&self) -> impl Iterator<Item = Hash> {
        self.before.blocks.iter().zip(&self.after.blocks).filter(|(old, new)| old != new).map(|(_, &new)| new)
    }
}

impl Captured {
    /// Its results, if it ran to its end without an error.
    pub fn outcome(&self) -> Option<&Results> {
        self.results.as_ref().filter(|results| results.result == 0)
    }

    pub fn memory(&self, id: u32) -> Option<&Reached> {
        self.reached.iter().find(|reached| reached.memory.id == id)
    }

    pub fn inputs(&self) -> impl Iterator<Item = Hash> {
        self.reached.iter().flat_map(|reached| reached.before.blocks.iter().copied())
    }

    pub fn produced(&self) -> impl Iterator<Item = Hash> {
        self.reached.iter().flat_map(Reached::produced)
    }

    /// For people: how the launch gets to a memory, such as `argument 2`.
    pub fn way_to(&self, memory: &Memory) -> String {
        let references = self
            .launch
            .dispatches()
            .flat_map(|dispatch| dispatch.references.iter().map(move |found| (dispatch, found)));
        match (references.into_iter().find(|reference| reference.1.memory == memory.id), &memory.global) {
            (Some((dispatch, it)), _)
                if dispatch.argument(it.argument).is_some_and(|argument| argument.bytes().len() > 8) =>
            {
                format!("the pointer at byte {} of argument {}", it.offset, it.argument)
            }
            (Some((_, it)), _) => format!("argument {}", it.argument),
            (None, Some((_, name))) => format!("the device global {}", crate::names::KernelName::new(name).full),
            (None, None) => format!("the memory at {:#x}", memory.address),
        }
    }
}
