//! Symbols, and the program's other text, as people can read them.

use cpp_demangle::{DemangleOptions, Symbol};

/// Longer names stay mangled: expanding their substitutions can take exponential time.
const MAX_DEMANGLED: usize = 256 << 10;

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// `None` unless `symbol` is a mangled C++ name.
pub fn demangle(symbol: &str) -> Option<String> {
    // Without the prefix, a kernel called `f` would become `float`.
    let parsed = Symbol::new(Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?).ok()?;
    let mut text = Bounded(String::new());
    parsed.structured_demangle(&mut text, &DemangleOptions::default()).ok()?;
    Some(text.0)
}

/// Makes the traced program's text safe for a terminal: one line, and no escape codes.
pub fn printable(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\'' | '\\' => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}
