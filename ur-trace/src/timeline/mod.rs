//! A recording's events in the order that they started, in bounded memory. Every export and analysis reads them.

mod bookmark;
mod call;
mod cursor;
mod event;
mod filter;
mod memory;
mod objects;
mod range_records;
mod scopes;
mod shapes;
mod span_reader;
mod spans;
mod state;
mod thread;
mod view;
mod waits;

pub use bookmark::Bookmark;
pub use call::{AdapterMessage, Call, Table};
pub use event::Event;
pub use filter::Filter;
pub use memory::{Allocations, Held, MemoryView};
pub use objects::{ObjectName, Objects};
pub use scopes::Scope;
pub use shapes::{Shape, Shapes, SizeParams};
pub use spans::{BlockView, DeviceView, DriverView, EdgeView, RangeView, SpanView, SyclView, TouchView};
pub use view::CallView;
pub use waits::OpenWaitView;

use crate::recording::{Process, Recording, Thread};
use bookmark::ProcessMark;
use span_reader::SpanReader;
use state::State;
use std::{cmp::Reverse, collections::BTreeMap, collections::BinaryHeap, mem::replace};
use thread::ThreadReader;

/// What is known once a timeline has been read.
#[derive(Debug, Default)]
pub struct Leftovers {
    /// Launches that succeeded while a source of device activity was on, and have no span.
    pub unmeasured: u64,
}

pub struct Timeline<'a> {
    recording: &'a Recording,
    filter: &'a Filter,
    processes: Vec<usize>,
    skips_ahead: bool,
}

