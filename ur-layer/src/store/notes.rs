//! The process's notes. With a ring, they too must stay within a fixed size.

use rustc_hash::FxHashSet;
use std::{fs, io, io::Write, path::Path};
use ur_trace::format::{NOTES, notes::Note, private_file};

/// Notes on objects whose address has been reused are dropped once this many newer ones have been written.
const RECENT: usize = 4096;

#[derive(Default)]
pub struct Notes {
    /// On objects, since the last compaction.
    written: usize,
    /// How many notes that left.
    kept: usize,
}

impl Notes {
    pub fn append(&mut self, folder: &Path, note: &Note, in_ring: bool) -> io::Result<()> {
        note.append(folder)?;
        self.written += usize::from(in_ring && matches!(note, Note::Object(_)));
        if self.written > self.kept.max(RECENT) {
            self.written = 0;
            self.kept = compact(folder)?;
        }
        Ok(())
    }
}

fn compact(folder: &Path) -> io::Result<usize> {
    let (text, mut later) = (fs::read(folder.join(NOTES))?, FxHashSet::default());
    let newest_first = text.split_inclusive(|&byte| byte == b'\n').rev().enumerate();
    let mut keep = |age, line: &[u8]| match Note::parse(line.trim_ascii_end()) {
        Some(Note::Object(object)) => later.insert(object.handle) || age < RECENT,
        _ => true,
    };
    let mut lines: Vec<_> = newest_first.filter_map(|(age, line)| keep(age, line).then_some(line)).collect();
    lines.reverse();
    let partial = folder.join("compacted");
    private_file().create(true).truncate(true).open(&partial)?.write_all(&lines.concat())?;
    fs::rename(partial, folder.join(NOTES)).map(|()| lines.len())
}
