//! Decodes one thread's [`ops`] into calls, in the order that they started.

use super::Call;
use crate::format::ops::{self, blob};
use crate::recording::{CALLS_PER_THREAD, Chunk, Process, Recording, Thread};
use std::{collections::VecDeque, sync::atomic::Ordering::Relaxed};

/// A call is given out once it has ended, and those inside it wait for it. Past this many, they go first.
const MAX_HELD: usize = 100_000;
/// No thread's stack has room for more. Deeper calls are taken for ones whose exits were lost.
const MAX_DEPTH: usize = 4096;

pub(super) struct ThreadReader<'a> {
    recording: &'a Recording,
    process: &'a Process,
    thread: &'a Thread,
    chunks: &'a [Chunk],
    state: Option<Box<State>>,
}

/// Calls are boxed because they move between these lists far more often than they are made.
#[derive(Default)]
#[expect(clippy::vec_box)]
struct State {
    /// How many extents have been loaded.
    loaded: usize,
    ops: Vec<u8>,
    at: usize,
    /// Whether the current extent was read without damage so far.
    whole: bool,
    /// The last inputs and outputs of each function.
    history: Vec<[Vec<u64>; 2]>,
    ticks: u64,
    latest_ns: u64,
    calls: u64,
    /// Calls that have not ended, outermost first.
    open: Vec<Box<Call>>,
    /// The call that the last exit ended. More may follow about it.
    ended: Option<Box<Call>>,
    held: Vec<Box<Call>>,
    ready: VecDeque<Box<Call>>,
    spare: Vec<Box<Call>>,
}

impl<'a> ThreadReader<'a> {
    /// It starts with the extent in which the call at position `first` begins.
    pub fn new(recording: &'a Recording, process: &'a Process, thread: &'a Thread, first: u64) -> Self {
        let chunks =
            &thread.chunks[thread.chunks.partition_point(|chunk| chunk.header.calls < first).saturating_sub(1)..];
        Self { recording, process, thread, chunks, state: None }
    }

    pub fn number(&self) -> u32 {
        self.thread.number
    }

    pub fn earliest(&self) -> u64 {
        self.process.clock.at(self.chunks[0].header.earliest)
    }

    /// Visits the calls that start by `until`. Returns the start of the next one.
    #[inline]
    pub fn read_until<E>(
        &mut self,
        until: u64,
        mut visit: impl FnMut(&Call) -> Result<(), E>,
    ) -> Result<Option<u64>, E> {
        let mut state = self.state.take().unwrap_or_default();
        loop {
            while let Some(call) = state.ready.pop_front() {
                if call.start > until {
                    let start = call.start;
                    state.ready.push_front(call);
                    self.state = Some(state);
                    return Ok(Some(start));
                }
                visit(&call)?;
                state.spare.push(call);
            }
            if !self.decode(&mut state) && state.ready.is_empty() {
                return Ok(None);
            }
        }
    }

    /// Makes some calls ready. Returns whether more follow.
    fn decode(&self, state: &mut State) -> bool {
        while state.ready.len() < 32 {
            if state.at < state.ops.len() {
                let at = state.at;
                if state.op(self.process, self.thread).is_none() {
                    let chunk = &self.chunks[state.loaded - 1];
                    let (number, tid) = (chunk.header.number, self.thread.tid);
                    let what = format!("extent {number} of thread {tid} is damaged from its byte {at}");
                    self.recording.damage.add(&chunk.path(&self.process.folder), what);
                    (state.at, state.whole) = (usize::MAX, false);
                }
                continue;
            }
            let (last, next) = (state.loaded.checked_sub(1).map(|at| &self.chunks[at]), self.chunks.get(state.loaded));
            if let Some(last) = last {
                let follows = |next: &Chunk| next.header.number == last.header.number.wrapping_add(1);
                if !state.whole || !next.is_some_and(follows) {
                    state.break_off(last.header.is_torn() || !state.whole);
                }
            }
            let Some(next) = next else { return false };
            state.whole = next.load(&self.process.folder, &mut state.ops, &self.recording.damage);
            state.history.resize_with(self.process.release.roles.len(), Default::default);
            state.history.iter_mut().flatten().for_each(Vec::clear);
            (state.loaded, state.at, state.ticks, state.calls) = (state.loaded + 1, 0, 0, next.header.calls);
            self.recording.progress.fetch_add(next.header.used() as u64, Relaxed);
        }
        true
    }
}

#[inline]
fn take<const N: usize>(ops: &[u8], at: &mut usize) -> Option<[u8; N]> {
    let bytes = *ops.get(*at..)?.first_chunk()?;
    *at += N;
    Some(bytes)
}

