//! The built-in writer: at exit, it turns this process's recording into a Chrome trace.

use super::folder::ProcessFolder;
use crate::sys::stderr::say;
use anyhow::{Result, ensure};
use std::{fs, path::Path};
use ur_trace::{Filter, Recording, Timeline, export::chrome, format::private_file};

/// A larger recording would hold up the exit for more than about a second.
const MAX_SIZE: u64 = 16 << 20;

/// The recording is then removed, unless it is to be kept.
pub fn finish(process: &ProcessFolder, keep_recording: bool) {
    let (folder, Some(trace)) = (&process.place.recording, &process.place.trace) else { return };
    process.close();
    match convert(folder, trace) {
        Ok(()) if keep_recording => {}
        Ok(()) => _ = fs::remove_dir_all(folder),
        Err(error) => say(&format!(
            "no trace was written: {error:#}. To write it, run: {}",
            chrome::export_command(folder, trace)
        )),
    }
}

fn convert(folder: &Path, trace: &Path) -> Result<()> {
    let recording = Recording::open(folder)?;
    ensure!(recording.size() <= MAX_SIZE, "the recording is larger than {} MiB", MAX_SIZE >> 20);
    let partial = folder.join("trace");
    let written =
        chrome::write(&Timeline::new(&recording, &Filter::default()), &mut private_file().create(true).open(&partial)?);
    Ok(written.and_then(|()| fs::rename(&partial, trace)).inspect_err(|_| _ = fs::remove_file(&partial))?)
}
