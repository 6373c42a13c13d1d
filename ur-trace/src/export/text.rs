//! One line of text per event.

use crate::Event;
use crate::args::text::push_call;
use std::io::Write;

/// Three or four digits and a unit.
pub fn duration(ns: u64) -> String {
    let (scale, unit) = match ns {
        0..1_000 => return format!("{ns} ns"),
        1_000..999_950 => (1e3, "µs"),
        999_950..999_950_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = ns as f64 / scale;
    format!("{value:.*} {unit}", if value < 99.995 { 2 } else { 1 })
}

pub fn push(out: &mut Vec<u8>, event: Event) {
    // Writing to memory cannot fail.
    match event {
        Event::Call(call) => {
            let (seconds, ns, indent) = (call.start / 1_000_000_000, call.start % 1_000_000_000, 2 * call.depth);
            _ = write!(out, "{seconds:3}.{ns:09} [{}] #{:<5} {:indent$}", call.tid, call.id, "");
            push_call(out, &call);
            _ = writeln!(out, " <{}>", call.duration().map_or("in flight".into(), duration));
        }
    }
}
