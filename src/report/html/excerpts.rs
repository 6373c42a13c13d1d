//! The source around a line.

use super::markup::escaped;
use std::{collections::HashMap, fs, io, io::Write, path::Path};
use ur_trace::format::notes::Source;

const AROUND: usize = 2;
const LARGEST_FILE: u64 = 8 << 20;
const LONGEST_LINE: usize = 200;
/// A recording from elsewhere can name any file, and must not get it into a page that is then shared.
const ENDINGS: [&str; 17] =
    ["c", "cc", "cpp", "cxx", "c++", "h", "hh", "hpp", "hxx", "inl", "ipp", "cu", "cuh", "cl", "py", "pyx", "f90"];

/// By path, the lines of each file that was asked for. They are none if it cannot be read.
#[derive(Default)]
pub struct Excerpts(HashMap<String, Vec<String>>);

fn read(path: &Path) -> Option<Vec<String>> {
    ENDINGS.contains(&&*path.extension()?.to_str()?.to_lowercase()).then_some(())?;
    fs::metadata(path).ok().filter(|status| status.is_file() && status.len() <= LARGEST_FILE)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).lines().map(|line| line.replace('\t', "    ")).collect())
}

impl Excerpts {
    /// It writes nothing if the file cannot be read.
    pub fn write(&mut self, out: &mut dyn Write, source: &Source, caption: &str) -> io::Result<()> {
        let Some((file, line)) = source.file.as_ref().zip(source.line.map(|line| line as usize)) else { return Ok(()) };
        let lines = self.0.entry(file.clone()).or_insert_with(|| read(file.as_ref()).unwrap_or_default());
        if !(1..=lines.len()).contains(&line) {
            return Ok(());
        }
        write!(
            out,
            "<figure><figcaption>{caption}{}</figcaption><pre class=source>",
            escaped(&source.file_and_line())
        )?;
        for (number, text) in (1..).zip(&*lines).take(line + AROUND).skip(line.saturating_sub(AROUND + 1)) {
            let tag = if number == line { "mark" } else { "span" };
            writeln!(out, "<{tag}>{number:5}  {}</{tag}>", escaped(&format!("{text:.LONGEST_LINE$}")))?;
        }
        writeln!(out, "</pre></figure>")
    }
}
