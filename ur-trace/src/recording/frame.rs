//! The frames of a stack.

use crate::format::notes::{Source, Stack};
use crate::names::{is_library_binary, is_library_script};
use std::{fmt, sync::OnceLock};

/// What a frame of Python's has in place of a library.
const SCRIPT: &str = "<python>";

/// A stack, and what is worked out from it once, however many calls have it.
#[derive(Debug, Default)]
pub struct Frames {
    pub noted: Stack,
    /// Innermost first.
    pub named: OnceLock<Vec<Frame>>,
    /// The position of the frame that is its source. `None` stands for what the runtime said.
    pub chosen: OnceLock<Option<usize>>,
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

    /// A frame of Python's.
    pub fn of_script(source: Source) -> Self {
        Self { source, library: SCRIPT.into(), address: 0 }
    }

    pub fn is_of_script(&self) -> bool {
        self.library == SCRIPT
    }

    /// The program's own frames of a stack, with their positions. Beside frames that have lines, those that have none are
    /// left out: a library that was linked into the program has functions outside its namespace.
    pub fn own_of(stack: &[Self]) -> impl Iterator<Item = (usize, &Self)> + Clone {
        let own = stack.iter().enumerate().filter(|(_, frame)| frame.is_the_programs());
        let has_lines = own.clone().any(|(_, frame)| frame.source.line.is_some());
        own.filter(move |(_, frame)| !has_lines || frame.source.line.is_some())
    }

    /// Whether its function is defined outside the runtimes, the libraries and their headers.
    pub fn is_the_programs(&self) -> bool {
        match self.is_of_script() {
            true => !self.source.file.as_deref().is_some_and(is_library_script),
            false => !is_library_binary(&self.library) && !self.source.is_in_library(),
        }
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
