//! The way in to the store. Each process has one recorder, which is made at its first use.

use super::{folder::ProcessFolder, spans::Spans, strings::Strings};
use crate::config::Config;
use crate::sys::{pause, per_process::PerProcess, shield::with_files, stderr::say};
use std::sync::{Mutex, OnceLock};
use ur_trace::format::notes::{Note, Source};
use ur_trace::format::spans::{Device, Span};

pub struct Recorder {
    pub folder: ProcessFolder,
    spans: Mutex<Spans>,
    strings: Mutex<Strings>,
}

/// Set only if calls are to be recorded.
static CONFIG: OnceLock<&Config> = OnceLock::new();
static CURRENT: PerProcess<OnceLock<Option<Recorder>>> = PerProcess::new();

impl Recorder {
    /// Until this is called, there is no recorder.
    pub fn enable(config: &'static Config) {
        _ = CONFIG.set(config);
    }

    /// `None` if nothing is to be recorded, or can be.
    pub fn get() -> Option<&'static Self> {
        let config = CONFIG.get()?;
        let open = || match ProcessFolder::open(config) {
            Ok(folder) => Some(Self { folder, spans: Mutex::default(), strings: Mutex::default() }),
            Err(error) => {
                say(&format!("nothing is recorded: {error:#}"));
                None
            }
        };
        CURRENT.get().get_or_init(|| with_files(open).flatten()).as_ref().filter(|it| !it.folder.is_closed())
    }

    pub fn existing() -> Option<&'static Self> {
        CURRENT.get().get()?.as_ref()
    }

    /// # Safety
    /// This is the child of a fork, which has one thread.
    pub unsafe fn start_afresh() {
        // SAFETY: as for the caller.
        unsafe { CURRENT.start_afresh() };
    }

    pub fn note(&self, note: &Note) {
        if matches!(note, Note::Object(_)) {
            // A process that is paused throughout opens no extent, and its release would go unnoted.
            self.folder.schema();
        }
        self.folder.note(note);
    }

    /// Says something to the user, and keeps it in the recording.
    pub fn tell(text: &str) {
        say(text);
        if let Some(recorder) = Self::get() {
            recorder.note(&Note::Message { text: text.into() });
        }
    }

    pub fn span(span: &Span) {
        // What began before a pause is still recorded when it ends.
        let began_earlier = matches!(span, Span::Device(Device { submitted: Some(_), .. }) | Span::Range(_));
        let Some(recorder) = Self::get().filter(|_| began_earlier || !pause::is_on()) else { return };
        if recorder.spans.lock().unwrap().append(&recorder.folder, span).is_none() {
            recorder.folder.count_lost_span();
        }
    }

    /// The id by which spans refer to a string.
    pub fn name(text: &str) -> u32 {
        Self::get().map_or(0, |it| it.strings.lock().unwrap().name(&it.folder, text))
    }

    /// The id by which calls and spans refer to a place in the program.
    pub fn source(source: Source) -> u32 {
        Self::get().map_or(0, |it| it.strings.lock().unwrap().source(&it.folder, source))
    }

    pub fn next_source_id(&self) -> u32 {
        self.strings.lock().unwrap().next_source_id()
    }

    /// Notes, once, why some launches have no span.
    pub fn explain(reason: &'static str) {
        if let Some(recorder) = Self::get() {
            recorder.strings.lock().unwrap().explain(&recorder.folder, reason);
        }
    }
}
