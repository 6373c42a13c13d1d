//! The frames of a stack.

use crate::format::notes::{Source, Stack};
use std::{fmt, sync::OnceLock};

/// A stack, and what is worked out from it once, however many calls have it.
#[derive(Debug, Default)]
pub struct Frames {
    pub noted: Stack,
    /// Innermost first.
    pub named: OnceLock<Vec<Frame>>,
    /// The position of the innermost one of the program's own.
    pub own: OnceLock<Option<usize>>,
    pub json: OnceLock<String>,
    /// Its source, as text.
    pub place: OnceLock<Option<String>>,
}

impl Frames {
    pub fn new(noted: Stack) -> Self {
        Self { noted, ..Self::default() }
    }
}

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
