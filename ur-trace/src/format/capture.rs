//! What `--data` adds to the folder of a process: a list of [`Step`]s, and the blocks of data that they name.

use super::spans::Origin;
use serde::{Deserialize, Serialize};
use ur_abi::Space;

/// Checksummed lines of JSON, as notes are.
pub const STEPS: &str = "steps";
/// Each block is a [`BlockHeader`] and then its bytes in LZ4.
pub const BLOCKS: &str = "blocks";
/// Memory is hashed and stored in blocks of this many bytes. The last block of an allocation may be shorter.
pub const BLOCK: usize = 64 << 10;
/// The bytes before and after an allocation that are watched for stray writes.
pub const GUARD: u64 = 4096;
/// The sizes of the floats in which NaNs are looked for.
pub const FLOAT_SIZES: [usize; 3] = [2, 4, 8];

/// XXH64 of a block, with a seed of 0.
pub type Hash = u64;
/// For each of [`FLOAT_SIZES`], the offset of a NaN in bytes.
pub type Nans = [Option<u64>; 3];

pub fn hash(bytes: &[u8]) -> Hash {
    twox_hash::XxHash64::oneshot(0, bytes)
}

#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct BlockHeader {
    pub hash: Hash,
    pub len: u32,
    pub packed_len: u32,
}

/// A step names only programs, kernels and memory that an earlier step has described.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "step")]
pub enum Step {
    Program(Program),
    Kernel(Kernel),
    Memory(Memory),
    Freed {
        memory: u32,
    },
    /// It is written before the launch is made.
    Launch(Launch),
    /// Of the launch before it.
    Results(Results),
    /// The host's side of a copy. The second hash is with pointers left out.
    Copied {
        origin: Origin,
        size: u64,
        is_upload: bool,
        hashes: [Hash; 2],
    },
    #[serde(other)]
    Unknown,
}

/// Code as the program gave it, with all that decides what it is built into.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Module {
    pub blocks: Vec<Hash>,
    /// It is for one back end, and not SPIR-V.
    pub is_binary: bool,
    pub options: String,
    /// Specialization constants, by id.
    pub constants: Vec<(u32, Vec<u8>)>,
    pub metadata: Vec<Metadata>,
}

/// A `ur_program_metadata_t`. A number has its eight bytes as its value.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Metadata {
    pub name: String,
    pub kind: u32,
    pub size: u64,
    pub is_number: bool,
    pub value: Vec<u8>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Program {
    pub id: u32,
    pub modules: Vec<Module>,
    /// The options with which the modules were linked. `None` for one module that was built alone.
    pub link: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Kernel {
    pub id: u32,
    pub program: u32,
    pub symbol: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    pub id: u32,
    /// `Unknown` for the host's ordinary memory, which a graph copies.
    pub space: Space,
    /// 0 for a buffer and a device global.
    pub address: u64,
    pub size: u64,
    /// The byte that fills [`GUARD`] bytes on each side.
    pub guard: Option<u8>,
    /// For a device global, its program and its name.
    pub global: Option<(u32, String)>,
    pub allocated: Option<Origin>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    pub origin: Origin,
    /// In a recording of one launch, the id that its call had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
    pub device: String,
    pub backend: String,
    /// One kernel, or the nodes of a graph in an order in which they can run.
    pub nodes: Vec<Node>,
    pub is_graph: bool,
    /// All that it can reach, in the order in which it gets there.
    pub memories: Vec<u32>,
    /// What has changed in them since the last step that saw them.
    pub inputs: Vec<Change>,
    /// Why it cannot be run again. Then no results follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lacks: Option<String>,
}

/// An offset in the memory that has this id.
pub type MemoryOffset = (u32, u64);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Kernel(Dispatch),
    Copy { from: MemoryOffset, to: MemoryOffset, size: u64 },
    Fill { to: MemoryOffset, size: u64, pattern: Vec<u8> },
}

/// A kernel with its sizes and arguments.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Dispatch {
    pub kernel: u32,
    /// The offset, the global size and the size of a group. The last may be empty.
    pub ranges: [Vec<u64>; 3],
    pub arguments: Vec<(u32, Argument)>,
    pub references: Vec<Reference>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    /// Its padding is zero, where that is known.
    Value(Vec<u8>),
    Pointer(u64),
    /// For a sub-buffer, `part` is its offset and size.
    Buffer {
        memory: u32,
        part: Option<(u64, u64)>,
    },
    Local(u64),
}

