//! What could not be read.

use std::{collections::BTreeSet, path::Path, sync::Mutex};

/// More is found as extents are decoded.
#[derive(Debug, Default)]
pub struct Damage(Mutex<BTreeSet<String>>);

impl Damage {
    pub fn add(&self, file: &Path, what: impl std::fmt::Display) {
        self.0.lock().unwrap().insert(format!("{}: {what}", file.display()));
    }

    pub fn list(&self) -> Vec<String> {
        self.0.lock().unwrap().iter().cloned().collect()
    }
}
