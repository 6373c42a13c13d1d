//! Extents: the numbered pieces of a thread's stream, each of which decodes alone.

use super::VERSION;
use bytemuck::{Pod, Zeroable};

pub const MAGIC: [u8; 8] = [b'U', b'R', b'S', b'C', b'O', b'P', b'E', VERSION];

/// No extent is larger, so a reader never allocates more for one.
pub const MAX_SIZE: usize = 16 << 20;

/// The layer reuses this extent, so it must not be packed.
pub const IN_RING: u32 = 1;
/// Ticks are nanoseconds, because the machine has no usable cycle counter.
pub const TICKS_ARE_NS: u32 = 2;
/// In the stream of spans: it holds the [ranges](super::ranges) of one thread, and its earliest time is in ticks.
pub const OF_RANGES: u32 = 4;

/// In place of a thread's number, for the process's stream of [`spans`](super::spans).
pub const SPANS: u32 = u32::MAX;

/// One reading of both clocks.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable, serde::Serialize, serde::Deserialize)]
pub struct Pair {
    pub ticks: u64,
    /// `CLOCK_MONOTONIC_RAW`.
    pub ns: u64,
}

/// Starts every extent. [`super::ops`] follow it.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
pub struct Header {
    pub magic: [u8; 8],
    /// Twice the bytes in use, this header included, plus 1 while the last call's arguments are being copied.
    pub commit: u64,
    pub flags: u32,
    /// See [`super::schema_id`].
    pub schema: u32,
    /// Counts the threads of the process, since the kernel reuses its ids.
    pub thread: u32,
    pub tid: u32,
    /// Counts the extents of the stream from 0.
    pub number: u64,
    /// How many calls the thread began before this extent.
    pub calls: u64,
    /// When the thread made its first call, in ticks.
    pub born: u64,
    /// Nothing in the extent starts before these ticks, or for spans these nanoseconds.
    pub earliest: u64,
    pub opened: Pair,
    pub thread_name: [u8; 16],
}

impl Header {
    pub const SIZE: usize = size_of::<Self>();

    pub fn used(&self) -> usize {
        (self.commit >> 1) as usize
    }

    pub fn is_torn(&self) -> bool {
        self.commit & 1 == 1
    }

    /// The format version, if this is the header of an extent at all.
    pub fn version(&self) -> Option<u8> {
        (self.magic[..7] == MAGIC[..7]).then_some(self.magic[7])
    }

    /// Extents are laid out alike in every version so far.
    pub fn is_readable(&self) -> bool {
        self.version().is_some_and(|version| (1..=VERSION).contains(&version))
    }

    pub fn is_sound(&self) -> bool {
        self.is_readable() && (Self::SIZE..=MAX_SIZE).contains(&self.used())
    }
}

/// Precedes an extent's ops, as one LZ4 block, in the packed file.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub struct PackedFrame {
    pub header: Header,
    /// Bytes in the block.
    pub stored: u64,
    pub block_crc: u32,
    /// Of everything above.
    pub frame_crc: u32,
}

impl PackedFrame {
    pub const SIZE: usize = size_of::<Self>();

    fn crc(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[..Self::SIZE - 4])
    }

    pub fn is_intact(&self) -> bool {
        self.frame_crc == self.crc()
    }

    /// A frame and its block.
    pub fn pack(header: Header, ops: &[u8]) -> Vec<u8> {
        let block = lz4_flex::compress(ops);
        let mut frame = Self { header, stored: block.len() as u64, block_crc: crc32fast::hash(&block), frame_crc: 0 };
        frame.frame_crc = frame.crc();
        [bytemuck::bytes_of(&frame), &block].concat()
    }
}

/// What a process could not write, and whether it is to record at all.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub struct Status {
    pub lost_calls: u64,
    /// Why the last extent could not be made.
    pub errno: u64,
    pub lost_spans: u64,
    /// 1 or 0. `urscope pause` and `urscope resume` write it too.
    pub paused: u64,
}
