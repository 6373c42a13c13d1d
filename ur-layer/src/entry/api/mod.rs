//! The functions behind `include/urscope.h`.

mod collect;

use crate::observe::ranges::{OPEN, Open};
use crate::session::lifecycle;
use crate::store::Recorder;
use crate::sys::{clock, own_work, pause, shield::guarded};
use std::{ffi::c_char, sync::Mutex};
use ur_host::foreign::c_text;
use ur_trace::format::notes::Note;
use ur_trace::format::spans::{Block, Label, Range, SLACK_NS, Span};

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
    guarded(lifecycle::config)?.filter(|_| version <= API.version).map(|_| &API)
}

/// In characters. A longer name is cut.
const MAX_NAME: usize = 1024;
/// Ranges that are deeper than this are not recorded.
const MAX_DEPTH: usize = 256;

fn with_open(stack: usize, change: impl FnOnce(&mut Open)) {
    labelling(|| OPEN.try_with(|open| change(&mut open.borrow_mut()[stack])));
}

/// A signal handler that has interrupted our own work cannot write a span.
fn labelling<T>(work: impl FnOnce() -> T) {
    if own_work::is_on() {
        return Recorder::count_lost_span();
    }
    guarded(work);
}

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

fn begin(label: impl FnOnce() -> Label) -> Option<Range> {
    Recorder::get().filter(|_| !pause::is_on())?;
    let (label, tid, not_before_ns) = (label(), ur_host::tid(), ur_host::monotonic_ns() - SLACK_NS);
    let start = clock::now();
    let range = Range { end: matches!(label, Label::Mark(_)).then_some(start), label, tid, not_before_ns, start };
    Recorder::span(&Span::Range(range.clone()));
    Some(range)
}

fn push(stack: usize, label: impl FnOnce() -> Label) {
    with_open(stack, |open| {
        open.depth += 1;
        let depth = open.depth;
        if depth <= MAX_DEPTH
            && let Some(range) = begin(label)
        {
            open.recorded.push((depth, range));
        }
    });
}

fn pop(stack: usize) {
    with_open(stack, |open| {
        let depth = open.depth;
        open.depth = depth.saturating_sub(1);
        if let Some((_, range)) = open.recorded.pop_if(|(pushed_at, _)| *pushed_at == depth) {
            Recorder::span(&Span::Range(Range { end: Some(clock::now()), ..range }));
        }
    });
}

unsafe fn text(name: *const c_char) -> String {
    // SAFETY: the program passes a C string or null.
    unsafe { c_text(name) }.chars().take(MAX_NAME).collect()
}

unsafe extern "C" fn range_push(name: *const c_char) {
    // SAFETY: as for `text`.
    push(0, || Label::Range(unsafe { text(name) }));
}

extern "C" fn range_pop() {
    pop(0);
}

unsafe extern "C" fn mark(name: *const c_char) {
    // SAFETY: as for `text`.
    labelling(|| begin(|| Label::Mark(unsafe { text(name) })));
}

extern "C" fn correlation_push(id: u64) {
    push(1, || Label::Correlation(id));
}

extern "C" fn correlation_pop() {
    pop(1);
}

fn declare(pointer: *const (), size: Option<u64>, name: impl FnOnce() -> String) {
    labelling(|| {
        Recorder::get().filter(|_| !pause::is_on())?;
        let (address, name, not_before_ns) = (pointer.addr() as u64, name(), ur_host::monotonic_ns() - SLACK_NS);
        Recorder::span(&Span::Block(Block { address, size, name, not_before_ns, ticks: clock::now() }));
        Some(())
    });
}

unsafe extern "C" fn block_alloc(pointer: *const (), size: usize, name: *const c_char) {
    // SAFETY: the program passes a C string or null.
    declare(pointer, Some(size as u64), || unsafe { text(name) });
}

extern "C" fn block_free(pointer: *const ()) {
    declare(pointer, None, String::new);
}
