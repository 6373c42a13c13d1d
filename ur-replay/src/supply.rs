//! The data of a replay: the blocks that the capture stores, and those that its launches have made again.

use anyhow::Result;
use rustc_hash::FxHashMap;
use ur_trace::capture::{Blocks, Captured};
use ur_trace::format::capture::Hash;

pub struct Supply<'a> {
    stored: &'a Blocks,
    made: FxHashMap<Hash, Vec<u8>>,
    /// For a block that is not stored, the position of the last launch that is given it.
    last_use: FxHashMap<Hash, usize>,
}

impl<'a> Supply<'a> {
    /// For these launches, each with its position.
    pub fn new<'b>(stored: &'a Blocks, launches: impl Iterator<Item = (usize, &'b Captured)>) -> Self {
        let uses = launches.flat_map(|(position, launch)| launch.inputs().map(move |hash| (hash, position)));
        Self { stored, made: FxHashMap::default(), last_use: uses.filter(|last| !stored.has(last.0)).collect() }
    }

    pub fn has(&self, hash: Hash) -> bool {
        self.made.contains_key(&hash) || self.stored.has(hash)
    }

    pub fn get(&self, hash: Hash) -> Result<Vec<u8>> {
        self.made.get(&hash).map_or_else(|| self.stored.get(hash), |bytes| Ok(bytes.clone()))
    }

    /// Whether a launch after this position needs a block that is not here.
    pub fn wants(&self, hash: Hash, position: usize) -> bool {
        self.last_use.get(&hash).is_some_and(|&last| last > position) && !self.made.contains_key(&hash)
    }

    pub fn add(&mut self, hash: Hash, bytes: Vec<u8>) {
        self.made.insert(hash, bytes);
    }

    /// Drops the inputs of a launch that no later one is given.
    pub fn finish(&mut self, position: usize, launch: &Captured) {
        launch
            .inputs()
            .filter(|hash| self.last_use.get(hash) == Some(&position))
            .for_each(|hash| _ = self.made.remove(&hash));
    }
}
