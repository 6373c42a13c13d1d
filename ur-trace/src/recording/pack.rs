//! Compresses and checksums the extents that the layer has finished with. The command does this while the program
//! runs. A recording is whole at every step, so the packer may be killed, or never run.

use super::chunks::{is_mapped, raw_files, read_at};
use super::folders::{entries, process_folders};
use crate::format::extent::{Header, IN_RING, PackedFrame};
use crate::format::{PACKED, RAW, SPOOL, STATUS, notes::Note, private_file};
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, fs::File, io, io::Write, os::unix::fs::FileExt, path::Path, path::PathBuf, time::Instant};

pub struct Packer {
    recording: PathBuf,
    /// The length of each process's packed file.
    lengths: BTreeMap<PathBuf, u64>,
    /// Processes that use a ring, which is never packed.
    rings: BTreeSet<PathBuf>,
}

impl Packer {
    pub fn new(recording: &Path) -> Self {
        Self { recording: recording.to_owned(), lengths: BTreeMap::new(), rings: BTreeSet::new() }
    }

    /// Packs what is finished, until `deadline`. Returns how many extents that was.
    pub fn pack(&mut self, deadline: Instant) -> io::Result<usize> {
        let mut count = 0;
        for process in process_folders(&self.recording)? {
            if self.rings.contains(&process) {
                continue;
            }
            for raw in raw_files(&process)?.take_while(|_| Instant::now() < deadline) {
                count += usize::from(self.pack_one(&process, &raw)?);
            }
        }
        Ok(count)
    }

    fn pack_one(&mut self, process: &Path, raw: &Path) -> io::Result<bool> {
        let file = File::open(raw)?;
        let Some(header) = read_at::<Header>(&file, 0).ok().filter(Header::is_sound) else { return Ok(false) };
        if header.flags & IN_RING != 0 {
            self.rings.insert(process.to_owned());
            return Ok(false);
        }
        if is_mapped(&file) != Some(false) {
            return Ok(false);
        }
        let header: Header = read_at(&file, 0)?;
        let mut ops = vec![0; header.used() - Header::SIZE];
        file.read_exact_at(&mut ops, Header::SIZE as u64)?;
        let (frame, mut packed) =
            (PackedFrame::pack(header, &ops), private_file().append(true).create(true).open(process.join(PACKED))?);
        let length = self.lengths.entry(process.to_owned()).or_insert(packed.metadata()?.len());
        if let Err(error) = packed.write_all(&frame) {
            packed.set_len(*length)?;
            return Err(error);
        }
        *length += frame.len() as u64;
        fs::remove_file(raw)?;
        Ok(true)
    }

    /// Notes the length of each packed file, so that a reader can tell when one has lost whole frames. Then gathers
    /// what the processes that have ended left on this host.
    pub fn finish(self) -> io::Result<()> {
        self.lengths.into_iter().try_for_each(|(process, bytes)| Note::Packed { bytes }.append(&process))?;
        let has_ended = |process: &&PathBuf| {
            File::open(process.join(SPOOL).join(STATUS)).is_ok_and(|status| is_mapped(&status) != Some(true))
        };
        process_folders(&self.recording)?.iter().filter(has_ended).try_for_each(|process| gather(process))
    }
}

/// Moves what is in a process's spool into its folder. Each file is whole in one place or the other at every step.
pub fn gather(process: &Path) -> io::Result<()> {
    let (spool, partial) = (fs::read_link(process.join(SPOOL))?, process.join("gathered"));
    for file in entries(&spool)?
        .iter()
        .filter(|file| file.ends_with(STATUS) || file.extension().is_some_and(|extension| extension == RAW))
    {
        fs::copy(file, &partial)?;
        fs::rename(&partial, process.join(file.file_name().unwrap_or_default()))?;
        fs::remove_file(file)?;
    }
    fs::remove_file(process.join(SPOOL))?;
    fs::remove_dir(spool)
}
