//! Replaces the modules that the layer wrote by one packed copy of each that is of use.
//!
//! The ranks of a job each have a whole recording. They share a module by hard links, which meet in the job's folder.

use super::launched::launched_modules;
use crate::format::capture::Hash;
use crate::format::code::{self, PARTIAL_CODE};
use crate::format::{notes::Note, private_file};
use crate::recording::{Process, Recording, is_packed_module, process_folders, rank_of, unpack_module};
use anyhow::{Context, Result};
use lz4_flex::frame::FrameEncoder;
use rustc_hash::FxHashSet;
use std::io::{self, ErrorKind, Write};
use std::{fs, os::unix::fs::MetadataExt, path::Path, path::PathBuf};

/// The modules that are in the folder of a process as the layer wrote them.
fn raw_modules(process: &Path) -> io::Result<Vec<(u32, PathBuf)>> {
    let numbered = |entry: fs::DirEntry| Some((code::module_in(entry.file_name().to_str()?)?, entry.path()));
    Ok(fs::read_dir(process)?.flatten().filter_map(numbered).collect())
}

fn compress(bytes: &[u8], path: &Path) -> io::Result<()> {
    let mut packed = FrameEncoder::new(private_file().create_new(true).open(path)?);
    packed.write_all(bytes)?;
    packed.finish().map(drop).map_err(io::Error::from)
}

fn pack_module(process: &Process, number: u32, hash: Hash, job: Option<&Path>) -> Result<()> {
    let name = code::packed_file(hash);
    let (packed, partial) = (process.folder.with_file_name(&name), process.folder.join(PARTIAL_CODE));
    let shared = job.map(|job| job.join(&name));
    let is_intact = |path: &Path| unpack_module(path, hash).is_ok();
    let share = || shared.as_ref().is_some_and(|shared| is_intact(shared) && fs::hard_link(shared, &packed).is_ok());
    if is_intact(&packed) || share() {
        return Ok(());
    }
    let bytes = process.module(number)?;
    let write = || {
        compress(&bytes, &partial)?;
        let offered = shared.as_ref().map(|shared| fs::hard_link(&partial, shared).map_err(|error| error.kind()));
        let another_was_first = offered == Some(Err(ErrorKind::AlreadyExists));
        if another_was_first && share() { Ok(()) } else { fs::rename(&partial, &packed) }
    };
    _ = fs::remove_file(&partial);
    let written = write();
    _ = fs::remove_file(&partial);
    written.with_context(|| format!("cannot write {}", packed.display()))
}

/// Reading a module for the lines of its kernels is too slow for every reader to do.
fn note_bodies(process: &Process, number: u32) -> Result<()> {
    let kernels = process.objects.values().flatten().filter(|noted| noted.object.code.contains(&number));
    let symbols: FxHashSet<_> = kernels.filter_map(|noted| noted.object.name.as_deref()).collect();
    let kernels = crate::spirv::bodies(&process.module(number)?, |symbol| symbols.contains(symbol));
    Ok(kernels.chunks(64).try_for_each(|kernels| Note::Bodies { kernels: kernels.to_vec() }.append(&process.folder))?)
}

fn pack_process(folder: &Path, job: Option<&Path>) -> Result<()> {
    let raw = raw_modules(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    if raw.is_empty() || Process::is_live_in(folder) {
        return Ok(());
    }
    let mut recording = Recording::of_process(folder)?;
    let (launched, process) = (launched_modules(&mut recording), &recording.processes[0]);
    for (number, path) in raw {
        match (launched.contains(&number), process.modules.get(&number)) {
            (true, Some(&hash)) => {
                pack_module(process, number, hash, job).and_then(|()| note_bodies(process, number))?
            }
            // With no note of its hash, a reader would not find the packed file.
            (true, None) => continue,
            (false, _) => {}
        }
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

/// Removes the modules in a job's folder that no rank has a link to, since `--force` has replaced those that had.
fn remove_unshared(job: &Path) {
    for path in fs::read_dir(job).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if is_packed_module(&path) && path.metadata().is_ok_and(|file| file.nlink() == 1) {
            // Another rank may have been quicker.
            _ = fs::remove_file(path);
        }
    }
}

/// Does so for each process of the recording, or of the rank, that has ended.
pub fn pack_modules(recording: &Path) -> Result<()> {
    let job = rank_of(recording).and(recording.parent());
    let processes = process_folders(recording).with_context(|| format!("cannot read {}", recording.display()))?;
    processes.iter().try_for_each(|process| pack_process(process, job))?;
    job.inspect(|job| remove_unshared(job));
    Ok(())
}
