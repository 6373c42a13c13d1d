//! Writers that stream a [`Timeline`](crate::Timeline).

mod canvas;
pub mod chrome;
mod details;
mod flames;
pub mod jsonl;
pub mod kineto;
mod origins;
#[cfg(feature = "tools")]
pub mod parquet;
#[cfg(feature = "tools")]
pub mod perfetto;
mod signature;
pub mod text;
mod tracks;

pub use canvas::Trace;
pub use signature::is_export;

use crate::{Event, Timeline, timeline::Bookmark};
use std::io::{self, Write};

/// Writes what `push` appends for each event, in large pieces. With a bookmark, only the events that are new.
pub fn stream(
    timeline: &Timeline,
    bookmark: Option<&mut Bookmark>,
    out: &mut dyn Write,
    mut push: impl FnMut(&mut Vec<u8>, Event),
) -> io::Result<()> {
    let mut buffer = Vec::new();
    let visit = |event: Event| {
        push(&mut buffer, event);
        if buffer.len() >= 1 << 16 {
            out.write_all(&buffer)?;
            buffer.clear();
        }
        io::Result::Ok(())
    };
    match bookmark {
        Some(bookmark) => timeline.resume(bookmark, visit)?,
        None => _ = timeline.for_each(visit)?,
    }
    out.write_all(&buffer)
}
