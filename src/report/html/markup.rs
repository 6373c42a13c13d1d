//! What every part of the page needs. The program's text reaches the page only through [`escaped`].

use std::io::{self, Write};

/// Of a table or a list.
pub const MAX_ROWS: usize = 200;

/// Makes the program's text safe between tags and in quotes.
pub fn escaped(text: &str) -> String {
    let text = ur_trace::names::printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('\'', "&#39;").replace('"', "&quot;")
}

/// The body, and the titles of its sections for the list of contents.
#[derive(Default)]
pub struct Page {
    pub body: Vec<u8>,
    pub sections: Vec<String>,
}

impl Write for Page {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.body.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Page {
    /// The list of contents has the title up to its first comma or colon.
    pub fn section(&mut self, title: &str) -> io::Result<()> {
        self.sections.push(escaped(title.split([',', ':']).next().unwrap_or(title)));
        writeln!(self.body, "<h2 id=section-{}>{}</h2>", self.sections.len(), escaped(title))
    }

    /// Says that only so many of a list are shown.
    pub fn rest(&mut self, shown: usize, all: usize, things: &str, place: &str) -> io::Result<()> {
        if all > shown {
            writeln!(self, "<p class=quiet>These are {shown} of {all} {things}. The rest are in {place}.</p>")
        } else {
            Ok(())
        }
    }

    /// What the terminal would show.
    pub fn text(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let mut text = Vec::new();
        write(&mut text)?;
        let lines = Vec::from_iter(String::from_utf8_lossy(&text).trim().lines().take(MAX_ROWS).map(escaped));
        if lines.is_empty() { Ok(()) } else { writeln!(self, "<pre>{}</pre>", lines.join("\n")) }
    }
}
