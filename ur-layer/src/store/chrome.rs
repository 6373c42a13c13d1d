//! The built-in writer: at exit, it turns this process's recording into a Chrome trace.

use super::{folder::ProcessFolder, place::names_like};
use crate::sys::stderr::say;
use anyhow::{Result, ensure};
use std::{fs, path::Path};
use ur_trace::recording::Contents;
use ur_trace::{Filter, Recording, Timeline, export::chrome, format::PARTIAL, format::private_file};

/// A larger recording would hold up the exit for more than about a second.
const MAX_SIZE: u64 = 16 << 20;

/// The recording is then removed, unless it is to be kept.
pub fn finish(process: &ProcessFolder, keep_recording: bool) {
    let (folder, Some(wanted)) = (&process.place.recording, &process.place.trace) else { return };
    process.close();
    // The program may have written a file of that name since it was claimed.
    let trace = &names_like(wanted).find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
    if trace != wanted {
        say(&format!("{} is not urscope's to replace, so the trace is {}", wanted.display(), trace.display()));
    }
    match convert(folder, trace) {
        Ok(()) if keep_recording => {}
        Ok(()) => _ = Contents::remove(folder),
        Err(error) => say(&format!(
            "no trace was written: {error:#}. To write it, run: {}",
            chrome::export_command(folder, trace)
        )),
    }
}

fn convert(folder: &Path, trace: &Path) -> Result<()> {
    let recording = Recording::open(folder)?;
    ensure!(recording.size() <= MAX_SIZE, "the recording is larger than {} MiB", MAX_SIZE >> 20);
    let partial = folder.join(format!("{PARTIAL}trace"));
    let written =
        chrome::write(&Timeline::new(&recording, &Filter::default()), &mut private_file().create(true).open(&partial)?);
    Ok(written.and_then(|()| fs::rename(&partial, trace)).inspect_err(|_| _ = fs::remove_file(&partial))?)
}
