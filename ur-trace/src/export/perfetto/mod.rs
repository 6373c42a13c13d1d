//! Perfetto's own format: track events, with their strings interned, in compressed packets.

mod wire;

use super::canvas::{Canvas, Drawing, Slice, Trace, draw};
use super::tracks::Track;
use crate::Timeline;
use crate::args::{self, Group, Leaf, Visitor};
use flate2::{Compression, write::ZlibEncoder};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{self, Write};
use std::{collections::VecDeque, sync::mpsc};
use wire::Wire;

/// Field numbers, from Perfetto's `.proto` files.
mod field {
    // Trace
    pub const PACKET: u64 = 1;
    // TracePacket
    pub const TIMESTAMP: u64 = 8;
    pub const SEQUENCE: u64 = 10;
    pub const EVENT: u64 = 11;
    pub const INTERNED: u64 = 12;
    pub const SEQUENCE_FLAGS: u64 = 13;
    pub const COMPRESSED: u64 = 50;
    pub const TRACK: u64 = 60;
    // TrackEvent
    pub const CATEGORY_ID: u64 = 3;
    pub const ANNOTATION: u64 = 4;
    pub const TYPE: u64 = 9;
    pub const NAME_ID: u64 = 10;
    pub const TRACK_ID: u64 = 11;
    pub const COUNTER_VALUE: u64 = 30;
    pub const FLOW: u64 = 47;
    pub const LAST_OF_FLOW: u64 = 48;
    // DebugAnnotation
    pub const KEY_ID: u64 = 1;
    pub const BOOL: u64 = 2;
    pub const UNSIGNED: u64 = 3;
    pub const SIGNED: u64 = 4;
    pub const DOUBLE: u64 = 5;
    pub const POINTER: u64 = 7;
    pub const MEMBER: u64 = 11;
    pub const ELEMENT: u64 = 12;
    pub const STRING_ID: u64 = 17;
    // TrackDescriptor
    pub const UUID: u64 = 1;
    pub const TRACK_NAME: u64 = 2;
    pub const PROCESS: u64 = 3;
    pub const THREAD: u64 = 4;
    pub const PARENT: u64 = 5;
    pub const COUNTER: u64 = 8;
    // ProcessDescriptor and ThreadDescriptor
    pub const PID: u64 = 1;
    pub const TID: u64 = 2;
    pub const THREAD_NAME: u64 = 5;
    pub const PROCESS_NAME: u64 = 6;
}
use field::*;

/// `TrackEvent.Type`.
enum Type {
    Begin = 1,
    End,
    Instant,
    Counter,
}

/// Their fields in `InternedData`.
const TABLES: [u64; 4] = [1, 2, 3, 29];
const CATEGORIES: usize = 0;
const NAMES: usize = 1;
const KEYS: usize = 2;
const STRINGS: usize = 3;

/// Packets are compressed in pieces of this size.
const PIECE: usize = 256 << 10;
/// When the interned strings take more than this, they are forgotten and begun again.
const MAX_INTERNED: usize = 16 << 20;
/// Above the id of any call.
const FIRST_ARROW: u64 = 1 << 60;

struct Perfetto<'a> {
    wire: Wire,
    ids: [FxHashMap<Box<[u8]>, u64>; 4],
    interned_bytes: usize,
    /// The strings that the current packet is the first to use.
    new: Wire,
    /// The pid and tid of threads, and the pid and name of counters.
    tracks: FxHashMap<Track, u64>,
    counters: FxHashMap<(u32, String), u64>,
    described: FxHashSet<u64>,
    uuids: u64,
    /// For each struct and list that is open, whether it is a list.
    lists: Vec<bool>,
    text: Vec<u8>,
    arrows: u64,
    /// The pieces that other threads are compressing, oldest first.
    pieces: VecDeque<mpsc::Receiver<io::Result<Vec<u8>>>>,
    out: &'a mut dyn Write,
}

