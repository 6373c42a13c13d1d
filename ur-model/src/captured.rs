//! What memory held when each launch began, from a capture.

use crate::numbers::{answer, extremes, widest};
use rustc_hash::FxHashMap;
use std::{ops::Range, sync::Mutex};
use ur_kernel::Word;
use ur_trace::capture::{Capture, Captured};
use ur_trace::format::capture::{BLOCK, Hash, Memory};
use ur_trace::recording::Process;

/// So many blocks are kept unpacked.
const MOST_BLOCKS: usize = 256;
const MOST_EXTREMES: usize = 1 << 18;

/// A block, some of its bytes, and the size of their numbers.
type Stretch = (Hash, Range<usize>, u32);

pub struct Contents<'a> {
    capture: Capture<'a>,
    /// By the id of a call, its position among the capture's launches.
    launches: FxHashMap<u64, usize>,
    blocks: Mutex<FxHashMap<Hash, Option<Vec<u8>>>>,
    extremes: Mutex<FxHashMap<Stretch, [i64; 2]>>,
}

impl<'a> Contents<'a> {
    /// `None` without a capture that can be read.
    pub fn of(process: &'a Process) -> Option<Self> {
        let capture = Capture::open(process).ok()??;
        let launches = capture.launches.iter().zip(0..).filter(|(captured, _)| !captured.launch.is_graph);
        let launches = launches.map(|(captured, position)| (captured.call, position)).collect();
        Some(Self { capture, launches, blocks: Mutex::default(), extremes: Mutex::default() })
    }

    pub fn launch(&self, call: u64) -> Option<&Captured> {
        Some(&self.capture.launches[*self.launches.get(&call)?])
    }

    fn in_block<T>(&self, hash: Hash, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let mut blocks = self.blocks.lock().unwrap();
        if blocks.len() > MOST_BLOCKS {
            blocks.clear();
        }
        read(blocks.entry(hash).or_insert_with(|| self.capture.blocks.get(hash).ok()).as_ref()?)
    }

    /// A word of USM.
    pub fn word(&self, launch: &Captured, word: Word) -> Option<u64> {
        let [first, last] = word.memory()?;
        let holds = |memory: &Memory| {
            memory.address != 0
                && first >= memory.address.into()
                && last < i128::from(memory.address) + i128::from(memory.size)
        };
        let reached = launch.reached.iter().find(|reached| holds(&reached.memory))?;
        let [first, last] = [first, last].map(|byte| (byte - i128::from(reached.memory.address)) as usize);
        let hash = |block: usize| reached.before.blocks.get(block).copied();
        let Word::Extreme { size, is_greatest, .. } = word else {
            return self.in_block(hash(first / BLOCK)?, |block| {
                answer(word, block.get(first % BLOCK..)?.get(..=last - first)?)
            });
        };
        Some(self.extremes.lock().unwrap())
            .filter(|all| all.len() > MOST_EXTREMES)
            .into_iter()
            .for_each(|mut all| all.clear());
        let of_block = |block: usize| {
            let part = first.saturating_sub(block * BLOCK)..(last + 1 - block * BLOCK).min(BLOCK);
            let key = (hash(block).filter(|_| first % size as usize == 0)?, part.clone(), size);
            let known = self.extremes.lock().unwrap().get(&key).copied();
            let found = known.or_else(|| self.in_block(key.0, |bytes| extremes(bytes.get(part)?, size)))?;
            Some(*self.extremes.lock().unwrap().entry(key).or_insert(found))
        };
        let mut all = (first / BLOCK..=last / BLOCK).map(of_block);
        let start = all.next()??;
        Some(all.try_fold(start, |all, more| Some(widest(all, more?)))?[usize::from(is_greatest)] as u64)
    }
}
