//! The process's stream of spans.

use super::{folder::ProcessFolder, writer::Writer};
use crate::sys::shield::with_files;
use std::sync::atomic::{AtomicU64, Ordering::Release};
use ur_trace::format::ops::{self, blob};
use ur_trace::format::{extent::Header, spans::Span};

pub struct Spans {
    writer: Writer,
    /// The current extent, its length, and how much of it is used.
    extent: Option<(*mut Header, usize, usize)>,
    encoded: Vec<u8>,
}

// SAFETY: the pointer is into the writer's own mapping.
unsafe impl Send for Spans {}

impl Default for Spans {
    fn default() -> Self {
        Self { writer: Writer::for_spans(0), extent: None, encoded: Vec::new() }
    }
}

impl Spans {
    /// `None` if it is lost.
    pub fn append(&mut self, folder: &ProcessFolder, span: &Span) -> Option<()> {
        self.encoded.clear();
        self.encoded.extend_from_slice(&u64::from(ops::BLOB | blob::SPAN).to_le_bytes()[..6]);
        span.encode(&mut self.encoded);
        let len = self.encoded.len();
        self.encoded[2..6].copy_from_slice(&(len as u32 - 6).to_le_bytes());
        if self.extent.is_none_or(|(_, size, used)| used + len > size) {
            self.extent = None;
            if !self.writer.is_due() {
                return None;
            }
            let (header, size) = with_files(|| self.writer.next(folder, len, 0)).flatten()?;
            self.extent = Some((header, size, Header::SIZE));
        }
        let (header, _, used) = self.extent.as_mut()?;
        // SAFETY: the extent has room, and its header is aligned.
        unsafe {
            header.cast::<u8>().add(*used).copy_from_nonoverlapping(self.encoded.as_ptr(), len);
            (**header).earliest =
                if *used == Header::SIZE { span.start() } else { span.start().min((**header).earliest) };
            *used += len;
            ur_host::prefetch(header.cast::<u8>().wrapping_add(*used + 128).cast());
            AtomicU64::from_ptr(&raw mut (**header).commit).store(2 * *used as u64, Release);
        }
        Some(())
    }
}
