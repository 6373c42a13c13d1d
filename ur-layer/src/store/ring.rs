//! `--ring`: keeps the extents within a fixed size, by reusing the oldest.

use crate::sys::mapping::Mapping;
use std::{collections::VecDeque, path::PathBuf};

pub struct Extent {
    pub mapping: Mapping,
    pub path: PathBuf,
}

/// The extents that no thread is writing to, oldest first.
pub struct Ring {
    pub size: usize,
    /// Of all extents, in use or not.
    pub allocated: usize,
    pub full: VecDeque<Extent>,
}

impl Ring {
    pub fn new(size: u64) -> Self {
        Self { size: size as usize, allocated: 0, full: VecDeque::new() }
    }

    /// Makes room for `len` more bytes. Returns an extent of that length if one had to go, and puts others in `unfit`.
    pub fn make_room(&mut self, len: usize, unfit: &mut Vec<Extent>) -> Option<Extent> {
        while self.allocated + len > self.size {
            let Some(oldest) = self.full.pop_front() else { break };
            if oldest.mapping.size() == len && self.allocated <= self.size {
                return Some(oldest);
            }
            self.allocated -= oldest.mapping.size();
            unfit.push(oldest);
        }
        self.allocated += len;
        None
    }
}
