//! Finds and loads the extents of a process, raw or packed, even while they are being written and packed.

use super::damage::Damage;
use super::folders::{check_version, entries, is_hidden};
use crate::format::extent::{Header, IN_RING, MAGIC, MAX_SIZE, PackedFrame};
use crate::format::{PACKED, RAW, SPOOL};
use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::{os::unix::fs::FileExt, path::Path, path::PathBuf};

/// An extent, and where it is.
#[derive(Debug, Clone)]
pub struct Chunk {
    pub header: Header,
    place: Storage,
}

#[derive(Debug, Clone)]
enum Storage {
    Raw(PathBuf),
    /// The offset of its frame.
    Packed(u64),
}

pub(super) fn read_at<T: Pod>(file: &File, offset: u64) -> io::Result<T> {
    let mut value = T::zeroed();
    file.read_exact_at(bytemuck::bytes_of_mut(&mut value), offset)?;
    Ok(value)
}

pub(super) fn raw_files(folder: &Path) -> io::Result<impl Iterator<Item = PathBuf> + use<>> {
    let spooled = entries(&folder.join(SPOOL)).unwrap_or_default();
    Ok(entries(folder)?
        .into_iter()
        .chain(spooled)
        .filter(|path| path.extension().is_some_and(|extension| extension == RAW) && !is_hidden(path)))
}

/// The layer locks an extent before it writes the header, and its mapping holds the lock until it is done or dead.
/// `None` if the file system has no locks.
pub(super) fn is_mapped(file: &File) -> Option<bool> {
    match file.try_lock_shared() {
        Ok(()) => Some(false),
        Err(TryLockError::WouldBlock) => Some(true),
        Err(TryLockError::Error(_)) => None,
    }
}

/// The next place after `from` that looks like a frame.
fn resynchronise(file: &File, from: u64) -> io::Result<Option<u64>> {
    let mut reader = BufReader::new(file);
    let mut at = reader.seek(SeekFrom::Start(from + 1))?;
    loop {
        match reader.skip_until(MAGIC[0])? {
            0 => return Ok(None),
            skipped => at += skipped as u64,
        }
        if read_at::<PackedFrame>(file, at - 1).is_ok_and(|frame| frame.header.is_readable() && frame.is_intact()) {
            return Ok(Some(at - 1));
        }
    }
}

/// The packed extents, and the offset of an unfinished frame at the end.
fn packed(folder: &Path, damage: &Damage) -> Result<(Vec<Chunk>, Option<u64>)> {
    let path = folder.join(PACKED);
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok((Vec::new(), None)),
        file => file.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let (len, mut at, mut chunks) = (file.metadata()?.len(), 0, Vec::new());
    while at < len {
        let Ok(frame) = read_at::<PackedFrame>(&file, at) else { break };
        if frame.is_intact() {
            check_version(frame.header.version().unwrap_or(0))?;
        }
        if !frame.is_intact() || !frame.header.is_sound() {
            let next = resynchronise(&file, at)?.unwrap_or(len);
            damage.add(&path, format!("bytes {at} to {next} are damaged"));
            at = next;
            continue;
        }
        let end = frame.stored.saturating_add(at + PackedFrame::SIZE as u64);
        if end > len {
            break;
        }
        chunks.push(Chunk { header: frame.header, place: Storage::Packed(at) });
        at = end;
    }
    Ok((chunks, (at < len).then_some(at)))
}

/// Every extent in the folder of a process, once, by thread and number.
pub(super) fn index(folder: &Path, damage: &Damage) -> Result<Vec<Chunk>> {
    // Raw files first: one that vanishes meanwhile has been packed, and is found below.
    let mut raw = Vec::new();
    for path in raw_files(folder)? {
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            file => file.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let (len, header) = (file.metadata()?.len(), read_at::<Header>(&file, 0).unwrap_or_default());
        check_version(header.version().unwrap_or(0))?;
        if header.is_sound() {
            raw.push(Chunk { header, place: Storage::Raw(path) });
        } else if (1..Header::SIZE as u64).contains(&len) || (header.magic != [0; 8] && header.commit != 0) {
            // With either still zero, the layer had not begun to use it.
            damage.add(&path, "its header is damaged");
        }
    }
    let (mut chunks, unfinished) = packed(folder, damage)?;
    // The packer removes a raw file only after its frame is whole.
    if let Some(at) = unfinished.filter(|_| raw.is_empty()) {
        damage.add(&folder.join(PACKED), format!("it is cut short after byte {at}"));
    }
    chunks.extend(raw);
    chunks.sort_by_key(Chunk::key);
    chunks.dedup_by_key(|chunk| chunk.key());
    Ok(chunks)
}

impl Chunk {
    fn key(&self) -> (u32, u64) {
        (self.header.thread, self.header.number)
    }

    pub fn path(&self, folder: &Path) -> PathBuf {
        match &self.place {
            Storage::Raw(path) => path.clone(),
            Storage::Packed(_) => folder.join(PACKED),
        }
    }

    /// Puts as many of its ops as can be read into `ops`, and returns whether those are all.
    pub fn load(&self, folder: &Path, ops: &mut Vec<u8>, damage: &Damage) -> bool {
        ops.clear();
        let loaded = self.read(folder, ops);
        if let Err(error) = &loaded {
            damage.add(
                &self.path(folder),
                format!("extent {} of thread {}: {error:#}", self.header.number, self.header.tid),
            );
        }
        loaded.unwrap_or(false)
    }

    fn read(&self, folder: &Path, ops: &mut Vec<u8>) -> Result<bool> {
        let len = self.header.used() - Header::SIZE;
        let in_ring = self.header.flags & IN_RING != 0;
        match (&self.place, File::open(self.path(folder))) {
            (Storage::Raw(_), Err(error)) if error.kind() == ErrorKind::NotFound => {
                let twin = packed(folder, &Damage::default())?.0.into_iter().find(|twin| twin.key() == self.key());
                let Some(twin) = twin else { return if in_ring { Ok(false) } else { Err(error.into()) } };
                twin.read(folder, ops)?;
                ops.truncate(len);
            }
            (Storage::Raw(_), file) => {
                let file = file?;
                ops.resize(len.min((file.metadata()?.len() as usize).saturating_sub(Header::SIZE)), 0);
                file.read_exact_at(ops, Header::SIZE as u64)?;
                let now: Header = read_at(&file, 0)?;
                if (now.thread, now.number) != self.key() || !now.is_sound() {
                    // A live ring has come round.
                    ops.clear();
                    return Ok(false);
                }
                ensure!(ops.len() == len, "it is cut short");
            }
            (&Storage::Packed(at), file) => {
                let file = file?;
                let frame: PackedFrame = read_at(&file, at)?;
                let mut block = vec![0; (frame.stored as usize).min(2 * MAX_SIZE)];
                file.read_exact_at(&mut block, at + PackedFrame::SIZE as u64)?;
                ensure!(crc32fast::hash(&block) == frame.block_crc, "its checksum is wrong");
                ops.resize(len, 0);
                lz4_flex::decompress_into(&block, ops).inspect_err(|_| ops.clear())?;
            }
        }
        Ok(true)
    }
}
