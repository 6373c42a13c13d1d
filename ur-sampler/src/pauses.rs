//! Which processes are paused. Nothing is written of those, so a recording that waits for `urscope resume` stays small.

use rustc_hash::FxHashMap;
use std::{fs, path::Path, path::PathBuf};
use ur_trace::format::{NOTES, extent::Status};
use ur_trace::recording::{Process, process_folders};

pub struct Pauses {
    recording: PathBuf,
    /// For each process that was paused, the length of its notes. They grow when it is resumed.
    paused: FxHashMap<u32, u64>,
}

/// The pid of a process that is paused, and the length of its notes.
fn paused(folder: &Path) -> Option<(u32, u64)> {
    let status = fs::read(Process::status_file(folder)).ok()?;
    let status: Status = bytemuck::try_pod_read_unaligned(status.get(..size_of::<Status>())?).ok()?;
    (status.paused != 0).then_some(())?;
    Some((
        folder.file_stem()?.to_str()?.rsplit('-').nth(1)?.parse().ok()?,
        fs::metadata(folder.join(NOTES)).ok()?.len(),
    ))
}

impl Pauses {
    pub fn new(recording: &Path) -> Self {
        Self { recording: recording.to_owned(), paused: FxHashMap::default() }
    }

    /// The processes that have been paused for all the time since the last call.
    pub fn since_last_asked(&mut self) -> Vec<u32> {
        let folders = process_folders(&self.recording).unwrap_or_default();
        let before = std::mem::replace(&mut self.paused, folders.iter().filter_map(|folder| paused(folder)).collect());
        before.into_iter().filter(|(pid, notes)| self.paused.get(pid) == Some(notes)).map(|(pid, _)| pid).collect()
    }
}
