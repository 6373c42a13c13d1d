//! Where a call came from: its source line, and its stack, whose addresses are looked up in the program's files.

use super::{Frame, Process};
use crate::format::notes::{Note, Source};
use std::{borrow::Cow, collections::BTreeSet};

#[cfg(feature = "tools")]
use super::symbols::look_up;

#[cfg(not(feature = "tools"))]
fn look_up(_: &crate::format::notes::Library, _: u64) -> Vec<Source> {
    Vec::new()
}

impl Process {
    /// Writes the functions and lines of its stacks into the recording, where a rebuild cannot change them.
    pub fn keep_symbols(&self) -> std::io::Result<()> {
        let frames: BTreeSet<_> = self.stacks.values().flat_map(|stack| stack.noted.frames.iter().copied()).collect();
        let named = frames.into_iter().filter_map(|it| Some((it, look_up(self.libraries.get(&it.0)?, it.1))));
        let named: Vec<_> = named.filter(|(_, sources)| !sources.is_empty()).collect();
        named.chunks(64).try_for_each(|frames| Note::Symbols { frames: frames.to_vec() }.append(&self.folder))
    }

    /// Innermost first. It is empty unless `id` is that of a stack.
    pub fn stack(&self, id: u32) -> &[Frame] {
        let Some(stack) = self.stacks.get(&id) else { return &[] };
        let expand = |&frame @ (library, address): &(u32, u64)| {
            let library = self.libraries.get(&library).cloned().unwrap_or_default();
            let sources = self.symbols.get(&frame).cloned().unwrap_or_else(|| look_up(&library, address));
            let sources = Some(sources).filter(|it| !it.is_empty()).unwrap_or(vec![Source::default()]);
            sources.into_iter().map(move |source| Frame { source, library: library.path.clone(), address })
        };
        stack.named.get_or_init(|| stack.noted.frames.iter().flat_map(expand).collect())
    }

    /// The same, as a list of strings.
    pub fn stack_json(&self, id: u32) -> Option<&str> {
        let frames = Some(self.stack(id)).filter(|frames| !frames.is_empty())?;
        let json = || frames.iter().map(Frame::to_string).collect::<serde_json::Value>().to_string();
        Some(self.stacks.get(&id)?.json.get_or_init(json))
    }

    /// [`Self::source`], as text.
    pub fn place(&self, id: u32) -> Option<Cow<'_, str>> {
        let text = || self.source(id).map(Source::to_string);
        match self.stacks.get(&id) {
            Some(stack) => stack.place.get_or_init(text).as_deref().map(Cow::Borrowed),
            None => text().map(Cow::Owned),
        }
    }

    /// What the runtime said, or else the innermost frame of the program's own.
    pub fn source(&self, id: u32) -> Option<&Source> {
        let stack = self.stacks.get(&id);
        let said = self.sources.get(&stack.map_or(id, |stack| stack.noted.source));
        let own = || {
            let frames = self.stack(id);
            Some(&frames[(*stack?.own.get_or_init(|| frames.iter().position(Frame::is_the_programs)))?].source)
        };
        said.filter(|it| it.file.is_some())
            .or_else(|| own().filter(|it| it.file.is_some()))
            .or(said)
            .or_else(own)
            .filter(|it| **it != Source::default())
    }
}