impl Perfetto<'_> {
    #[inline]
    fn intern(&mut self, table: usize, text: &[u8]) -> u64 {
        self.ids[table].get(text).copied().unwrap_or_else(|| {
            let id = self.ids[table].len() as u64 + 1;
            self.ids[table].insert(text.into(), id);
            self.interned_bytes += text.len() + 64;
            self.new.open(TABLES[table]).number(1, id).blob(2, String::from_utf8_lossy(text).as_bytes()).close();
            id
        })
    }

    fn forget_strings(&mut self) {
        (self.ids, self.interned_bytes) = Default::default();
        self.wire.open(PACKET).number(SEQUENCE, 1).number(SEQUENCE_FLAGS, 1).close();
    }

    fn uuid(&mut self, track: Track) -> u64 {
        *self.tracks.entry(track).or_insert_with(|| {
            self.uuids += 1;
            self.uuids
        })
    }

    fn describe(&mut self, uuid: u64) -> &mut Wire {
        self.described.insert(uuid);
        self.wire.open(PACKET).number(SEQUENCE, 1).open(TRACK).number(UUID, uuid)
    }

    /// A thread can have ranges or driver calls, and no UR call to give it a name.
    #[inline]
    fn track(&mut self, track: Track) -> u64 {
        let uuid = self.uuid(track);
        if !self.described.contains(&uuid) {
            self.thread(track, "thread");
        }
        uuid
    }

    #[inline]
    fn open_event(&mut self, kind: Type, track: u64, at: u64) -> &mut Wire {
        self.wire
            .open(PACKET)
            .number(TIMESTAMP, at)
            .number(SEQUENCE, 1)
            .open(EVENT)
            .number(TYPE, kind as u64)
            .number(TRACK_ID, track)
    }

    #[inline]
    fn open_named(&mut self, kind: Type, track: Track, at: u64, category: &str, name: &str) -> &mut Wire {
        let (track, category, name) =
            (self.track(track), self.intern(CATEGORIES, category.as_bytes()), self.intern(NAMES, name.as_bytes()));
        self.open_event(kind, track, at).number(CATEGORY_ID, category).number(NAME_ID, name)
    }

    #[inline]
    fn close_event(&mut self) {
        self.wire.close();
        if !self.new.bytes.is_empty() {
            self.wire.blob(INTERNED, &std::mem::take(&mut self.new.bytes));
        }
        self.wire.close();
    }

    /// In a struct, its field has opened the annotation already.
    #[inline]
    fn open_value(&mut self) {
        if self.lists.last() == Some(&true) {
            self.wire.open(ELEMENT);
        }
    }

    fn written(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        write(&mut text);
        let id = self.intern(STRINGS, &text);
        self.wire.number(STRING_ID, id);
        self.text = text;
    }

    /// Hands the packets so far to another thread, and writes pieces until at most `keep` are left.
    fn compress(&mut self, keep: usize) -> io::Result<()> {
        let (packets, (done, piece)) =
            (std::mem::replace(&mut self.wire.bytes, Vec::with_capacity(PIECE + 4096)), mpsc::channel());
        self.pieces.push_back(piece);
        rayon::spawn(move || {
            let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
            _ = done.send(encoder.write_all(&packets).and_then(|()| encoder.finish()));
        });
        for piece in self.pieces.drain(..self.pieces.len().saturating_sub(keep)) {
            let mut packet = Wire::default();
            packet.open(PACKET).blob(COMPRESSED, &piece.recv().map_err(io::Error::other)??).close();
            self.out.write_all(&packet.bytes)?;
        }
        Ok(())
    }
}

impl Visitor for Perfetto<'_> {
    #[inline]
    fn field(&mut self, name: &str) {
        let id = self.intern(KEYS, name.as_bytes());
        self.wire.open(if self.lists.is_empty() { ANNOTATION } else { MEMBER }).number(KEY_ID, id);
    }

    fn open(&mut self, group: Group) {
        self.open_value();
        self.lists.push(group == Group::List);
    }

    fn close(&mut self, _: Group) {
        self.lists.pop();
        self.wire.close();
    }

    #[inline]
    fn leaf(&mut self, leaf: Leaf) {
        self.open_value();
        match leaf {
            Leaf::Null => _ = self.wire.number(POINTER, 0),
            Leaf::Unset => self.written(|out| out.push(b'?')),
            Leaf::Cut(address) => self.written(|out| _ = write!(out, "cut at {:#x}", address.unwrap_or(0))),
            Leaf::Bool(value) => _ = self.wire.number(BOOL, value.into()),
            Leaf::Unsigned(value) => _ = self.wire.number(UNSIGNED, value),
            Leaf::Signed(value) => _ = self.wire.number(SIGNED, value as u64),
            Leaf::Float(value) => _ = self.wire.fixed(DOUBLE, f64::from(value).to_bits()),
            Leaf::Address(address) | Leaf::Handle(_, address) => _ = self.wire.number(POINTER, address),
            Leaf::Enum(item, value) => self.written(|out| args::push_enum(out, item, value)),
            Leaf::Flags(item, value) => self.written(|out| args::push_flags(out, item, value)),
            Leaf::Bytes(bytes) => self.written(|out| args::push_bytes(out, bytes)),
            Leaf::Text { bytes, shortened: true } => {
                self.written(|out| out.extend([bytes, args::SHORTENED.as_bytes()].concat()))
            }
            Leaf::Text { bytes, .. } => {
                let id = self.intern(STRINGS, bytes);
                self.wire.number(STRING_ID, id);
            }
        }
        self.wire.close();
    }
}

