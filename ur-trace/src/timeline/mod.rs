//! The one model that every report and export reads: a recording's events in the order that they started, in
//! bounded memory.

mod call;
mod objects;
mod thread;

pub use call::{Call, CallView};
pub use objects::{Object, Objects};

use crate::recording::{Process, Recording};
use crate::settings::Globs;
use std::{cmp::Reverse, collections::BinaryHeap, collections::binary_heap::PeekMut};
use thread::ThreadReader;

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Call(CallView<'a>),
}

/// Which events a reader wants. Ids and the names of objects do not depend on it.
#[derive(Debug, Clone, Default)]
pub struct Filter {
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

    #[inline]
    fn overlaps(&self, end: Option<u64>) -> bool {
        end.is_none_or(|end| end >= self.from_ns)
    }
}

pub struct Timeline<'a> {
    recording: &'a Recording,
    filter: &'a Filter,
    processes: Vec<usize>,
}

/// What is known of a process at the current point of the timeline.
struct State<'a> {
    process: &'a Process,
    index: usize,
    objects: Objects,
    /// By function.
    kept: Vec<bool>,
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

    pub fn for_each<E>(&self, mut visit: impl FnMut(Event) -> Result<(), E>) -> Result<(), E> {
        let (filter, mut states, mut readers) = (self.filter, Vec::new(), Vec::new());
        for (index, process) in self.processes() {
            let kept = process.release.schema.functions.iter().map(|it| filter.names.keeps(&it.name)).collect();
            let threads = process.threads.iter().map(|thread| ThreadReader::new(self.recording, process, thread));
            readers.extend(threads.map(|reader| (states.len(), reader)));
            states.push(State { process, index, objects: Objects::default(), kept });
        }
        // A thread is first queued by its first extent's time, and holds no memory before then.
        let mut queue: BinaryHeap<_> =
            readers.iter().zip(0..).map(|((_, it), at)| Reverse((it.earliest(), at))).collect();
        let last = filter.to_ns.unwrap_or(u64::MAX);
        while let Some(Reverse((_, at))) = queue.peek_mut().map(PeekMut::pop) {
            let (state, reader) = &mut readers[at];
            let state = &mut states[*state];
            let until = queue.peek().map_or(last, |Reverse((next, _))| last.min(*next));
            let later = reader.read_until(until, |call| {
                state.objects.update(state.process, call);
                let wanted =
                    state.kept[call.function] && filter.overlaps(call.end) && (!filter.failed || call.failed());
                if !wanted {
                    return Ok(());
                }
                visit(Event::Call(CallView {
                    call,
                    process: state.process,
                    process_index: state.index,
                    objects: &state.objects,
                }))
            })?;
            queue.extend(later.filter(|&start| start <= last).map(|start| Reverse((start, at))));
        }
        Ok(())
    }
}
