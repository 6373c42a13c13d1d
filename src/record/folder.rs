//! The folder of a new recording. Until the program has started, everything can be put back as it was.

use anyhow::{Context, Result, bail};
use std::{fs, path::Path, path::PathBuf};
use tempfile::TempDir;
use ur_trace::Recording;
use ur_trace::format::{NOTES, notes::Note, private_folder};

pub struct Folder {
    path: PathBuf,
    existed: bool,
    /// Holds the recording that `--force` replaces.
    replaced: Option<TempDir>,
    kept: bool,
}

impl Folder {
    pub fn create(path: &Path, force: bool, first: &Note) -> Result<Self> {
        let (name, parent) = (path.display(), path.parent().unwrap_or(path));
        let is_empty = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        let mut replaced = None;
        match (path.exists() && !is_empty, Recording::is_at(path)) {
            (false, _) => {}
            (true, false) => bail!("{name} exists and is not a recording: choose another name with -o"),
            (true, true) if !force => {
                bail!("{name} already holds a recording: choose another name with -o, or add --force")
            }
            (true, true) => {
                let aside = replaced.insert(tempfile::tempdir_in(std::path::absolute(path)?.with_file_name(""))?);
                fs::rename(path, aside.path().join("old")).with_context(|| format!("cannot replace {name}"))?;
            }
        }
        let folder = Self { path: path.to_owned(), existed: is_empty, replaced, kept: false };
        if !is_empty {
            fs::create_dir_all(parent)
                .and_then(|()| private_folder().create(path))
                .with_context(|| format!("cannot create {name}"))?;
        }
        first.append(path).with_context(|| format!("cannot write to {name}"))?;
        Ok(folder)
    }

    pub fn keep(mut self) {
        self.kept = true;
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.kept {
            return;
        }
        _ = fs::remove_file(self.path.join(NOTES));
        if !self.existed {
            _ = fs::remove_dir(&self.path);
        }
        if let Some(aside) = &self.replaced {
            _ = fs::rename(aside.path().join("old"), &self.path);
        }
    }
}
