//! Adds to the files of a capture. It keeps no file open, since a program may close what it did not open.

use crate::format::capture::{BLOCK, BLOCKS, BlockHeader, Hash, STEPS, Step, hash};
use crate::format::{notes, private_file};
use rustc_hash::FxHashMap;
use std::{io, io::Write, path::PathBuf};

#[derive(Default)]
struct File {
    written: u64,
    pending: Vec<u8>,
}

pub struct Writer {
    folder: PathBuf,
    limit: u64,
    blocks: File,
    steps: File,
    /// Whether each block is stored. One that is not is the result of a launch.
    known: FxHashMap<Hash, bool>,
}

impl Writer {
    /// `limit` is for both files together.
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, blocks: File::default(), steps: File::default(), known: FxHashMap::default() }
    }

    /// Stores a block if it packs into `room` bytes. Returns how many more bytes the capture now takes.
    fn store(&mut self, hash: Hash, bytes: &[u8], room: u64) -> Option<u64> {
        if self.known.get(&hash) == Some(&true) {
            return Some(0);
        }
        let packed = (room > 0).then(|| lz4_flex::block::compress(bytes)).filter(|packed| packed.len() as u64 <= room);
        self.known.insert(hash, packed.is_some());
        let packed = packed?;
        let header = BlockHeader { hash, len: bytes.len() as u32, packed_len: packed.len() as u32 };
        self.blocks.pending.extend_from_slice(bytemuck::bytes_of(&header));
        self.blocks.pending.extend_from_slice(&packed);
        Some(packed.len() as u64)
    }

    /// Stores a block that a launch is given, unless an earlier launch produced it. Returns the bytes that it takes.
    pub fn input(&mut self, hash: Hash, bytes: &[u8]) -> u64 {
        if self.known.contains_key(&hash) { 0 } else { self.store(hash, bytes, u64::MAX).unwrap_or(0) }
    }

    /// Stores a block that a launch produced, if it packs into `room` bytes. Returns the bytes that it then takes.
    pub fn result(&mut self, hash: Hash, bytes: &[u8], room: u64) -> Option<u64> {
        self.store(hash, bytes, room)
    }

    /// Stores all of it, and returns the hashes of its blocks.
    pub fn whole(&mut self, bytes: &[u8]) -> Vec<Hash> {
        let blocks = bytes.chunks(BLOCK).map(|block| (hash(block), block));
        blocks.inspect(|&(hash, block)| _ = self.store(hash, block, u64::MAX)).map(|block| block.0).collect()
    }

    pub fn step(&mut self, step: &Step) {
        self.steps.pending.extend(notes::line(step).bytes());
    }

    /// The length of the file of steps.
    pub fn steps_written(&self) -> u64 {
        self.steps.written
    }

    pub fn has_pending(&self) -> bool {
        !self.blocks.pending.is_empty() || !self.steps.pending.is_empty()
    }

    /// Writes the blocks, and then the steps that name them. After an error both files are whole, and the writer must
    /// not be used again. Past the limit, the error is [`io::ErrorKind::QuotaExceeded`] with no number from the system.
    pub fn flush(&mut self) -> io::Result<()> {
        let size = |file: &File| file.written + file.pending.len() as u64;
        if size(&self.blocks) + size(&self.steps) > self.limit {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        for (name, file) in [(BLOCKS, &mut self.blocks), (STEPS, &mut self.steps)] {
            if !file.pending.is_empty() {
                let mut open = private_file().append(true).create(true).open(self.folder.join(name))?;
                open.write_all(&file.pending).inspect_err(|_| _ = open.set_len(file.written))?;
                file.written += std::mem::take(&mut file.pending).len() as u64;
            }
        }
        Ok(())
    }
}