/// Applies the `SET`s at `at` to `history`, and copies it to `words`.
#[inline(always)]
fn read_words(ops: &[u8], at: &mut usize, history: &mut Vec<u64>, words: &mut Vec<u64>) -> Option<()> {
    while let Some(op) = take(ops, &mut { *at }).map(u16::from_le_bytes).filter(|op| op & ops::SET != 0) {
        let (index, len) = (usize::from(op & ops::OPERAND), usize::from(op >> 12 & 7) + 1);
        let change = match take(ops, &mut (*at + 2)) {
            Some(bytes) => u64::from_le_bytes(bytes) & (u64::MAX >> (64 - 8 * len)),
            None => ops.get(*at + 2..*at + 2 + len)?.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        *at += 2 + len;
        if index >= history.len() {
            history.resize(index + 1, 0);
        }
        history[index] ^= change;
    }
    words.clear();
    match history[..] {
        [] => {}
        [word] => words.push(word),
        _ => words.extend_from_slice(history),
    }
    Some(())
}

impl State {
    /// `None` if the op makes no sense.
    #[inline]
    fn op(&mut self, process: &Process, thread: &Thread) -> Option<()> {
        let op = u16::from_le_bytes(take(&self.ops, &mut self.at)?);
        let operand = usize::from(op & ops::OPERAND);
        match op & ops::KIND {
            ops::ENTER => {
                let start = self.time(process)?;
                let history = &mut self.history.get_mut(operand)?[0];
                let mut call = self.spare.pop().unwrap_or_default();
                read_words(&self.ops, &mut self.at, history, &mut call.inputs)?;
                self.settle();
                if self.open.len() == MAX_DEPTH {
                    self.break_off(false);
                }
                self.calls = self.calls.wrapping_add(1);
                (call.id, call.tid) = (thread.first_id + self.calls % CALLS_PER_THREAD, thread.tid);
                (call.function, call.depth, call.start, call.origin) = (operand, self.open.len(), start, 0);
                (call.end, call.result, call.inputs_torn, call.outputs_torn) = (None, None, false, false);
                call.said = None;
                self.open.push(call);
            }
            kind @ (ops::EXIT | ops::FAIL) => {
                let end = self.time(process)?;
                let result = if kind == ops::FAIL { u32::from_le_bytes(take(&self.ops, &mut self.at)?) } else { 0 };
                self.settle();
                // Without an entry, the call began in an extent that a ring has reused, or before a fork.
                let mut call = match self.open.iter().rposition(|call| call.function == operand) {
                    Some(at) => {
                        if at + 1 < self.open.len() {
                            self.held.extend(self.open.drain(at + 1..));
                        }
                        self.open.pop()?
                    }
                    None => Box::new(Call { function: usize::MAX, ..Call::default() }),
                };
                (call.end, call.result) = (Some(end), Some(result));
                let call = self.ended.insert(call);
                read_words(&self.ops, &mut self.at, &mut self.history.get_mut(operand)?[1], &mut call.outputs)?;
            }
            ops::TIME => self.ticks = u64::from_le_bytes(take(&self.ops, &mut self.at)?),
            ops::BLOB => self.blob(op & ops::OPERAND)?,
            _ => return None,
        }
        Some(())
    }

    /// Never earlier than the time before, even if the thread has moved to a core whose counter lags.
    #[inline]
    fn time(&mut self, process: &Process) -> Option<u64> {
        self.ticks = self.ticks.wrapping_add(u16::from_le_bytes(take(&self.ops, &mut self.at)?).into());
        self.latest_ns = self.latest_ns.max(process.clock.at(self.ticks));
        Some(self.latest_ns)
    }

    #[cold]
    fn blob(&mut self, kind: u16) -> Option<()> {
        let len = u32::from_le_bytes(take(&self.ops, &mut self.at)?) as usize;
        let bytes = self.ops.get(self.at..self.at + len)?;
        self.at += len;
        let Some(call) = self.ended.as_mut().or(self.open.last_mut()) else { return Some(()) };
        if kind == blob::MORE {
            let words = if call.end.is_some() { &mut call.outputs } else { &mut call.inputs };
            let mut more = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
            words.resize(more.next().filter(|&first| first <= ops::OPERAND.into())? as usize, 0);
            words.extend(more);
        } else if kind == blob::SOURCE {
            call.origin = u32::from_le_bytes(*bytes.first_chunk()?);
        } else if kind == blob::ERROR {
            let ((code, text), said) = (bytes.split_first_chunk()?, call.said.get_or_insert_default());
            (said.code, said.message) = (Some(i32::from_le_bytes(*code)), Some(String::from_utf8_lossy(text).into()));
        } else if kind == blob::BUILD_LOG {
            call.said.get_or_insert_default().build_log = Some(String::from_utf8_lossy(bytes).into());
        }
        Some(())
    }

    /// Nothing more can follow about the call that ended last.
    #[inline(always)]
    fn settle(&mut self) {
        let Some(call) = self.ended.take().filter(|call| call.function != usize::MAX) else { return };
        if self.open.is_empty() && self.held.is_empty() {
            return self.ready.push_back(call);
        }
        self.held.push(call);
        if self.open.is_empty() || self.held.len() > MAX_HELD {
            self.release();
        }
    }

    fn release(&mut self) {
        self.held.sort_by_key(|call| call.id);
        self.ready.extend(self.held.drain(..));
    }

    /// The stream ends here, or has a gap. The calls that are open stay in flight.
    #[cold]
    fn break_off(&mut self, torn: bool) {
        match (&mut self.ended, self.open.last_mut()) {
            (Some(call), _) => call.outputs_torn = torn,
            (None, Some(call)) => call.inputs_torn = torn,
            (None, None) => {}
        }
        self.settle();
        self.held.append(&mut self.open);
        self.release();
    }
}
