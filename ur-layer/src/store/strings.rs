//! The names, places and reasons that have been noted, so that each is written once.

use super::folder::ProcessFolder;
use rustc_hash::FxHashMap;
use ur_trace::format::notes::{Note, Source};

#[derive(Default)]
pub struct Strings {
    ids: FxHashMap<Box<str>, u32>,
    sources: FxHashMap<Source, u32>,
    /// Sources and stacks share their ids.
    last_source: u32,
    explained: Vec<&'static str>,
}

impl Strings {
    pub fn name(&mut self, folder: &ProcessFolder, text: &str) -> u32 {
        if let Some(&id) = self.ids.get(text) {
            return id;
        }
        let id = self.ids.len() as u32 + 1;
        self.ids.insert(text.into(), id);
        folder.note(&Note::Name { id, text: text.into() });
        id
    }

    pub fn source(&mut self, folder: &ProcessFolder, source: Source) -> u32 {
        if let Some(&id) = self.sources.get(&source) {
            return id;
        }
        let id = self.next_source_id();
        self.sources.insert(source.clone(), id);
        folder.note(&Note::Source { id, source });
        id
    }

    pub fn next_source_id(&mut self) -> u32 {
        self.last_source += 1;
        self.last_source
    }

    pub fn explain(&mut self, folder: &ProcessFolder, reason: &'static str) {
        if !self.explained.contains(&reason) {
            self.explained.push(reason);
            folder.note(&Note::Unmeasured { reason: reason.into() });
        }
    }
}
