//! Reads a process's [`spans`](crate::format::spans), and puts them in order and on the recording's clock.

use super::range_records;
use crate::format::extent::{Header, OF_RANGES};
use crate::format::ops::{self, blob};
use crate::format::spans::{Block, Range, Span};
use crate::format::watch::Touch;
use crate::recording::{Chunk, Process, Recording};
use std::collections::{BinaryHeap, binary_heap::PeekMut};
use std::sync::{atomic::Ordering::Relaxed, mpsc};
use std::{cmp::Ordering, cmp::Reverse, thread};

/// Device and host clocks agree to within this. A span that starts earlier than its call by more is not believed.
const SKEW_NS: u64 = 1_000_000;
/// No run is longer.
const A_YEAR_NS: u64 = 365 * 86_400 * 1_000_000_000;

/// A span, with its times in the recording.
pub struct Placed {
    pub span: Span,
    pub start: u64,
    pub end: u64,
    /// Why its times cannot be right. It then has no length, and counts in no total.
    pub suspect: Option<&'static str>,
}

fn place(span: Span, process: &Process, run_end: Option<u64>) -> Placed {
    let (raw_end, origin) = match &span {
        Span::Device(device) => (device.end, device.submitted.map(|operation| operation.origin)),
        Span::Driver(driver) => (driver.end, driver.inside),
        Span::Sycl(sycl) => (sycl.end, None),
        Span::Edge(edge) => (edge.to.ns, None),
        Span::WaitBegin(wait) => (wait.start, None),
        &Span::Stop { start, end } => {
            let [start, end] = [start, end].map(|ticks| process.clock.at(ticks));
            return Placed { span, start, end: end.max(start), suspect: None };
        }
        &Span::Block(Block { ticks, .. }) | &Span::Named(Block { ticks, .. }) | &Span::Touch(Touch { ticks, .. }) => {
            let start = process.clock.at(ticks);
            return Placed { span, start, end: start, suspect: None };
        }
        Span::Range(range) => {
            let [start, end] = [range.start, range.end.unwrap_or(range.start)].map(|ticks| process.clock.at(ticks));
            return Placed { span, start, end: end.max(start), suspect: None };
        }
    };
    let (start, duration) = (process.clock.at_ns(span.start()), raw_end.wrapping_sub(span.start()));
    // Just after its call, so that the call comes first in the timeline.
    let earliest = origin.map_or(0, |origin| process.clock.at(origin.ticks).saturating_add(1));
    let limit = run_end.unwrap_or(A_YEAR_NS).saturating_add(SKEW_NS);
    let suspect = match () {
        _ if raw_end < span.start() => Some("it ends before it starts"),
        _ if duration == 0 && matches!(&span, Span::Device(device) if !device.work.may_be_empty()) => {
            Some("it took no time")
        }
        _ if duration > limit => Some("it is longer than the run"),
        _ if start.saturating_add(duration) > limit => Some("it ends after the run"),
        _ if start.saturating_add(SKEW_NS) < earliest => Some("it starts before its call"),
        _ => None,
    };
    let start = if start > limit { earliest } else { start.max(earliest) };
    Placed { span, start, end: start.saturating_add(if suspect.is_some() { 0 } else { duration }), suspect }
}

impl Placed {
    /// By start, then longest first. The beginning of a wait or a range is after its end.
    fn key(&self) -> (u64, u64, bool) {
        (self.start, !self.end, matches!(&self.span, Span::WaitBegin(_) | Span::Range(Range { end: None, .. })))
    }
}

/// The spans of one extent, in order. Those before `next` have been given out, and it is never past the last.
struct Batch {
    spans: Vec<Placed>,
    next: usize,
    /// Of two that tie, the one that was loaded first goes first.
    turn: usize,
}

impl Ord for Batch {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.spans[other.next].key(), other.turn).cmp(&(self.spans[self.next].key(), self.turn))
    }
}

impl PartialOrd for Batch {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Batch {
    fn eq(&self, other: &Self) -> bool {
        self.turn == other.turn
    }
}

impl Eq for Batch {}

#[derive(Clone, Copy)]
struct Loader<'a> {
    recording: &'a Recording,
    process: &'a Process,
}

/// An extent, and how many of its bytes were read before.
type Unread<'a> = (&'a Chunk, usize);

/// Nothing in an extent starts before this.
fn earliest(chunk: &Chunk, process: &Process) -> u64 {
    let Header { earliest, flags, .. } = chunk.header;
    if flags & OF_RANGES == 0 { process.clock.at_ns(earliest) } else { process.clock.at(earliest) }
}

/// Visits the spans after the first `read` bytes of the ops. It fails with the first byte that makes no sense.
fn read_blobs(ops: &[u8], read: usize, mut visit: impl FnMut(Span)) -> Result<(), usize> {
    let mut rest = ops.get(read..).unwrap_or_default();
    while !rest.is_empty() {
        let blob = rest.split_first_chunk::<6>().and_then(|(&[low, high, len @ ..], rest)| {
            let op = Some(u16::from_le_bytes([low, high])).filter(|op| op & ops::KIND == ops::BLOB)?;
            Some((op & ops::OPERAND, rest.split_at_checked(u32::from_le_bytes(len) as usize)?))
        });
        let (kind, (bytes, after)) = blob.ok_or(ops.len() - rest.len())?;
        Span::decode(bytes).filter(|_| kind == blob::SPAN).into_iter().for_each(&mut visit);
        rest = after;
    }
    Ok(())
}

