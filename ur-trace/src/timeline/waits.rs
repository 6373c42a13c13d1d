//! Finds the SYCL waits that have a beginning and no end.

use super::{span_reader::Placed, spans::SpanView};
use crate::format::notes::Source;
use crate::format::spans::{Span, SyclKind, WaitBegin, WaitKind};

pub type OpenWaitView<'a> = SpanView<'a, WaitBegin>;

/// A wait that has ended comes before the record of its beginning, and starts at the same time.
#[derive(Default)]
pub(super) struct EndedWaits {
    start: u64,
    tids: Vec<u32>,
}

impl EndedWaits {
    pub fn see(&mut self, placed: &Placed) {
        if let Span::Sycl(span) = &placed.span
            && span.kind == SyclKind::Wait
        {
            if self.start != placed.start {
                self.start = placed.start;
                self.tids.clear();
            }
            self.tids.push(span.tid);
        }
    }

    pub fn has(&self, start: u64, tid: u32) -> bool {
        self.start == start && self.tids.contains(&tid)
    }
}

impl<'a> OpenWaitView<'a> {
    /// What the thread is inside, such as `queue::wait`.
    pub fn function(&self) -> &'static str {
        match self.span.kind {
            WaitKind::Queue => "queue::wait",
            WaitKind::Event => "event::wait",
            WaitKind::HostAccessor => "host_accessor",
            WaitKind::Other => "wait",
        }
    }

    /// Of the wait itself.
    pub fn source(&self) -> Option<&'a Source> {
        self.process.source(self.span.source)
    }

    /// Of the work that it waits for.
    pub fn awaited(&self) -> Option<&'a Source> {
        self.process.source(self.span.awaited)
    }

    /// Until now, or until the process ended, if that is known.
    pub fn duration(&self) -> Option<u64> {
        (self.end > self.start).then(|| self.end - self.start)
    }
}
