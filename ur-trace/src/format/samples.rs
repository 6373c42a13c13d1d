//! Host samples: what the command saw of the program's threads, from outside it.
//!
//! They are in numbered files beside the folders of the processes, since they begin before a process has one. Each file
//! decodes alone, so a ring only has to remove the oldest. A file is a list of [`Block`]s, each after a [`Lead`].

use super::notes::{Library, Source};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "samples-";
/// What the program's files said, when it ended, of the addresses in the samples: [`Symbols`] as JSON, in an LZ4 frame.
pub const SYMBOLS: &str = "samples-symbols";

pub type Symbols = Vec<(Library, Vec<(u64, Vec<Source>)>)>;

pub fn file(number: u64) -> String {
    format!("{PREFIX}{number}")
}

/// The number of the file of samples that has this name.
pub fn number_in(name: &str) -> Option<u64> {
    name.strip_prefix(PREFIX)?.parse().ok().filter(|&number| file(number) == name)
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub struct Lead {
    pub pid: u32,
    /// Of the block, which is postcard in LZ4.
    pub bytes: u32,
    /// Of the pid and the block.
    pub crc: u32,
}

/// What happened in one process in a tenth of a second. Its lists add to those of the process's earlier blocks in the file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Block {
    /// Each with whether it is the program itself.
    pub libraries: Vec<(Library, bool)>,
    pub sites: Vec<Site>,
    /// Each is the stack of its callers, and the position of its innermost site. Stacks count from 1, and 0 is empty.
    pub stacks: Vec<(u32, u32)>,
    /// `CLOCK_MONOTONIC_RAW`.
    pub start_ns: u64,
    /// The nanoseconds since the one before, a thread's id, and what happened to it.
    pub changes: Vec<(u64, u32, Change)>,
}

/// A place in the program's code.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Site {
    /// The position of a library, and an address as its file has it. Like a return address, it is past its instruction.
    /// It is 0 deep inside libraries, where only the library is kept.
    Native {
        library: u32,
        address: u64,
    },
    Python {
        file: String,
        function: String,
        line: Option<u32>,
    },
    /// Code that no file holds, such as the kernels of a CPU device.
    Generated,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Runs,
    /// It could run, and has no core.
    Preempted,
    Blocks,
    Ends,
    /// It was running, with this stack.
    Sample(u32),
    /// It was found blocked, with this stack.
    Asleep(u32),
    /// Without perf events: how it spent the time until its next such change. For the rest of that it was blocked.
    Accounted {
        running_ns: u64,
        preempted_ns: u64,
    },
    Named(String),
    /// So many records, of any thread, could not be kept.
    Lost(u64),
}

impl Change {
    /// Whether a thread that was asleep may no longer be where it was.
    pub fn may_wake(&self) -> bool {
        !matches!(self, Self::Named(_) | Self::Lost(_) | Self::Accounted { running_ns: 0, .. })
    }
}

impl Lead {
    pub fn of(pid: u32, block: &[u8]) -> Self {
        let mut crc = crc32fast::Hasher::new_with_initial(pid);
        crc.update(block);
        Self { pid, bytes: block.len() as u32, crc: crc.finalize() }
    }
}

impl Block {
    /// With its lead.
    pub fn pack(&self, pid: u32) -> Vec<u8> {
        let block = lz4_flex::compress_prepend_size(&postcard::to_stdvec(self).expect("plain data, written to memory"));
        [bytemuck::bytes_of(&Lead::of(pid, &block)), &block].concat()
    }

    /// `None` if it is damaged.
    pub fn unpack(lead: Lead, block: &[u8]) -> Option<Self> {
        // LZ4 packs no more than this into a byte.
        const BEST_RATIO: usize = 255;
        let (size, _) = lz4_flex::block::uncompressed_size(block).ok()?;
        (Lead::of(lead.pid, block).crc == lead.crc && size <= BEST_RATIO * block.len()).then_some(())?;
        postcard::from_bytes(&lz4_flex::decompress_size_prepended(block).ok()?).ok()
    }
}
