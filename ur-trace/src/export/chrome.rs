//! Chrome's trace event JSON, which Perfetto opens.

use super::{details, tracks::Lane, tracks::Tracks};
use crate::args::{json::Json, push_number};
use crate::timeline::{CallView, DeviceView};
use crate::{Event, Timeline};
use std::io::{self, Write};
use std::path::Path;

/// Times are microseconds, exact to the nanosecond.
pub(super) fn time(json: &mut Json, key: &str, ns: u64) {
    push_number(json.key(key).0, ns / 1000);
    let digit = |unit: u64| b'0' + (ns / unit % 10) as u8;
    json.0.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
}

/// A pid and a tid.
pub(super) type Track = (u32, u32);

#[inline]
pub(super) fn begin<'a, 'b>(json: &'a mut Json<'b>, phase: &str, (pid, tid): Track) -> &'a mut Json<'b> {
    json.0.extend_from_slice(b",\n");
    json.begin().key("ph").word(phase).key("pid").number(pid).key("tid").number(tid)
}

pub(super) fn name(json: &mut Json, what: &str, track: Track, name: &str) {
    begin(json, "M", track).key("name").word(what).key("args").begin().key("name").value(name).end().end();
}

/// Opens a slice, for its name and arguments to follow.
#[inline]
pub(super) fn slice<'a, 'b>(
    json: &'a mut Json<'b>,
    track: Track,
    category: &str,
    start: u64,
    end: Option<u64>,
) -> &'a mut Json<'b> {
    begin(json, if end.is_some() { "X" } else { "B" }, track).key("cat").word(category);
    time(json, "ts", start);
    if let Some(end) = end {
        time(json, "dur", end - start);
    }
    json
}

struct Writer {
    tracks: Tracks,
    flows: u32,
}

impl Writer {
    fn lane(&self, json: &mut Json, process: usize, lane: Lane) -> Track {
        let track = (self.tracks.pids[process], lane.id);
        lane.name.inspect(|lane| name(json, "thread_name", track, lane));
        track
    }

    /// From the slice that is at one place and time to the slice at another. Both are already written.
    fn arrow(&mut self, json: &mut Json, category: &str, from: (Track, u64), to: (Track, u64)) {
        self.flows = self.flows.wrapping_add(1);
        for (phase, (track, at)) in [("s", from), ("f", to)] {
            begin(json, phase, track).key("cat").word(category).key("name").word(category).key("id").number(self.flows);
            time(json, "ts", at);
            json.key("bp").word("e").end();
        }
    }

    #[inline]
    fn call(&mut self, json: &mut Json, call: &CallView) {
        let end = call.end.map(|end| self.tracks.nest(call.process_index, call.tid, call.start, end));
        slice(json, (self.tracks.pids[call.process_index], call.tid), "ur.call", call.start, end)
            .key("name")
            .word(call.name());
        json.key("args")
            .begin()
            .key("id")
            .number(call.id)
            .key("result")
            .word(call.result_name().as_deref().unwrap_or("in flight"));
        details::call(json, call);
        json.args(&call.args()).end().end();
    }

    fn device(&mut self, json: &mut Json, span: &DeviceView) {
        let lane = self.tracks.device(span);
        let track = self.lane(json, span.process_index, lane);
        slice(json, track, "device", span.start, Some(span.end)).key("name").value(&span.name()).key("args").begin();
        details::device(json, span);
        json.end().end();
        let origin = span.span.submitted.filter(|_| span.call_is_shown).map(|it| it.origin);
        if let Some((thread, at)) =
            origin.and_then(|origin| span.process.thread(origin.thread)).zip(span.submitted_ns())
        {
            self.arrow(json, "launch", ((track.0, thread.tid), at), (track, span.start));
        }
    }

    #[inline]
    fn event(&mut self, json: &mut Json, event: Event) {
        match event {
            Event::Call(call) => self.call(json, &call),
            Event::Device(span) => self.device(json, &span),
            Event::Driver(call) => {
                let (pid, tid) = (self.tracks.pids[call.process_index], call.span.tid);
                let end = self.tracks.nest(call.process_index, tid, call.start, call.end);
                slice(json, (pid, tid), "driver", call.start, Some(end))
                    .key("name")
                    .value(call.name())
                    .key("args")
                    .begin();
                json.key("call").value(&call.call()).key("result").number(call.span.result);
                details::driver_args(json, &call);
                json.end().end();
            }
            Event::Sycl(sycl) => {
                let (pid, tid) = (self.tracks.pids[sycl.process_index], sycl.span.tid);
                let end = self.tracks.nest(sycl.process_index, tid, sycl.start, sycl.end);
                slice(json, (pid, tid), "sycl", sycl.start, Some(end))
                    .key("name")
                    .value(&sycl.name())
                    .key("args")
                    .begin();
                details::sycl(json, &sycl);
                json.end().end();
            }
            Event::Edge(edge) => {
                let pid = self.tracks.pids[edge.process_index];
                if let Some((tid, at)) = edge.origin() {
                    self.arrow(json, "dependency", ((pid, tid), at), ((pid, edge.span.to.tid), edge.start));
                }
            }
            Event::Memory(memory) => {
                begin(json, "C", (self.tracks.pids[memory.process_index], 0))
                    .key("name")
                    .word(&format!("{} memory", memory.space.name()));
                time(json, "ts", memory.at);
                json.key("args").begin().key("bytes").number(memory.bytes).end().end();
            }
        }
    }
}

pub fn write(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    let (mut writer, mut buffer) = (Writer { tracks: Tracks::new(timeline), flows: 0 }, Vec::new());
    let json = &mut Json(&mut buffer);
    json.begin().key("displayTimeUnit").word("ns").key("traceEvents").raw("[");
    json.begin().key("ph").word("M").key("pid").number(0).key("name").word("urscope").key("args").begin();
    json.key("start_unix_ns").value(&timeline.recording().start_unix_ns.to_string()).end().end();
    for (index, process) in timeline.processes() {
        let pid = writer.tracks.pids[index];
        name(json, "process_name", (pid, 0), process.name());
        process.threads.iter().for_each(|thread| name(json, "thread_name", (pid, thread.tid), &thread.name));
    }
    out.write_all(&buffer)?;
    super::stream(timeline, None, out, |out, event| writer.event(&mut Json(out), event))?;
    out.write_all(b"\n]}\n")
}

/// What to type to get the trace of a recording.
pub fn export_command(recording: &Path, trace: &Path) -> String {
    let words =
        ["urscope", "export", &recording.to_string_lossy(), "--format", "chrome", "-o", &trace.to_string_lossy()];
    shlex::try_join(words).unwrap_or_default()
}
