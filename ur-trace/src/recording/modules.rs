//! Reads a module of device code, whether it is packed or as the layer wrote it.

use super::Process;
use crate::format::capture::{Hash, hash};
use crate::format::code::{self, LARGEST};
use anyhow::{Context, Result, bail, ensure};
use lz4_flex::frame::FrameDecoder;
use std::io::{self, BufReader, ErrorKind, Read};
use std::{fs::File, path::Path};

fn read_module(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(LARGEST).read_to_end(&mut bytes).map(|_| bytes)
}

/// The module in a packed file, which must have this hash.
pub fn unpack_module(path: &Path, expected: Hash) -> Result<Vec<u8>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("the device code in {} is gone", path.display()),
        file => file.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let bytes = read_module(FrameDecoder::new(BufReader::new(file))).ok().filter(|bytes| hash(bytes) == expected);
    bytes.with_context(|| format!("the device code in {} is damaged", path.display()))
}

impl Process {
    /// The bytes of a module that [`Object::code`](crate::format::notes::Object::code) lists. A finished recording
    /// has only those from which it shows a kernel being launched, or appended to a graph.
    pub fn module(&self, number: u32) -> Result<Vec<u8>> {
        let (raw, noted) = (self.folder.join(code::file(number)), self.modules.get(&number).copied());
        // The raw file first: it is removed only when the packed one is whole.
        match (File::open(&raw), noted) {
            (Err(error), Some(hash)) if error.kind() == ErrorKind::NotFound => {
                unpack_module(&self.folder.with_file_name(code::packed_file(hash)), hash)
            }
            (Err(error), None) if error.kind() == ErrorKind::NotFound => {
                bail!("the device code in {} is gone", raw.display())
            }
            (file, _) => {
                let bytes = file.and_then(read_module).with_context(|| format!("cannot read {}", raw.display()))?;
                let is_intact = noted.is_none_or(|noted| hash(&bytes) == noted);
                ensure!(is_intact, "the device code in {} is damaged", raw.display());
                Ok(bytes)
            }
        }
    }
}
