//! Decodes one thread's [`ops`] into calls, in the order that they started.

use super::{Call, Table, cursor::Cursor};
use crate::format::ops::{self, blob};
use crate::recording::{CALLS_PER_THREAD, Chunk, Clock, Process, Recording, Thread};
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

#[derive(Default)]
struct State {
    /// How many extents have been loaded.
    loaded: usize,
    ops: Vec<u8>,
    /// How many bytes of them are left.
    left: usize,
    /// Whether the current extent was read without damage so far.
    whole: bool,
    ticks: u64,
    latest_ns: u64,
    calls: Calls,
}

/// Calls are boxed because they move between these lists far more often than they are made.
#[derive(Default)]
#[expect(clippy::vec_box)]
struct Calls {
    count: u64,
    /// By function: a call with its last inputs and outputs.
    last: Vec<Option<Box<Call>>>,
    /// Calls that have not ended, outermost first.
    open: Vec<Box<Call>>,
    /// The call that the last exit ended. More may follow about it.
    ended: Option<Box<Call>>,
    held: Vec<Box<Call>>,
    ready: VecDeque<Box<Call>>,
    spare: Vec<Box<Call>>,
    /// The layer's own time before the first call.
    own_ns: u64,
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

    #[inline]
    fn id(&self, position: u64) -> u64 {
        #[cold]
        #[inline(never)]
        fn wrapped(position: u64) -> u64 {
            position % CALLS_PER_THREAD
        }
        self.thread.first_id + if position < CALLS_PER_THREAD { position } else { wrapped(position) }
    }

    /// Visits the calls that start by `until`. Returns the start of the next one.
    #[inline(never)]
    pub fn read_until<E>(
        &mut self,
        until: u64,
        mut visit: impl FnMut(&Call) -> Result<(), E>,
    ) -> Result<Option<u64>, E> {
        let mut state = self.state.take().unwrap_or_default();
        loop {
            while let Some(call) = state.calls.ready.pop_front() {
                if call.start > until {
                    let start = call.start;
                    state.calls.ready.push_front(call);
                    self.state = Some(state);
                    return Ok(Some(start));
                }
                visit(&call)?;
                state.calls.spare.push(call);
            }
            let State { ops, left, ticks, latest_ns, whole, loaded, calls } = &mut *state;
            let mut cursor = Cursor { rest: &ops[ops.len() - *left..], ticks: *ticks, latest_ns: *latest_ns };
            let mut later = None;
            if calls.open.is_empty() && calls.ended.is_none() {
                // A copy of the cursor, which can stay in registers.
                let mut plain = cursor;
                while let Some(call) = calls.plain(&mut plain, self, until) {
                    visit(call)?;
                }
                cursor = plain;
                later = plain.entry(&self.process.clock).map(|(_, start)| start).filter(|&start| start > until);
            }
            let (at, is_over) = (ops.len() - cursor.rest.len(), cursor.rest.is_empty());
            if later.is_none() && !is_over && calls.step(&mut cursor, self).is_none() {
                self.report_damage(*loaded - 1, at);
                (cursor.rest, *whole) = (&[], false);
            }
            (*left, *ticks, *latest_ns) = (cursor.rest.len(), cursor.ticks, cursor.latest_ns);
            if later.is_some() {
                self.state = Some(state);
                return Ok(later);
            }
            if is_over && !self.load_next(&mut state) && state.calls.ready.is_empty() {
                return Ok(None);
            }
        }
    }

    #[cold]
    fn report_damage(&self, chunk: usize, at: usize) {
        let chunk = &self.chunks[chunk];
        let what =
            format!("extent {} of thread {} is damaged from its byte {at}", chunk.header.number, self.thread.tid);
        self.recording.damage.add(&chunk.path(&self.process.folder), what);
    }

    /// Returns whether there was another extent.
    #[inline(never)]
    fn load_next(&self, state: &mut State) -> bool {
        let (last, next) = (state.loaded.checked_sub(1).map(|at| &self.chunks[at]), self.chunks.get(state.loaded));
        if let Some(last) = last {
            let follows = |next: &Chunk| next.header.number == last.header.number.wrapping_add(1);
            if !state.whole || !next.is_some_and(follows) {
                state.calls.break_off(last.header.is_torn() || !state.whole);
            }
        }
        let Some(next) = next else { return false };
        state.whole = next.load(&self.process.folder, &mut state.ops, &self.recording.damage);
        (state.loaded, state.left, state.ticks) = (state.loaded + 1, state.ops.len(), 0);
        (state.calls.count, state.calls.last) = (next.header.calls, vec![None; self.process.release.roles.len()]);
        self.recording.progress.fetch_add(next.header.used() as u64, Relaxed);
        true
    }
}

/// Whether this op says that no more follows about the call that ended last.
#[inline(always)]
fn ends_last_call(op: u16) -> bool {
    op & ops::KIND == ops::ENTER || op & ops::KIND == ops::TIME
}

