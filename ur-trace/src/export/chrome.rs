//! Chrome's trace event JSON, which Perfetto opens.

use super::jsonl::push_kernel;
use crate::args::{json::Json, push_number};
use crate::timeline::CallView;
use crate::{Event, Timeline};
use std::io::{self, Write};
use std::{collections::HashSet, path::Path};

/// Above any id that Linux gives out.
const SPARE_IDS: u32 = 1 << 22;

/// A distinct pid for each process in the recording. It is the real one unless another image or host has that.
pub fn pids(timeline: &Timeline) -> Vec<u32> {
    let mut taken = HashSet::new();
    let processes = timeline.recording().processes.iter().zip(SPARE_IDS..);
    processes.map(|(process, spare)| if taken.insert(process.start.pid) { process.start.pid } else { spare }).collect()
}

/// Times are microseconds, exact to the nanosecond.
fn time(json: &mut Json, key: &str, ns: u64) {
    push_number(json.key(key).0, ns / 1000);
    let digit = |unit: u64| b'0' + (ns / unit % 10) as u8;
    json.0.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
}

fn begin<'a, 'b>(json: &'a mut Json<'b>, phase: &str, pid: u32, tid: u32) -> &'a mut Json<'b> {
    json.0.extend_from_slice(b",\n");
    json.begin().key("ph").word(phase).key("pid").number(pid).key("tid").number(tid)
}

fn name(json: &mut Json, what: &str, pid: u32, tid: u32, name: &str) {
    begin(json, "M", pid, tid).key("name").word(what).key("args").begin().key("name").value(name).end().end();
}

fn call(json: &mut Json, pid: u32, call: &CallView) {
    begin(json, if call.end.is_some() { "X" } else { "B" }, pid, call.tid);
    json.key("cat").word("ur.call").key("name").word(call.name());
    time(json, "ts", call.start);
    if let Some(duration) = call.duration() {
        time(json, "dur", duration);
    }
    json.key("args").begin().key("id").number(call.id);
    json.key("result").word(call.result_name().as_deref().unwrap_or("in flight"));
    push_kernel(json, "kernel", call.kernel());
    json.args(&call.args()).end().end();
}

pub fn write(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    let (pids, mut buffer) = (pids(timeline), Vec::new());
    let json = &mut Json(&mut buffer);
    json.begin().key("displayTimeUnit").word("ns").key("traceEvents").raw("[");
    json.begin().key("ph").word("M").key("pid").number(0).key("name").word("urscope").key("args").begin();
    json.key("start_unix_ns").value(&timeline.recording().start_unix_ns.to_string()).end().end();
    for (index, process) in timeline.processes() {
        name(json, "process_name", pids[index], 0, process.name());
        for thread in &process.threads {
            name(json, "thread_name", pids[index], thread.tid, &thread.name);
        }
    }
    super::stream(timeline, out, buffer, |out, event| match event {
        Event::Call(view) => call(&mut Json(out), pids[view.process_index], &view),
    })?;
    out.write_all(b"\n]}\n")
}

/// What to type to get the trace of a recording.
pub fn export_command(recording: &Path, trace: &Path) -> String {
    let words =
        ["urscope", "export", &recording.to_string_lossy(), "--format", "chrome", "-o", &trace.to_string_lossy()];
    shlex::try_join(words).unwrap_or_default()
}
