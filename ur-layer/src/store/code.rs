//! Leaves the program's device code in the recording, for an analysis outside this process.

use super::folder::ProcessFolder;
use crate::config::Config;
use crate::sys::shield::with_files;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{fs, hash::BuildHasher, io::Write};
use ur_trace::format::{code, private_file};

/// Of all the modules of a process.
const MOST_BYTES: u64 = 1 << 30;

/// Whether it may be code that an analysis can read: SPIR-V, or PTX with or without its container.
fn is_worth_keeping(bytes: &[u8]) -> bool {
    let is_ptx = || String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]).contains(".target sm_");
    ur_trace::spirv::is_spirv(bytes) || bytes.starts_with(&code::FATBIN) || is_ptx()
}

pub struct Code {
    /// By length and hash, the number of each module that was kept.
    kept: FxHashMap<(usize, u64), u32>,
    room: u64,
}

impl Code {
    pub fn new(config: &Config) -> Self {
        let room = config.ring.map_or(MOST_BYTES, |ring| MOST_BYTES.min(ring / 4));
        Self { kept: FxHashMap::default(), room: if config.sinks.record && !config.no_code { room } else { 0 } }
    }

    /// The module's number. Without room for it, its kernels are only left unjudged.
    pub fn keep(&mut self, folder: &ProcessFolder, bytes: &[u8]) -> Option<u32> {
        let size = bytes.len() as u64;
        if self.room == 0 || size > code::LARGEST || !is_worth_keeping(bytes) {
            return None;
        }
        let key = (bytes.len(), FxBuildHasher.hash_one(bytes));
        if !self.kept.contains_key(&key) {
            let (left, module) = (self.room.checked_sub(size)?, self.kept.len() as u32 + 1);
            let path = folder.path.join(code::file(module));
            let write = || private_file().create_new(true).open(&path)?.write_all(bytes);
            with_files(|| write().inspect_err(|_| _ = fs::remove_file(&path)))?.ok()?;
            self.kept.insert(key, module);
            self.room = left;
        }
        self.kept.get(&key).copied()
    }
}
