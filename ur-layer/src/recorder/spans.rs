//! The process's stream of spans, and the strings that they refer to.

use super::{Recorder, writer::Writer};
use crate::unnoticed::with_files;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Release};
use ur_trace::format::extent::{Header, Status};
use ur_trace::format::ops::{self, blob};
use ur_trace::format::{notes::Note, notes::Source, spans::Device, spans::Span};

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
        Self { writer: Writer::for_spans(), extent: None, encoded: Vec::new() }
    }
}

#[derive(Default)]
pub struct Strings {
    ids: FxHashMap<Box<str>, u32>,
    sources: FxHashMap<Source, u32>,
    explained: Vec<&'static str>,
}

impl Spans {
    fn append(&mut self, recorder: &Recorder, span: &Span) -> Option<()> {
        self.encoded.clear();
        self.encoded.extend((ops::BLOB | blob::SPAN).to_le_bytes().into_iter().chain([0; 4]));
        span.encode(&mut self.encoded);
        let len = self.encoded.len();
        self.encoded[2..6].copy_from_slice(&(len as u32 - 6).to_le_bytes());
        if self.extent.take_if(|(_, size, used)| *used + len > *size).is_some() || self.extent.is_none() {
            let (header, size) =
                self.writer.is_due().then(|| with_files(|| self.writer.next(recorder, len, 0)))???;
            self.extent = Some((header, size, Header::SIZE));
        }
        let (header, _, used) = self.extent.as_mut()?;
        // SAFETY: the extent has room, and its header is aligned.
        unsafe {
            header.cast::<u8>().add(*used).copy_from_nonoverlapping(self.encoded.as_ptr(), len);
            (**header).earliest =
                if *used == Header::SIZE { span.start() } else { span.start().min((**header).earliest) };
            *used += len;
            AtomicU64::from_ptr(&raw mut (**header).commit).store(2 * *used as u64, Release);
        }
        Some(())
    }
}

impl Recorder {
    pub fn span(span: &Span) {
        // What began before a pause is still recorded when it ends.
        let began_earlier = matches!(span, Span::Device(Device { submitted: Some(_), .. }) | Span::Range(_));
        let Some(recorder) = Self::get().filter(|_| began_earlier || !crate::pause::is_on()) else { return };
        if recorder.spans.lock().unwrap().append(recorder, span).is_none() {
            recorder.status(std::mem::offset_of!(Status, lost_spans)).fetch_add(1, Release);
        }
    }

    /// The id by which spans refer to a string.
    pub fn name(text: &str) -> u32 {
        let Some(recorder) = Self::get() else { return 0 };
        let mut strings = recorder.strings.lock().unwrap();
        strings.ids.get(text).copied().unwrap_or_else(|| {
            let id = strings.ids.len() as u32 + 1;
            strings.ids.insert(text.into(), id);
            recorder.note(&Note::Name { id, text: text.into() });
            id
        })
    }

    /// The id by which calls and spans refer to a place in the program.
    pub fn source(source: Source) -> u32 {
        let Some(recorder) = Self::get() else { return 0 };
        *recorder.strings.lock().unwrap().sources.entry(source).or_insert_with_key(|source| {
            let id = recorder.next_source_id();
            recorder.note(&Note::Source { id, source: source.clone() });
            id
        })
    }

    pub fn next_source_id(&self) -> u32 {
        self.source_ids.fetch_add(1, Release) + 1
    }

    /// Notes, once, why some launches have no span.
    pub fn explain(reason: &'static str) {
        let Some(recorder) = Self::get() else { return };
        let mut strings = recorder.strings.lock().unwrap();
        if !strings.explained.contains(&reason) {
            strings.explained.push(reason);
            recorder.note(&Note::Unmeasured { reason: reason.into() });
        }
    }
}
