//! Where a call came from: its source line, and its stack, whose addresses are looked up in the program's files.

use super::{Frame, Process};
use crate::format::notes::Source;

#[cfg(feature = "tools")]
use super::symbols::look_up;

#[cfg(not(feature = "tools"))]
fn look_up(_: &crate::format::notes::Library, _: u64) -> Vec<Source> {
    Vec::new()
}

impl Process {
    /// Innermost first. It is empty unless `id` is that of a stack.
    pub fn stack(&self, id: u32) -> &[Frame] {
        let Some((stack, frames)) = self.stacks.get(&id) else { return &[] };
        let expand = |&(library, address): &(u32, u64)| {
            let library = self.libraries.get(&library).cloned().unwrap_or_default();
            let sources =
                Some(look_up(&library, address)).filter(|it| !it.is_empty()).unwrap_or(vec![Source::default()]);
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