/// A buffer, or eight bytes at an offset in an argument that are an address in a memory or its guards.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub argument: u32,
    pub offset: u32,
    pub memory: u32,
    /// Where it points, from the start of the memory.
    pub at: i64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Change {
    pub memory: u32,
    /// Runs of equal blocks: the first, how many, and their hash.
    pub blocks: Vec<(u32, u32, Hash)>,
    /// Every block of the memory that seems to hold pointers, with its hash when those are left out.
    pub pointers: Vec<(u32, Hash)>,
    /// The first in all of the memory.
    pub nans: Nans,
    /// The first in a block that had none before.
    pub new_nans: Nans,
    /// For each of an input's new NaNs, the copy or fill that wrote it.
    pub by: [Option<Origin>; 3],
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Results {
    /// What the launch, or the wait for it, returned. Unless it is 0, nothing else is known.
    pub result: u32,
    /// From the launch to the end of the wait.
    pub ns: u64,
    pub changes: Vec<Change>,
    pub overruns: Vec<Overrun>,
}

/// Bytes of a memory's guards that a launch changed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Overrun {
    pub memory: u32,
    /// Of the nearest, from the start of the memory.
    pub offset: i64,
    pub bytes: u32,
}

/// In the notes of a process: as the capture starts, and when it stops or the process exits.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The file of steps is at least this long.
    pub bytes: u64,
    /// The user chose which launches it holds.
    pub is_selective: bool,
    pub is_finished: bool,
    /// Why it ended before the process did.
    pub stopped: Option<String>,
}

impl Argument {
    /// Those of a value or a pointer.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Value(bytes) => bytes,
            Self::Pointer(address) => bytemuck::bytes_of(address),
            _ => &[],
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Value(bytes) => bytes,
            Self::Pointer(address) => bytemuck::bytes_of_mut(address),
            _ => &mut [],
        }
    }
}

impl Dispatch {
    pub fn argument(&self, index: u32) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.0 == index).map(|argument| &argument.1)
    }

    /// Its arguments, if each memory started at the address that `start` gives for its id.
    pub fn relocated(&self, start: impl Fn(u32) -> u64) -> Vec<(u32, Argument)> {
        let mut arguments = self.arguments.clone();
        for reference in &self.references {
            let argument = arguments.iter_mut().find(|(index, _)| *index == reference.argument);
            let word = argument
                .and_then(|(_, value)| value.bytes_mut().get_mut(reference.offset as usize..)?.first_chunk_mut());
            if let Some(word) = word {
                *word = start(reference.memory).wrapping_add_signed(reference.at).to_le_bytes();
            }
        }
        arguments
    }
}

impl Launch {
    pub fn dispatches(&self) -> impl Iterator<Item = &Dispatch> + Clone {
        self.nodes.iter().filter_map(|node| if let Node::Kernel(dispatch) = node { Some(dispatch) } else { None })
    }
}

impl Memory {
    pub fn blocks(&self) -> usize {
        self.size.div_ceil(BLOCK as u64) as usize
    }

    /// Where each of its guards starts, from its own start.
    pub fn guards(&self) -> impl Iterator<Item = (i64, u8)> + use<> {
        [-(GUARD as i64), self.size as i64].into_iter().zip(self.guard.into_iter().cycle())
    }

    /// What has changed in the guard that starts at `start`, whose bytes are now these.
    pub fn overrun(&self, start: i64, bytes: &[u8]) -> Option<Overrun> {
        let changed = || (start..start + bytes.len() as i64).zip(bytes).filter(|byte| Some(*byte.1) != self.guard);
        let offset = changed().map(|byte| byte.0).min_by_key(|offset| offset.abs())?;
        Some(Overrun { memory: self.id, offset, bytes: changed().count() as u32 })
    }
}

impl Change {
    /// Blocks must come in their order.
    pub fn add(&mut self, block: u32, hash: Hash) {
        match self.blocks.last_mut() {
            Some((first, count, last)) if *last == hash && *first + *count == block => *count += 1,
            _ => self.blocks.push((block, 1, hash)),
        }
    }
}