/// Visits calls that were built in memory, as if `process` had made them. They are in the order of their starts.
pub fn for_each_built(process: &Process, calls: &[Call], mut see: impl FnMut(&CallView)) {
    let filter = Filter::default();
    let mut state = State::new(process, 0, &filter, Objects::default());
    for call in calls {
        let Ok(()) = state.call(call, &mut |event| {
            if let Event::Call(call) = event {
                see(&call);
            }
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

enum Reader<'a> {
    Calls(ThreadReader<'a>),
    Spans(SpanReader<'a>),
}

impl<'a> Timeline<'a> {
    pub fn new(recording: &'a Recording, filter: &'a Filter) -> Self {
        let is_kept = |&index: &usize| filter.ranks.holds(recording.processes[index].rank());
        Self {
            recording,
            filter,
            processes: (0..recording.processes.len()).filter(is_kept).collect(),
            skips_ahead: false,
        }
    }

    /// Does not decode the calls before the filter's window, at the price of the numbers of events and buffers.
    pub fn skipping_ahead(self) -> Self {
        Self { skips_ahead: true, ..self }
    }

    /// The ranks that the filter keeps, with those that made no call. Outside a job there is only rank 0.
    pub fn by_rank(&self) -> BTreeMap<u32, Self> {
        let empty = || Self { processes: Vec::new(), ..*self };
        let kept = self.recording.ranks().into_iter().filter(|&rank| self.filter.ranks.holds(rank));
        let mut ranks: BTreeMap<_, _> = kept.map(|rank| (rank, empty())).collect();
        self.processes()
            .for_each(|(index, process)| ranks.entry(process.rank()).or_insert_with(empty).processes.push(index));
        ranks
    }

    /// Of the process at this position in the recording alone.
    pub fn only(&self, process: usize) -> Self {
        Self { processes: vec![process], ..*self }
    }

    /// One timeline per process, for readers that can take them in parallel.
    pub fn split(&self) -> Vec<Self> {
        self.processes.iter().map(|&process| self.only(process)).collect()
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

    /// How many calls its processes have, and about how many spans and samples. It decodes only the last extent of each thread,
    /// whose calls no header counts.
    pub fn estimated_events(&self) -> u64 {
        const BYTES_A_SPAN: u64 = 40;
        const BYTES_A_SAMPLE: u64 = 10;
        let calls = |process, thread: &Thread| {
            let (first, last) = thread.chunks.first().zip(thread.chunks.last())?;
            let mut count = last.header.calls.saturating_sub(first.header.calls);
            let mut reader = ThreadReader::new(self.recording, process, thread, last.header.calls.saturating_add(1));
            let Ok(_) = reader.read_until(u64::MAX, |_| {
                count = count.saturating_add(1);
                Ok::<_, std::convert::Infallible>(())
            });
            Some(count)
        };
        let counts = self.processes().flat_map(|(_, process)| {
            let spans = process.spans.iter().map(|chunk| chunk.header.used() as u64 / BYTES_A_SPAN);
            process.threads.iter().filter_map(move |thread| calls(process, thread)).chain(spans)
        });
        let runs = self.recording.runs.iter().filter(|run| self.filter.ranks.holds(run.start.rank.unwrap_or(0)));
        let samples = runs.filter_map(|run| Some(run.samples.as_ref()?.bytes() / BYTES_A_SAMPLE));
        counts.chain(samples).fold(0, u64::saturating_add)
    }

    pub fn for_each<E>(&self, visit: impl FnMut(Event) -> Result<(), E>) -> Result<Leftovers, E> {
        self.read(None, visit)
    }

    /// Visits the events that are new since `bookmark` was last used on this recording.
    pub fn resume<E>(&self, bookmark: &mut Bookmark, visit: impl FnMut(Event) -> Result<(), E>) -> Result<(), E> {
        self.read(Some(bookmark), visit).map(drop)
    }

    /// The present for a process that is running, and otherwise its end, or 0 if nobody saw that.
    fn last_seen(&self, process: &Process) -> u64 {
        if process.is_live {
            return self.recording.now_ns();
        }
        let mut endings = self.recording.runs.iter().filter_map(|run| run.ending.as_ref());
        let was_seen = process.exit.is_some() || endings.any(|ending| ending.pid == process.start.pid);
        process.end_ns.filter(|_| was_seen).unwrap_or(0)
    }

    fn read<E>(
        &self,
        bookmark: Option<&mut Bookmark>,
        visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Leftovers, E> {
        // The layer reads too, and must start no thread for that.
        let may_spawn = cfg!(feature = "tools") && self.processes.len() == 1;
        std::thread::scope(|scope| self.merge(may_spawn.then_some(scope), bookmark, visit))
    }

    fn merge<'scope, E>(
        &'scope self,
        scope: Option<&'scope std::thread::Scope<'scope, '_>>,
        mut bookmark: Option<&mut Bookmark>,
        mut visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Leftovers, E> {
        let (mut states, mut readers, mut queue) = (Vec::new(), Vec::new(), BinaryHeap::new());
        for (index, process) in self.processes() {
            let mut mark =
                bookmark.as_mut().and_then(|bookmark| bookmark.processes.remove(&process.folder)).unwrap_or_default();
            let first_wanted = |thread: &Thread| match self.skips_ahead {
                true => {
                    let begun = thread
                        .chunks
                        .iter()
                        .rfind(|chunk| process.clock.at(chunk.header.earliest) <= self.filter.from_ns);
                    begun.map_or(0, |chunk| chunk.header.calls + 1)
                }
                false => mark.threads.get(&thread.number).map_or(0, |thread| thread.first_wanted()),
            };
            // A stream is first queued by its first extent's time, and holds no memory before then.
            let threads = process
                .threads
                .iter()
                .map(|thread| ThreadReader::new(self.recording, process, thread, first_wanted(thread)));
            let mut spans = SpanReader::new(self.recording, process, &mark.spans);
            scope.inspect(|scope| spans.load_ahead(scope));
            let threads = threads.map(|reader| (Some(reader.earliest()), Reader::Calls(reader)));
            for (earliest, reader) in threads.chain([(spans.earliest(), Reader::Spans(spans))]) {
                queue.extend(earliest.map(|earliest| Reverse((earliest, readers.len()))));
                readers.push((states.len(), reader));
            }
            mark.spans = process.spans.iter().map(|chunk| (chunk.header.number, chunk.header.used())).collect();
            let mut state = State::new(process, index, self.filter, std::mem::take(&mut mark.objects));
            // A reader that will come back is given a running process's waits as they end.
            state.open_until = (bookmark.is_none() || !process.is_live).then(|| self.last_seen(process));
            states.push((state, mark));
        }
        let (last, now) = (self.filter.to_ns.unwrap_or(u64::MAX), self.recording.now_ns());
        let mut first = queue.pop();
        while let Some(Reverse((_, at))) = first.filter(|Reverse((next, _))| *next <= last) {
            let (state, reader) = &mut readers[at];
            let (state, mark) = &mut states[*state];
            let until = queue.peek().map_or(last, |Reverse((next, _))| last.min(*next));
            let later = match reader {
                Reader::Calls(reader) if bookmark.is_none() => reader.read_until(
                    until,
                    #[inline(always)]
                    |call| state.call(call, &mut visit),
                )?,
                Reader::Calls(reader) => {
                    let (mark, now) = (
                        mark.threads.entry(reader.number()).or_default(),
                        if state.process.is_live { now } else { u64::MAX },
                    );
                    reader.read_until(until, |call| {
                        if mark.is_news(call, now) { state.call(call, &mut visit) } else { Ok(()) }
                    })?
                }
                Reader::Spans(reader) => reader.read_until(until, |span| state.span(span, &mut visit))?,
            };
            first = match (later.map(|start| Reverse((start, at))), queue.peek()) {
                (Some(again), Some(&other)) if other > again => {
                    queue.peek_mut().map(|mut top| replace(&mut *top, again))
                }
                (again, _) => again.or_else(|| queue.pop()),
            };
        }
        // The spans of the last launches may be beyond the window.
        let mut unmeasured = 0;
        for (state, _) in states.iter().filter(|_| first.is_none()) {
            let missing = state.missing();
            unmeasured += missing.launches;
            if bookmark.is_none() {
                _ = state.process.missing.set(missing);
            }
        }
        if let Some(bookmark) = bookmark {
            let marks = states
                .into_iter()
                .map(|(state, mark)| (state.process.folder.clone(), ProcessMark { objects: state.objects, ..mark }));
            bookmark.processes.extend(marks);
        }
        Ok(Leftovers { unmeasured })
    }
}
