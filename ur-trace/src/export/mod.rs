//! Writers that stream a [`Timeline`](crate::Timeline).

pub mod chrome;
mod details;
pub mod jsonl;
pub mod text;
mod tracks;

use crate::{Event, Timeline};
use std::io::{self, Write};

/// Writes what `push` appends for each event, in large pieces.
pub fn stream(
    timeline: &Timeline,
    out: &mut dyn Write,
    mut buffer: Vec<u8>,
    mut push: impl FnMut(&mut Vec<u8>, Event),
) -> io::Result<()> {
    timeline.for_each(|event| {
        push(&mut buffer, event);
        if buffer.len() >= 1 << 16 {
            out.write_all(&buffer)?;
            buffer.clear();
        }
        io::Result::Ok(())
    })?;
    out.write_all(&buffer)
}
