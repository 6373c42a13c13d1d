//! Where a call came from: its source line, and its stack, whose addresses are looked up in the program's files.

use super::{Frame, Process};
use crate::format::notes::{Note, Source};
use std::collections::BTreeSet;

#[cfg(feature = "tools")]
use super::symbols::look_up;

#[cfg(not(feature = "tools"))]
fn look_up(_: &crate::format::notes::Library, _: u64) -> Vec<Source> {
    Vec::new()
}

impl Process {
    /// Writes the functions and lines of its stacks into the recording, where a rebuild cannot change them.
    pub fn keep_symbols(&self) -> std::io::Result<()> {
        let frames: BTreeSet<_> = self.stacks.values().flat_map(|(stack, _)| stack.frames.iter().copied()).collect();
        let named = frames.into_iter().filter_map(|it| Some((it, look_up(self.libraries.get(&it.0)?, it.1))));
        let named: Vec<_> = named.filter(|(_, sources)| !sources.is_empty()).collect();
        named.chunks(64).try_for_each(|frames| Note::Symbols { frames: frames.to_vec() }.append(&self.folder))
    }

    /// Innermost first. It is empty unless `id` is that of a stack.
    pub fn stack(&self, id: u32) -> &[Frame] {
        let Some((stack, frames)) = self.stacks.get(&id) else { return &[] };
        let expand = |&frame @ (library, address): &(u32, u64)| {
            let library = self.libraries.get(&library).cloned().unwrap_or_default();
            let sources = self.symbols.get(&frame).cloned().unwrap_or_else(|| look_up(&library, address));
            let sources = Some(sources).filter(|it| !it.is_empty()).unwrap_or(vec![Source::default()]);
            sources.into_iter().map(move |source| Frame { source, library: library.path.clone(), address })
        };
        frames.get_or_init(|| stack.frames.iter().flat_map(expand).collect())
    }

    /// What the runtime said, or else the innermost frame of the program's own.
    pub fn source(&self, id: u32) -> Option<&Source> {
        let said = self.sources.get(&self.stacks.get(&id).map_or(id, |(stack, _)| stack.source));
        let own = || self.stack(id).iter().find(|frame| frame.is_the_programs()).map(|frame| &frame.source);
        said.filter(|it| it.file.is_some())
            .or_else(|| own().filter(|it| it.file.is_some()))
            .or(said)
            .or_else(own)
            .filter(|it| **it != Source::default())
    }
}