/// Reads on from an entry to the end of its exit, if that is next, and gives its time and result. `outputs` is set to
/// where their changes start.
#[inline(always)]
fn rest_of_plain<'a>(
    cursor: &mut Cursor<'a>,
    function: u16,
    call: &mut Call,
    clock: &Clock,
    outputs: &mut &'a [u8],
) -> Option<(u64, u32)> {
    cursor.change(&mut call.inputs)?;
    let exit = cursor.op().filter(|&op| op == ops::EXIT | function || op == ops::FAIL | function)?;
    let ending = cursor.ending(exit, clock)?;
    *outputs = cursor.rest;
    cursor.change(&mut call.outputs)?;
    cursor.peek().filter(|&op| ends_last_call(op)).and(Some(ending))
}

/// A change is an XOR, so making it again takes it back.
#[cold]
fn undo(changes: &[u8], words: &mut Vec<u64>) {
    Cursor { rest: changes, ticks: 0, latest_ns: 0 }.change(words);
}

impl Calls {
    /// Reads a call that starts by `until`, has none inside it, and has no blob. Most are such, and need no copy and no
    /// place in the lists. Of any other call it reads nothing.
    #[inline(always)]
    fn plain(&mut self, cursor: &mut Cursor, reader: &ThreadReader, until: u64) -> Option<&Call> {
        let (mut ahead, clock) = (*cursor, &reader.process.clock);
        let (function, start) = ahead.entry(clock).filter(|&(_, start)| start <= until)?;
        let (call, inputs) = (self.last.get_mut(usize::from(function))?.as_deref_mut()?, ahead.rest);
        let mut outputs = &[][..];
        let Some((end, result)) = rest_of_plain(&mut ahead, function, call, clock, &mut outputs) else {
            undo(inputs, &mut call.inputs);
            undo(outputs, &mut call.outputs);
            return None;
        };
        (*cursor, self.count) = (ahead, self.count.wrapping_add(1));
        (call.id, call.start, call.end, call.result) = (reader.id(self.count), start, Some(end), Some(result));
        Some(call)
    }

    /// Reads one op. `None` if it makes no sense.
    #[inline(never)]
    fn step(&mut self, cursor: &mut Cursor, reader: &ThreadReader) -> Option<()> {
        let (op, clock) = (cursor.op()?, &reader.process.clock);
        let function = usize::from(op & ops::OPERAND);
        let first = || Box::new(Call { function, tid: reader.thread.tid, ..Call::default() });
        match op & ops::KIND {
            ops::ENTER => {
                let (start, last) = (cursor.time(clock)?, self.last.get_mut(function)?.get_or_insert_with(first));
                cursor.change(&mut last.inputs)?;
                let mut call = self.spare.pop().unwrap_or_default();
                call.inputs.clone_from(&last.inputs);
                self.settle();
                if self.open.len() == MAX_DEPTH {
                    self.break_off(false);
                }
                self.count = self.count.wrapping_add(1);
                (call.id, call.tid) = (reader.id(self.count), reader.thread.tid);
                (call.function, call.depth, call.start, call.origin) = (function, self.open.len(), start, 0);
                (call.end, call.result, call.inputs_torn, call.outputs_torn) = (None, None, false, false);
                (call.said, call.own_inside, call.own_outside) = (None, 0, std::mem::take(&mut self.own_ns));
                call.written_pointer = None;
                call.tables.clear();
                self.open.push(call);
            }
            ops::EXIT | ops::FAIL => {
                let (end, result) = cursor.ending(op, clock)?;
                self.settle();
                // Without an entry, the call began in an extent that a ring has reused, or before a fork.
                let mut call = match self.open.iter().rposition(|call| call.function == function) {
                    Some(at) => {
                        self.held.extend(self.open.drain(at + 1..));
                        self.open.pop()?
                    }
                    None => Box::new(Call { function: usize::MAX, ..Call::default() }),
                };
                (call.end, call.result) = (Some(end), Some(result));
                let (call, last) = (self.ended.insert(call), self.last.get_mut(function)?.get_or_insert_with(first));
                cursor.change(&mut last.outputs)?;
                call.outputs.clone_from(&last.outputs);
            }
            ops::BLOB => self.blob(op & ops::OPERAND, cursor.blob()?)?,
            _ => return None,
        }
        if cursor.peek().is_some_and(ends_last_call) {
            self.settle();
        }
        Some(())
    }

    #[cold]
    fn blob(&mut self, kind: u16, bytes: &[u8]) -> Option<()> {
        let call = self.ended.as_mut().or(self.open.last_mut());
        if kind == blob::OWN_TIME {
            let [inside, outside] = bytes.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
            match call {
                Some(call) => {
                    call.own_inside = call.own_inside.saturating_add(inside);
                    call.own_outside = call.own_outside.saturating_add(outside);
                }
                None => self.own_ns = outside,
            }
            return Some(());
        }
        let Some(call) = call else { return Some(()) };
        if kind == blob::MORE {
            let words = if call.end.is_some() { &mut call.outputs } else { &mut call.inputs };
            let mut more = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
            words.resize(more.next().filter(|&first| first <= ops::OPERAND.into())? as usize, 0);
            words.extend(more);
        } else if kind == blob::SOURCE {
            call.origin = u32::from_le_bytes(*bytes.first_chunk()?);
        } else if kind == blob::SENT_WORD {
            call.written_pointer = Some(u64::from_le_bytes(*bytes.first_chunk()?));
        } else if kind == blob::TABLE {
            let (address, bytes) = bytes.split_first_chunk()?;
            call.tables.push(Table { address: u64::from_le_bytes(*address), bytes: bytes.into() });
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
