//! The way in to the store. Each process has one recorder, which is made at its first use.

use super::{code::Code, folder::ProcessFolder, spans::Spans, strings::Strings};
use crate::config::Config;
use crate::sys::shield::{guarded, with_files};
use crate::sys::{fork, own_work, pause, per_process::PerProcess, stderr::say};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use ur_trace::format::notes::{NoCode, Note};
use ur_trace::format::spans::{Device, Span};

pub struct Recorder {
    pub folder: ProcessFolder,
    spans: Mutex<Spans>,
    strings: Mutex<Strings>,
    code: Mutex<Code>,
}

/// Set only if calls are to be recorded.
static CONFIG: OnceLock<&Config> = OnceLock::new();
static CURRENT: PerProcess<OnceLock<Option<Recorder>>> = PerProcess::new();
/// Calls that were lost before there was a folder to count them in.
static LOST_EARLY: AtomicU64 = AtomicU64::new(0);

impl Recorder {
    /// Until this is called, there is no recorder.
    pub fn enable(config: &'static Config) {
        _ = CONFIG.set(config);
    }

    /// `None` if nothing is to be recorded, or can be.
    pub fn get() -> Option<&'static Self> {
        fork::notice();
        let config = CONFIG.get()?;
        let open = || match ProcessFolder::open(config) {
            Ok(folder) => {
                folder.count_lost(LOST_EARLY.swap(0, Relaxed));
                Some(Self {
                    folder,
                    spans: Mutex::default(),
                    strings: Mutex::default(),
                    code: Code::new(config).into(),
                })
            }
            Err(error) => {
                say(&format!("nothing is recorded: {error:#}"));
                None
            }
        };
        let opened = CURRENT.existing().and_then(OnceLock::get);
        let opened = opened.or_else(|| with_files(|| CURRENT.get().get_or_init(|| guarded(open).flatten())))?;
        opened.as_ref().filter(|recorder| !recorder.folder.is_closed())
    }

    /// [`Self::get`], with no call once there is one.
    #[inline(always)]
    pub fn quickly() -> Option<&'static Self> {
        fork::notice();
        Self::existing().filter(|recorder| !recorder.folder.is_closed()).or_else(Self::get)
    }

    #[inline]
    pub fn existing() -> Option<&'static Self> {
        CURRENT.existing()?.get()?.as_ref()
    }

    /// Whether [`Self::get`] is sure to give `None`.
    pub fn is_off() -> bool {
        let opened = CURRENT.existing().and_then(OnceLock::get);
        CONFIG.get().is_none()
            || opened.is_some_and(|opened| opened.as_ref().is_none_or(|recorder| recorder.folder.is_closed()))
    }

    /// It takes no lock and allocates nothing.
    pub fn count_lost_call() {
        match Self::existing() {
            Some(recorder) => recorder.folder.count_lost(1),
            None => _ = LOST_EARLY.fetch_add(1, Relaxed),
        }
    }

    /// It takes no lock and allocates nothing.
    pub fn count_lost_span() {
        Self::existing().inspect(|recorder| recorder.folder.count_lost_span());
    }

    /// # Safety
    /// This is the child of a fork, where no other thread is in the layer.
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

    /// The number by which kernels refer to a module of device code.
    pub fn code(&self, bytes: &[u8]) -> Result<u32, NoCode> {
        self.code.lock().unwrap().keep(&self.folder, bytes)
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
        let began_earlier = matches!(span, Span::Device(Device { submitted: Some(_), .. }));
        if began_earlier || !pause::is_on() {
            Self::span_even_if_paused(span);
        }
    }

    pub fn span_even_if_paused(span: &Span) {
        let Some(recorder) = Self::get() else { return };
        if own_work::during(|| recorder.spans.lock().unwrap().append(&recorder.folder, span)).is_none() {
            recorder.folder.count_lost_span();
        }
    }

    /// The id by which spans refer to a string.
    pub fn name(text: &str) -> u32 {
        Self::get()
            .map_or(0, |recorder| own_work::during(|| recorder.strings.lock().unwrap().name(&recorder.folder, text)))
    }

    /// The id by which calls and spans refer to a place in the program: a file and a function, a line and a column.
    pub fn source(texts: [Option<&[u8]>; 2], numbers: [Option<u32>; 2]) -> u32 {
        Self::get().map_or(0, |recorder| recorder.strings.lock().unwrap().source(&recorder.folder, texts, numbers))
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
