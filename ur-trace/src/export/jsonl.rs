//! One line of JSON per event.

use crate::Event;
use crate::args::json::Json;
use crate::names::KernelName;

/// The short name under `key`, and the full name too if it differs.
pub(super) fn push_kernel(json: &mut Json, key: &str, name: Option<&KernelName>) {
    let Some(name) = name else { return };
    json.key(key).value(&name.short);
    if name.full != name.short {
        json.key("full_name").value(&name.full);
    }
}

pub fn push(out: &mut Vec<u8>, event: Event) {
    let json = &mut Json(out);
    match event {
        Event::Call(call) => {
            json.begin().key("kind").word("call").key("id").number(call.id);
            json.key("pid").number(call.process.start.pid).key("tid").number(call.tid);
            json.key("name").word(call.name()).key("start_ns").number(call.start).key("end_ns").value(&call.end);
            json.key("result").value(&call.result_name());
            if call.depth > 0 {
                json.key("depth").number(call.depth);
            }
            push_kernel(json, "kernel", call.kernel());
            json.key("args").begin().args(&call.args()).end();
        }
    }
    json.end().0.push(b'\n');
}
