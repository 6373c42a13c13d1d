//! `urscope_collect`: the process reads its own recording, so collecting costs the hot path nothing.

use crate::session::tracing::Tracing;
use crate::store::Recorder;
use crate::sys::{clock, own_work, shield::guarded};
use std::ffi::{CString, c_char};
use ur_abi::Work;
use ur_trace::format::{notes::Note, spans::Label};
use ur_trace::{Event, Filter, Recording, Timeline};

/// `urscope_event`.
#[repr(C)]
#[derive(Default)]
pub struct Item {
    size: u32,
    kind: u32,
    name: *const c_char,
    start_ns: u64,
    end_ns: u64,
    call: u64,
    correlation: u64,
    bytes: u64,
    tid: u32,
    result: u32,
    device: u32,
    queue: u32,
    weight: u64,
}

pub type Visit = unsafe extern "C-unwind" fn(*const Item, *mut ()) -> i32;

/// Its `urscope_kind`.
fn kind(work: Work) -> Option<u32> {
    Some(match work {
        Work::Kernel => 1,
        Work::Copy => 2,
        Work::Fill => 3,
        Work::Graph => 4,
        Work::Prefetch => 7,
        Work::Map => 8,
        Work::Unmap => 9,
        Work::Native => 10,
        Work::Other => return None,
    })
}

/// With its times still on the recording's clock.
fn item(event: &Event) -> Option<(Item, String)> {
    Some(match event {
        Event::Call(call) => {
            let (start_ns, end_ns, result) = (call.start, call.end?, call.result?);
            let (correlation, bytes) = (call.scope().correlation.unwrap_or(0), call.bytes(call.process));
            let item =
                Item { start_ns, end_ns, call: call.id, correlation, bytes, tid: call.tid, result, ..Item::default() };
            (item, call.name().into())
        }
        Event::Device(span) if span.suspect.is_none() => {
            let item = Item {
                kind: kind(span.span.work)?,
                start_ns: span.start,
                end_ns: span.end,
                call: span.call().unwrap_or(0),
                correlation: span.scope.correlation.unwrap_or(0),
                bytes: span.span.bytes,
                device: span.device().map_or(0, |device| device.object.number),
                queue: span.queue().map_or(0, |queue| queue.object.number),
                weight: span.weight().unwrap_or(0),
                ..Item::default()
            };
            (item, span.name().into())
        }
        Event::Range(range) => {
            let kind = if matches!(range.span.label, Label::Mark(_)) { 6 } else { 5 };
            range.span.end?;
            (
                Item { kind, start_ns: range.start, end_ns: range.end, tid: range.span.tid, ..Item::default() },
                range.name().into(),
            )
        }
        _ => return None,
    })
}

pub unsafe extern "C" fn collect(from_ns: u64, to_ns: u64, visit: Option<Visit>, data: *mut ()) -> i64 {
    let read = || {
        let (recorder, visit) = (Recorder::get()?, visit?);
        if let Some(devices) = Tracing::get().and_then(|tracing| tracing.devices) {
            devices.collect();
        }
        recorder.note(&Note::Clock(clock::pair()));
        let recording = Recording::of_process(&recorder.folder.path).ok()?;
        // The wall clock is steered, so it is lined up now and not at the start.
        let origin = ur_host::unix_ns() - recording.processes.first()?.clock.at_ns(ur_host::monotonic_ns());
        let to_ns = (to_ns != 0).then(|| to_ns.saturating_sub(origin));
        let (filter, mut count) = (Filter { from_ns: from_ns.saturating_sub(origin), to_ns, ..Filter::default() }, 0);
        _ = Timeline::new(&recording, &filter).skipping_ahead().for_each(|event| {
            let Some((item, name)) = item(&event).filter(|(item, _)| item.start_ns >= filter.from_ns) else {
                return Ok(());
            };
            let (name, size) = (CString::new(name).unwrap_or_default(), size_of::<Item>() as u32);
            let (start_ns, end_ns) = (item.start_ns + origin, item.end_ns + origin);
            count += 1;
            let item = Item { size, name: name.as_ptr(), start_ns, end_ns, ..item };
            // SAFETY: the program vouches for its function.
            if own_work::outside(|| unsafe { visit(&item, data) }) == 0 { Ok(()) } else { Err(()) }
        });
        Some(count)
    };
    guarded(read).flatten().unwrap_or(-1)
}
