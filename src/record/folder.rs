//! The folder of a new recording. Until the program has started, everything can be put back as it was.

use anyhow::{Context, Result, bail, ensure};
use std::{fs, path::Path, path::PathBuf};
use tempfile::TempDir;
use ur_trace::format::{NOTES, RANK, notes::Note, private_folder};
use ur_trace::recording::{Recording, rank_folders};

pub struct Folder {
    path: PathBuf,
    existed: bool,
    /// Holds the recording that `--force` replaces.
    replaced: Option<TempDir>,
    kept: bool,
}

/// Whether it holds only what the ranks of a job put there.
fn is_job(path: &Path) -> bool {
    let is_ours = |name: String| match name.strip_prefix(RANK) {
        Some(rank) => rank.parse::<u32>().is_ok(),
        None => name.starts_with(".tmp") || (name.starts_with("schema-") && name.ends_with(".json")),
    };
    fs::read_dir(path).is_ok_and(|all| all.flatten().all(|it| it.file_name().into_string().is_ok_and(is_ours)))
}

/// The folder for one rank. No rank waits for another. Rank 0 removes those from `stale_from` on, which a larger job
/// has left.
pub fn of_rank(job: &Path, rank: u32, stale_from: Option<u32>) -> Result<PathBuf> {
    let name = job.display();
    private_folder().recursive(true).create(job).with_context(|| format!("cannot create {name}"))?;
    ensure!(is_job(job), "{name} exists and is not the recording of a parallel job: choose another name with -o");
    for (other, folder) in stale_from.filter(|_| rank == 0).map(|_| rank_folders(job)).unwrap_or_default() {
        if Some(other) >= stale_from && Recording::is_at(&folder) {
            fs::remove_dir_all(&folder).with_context(|| format!("cannot replace {name}"))?;
        }
    }
    Ok(job.join(format!("{RANK}{rank}")))
}

impl Folder {
    pub fn create(path: &Path, force: bool, first: &Note) -> Result<Self> {
        let (name, parent) = (path.display(), path.parent().unwrap_or(path));
        let is_empty = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        let mut replaced = None;
        match (path.exists() && !is_empty, Recording::is_at(path) || is_job(path)) {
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