impl Loader<'_> {
    /// `spans` is empty, or holds old ones for the sake of its memory.
    fn load(&self, (chunk, read): Unread, mut spans: Vec<Placed>) -> Vec<Placed> {
        let (mut ops, folder) = (Vec::new(), &self.process.folder);
        spans.clear();
        chunk.load(folder, &mut ops, &self.recording.damage);
        self.recording.progress.fetch_add(chunk.header.used() as u64, Relaxed);
        let (read, add) =
            (read.saturating_sub(Header::SIZE), |span| spans.push(place(span, self.process, self.process.end_ns)));
        let outcome = match chunk.header.flags & OF_RANGES {
            0 => read_blobs(&ops, read, add),
            _ => range_records::read(&ops, read, chunk.header.tid, add),
        };
        if let Err(at) = outcome {
            let what = format!("extent {} of the spans is damaged from its byte {at}", chunk.header.number);
            self.recording.damage.add(&chunk.path(folder), what);
        }
        if !spans.is_sorted_by_key(Placed::key) {
            spans.sort_by_cached_key(Placed::key);
        }
        spans
    }
}

type Loaded = Vec<Placed>;

pub(super) struct SpanReader<'a> {
    loader: Loader<'a>,
    /// Latest first, so that the next to load is last.
    unloaded: Vec<Unread<'a>>,
    waiting: BinaryHeap<Batch>,
    /// From a thread that loads them, in turn, and back to it.
    ahead: Option<(mpsc::Receiver<Loaded>, mpsc::SyncSender<Loaded>)>,
}

impl<'a> SpanReader<'a> {
    /// `read` has, by number, how many bytes of each extent to pass over.
    pub fn new(recording: &'a Recording, process: &'a Process, read: &rustc_hash::FxHashMap<u64, usize>) -> Self {
        let chunks = process.spans.iter().map(|chunk| (chunk, read.get(&chunk.header.number).copied().unwrap_or(0)));
        let mut unloaded: Vec<_> = chunks.filter(|(chunk, read)| chunk.header.used() > *read).collect();
        unloaded.sort_by_key(|(chunk, _)| Reverse(earliest(chunk, process)));
        Self { loader: Loader { recording, process }, unloaded, waiting: BinaryHeap::new(), ahead: None }
    }

    /// Has another thread decode the spans, if there are many.
    pub fn load_ahead<'scope>(&mut self, scope: &'scope thread::Scope<'scope, '_>)
    where
        'a: 'scope,
    {
        let ((loaded, batches), (used, spares)) = (mpsc::sync_channel(2), mpsc::sync_channel(2));
        let (loader, chunks) = (self.loader, self.unloaded.clone());
        let load = move || {
            chunks
                .iter()
                .rev()
                .all(|&chunk| loaded.send(loader.load(chunk, spares.try_recv().unwrap_or_default())).is_ok())
        };
        if self.unloaded.len() > 4 && thread::Builder::new().spawn_scoped(scope, load).is_ok() {
            self.ahead = Some((batches, used));
        }
    }

    fn next_chunk(&self) -> Option<u64> {
        Some(earliest(self.unloaded.last()?.0, self.loader.process))
    }

    /// Nothing that is still to come starts before this.
    pub fn earliest(&self) -> Option<u64> {
        self.waiting.peek().map(|batch| batch.spans[batch.next].start).into_iter().chain(self.next_chunk()).min()
    }

    /// Visits the spans that start by `until`. Returns the earliest that the next can start.
    pub fn read_until<E>(
        &mut self,
        until: u64,
        mut visit: impl FnMut(&Placed) -> Result<(), E>,
    ) -> Result<Option<u64>, E> {
        loop {
            let next_chunk = self.next_chunk();
            while let Some(mut batch) = self.waiting.peek_mut() {
                let placed = &batch.spans[batch.next];
                if next_chunk.is_some_and(|start| start <= placed.start) {
                    break;
                }
                if placed.start > until {
                    return Ok(Some(placed.start));
                }
                visit(placed)?;
                if batch.next + 1 < batch.spans.len() {
                    batch.next += 1;
                } else if let (used, Some((_, back))) = (PeekMut::pop(batch), &self.ahead) {
                    _ = back.try_send(used.spans);
                }
            }
            let Some(chunk) = self.unloaded.pop_if(|_| next_chunk <= Some(until)) else { return Ok(next_chunk) };
            let loaded = self.ahead.as_ref().and_then(|(batches, _)| batches.recv().ok());
            let spans = loaded.unwrap_or_else(|| self.loader.load(chunk, Vec::new()));
            self.waiting.extend((!spans.is_empty()).then_some(Batch { spans, next: 0, turn: !self.unloaded.len() }));
        }
    }
}

#[test]
fn impossible_times_are_flagged_and_no_span_starts_before_its_call() {
    use crate::format::spans::{self, Origin};
    let submitted =
        Some(spans::Operation { origin: Origin { ticks: 5_000_000, ..Origin::default() }, ..Default::default() });
    let placed = |start, end| {
        let span = Span::Device(spans::Device { start, end, submitted, ..Default::default() });
        let placed = place(span, &Process::default(), Some(20_000_000));
        (placed.start, placed.end - placed.start, placed.suspect)
    };
    assert_eq!(placed(6_000_000, 6_000_500), (6_000_000, 500, None));
    assert_eq!(placed(4_999_000, 4_999_500), (5_000_001, 500, None));
    assert_eq!(placed(1_000, 1_500), (5_000_001, 0, Some("it starts before its call")));
    assert_eq!(placed(7_000_000, 6_000_000), (7_000_000, 0, Some("it ends before it starts")));
    assert_eq!(placed(7_000_000, 7_000_000), (7_000_000, 0, Some("it took no time")));
    assert_eq!(placed(7_000_000, 1 << 40), (7_000_000, 0, Some("it is longer than the run")));
    assert_eq!(placed(1 << 40, 5 + (1 << 40)), (5_000_001, 0, Some("it ends after the run")));
}
