//! The one model that every report and export reads: a recording's events in the order that they started, in
//! bounded memory.

mod bookmark;
mod call;
mod memory;
mod objects;
mod spans;
mod state;
mod thread;

pub use bookmark::Bookmark;
pub use call::{Call, CallView};
pub use memory::MemoryView;
pub use objects::{Object, Objects};
pub use spans::{DeviceView, DriverView, EdgeView, SpanView, SyclView};

use crate::recording::{Process, Recording};
use crate::settings::Globs;
use bookmark::ProcessMark;
use spans::SpanReader;
use state::State;
use std::{cmp::Reverse, collections::BinaryHeap};
use thread::ThreadReader;

pub enum Event<'a> {
    Call(CallView<'a>),
    Device(DeviceView<'a>),
    Driver(DriverView<'a>),
    Sycl(SyclView<'a>),
    Edge(EdgeView<'a>),
    Memory(MemoryView<'a>),
}

/// Which events a reader wants. Ids and the names of objects do not depend on it.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// They match an event's own name, its kernel's, or that of the call that it came from.
    pub names: Globs,
    /// Events that overlap this window are kept.
    pub from_ns: u64,
    pub to_ns: Option<u64>,
    pub failed: bool,
}

impl Filter {
    /// How much it keeps of a run that ends at `end_ns`.
    pub fn window(&self, end_ns: u64) -> u64 {
        end_ns.min(self.to_ns.unwrap_or(u64::MAX)).saturating_sub(self.from_ns)
    }
}

/// What is known once a timeline has been read.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Launches that succeeded while a source of device activity was on, and have no span.
    pub unmeasured: u64,
}

pub struct Timeline<'a> {
    recording: &'a Recording,
    filter: &'a Filter,
    processes: Vec<usize>,
}

enum Reader<'a> {
    Calls(ThreadReader<'a>),
    Spans(SpanReader<'a>),
}

impl<'a> Timeline<'a> {
    pub fn new(recording: &'a Recording, filter: &'a Filter) -> Self {
        Self { recording, filter, processes: (0..recording.processes.len()).collect() }
    }

    /// One timeline per process, for readers that can take them in parallel.
    pub fn split(&self) -> Vec<Self> {
        self.processes.iter().map(|&process| Self { processes: vec![process], ..*self }).collect()
    }

    pub fn recording(&self) -> &'a Recording {
        self.recording
    }

    pub fn filter(&self) -> &'a Filter {
        self.filter
    }

    /// With their positions in the recording.
    pub fn processes(&self) -> impl Iterator<Item = (usize, &'a Process)> + use<'a, '_> {
        self.processes.iter().map(|&index| (index, &self.recording.processes[index]))
    }

    pub fn for_each<E>(&self, visit: impl FnMut(Event) -> Result<(), E>) -> Result<Outcome, E> {
        self.read(None, visit)
    }

    /// Visits the events that are new since `bookmark` was last used on this recording.
    pub fn resume<E>(&self, bookmark: &mut Bookmark, visit: impl FnMut(Event) -> Result<(), E>) -> Result<(), E> {
        self.read(Some(bookmark), visit).map(drop)
    }

    fn read<E>(
        &self,
        mut bookmark: Option<&mut Bookmark>,
        mut visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        let (mut states, mut readers, mut queue) = (Vec::new(), Vec::new(), BinaryHeap::new());
        for (index, process) in self.processes() {
            let mut mark = bookmark.as_mut().and_then(|it| it.processes.remove(&process.folder)).unwrap_or_default();
            let first_wanted = |number| mark.threads.get(&number).map_or(0, |thread| thread.first_wanted());
            // A stream is first queued by its first extent's time, and holds no memory before then.
            let threads = process
                .threads
                .iter()
                .map(|it| ThreadReader::new(self.recording, process, it, first_wanted(it.number)));
            let spans = SpanReader::new(self.recording, process, mark.spans);
            let threads = threads.map(|reader| (Some(reader.earliest()), Reader::Calls(reader)));
            for (earliest, reader) in threads.chain([(spans.earliest(), Reader::Spans(spans))]) {
                queue.extend(earliest.map(|earliest| Reverse((earliest, readers.len()))));
                readers.push((states.len(), reader));
            }
            mark.spans = process.spans.last().map_or(mark.spans, |last| (last.header.number, last.header.used()));
            states.push((State::new(process, index, self.filter, std::mem::take(&mut mark.objects)), mark));
        }
        let (last, now) = (self.filter.to_ns.unwrap_or(u64::MAX), self.recording.now_ns());
        while let Some(&Reverse((_, at))) = queue.peek().filter(|Reverse((next, _))| *next <= last) {
            queue.pop();
            let (state, reader) = &mut readers[at];
            let (state, mark) = &mut states[*state];
            let until = queue.peek().map_or(last, |Reverse((next, _))| last.min(*next));
            let later = match reader {
                Reader::Calls(reader) if bookmark.is_none() => {
                    reader.read_until(until, |call| state.call(call, &mut visit))?
                }
                Reader::Calls(reader) => {
                    let (mark, now) = (
                        mark.threads.entry(reader.number()).or_default(),
                        if state.process.is_live { now } else { u64::MAX },
                    );
                    reader.read_until(until, |call| {
                        if mark.is_news(call, now) { state.call(call, &mut visit) } else { Ok(()) }
                    })?
                }
                Reader::Spans(reader) => {
                    while let Some(span) = reader.next(until) {
                        state.span(&span, &mut visit)?;
                    }
                    reader.earliest()
                }
            };
            queue.extend(later.map(|start| Reverse((start, at))));
        }
        // The spans of the last launches may be beyond the window.
        let unmeasured = if queue.is_empty() { states.iter().map(|(state, _)| state.unmeasured()).sum() } else { 0 };
        if let Some(bookmark) = bookmark {
            let marks = states
                .into_iter()
                .map(|(state, mark)| (state.process.folder.clone(), ProcessMark { objects: state.objects, ..mark }));
            bookmark.processes.extend(marks);
        }
        Ok(Outcome { unmeasured })
    }
}
