//! Holds a recording's files against its seal.

use crate::format::capture::{BLOCKS, STEPS};
use crate::format::{NOTES, PACKED, code, samples, seal::Part};
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::{io::ErrorKind, sync::OnceLock};

const CHANGED: &str = "it has changed since it was recorded";

#[derive(Debug)]
pub struct Seal {
    folder: PathBuf,
    parts: Vec<Part>,
    /// The folders of the processes that had ended when it was made.
    processes: HashSet<PathBuf>,
    in_bulk: OnceLock<Vec<(PathBuf, String)>>,
}

fn file_name(part: &Part) -> &str {
    part.path.rsplit('/').next().unwrap_or_default()
}

/// Whether it can be large, and has checksums of its own by which its reader passes over damage.
fn is_bulk(part: &Part) -> bool {
    let name = file_name(part);
    [PACKED, STEPS, BLOCKS].contains(&name)
        || samples::number_in(name).is_some()
        || code::hash_in(name).is_some()
        || code::module_in(name).is_some()
}

impl Seal {
    pub(super) fn new(folder: &Path, mut parts: Vec<Part>) -> Self {
        // A recording may come from anyone, and must lead to no file outside itself.
        parts.retain(|part| Path::new(&part.path).components().all(|step| matches!(step, Component::Normal(_))));
        let processes = parts.iter().filter_map(|part| Some(folder.join(part.path.split_once('/')?.0))).collect();
        Self { folder: folder.to_owned(), parts, processes, in_bulk: OnceLock::new() }
    }

    pub(super) fn covers(&self, process: &Path) -> bool {
        self.processes.contains(process)
    }

    /// Its file and what is wrong with it, if anything is. Notes may have been added to.
    fn fault(&self, part: &Part) -> Option<(PathBuf, String)> {
        let path = self.folder.join(&part.path);
        let fault = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => "it is missing".into(),
            Ok(file) if file.len() < part.bytes => format!("it has {} of its {} bytes", file.len(), part.bytes),
            Ok(file) if !file.is_file() || (file.len() > part.bytes && file_name(part) != NOTES) => CHANGED.into(),
            _ => match Part::read(&self.folder, part.path.clone(), part.bytes) {
                Ok(found) => (found != *part).then_some(CHANGED)?.into(),
                Err(error) => error.to_string(),
            },
        };
        Some((path, fault))
    }

    /// Of the parts whose readers could not tell, such as raw extents.
    pub(super) fn faults(&self) -> impl Iterator<Item = (PathBuf, String)> {
        self.parts.iter().filter(|part| !is_bulk(part)).filter_map(|part| self.fault(part))
    }

    /// Of the other parts, which are read through the first time.
    pub(super) fn faults_in_bulk(&self) -> &[(PathBuf, String)] {
        let bulk = self.parts.iter().filter(|part| is_bulk(part));
        self.in_bulk.get_or_init(|| bulk.filter_map(|part| self.fault(part)).collect())
    }
}
