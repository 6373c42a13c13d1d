//! Where a capture goes, and how it ends.

use crate::config::Data;
use crate::store::Recorder;
use crate::sys::shield::with_files;
use ur_trace::capture::Writer;
use ur_trace::export::text::size;
use ur_trace::format::{capture::Progress, notes::Note};

#[derive(Default)]
pub struct Sink {
    /// `None` before the start, and after the end.
    pub writer: Option<Writer>,
    progress: Option<Progress>,
    limit: u64,
}

impl Sink {
    /// It does nothing the second time.
    pub fn start(&mut self, settings: &Data) {
        if self.progress.is_none()
            && let Some(recorder) = Recorder::get()
        {
            let progress = Progress { is_selective: settings.is_selective(), ..Progress::default() };
            recorder.note(&Note::Capture(progress.clone()));
            let writer = Writer::new(recorder.folder.path.clone(), settings.limit);
            *self = Self { writer: Some(writer), progress: Some(progress), limit: settings.limit };
        }
    }

    pub fn is_on(&self) -> bool {
        self.writer.is_some()
    }

    /// Writes what the writer has been given. `None` once the capture has ended.
    pub fn flush(&mut self) -> Option<()> {
        let writer = self.writer.as_mut()?;
        if writer.has_pending()
            && let Err(error) = with_files(|| writer.flush())?
        {
            self.finish(Some(match error.raw_os_error() {
                None => format!("it reached its limit of {}, which --data-limit sets", size(self.limit)),
                Some(_) => format!("it could not be written: {error}"),
            }));
        }
        self.is_on().then_some(())
    }

    /// With a reason, the program goes on without it.
    pub fn finish(&mut self, stopped: Option<String>) -> Option<()> {
        let (bytes, progress) = (self.writer.take()?.steps_written(), self.progress.clone()?);
        stopped.iter().for_each(|why| Recorder::tell(&format!("no more data is captured, because {why}")));
        Recorder::get()?.note(&Note::Capture(Progress { bytes, is_finished: true, stopped, ..progress }));
        Some(())
    }
}
