//! One line of JSON per event.

use super::details;
use crate::Event;
use crate::args::json::Json;
use crate::recording::Process;

fn begin<'a, 'b>(json: &'a mut Json<'b>, kind: &str, process: &Process) -> &'a mut Json<'b> {
    json.begin().key("kind").word(kind).key("pid").number(process.start.pid);
    process.start.rank.inspect(|&rank| _ = json.key("rank").number(rank));
    json
}

pub fn push(out: &mut Vec<u8>, event: Event) {
    let json = &mut Json(out);
    match event {
        Event::Call(call) => {
            begin(json, "call", call.process).key("tid").number(call.tid).key("id").number(call.id);
            json.key("name").word(call.name()).key("start_ns").number(call.start).key("end_ns").value(&call.end);
            json.key("result").value(&call.result_name());
            if call.depth > 0 {
                json.key("depth").number(call.depth);
            }
            details::call(json, &call);
            if call.origin != 0 {
                details::source(json, call.source());
                call.process.stack_json(call.origin).inspect(|frames| _ = json.key("stack").raw(frames));
            }
            if !call.declaration().opaque {
                json.key("args").begin().args(&call.args()).end();
            }
        }
        Event::Device(span) => {
            begin(json, "device", span.process).key("name").value(&span.name());
            details::device(json.key("start_ns").number(span.start).key("end_ns").number(span.end), &span);
            details::source(json, span.source());
        }
        Event::Driver(call) => {
            begin(json, "driver", call.process).key("tid").number(call.span.tid).key("name").value(call.name());
            json.key("start_ns").number(call.start).key("end_ns").number(call.end).key("call").value(&call.call());
            details::driver_args(json.key("result").number(call.span.result).key("args").begin(), &call);
            json.end();
        }
        Event::Sycl(sycl) => {
            begin(json, sycl.kind(), sycl.process).key("tid").number(sycl.span.tid).key("name").value(&sycl.name());
            details::sycl(json.key("start_ns").number(sycl.start).key("end_ns").number(sycl.end), &sycl);
        }
        Event::OpenWait(wait) => {
            begin(json, "wait", wait.process).key("tid").number(wait.span.tid).key("name").word("wait");
            details::open_wait(json.key("start_ns").number(wait.start).key("end_ns").value(&None::<u64>), &wait);
        }
        Event::Edge(edge) => {
            begin(json, "edge", edge.process)
                .key("name")
                .word("edge")
                .key("start_ns")
                .number(edge.start)
                .key("end_ns")
                .number(edge.end);
            json.key("from").number(edge.span.from.node).key("to").number(edge.span.to.node);
        }
        Event::Range(range) => {
            begin(json, range.kind(), range.process).key("tid").number(range.span.tid).key("name").value(range.name());
            json.key("start_ns").number(range.start).key("end_ns").value(&range.ended());
            json.key("origin").word(range.span.annotator.name());
        }
        Event::Memory(_) | Event::Block(_) | Event::Touch(_) | Event::Named(_) => return,
    }
    json.end().0.push(b'\n');
}
