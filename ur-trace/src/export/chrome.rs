//! Chrome's trace event JSON, which Perfetto opens.

use super::canvas::{CALL, Canvas, Drawing, Slice, Trace, draw};
use super::signature::CHROME;
use super::tracks::Track;
use crate::Timeline;
use crate::args::{Group, Leaf, Visitor, json::Json, push_number};
use std::io::{self, Write};
use std::path::Path;

pub(super) struct Chrome<'a> {
    buffer: Vec<u8>,
    out: &'a mut dyn Write,
    flows: u32,
}

/// Times are microseconds, exact to the nanosecond.
#[inline(always)]
fn time(out: &mut Vec<u8>, key: &str, ns: u64) {
    out.extend_from_slice(key.as_bytes());
    push_number(out, ns / 1000);
    let digit = |unit: u64| b'0' + (ns / unit % 10) as u8;
    out.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
}

impl<'a> Chrome<'a> {
    /// `members` go at the top level, each with a comma after it.
    pub fn new(timeline: &Timeline, members: &str, out: &'a mut dyn Write) -> Self {
        let start = timeline.recording().start_unix_ns;
        let first = format!(r#"{CHROME}"args":{{"start_unix_ns":"{start}"}}}}"#);
        Self { buffer: format!(r#"{{{members}"displayTimeUnit":"ns","traceEvents":[{first}"#).into(), out, flows: 0 }
    }

    #[inline]
    fn event(&mut self, phase: u8, (pid, tid): Track, at: u64) -> Json<'_> {
        let mut start = *b",\n{\"ph\":\"?\",\"pid\":";
        start[9] = phase;
        self.buffer.extend_from_slice(&start);
        push_number(&mut self.buffer, pid);
        self.buffer.extend_from_slice(b",\"tid\":");
        push_number(&mut self.buffer, tid);
        time(&mut self.buffer, ",\"ts\":", at);
        Json(&mut self.buffer)
    }

    fn name(&mut self, what: &str, track: Track, name: &str) {
        self.event(b'M', track, 0).key("name").word(what).key("args").begin().key("name").value(name).end().end();
    }
}

impl Visitor for Chrome<'_> {
    #[inline(always)]
    fn field(&mut self, name: &str) {
        Json(&mut self.buffer).field(name);
    }

    fn foreign_field(&mut self, name: &str) {
        Json(&mut self.buffer).foreign_field(name);
    }

    fn open(&mut self, group: Group) {
        Json(&mut self.buffer).open(group);
    }

    fn close(&mut self, group: Group) {
        Json(&mut self.buffer).close(group);
    }

    #[inline]
    fn leaf(&mut self, leaf: Leaf) {
        Json(&mut self.buffer).leaf(leaf);
    }
}

impl Canvas for Chrome<'_> {
    fn process(&mut self, pid: u32, name: &str) {
        self.name("process_name", (pid, 0), name);
    }

    fn thread(&mut self, track: Track, name: &str) {
        self.name("thread_name", track, name);
    }

    #[inline]
    fn begin(&mut self, slice: &Slice) {
        let mut json = self.event(if slice.end.is_some() { b'X' } else { b'B' }, slice.track, slice.start);
        slice.end.inspect(|end| time(json.0, ",\"dur\":", end - slice.start));
        json.raw(r#""cat":"#).word(slice.category).raw(r#""name":"#);
        // A call's name is the schema's.
        if slice.category == CALL {
            json.word(slice.name)
        } else {
            json.text(slice.name.as_bytes())
        };
        json.raw(r#""args":{"#);
    }

    #[inline]
    fn end(&mut self, _: &Slice) {
        self.buffer.extend_from_slice(b"}}");
    }

    fn arrow(&mut self, category: &'static str, from: (Track, u64), to: (Track, u64)) {
        self.flows = self.flows.wrapping_add(1);
        for (phase, (track, at), id) in [(b's', from, self.flows), (b'f', to, self.flows)] {
            let mut json = self.event(phase, track, at);
            json.key("cat").word(category).key("name").word(category).key("id").number(id).key("bp").word("e").end();
        }
    }

    fn launch_arrow(&mut self, from: (Track, u64), to: (Track, u64)) {
        self.arrow("launch", from, to);
    }

    fn counter(&mut self, pid: u32, name: &str, at: u64, bytes: u64) {
        self.event(b'C', (pid, 0), at)
            .key("name")
            .word(name)
            .key("args")
            .begin()
            .key("bytes")
            .number(bytes)
            .end()
            .end();
    }

    #[inline]
    fn spill(&mut self) -> io::Result<()> {
        if self.buffer.len() >= 1 << 16 {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        self.buffer.extend_from_slice(b"\n]}\n");
        self.out.write_all(&self.buffer)
    }
}

/// To be given the events of this timeline.
pub fn trace(timeline: &Timeline, out: &mut dyn Write) -> impl Trace {
    Drawing::new(timeline, Chrome::new(timeline, "", out))
}

pub fn write(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    draw(timeline, trace(timeline, out))
}

/// What to type to get the trace of a recording.
pub fn export_command(recording: &Path, trace: &Path) -> String {
    let words =
        ["urscope", "export", &recording.to_string_lossy(), "--format", "chrome", "-o", &trace.to_string_lossy()];
    shlex::try_join(words).unwrap_or_default()
}
