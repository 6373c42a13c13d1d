//! The folder of a new recording. Until the program has started, everything can be put back as it was.

use anyhow::{Context, Result, bail, ensure};
use std::{fs, fs::File, io, io::Write, path::Path, path::PathBuf};
use tempfile::TempDir;
use ur_trace::format::notes::{Note, Start};
use ur_trace::format::{NOTES, PARTIAL, private_folder};
use ur_trace::recording::{Contents, first_note};

pub struct Folder {
    path: PathBuf,
    existed: bool,
    /// Holds the recording that `--force` replaces.
    replaced: Option<TempDir>,
    /// Its lock tells other commands that the recording is being made.
    notes: Option<File>,
    kept: bool,
}

pub const ANOTHER_NAME: &str = "choose another name with -o";

/// Fails unless a new recording may be made in this folder. Returns what that would replace.
pub fn replaceable(path: &Path, force: bool) -> Result<Vec<PathBuf>> {
    let name = path.display();
    ensure!(path.is_dir() || path.symlink_metadata().is_err(), "{name} exists and is not a recording: {ANOTHER_NAME}");
    let contents = Contents::of(path).with_context(|| format!("cannot read {name}"))?;
    ensure!(contents.is_empty() || contents.has_recording(), "{name} exists and is not a recording: {ANOTHER_NAME}");
    ensure!(!contents.is_live, "{name} is still being recorded: {ANOTHER_NAME}");
    if let Some(other) = contents.in_the_way {
        bail!("urscope did not write {}, so it cannot replace {name}: move that, or {ANOTHER_NAME}", other.display());
    }
    ensure!(force || !contents.has_recording(), "{name} already holds a recording: {ANOTHER_NAME}, or add --force");
    Ok(contents.ours)
}

impl Folder {
    /// With `force`, a recording that is there goes. Other files in its folder stay.
    pub fn create(path: &Path, force: bool, mut start: Start) -> Result<Self> {
        let (name, old) = (path.display(), replaceable(path, force)?);
        let mut folder =
            Self { path: path.to_owned(), existed: path.exists(), replaced: None, notes: None, kept: false };
        let create = || {
            fs::create_dir_all(path.parent().unwrap_or(path))
                .and_then(|()| private_folder().recursive(true).create(path))
        };
        create().with_context(|| format!("cannot create {name}"))?;
        if let Some(Note::Run(before)) = first_note(path) {
            start.replaced = before.replaced.saturating_add(1);
        }
        folder.fill(&old, start).with_context(|| format!("cannot write to {name}"))?;
        Ok(folder)
    }

    /// The ranks of a job look at one another's folders, so one that had notes never lacks them.
    fn fill(&mut self, old: &[PathBuf], start: Start) -> io::Result<()> {
        let (partial, notes) = (tempfile::Builder::new().prefix(PARTIAL).append(true).clone(), self.path.join(NOTES));
        let mut new = partial.tempfile_in(&self.path)?;
        // Some file systems have no locks.
        _ = new.as_file().try_lock();
        new.write_all(Note::Run(start).line().as_bytes())?;
        if old.is_empty() {
            self.notes = Some(new.persist_noclobber(notes)?);
            return Ok(());
        }
        let aside = self.replaced.insert(partial.tempdir_in(&self.path)?).path();
        if old.contains(&notes) {
            fs::copy(&notes, aside.join(NOTES))?;
        }
        self.notes = Some(new.persist(&notes)?);
        let mut rest = old.iter().filter(|&path| *path != notes);
        rest.try_for_each(|path| fs::rename(path, aside.join(path.file_name().unwrap_or_default())))
    }

    /// Removes what it replaced. The recording counts as being made until the result is dropped.
    pub fn keep(mut self) -> Option<File> {
        self.kept = true;
        self.notes.take()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.kept {
            return;
        }
        if self.notes.is_some() {
            _ = fs::remove_file(self.path.join(NOTES));
        }
        for old in self.replaced.iter().flat_map(|aside| fs::read_dir(aside.path())).flatten().flatten() {
            _ = fs::rename(old.path(), self.path.join(old.file_name()));
        }
        if !self.existed {
            _ = fs::remove_dir(&self.path);
        }
    }
}
