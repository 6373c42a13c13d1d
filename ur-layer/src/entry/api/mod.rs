//! The functions behind `include/urscope.h`.

mod collect;

use crate::observe::blocks;
use crate::observe::ranges::{self, Nest, c_name};
use crate::session::{lifecycle, state::STATE};
use crate::store::Recorder;
use crate::sys::{pause, shield::guarded};
use std::{ffi::c_char, sync::Mutex};
use ur_trace::format::notes::Note;
use ur_trace::format::ranges::{Annotator, Kind};
use ur_trace::format::spans::Span;

/// `urscope_api`. A later version only adds to its end.
#[repr(C)]
struct Api {
    version: u32,
    set_paused: extern "C" fn(i32) -> i32,
    range_push: unsafe extern "C" fn(*const c_char),
    range_pop: extern "C" fn(),
    mark: unsafe extern "C" fn(*const c_char),
    correlation_push: extern "C" fn(u64),
    correlation_pop: extern "C" fn(),
    collect: unsafe extern "C" fn(u64, u64, Option<collect::Visit>, *mut ()) -> i64,
    block_alloc: unsafe extern "C" fn(*const (), usize, *const c_char),
    block_free: extern "C" fn(*const ()),
}

static API: Api = Api {
    version: 2,
    set_paused,
    range_push,
    range_pop,
    mark,
    correlation_push,
    correlation_pop,
    collect: collect::collect,
    block_alloc,
    block_free,
};

/// Null while the layer is off, and for a program that needs a later version.
#[unsafe(no_mangle)]
extern "C" fn urscope_get_api(version: u32) -> Option<&'static Api> {
    // `urscope.h` asks at each range.
    let is_on = STATE.config.get().is_some() || guarded(lifecycle::config)?.is_some();
    (is_on && version <= API.version).then_some(&API)
}

const RANGES: Nest = Nest::of(Annotator::Urscope, Kind::Range);
const CORRELATIONS: Nest = Nest::of(Annotator::Urscope, Kind::Correlation);

extern "C" fn set_paused(paused: i32) -> i32 {
    static TURN: Mutex<()> = Mutex::new(());
    let (paused, recorder) = (paused != 0, guarded(Recorder::get).flatten());
    let _turn = TURN.lock();
    let before = pause::is_on();
    // The pause that is noted holds every call that was missed.
    let ns = ur_host::monotonic_ns();
    pause::set(paused);
    if let Some(recorder) = recorder.filter(|_| before != paused) {
        recorder.note(&Note::Pause { ns: if paused { ns } else { ur_host::monotonic_ns() }, paused });
    }
    before.into()
}

unsafe extern "C" fn range_push(name: *const c_char) {
    // SAFETY: the program passes a C string or null.
    ranges::push(RANGES, unsafe { c_name(name) });
}

extern "C" fn range_pop() {
    ranges::pop(RANGES);
}

unsafe extern "C" fn mark(name: *const c_char) {
    // SAFETY: the program passes a C string or null.
    ranges::mark(Annotator::Urscope, unsafe { c_name(name) });
}

extern "C" fn correlation_push(id: u64) {
    ranges::push(CORRELATIONS, &id.to_le_bytes());
}

extern "C" fn correlation_pop() {
    ranges::pop(CORRELATIONS);
}

unsafe extern "C" fn block_alloc(pointer: *const (), size: usize, name: *const c_char) {
    // SAFETY: the program passes a C string or null.
    blocks::declare(Span::Block, pointer, Some(size as u64), unsafe { c_name(name) });
}

extern "C" fn block_free(pointer: *const ()) {
    blocks::declare(Span::Block, pointer, None, &[]);
}
