//! Where a call came from: its source line, and its stack, whose addresses are looked up in the program's files.

use super::Process;
use crate::format::notes::Source;
use std::fmt;

#[derive(Debug, Clone, serde::Serialize)]
pub struct Frame {
    /// Empty if the file is gone, has been rebuilt, or has no symbols.
    #[serde(flatten)]
    pub source: Source,
    pub library: String,
    pub address: u64,
}

impl Frame {
    fn library_name(&self) -> &str {
        self.library.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it is outside the runtimes and their headers.
    pub fn is_the_programs(&self) -> bool {
        let (file, function) = (self.source.file.as_deref(), self.source.function.as_deref().unwrap_or(""));
        let unqualified = function.split('<').next().unwrap_or("").rsplit(' ').next().unwrap_or("");
        !["libsycl", "libur_", "libxptifw", "libc.so", "libstdc++"].iter().any(|it| self.library_name().starts_with(it))
            && !["/include/sycl/", "/include/c++/"].iter().any(|it| file.is_some_and(|file| file.contains(it)))
            && !["sycl::", "std::"].iter().any(|it| function.starts_with(it) || unqualified.starts_with(it))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (library, address) = (crate::names::printable(self.library_name()), self.address);
        match (&self.source.file, &self.source.function) {
            (Some(_), _) => write!(out, "{}", self.source),
            (None, Some(_)) => write!(out, "{library}+{address:#x} in {}", self.source),
            (None, None) => write!(out, "{library}+{address:#x}"),
        }
    }
}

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
