//! The parts that a [`Note::Seal`](super::notes::Note::Seal) lists.

use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, Read};
use std::{fs::File, path::Path};

/// A file of a finished recording.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// From the folder of the recording.
    pub path: String,
    pub bytes: u64,
    pub crc: u32,
}

impl Part {
    /// As the file is now, up to this many bytes.
    pub fn read(recording: &Path, path: String, most: u64) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(256 << 10, File::open(recording.join(&path))?.take(most));
        let (mut crc, mut bytes) = (crc32fast::Hasher::new(), 0);
        while let block @ [_, ..] = file.fill_buf()? {
            let len = block.len();
            crc.update(block);
            file.consume(len);
            bytes += len as u64;
        }
        Ok(Self { path, bytes, crc: crc.finalize() })
    }
}
