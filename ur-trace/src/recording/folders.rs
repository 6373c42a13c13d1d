//! Lists the folders of a recording, and reads their notes.

use super::damage::Damage;
use crate::format::{self, NOTES, notes::Note};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Read};
use std::{fs, path::Path, path::PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("it has format version {0}, and this urscope reads up to {known}: upgrade urscope", known = format::VERSION)]
pub struct NewerFormat(pub u8);

pub(super) fn check_version(version: u8) -> Result<()> {
    ensure!(version <= format::VERSION, NewerFormat(version));
    Ok(())
}

/// The intact notes in `folder`.
pub(super) fn read_notes(folder: &Path, damage: &Damage) -> Result<Vec<Note>> {
    let path = folder.join(NOTES);
    let file = match fs::File::open(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        file => file.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let mut notes = Vec::new();
    for (line, number) in BufReader::new(file).split(b'\n').zip(1..) {
        match Note::parse(&line?) {
            Some(note) => notes.push(note),
            None => damage.add(&path, format!("line {number} is damaged")),
        }
        if let Some(Note::Run(start) | Note::Process(start)) = notes.last() {
            check_version(start.format)?;
        }
    }
    Ok(notes)
}

/// The paths in `folder`, sorted.
pub(super) fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// No part of a recording is. macOS adds such a file beside each one that it puts into an archive.
pub(super) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The folders of the processes that recorded into `folder`.
pub fn process_folders(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let is_process =
        |path: &PathBuf| path.extension().is_some_and(|extension| extension == "process") && !is_hidden(path);
    Ok(entries(folder)?.into_iter().filter(is_process).collect())
}

/// The rank that `folder` is for, if it is named as that of one.
pub fn rank_of(folder: &Path) -> Option<u32> {
    folder.file_name()?.to_str()?.strip_prefix(format::RANK)?.parse().ok()
}

/// The ranks that have a folder in `job`, with those folders.
pub fn rank_folders(job: &Path) -> Vec<(u32, PathBuf)> {
    entries(job).unwrap_or_default().into_iter().filter_map(|path| Some((rank_of(&path)?, path))).collect()
}

/// The note that says what this folder is, if it has one.
pub fn first_note(folder: &Path) -> Option<Note> {
    // It holds a command line, which is at most a few megabytes.
    let file = fs::File::open(Some(folder.join(NOTES)).filter(|path| path.is_file())?).ok()?.take(64 << 20);
    Note::parse(&BufReader::new(file).split(b'\n').next()?.ok()?)
}