impl Canvas for Perfetto<'_> {
    fn process(&mut self, pid: u32, name: &str) {
        let uuid = self.uuid((pid, 0));
        self.describe(uuid)
            .open(PROCESS)
            .number(PID, pid.into())
            .blob(PROCESS_NAME, name.as_bytes())
            .close()
            .close()
            .close();
    }

    fn thread(&mut self, track: Track, name: &str) {
        let uuid = self.uuid(track);
        let thread = self.describe(uuid).open(THREAD).number(PID, track.0.into()).number(TID, track.1.into());
        thread.blob(THREAD_NAME, name.as_bytes()).close().close().close();
    }

    #[inline]
    fn begin(&mut self, slice: &Slice) {
        let event = self.open_named(Type::Begin, slice.track, slice.start, slice.category, slice.name);
        slice.launch.inspect(|&launch| _ = event.fixed(FLOW, launch));
    }

    #[inline]
    fn end(&mut self, slice: &Slice) {
        self.close_event();
        if let Some(end) = slice.end {
            let track = self.uuid(slice.track);
            self.open_event(Type::End, track, end).close().close();
        }
    }

    /// A slice that is written can take no more flows, so the arrow joins two instants inside the slices.
    fn arrow(&mut self, category: &'static str, from: (Track, u64), to: (Track, u64)) {
        self.arrows += 1;
        for ((track, at), field, id) in [(from, FLOW, self.arrows), (to, LAST_OF_FLOW, self.arrows)] {
            self.open_named(Type::Instant, track, at, category, category).fixed(field, FIRST_ARROW + id);
            self.close_event();
        }
    }

    fn counter(&mut self, pid: u32, name: &str, at: u64, bytes: u64) {
        let (parent, next) = (self.uuid((pid, 0)), self.uuids + 1);
        let uuid = *self.counters.entry((pid, name.into())).or_insert(next);
        if uuid == next {
            self.uuids = next;
            // Its unit is bytes.
            self.describe(uuid)
                .number(PARENT, parent)
                .blob(TRACK_NAME, name.as_bytes())
                .open(COUNTER)
                .number(3, 3)
                .close()
                .close()
                .close();
        }
        self.open_event(Type::Counter, uuid, at).number(COUNTER_VALUE, bytes).close().close();
    }

    #[inline]
    fn spill(&mut self) -> io::Result<()> {
        if self.wire.bytes.len() >= PIECE {
            self.compress(8)?;
            if self.interned_bytes > MAX_INTERNED {
                self.forget_strings();
            }
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        self.compress(0)
    }
}

/// To be given the events of this timeline.
pub fn trace(timeline: &Timeline, out: &mut dyn Write) -> io::Result<impl Trace> {
    out.write_all(super::signature::PERFETTO)?;
    let (wire, ids, new, tracks, counters, described, lists, text, pieces) = Default::default();
    let mut perfetto = Perfetto {
        wire,
        ids,
        interned_bytes: 0,
        new,
        tracks,
        counters,
        described,
        uuids: 0,
        lists,
        text,
        arrows: 0,
        pieces,
        out,
    };
    perfetto.forget_strings();
    Ok(Drawing::new(timeline, perfetto))
}

pub fn write(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    draw(timeline, trace(timeline, out)?)
}
