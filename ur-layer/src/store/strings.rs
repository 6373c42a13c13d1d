//! The names, places and reasons that have been noted, so that each is written once.

use super::folder::ProcessFolder;
use rustc_hash::FxHashMap;
use ur_trace::format::notes::{Note, Source};

#[derive(Default)]
pub struct Strings {
    ids: FxHashMap<Box<str>, u32>,
    /// By all the parts of a place in one, which are put together in `key`.
    sources: FxHashMap<Box<[u8]>, u32>,
    key: Vec<u8>,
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

    pub fn source(&mut self, folder: &ProcessFolder, texts: [Option<&[u8]>; 2], numbers: [Option<u32>; 2]) -> u32 {
        self.key.clear();
        let ([file, function], packed) =
            (texts.map(Option::unwrap_or_default), numbers.map(|number| number.unwrap_or(0)));
        [file, b"\0", function, bytemuck::bytes_of(&packed)].iter().for_each(|part| self.key.extend_from_slice(part));
        if let Some(&id) = self.sources.get(&*self.key) {
            return id;
        }
        let id = self.next_source_id();
        self.sources.insert(self.key[..].into(), id);
        let ([file, function], [line, column]) =
            (texts.map(|text| Some(String::from_utf8_lossy(text?).into())), numbers);
        folder.note(&Note::Source { id, source: Source { file, line, column, function } });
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
