//! Reads the blocks that a capture stores.

use crate::format::capture::{BLOCK, BLOCKS, BlockHeader, Hash, hash};
use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use std::os::unix::fs::FileExt;
use std::{fs::File, io, path::Path, path::PathBuf};

#[derive(Debug)]
pub struct Blocks {
    path: PathBuf,
    file: Option<File>,
    /// Each with where its bytes start.
    index: FxHashMap<Hash, (BlockHeader, u64)>,
    /// The file goes on after its last whole block.
    pub(super) has_rest: bool,
}

impl Blocks {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(BLOCKS);
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            file => Some(file.with_context(|| format!("cannot read {}", path.display()))?),
        };
        let (mut index, mut at) = (FxHashMap::default(), 0);
        let len = file.as_ref().map_or(Ok(0), |file| file.metadata().map(|status| status.len()))?;
        let mut header = BlockHeader { hash: 0, len: 0, packed_len: 0 };
        while file.as_ref().is_some_and(|file| file.read_exact_at(bytemuck::bytes_of_mut(&mut header), at).is_ok()) {
            let start = at + size_of::<BlockHeader>() as u64;
            let is_sound = header.len as usize <= BLOCK && (1..2 * BLOCK).contains(&(header.packed_len as usize));
            if !is_sound || start + u64::from(header.packed_len) > len {
                break;
            }
            index.insert(header.hash, (header, start));
            at = start + u64::from(header.packed_len);
        }
        Ok(Self { path, file, index, has_rest: at < len })
    }

    pub fn has(&self, hash: Hash) -> bool {
        self.index.contains_key(&hash)
    }

    pub(super) fn damaged(&self, what: &str) -> String {
        format!("the capture is damaged: {}: {what}", self.path.display())
    }

    pub fn get(&self, wanted: Hash) -> Result<Vec<u8>> {
        let found = self.file.as_ref().zip(self.index.get(&wanted));
        let (file, &(header, start)) = found.with_context(|| self.damaged("a block of data is missing"))?;
        let mut packed = vec![0; header.packed_len as usize];
        file.read_exact_at(&mut packed, start).with_context(|| format!("cannot read {}", self.path.display()))?;
        let bytes = lz4_flex::block::decompress(&packed, header.len as usize).unwrap_or_default();
        let is_whole = bytes.len() == header.len as usize && hash(&bytes) == wanted;
        ensure!(is_whole, self.damaged(&format!("the data at byte {start} does not match its hash")));
        Ok(bytes)
    }

    /// These blocks, one after another.
    pub fn join(&self, hashes: &[Hash]) -> Result<Vec<u8>> {
        Ok(hashes.iter().map(|&hash| self.get(hash)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub(super) fn verify(&self) -> Result<()> {
        let mut in_order: Vec<_> = self.index.iter().map(|(hash, place)| (place.1, *hash)).collect();
        in_order.sort_unstable();
        in_order.into_iter().try_for_each(|(_, hash)| self.get(hash).map(drop))
    }
}
