//! Leaves the program's device code in the recording, for an analysis outside this process.

use super::folder::ProcessFolder;
use crate::config::Config;
use crate::sys::shield::with_files;
use rustc_hash::FxHashMap;
use std::{fs, io::Write};
use ur_trace::format::{capture::Hash, capture::hash, code, notes::NoCode, notes::Note, private_file};

/// Of all the modules of a process.
const MOST_BYTES: u64 = 1 << 30;

pub struct Code {
    /// The number of each module that was kept.
    kept: FxHashMap<Hash, u32>,
    /// `None` if no code is to be kept.
    room: Option<u64>,
}

impl Code {
    pub fn new(config: &Config) -> Self {
        let room = config.ring.map_or(MOST_BYTES, |ring| MOST_BYTES.min(ring / 4));
        Self { kept: FxHashMap::default(), room: (config.sinks.record && !config.no_code).then_some(room) }
    }

    /// The module's number.
    pub fn keep(&mut self, folder: &ProcessFolder, bytes: &[u8]) -> Result<u32, NoCode> {
        let (room, size) = (self.room.ok_or(NoCode::LeftOut)?, bytes.len() as u64);
        if size > code::LARGEST {
            return Err(NoCode::TooLarge);
        }
        let hash = hash(bytes);
        if let Some(&number) = self.kept.get(&hash) {
            return Ok(number);
        }
        let (left, number) = (room.checked_sub(size).ok_or(NoCode::NoRoom)?, self.kept.len() as u32 + 1);
        let path = folder.path.join(code::file(number));
        let write = || private_file().create_new(true).open(&path)?.write_all(bytes);
        with_files(|| write().inspect_err(|_| _ = fs::remove_file(&path)).ok()).flatten().ok_or(NoCode::NotWritten)?;
        folder.note(&Note::Module { number, hash });
        self.kept.insert(hash, number);
        self.room = Some(left);
        Ok(number)
    }
}
