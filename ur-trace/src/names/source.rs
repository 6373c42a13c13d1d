//! A place in the program's source.

use super::{function::function_name, libraries, text::printable};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Any part can be missing.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
}

/// What the sources on one line share, whatever their columns and their templates' instances: the file and the line.
/// Where there is no file, the function stands for it.
pub type LineKey<'a> = (Option<&'a str>, Option<u32>);

impl Source {
    pub fn line_key(&self) -> LineKey<'_> {
        (self.file.as_deref().or(self.function.as_deref()), self.line)
    }

    /// `main.cpp:12`, or if it has no line, all that it has.
    pub fn file_and_line(&self) -> String {
        Self { function: self.function.clone().filter(|_| self.line.is_none()), ..self.clone() }.to_string()
    }

    /// Whether it is in the headers or the namespace of a runtime or a library.
    pub fn is_in_library(&self) -> bool {
        self.file.as_deref().is_some_and(libraries::is_library_header)
            || self.function.as_deref().is_some_and(libraries::is_library_function)
    }
}

/// `main.cpp:12 in main`, without the file's folder and the function's signature.
impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let file = self.file.as_deref().and_then(|file| file.rsplit('/').next());
        let place = match (file, self.line) {
            (Some(file), Some(line)) => Some(format!("{file}:{line}")),
            (None, Some(line)) => Some(format!("line {line}")),
            (file, None) => file.map(Into::into),
        };
        let parts: Vec<_> = place.into_iter().chain(self.function.as_deref().map(function_name)).collect();
        out.write_str(&printable(&parts.join(" in ")))
    }
}
