//! Lists the parts of a finished recording in its notes, so that a reader can tell when one is changed or lost.

use crate::format::{PAUSED, SPOOL, STATUS, notes::Note, seal::Part};
use crate::recording::{Contents, Process, is_part_of_process};
use anyhow::{Context, Result};
use std::{fs, io, path::Path, path::PathBuf};

/// There are none for a process that may still write, or whose files are on another host.
fn files_of_process(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if !folder.join(STATUS).exists() || folder.join(SPOOL).is_symlink() || Process::is_live_in(folder) {
        return Ok(Vec::new());
    }
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| is_part_of_process(path)).collect())
}

fn parts(recording: &Path) -> io::Result<Vec<Part>> {
    let mut files = Vec::new();
    // No reader looks at the file that tells later processes of a pause.
    for path in Contents::of(recording)?.ours.into_iter().filter(|path| !path.ends_with(PAUSED)) {
        if path.is_dir() { files.extend(files_of_process(&path)?) } else { files.push(path) }
    }
    let name = |file: &PathBuf| file.strip_prefix(recording).unwrap_or(file).to_string_lossy().into_owned();
    files.iter().map(|file| Part::read(recording, name(file), u64::MAX)).collect()
}

/// It is the last thing that the command does to a recording, or to a rank's.
pub fn seal(recording: &Path) -> Result<()> {
    let sealed = parts(recording).and_then(|parts| Note::Seal { parts }.append(recording));
    sealed.with_context(|| format!("cannot seal {}", recording.display()))
}
