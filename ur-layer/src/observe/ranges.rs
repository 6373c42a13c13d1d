//! The ranges, labels and correlation ids that each thread is in, by whichever interface the program gives them. After a
//! thread's first, none takes a lock or allocates.

use crate::store::{Begun, RangeStream, Recorder};
use crate::sys::{own_work, pause, shield::guarded};
use std::sync::atomic::{AtomicU64, Ordering::AcqRel, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::{cell::RefCell, ffi::c_char};
use ur_trace::format::ranges::{Annotator, Kind, MAX_NAME, Tag};

/// Those that are deeper than this are not recorded.
const MAX_DEPTH: usize = 256;
/// In bytes: of one name, and of those of a thread's open ranges.
const NAME_BYTES: usize = 4 * MAX_NAME;
const NAMES_BYTES: usize = 32 << 10;

/// Ranges nest only with those that have the same tag and the same domain.
#[derive(Clone, Copy, PartialEq)]
pub struct Nest {
    pub tag: Tag,
    pub domain: usize,
}

impl Nest {
    pub const fn of(annotator: Annotator, kind: Kind) -> Self {
        Self { tag: annotator.tag(kind), domain: 0 }
    }
}

struct Open {
    nest: Nest,
    /// `None` if it was not recorded.
    begun: Option<Begun>,
    /// Where its name is among [`ThreadRanges::names`].
    name: std::ops::Range<usize>,
}

struct ThreadRanges {
    stream: RangeStream,
    /// Neither grows past the room that it was made with.
    open: Vec<Open>,
    names: Vec<u8>,
    /// How many more are open.
    too_deep: usize,
}

thread_local! {
    static RANGES: RefCell<Option<Box<ThreadRanges>>> = const { RefCell::new(None) };
}

#[cold]
fn new_thread() -> Option<Box<ThreadRanges>> {
    guarded(|| {
        let (open, names) = (Vec::with_capacity(MAX_DEPTH), Vec::with_capacity(NAMES_BYTES));
        Box::new(ThreadRanges { stream: RangeStream::new(), open, names, too_deep: 0 })
    })
}

/// A signal handler that has interrupted our own work cannot record a range.
#[inline(always)]
fn with_thread<T>(change: impl FnOnce(&mut ThreadRanges, &Recorder) -> Option<T>) -> Option<T> {
    if own_work::is_on() {
        Recorder::count_lost_span();
        return None;
    }
    let _working = own_work::begin();
    let recorder = Recorder::quickly()?;
    let with = |ranges: &RefCell<Option<Box<ThreadRanges>>>| {
        let mut ranges = ranges.try_borrow_mut().ok()?;
        if ranges.is_none() {
            *ranges = new_thread();
        }
        change(ranges.as_mut()?, recorder)
    };
    RANGES.try_with(with).ok()?
}

/// As much of a name as is kept.
///
/// # Safety
/// It is a C string or null, and outlives the result.
#[inline(always)]
pub unsafe fn c_name<'a>(name: *const c_char) -> &'a [u8] {
    // SAFETY: as for the caller.
    if name.is_null() {
        &[]
    } else {
        unsafe { std::slice::from_raw_parts(name.cast(), libc::strnlen(name, NAME_BYTES)) }
    }
}

pub fn push(nest: Nest, name: &[u8]) {
    with_thread(|thread, recorder| {
        if thread.open.len() == MAX_DEPTH {
            thread.too_deep += 1;
            return None;
        }
        let begun = if pause::is_on() { None } else { thread.stream.begin(recorder, nest.tag, name) };
        let first = thread.open.last().map_or(0, |outer| outer.name.end);
        thread.names.truncate(first);
        thread.names.extend_from_slice(&name[..name.len().min(NAMES_BYTES - first)]);
        thread.open.push(Open { nest, begun, name: first..thread.names.len() });
        Some(())
    });
}

/// What began before a pause is still recorded when it ends.
pub fn pop(nest: Nest) {
    with_thread(|thread, recorder| {
        if thread.too_deep > 0 {
            thread.too_deep -= 1;
            return None;
        }
        let at = thread.open.iter().rposition(|open| open.nest == nest)?;
        let later = thread.open[at + 1..].iter().filter(|open| open.begun.is_some()).count();
        let open = if at + 1 == thread.open.len() { thread.open.pop()? } else { thread.open.remove(at) };
        thread.stream.end(recorder, open.begun?, later, nest.tag, &thread.names[open.name])
    });
}

fn begin(tag: Tag, name: &[u8]) -> Option<u64> {
    with_thread(|thread, recorder| Some((!pause::is_on()).then(|| thread.stream.begin(recorder, tag, name))??.ticks))
}

pub fn mark(annotator: Annotator, name: &[u8]) {
    begin(annotator.tag(Kind::Mark), name);
}

/// Begins a range that any thread may [`stop`] with the result, which is 0 if it is not recorded.
pub fn start(annotator: Annotator, name: &[u8]) -> u64 {
    begin(annotator.tag(Kind::Detached), name).unwrap_or(0)
}

pub fn stop(started: u64) {
    if started != 0 {
        with_thread(|thread, recorder| thread.stream.stop(recorder, started));
    }
}

/// For interfaces in which the program chooses a range's id: a hash of that, or 0, and what [`start`] gave.
static STARTED: [[AtomicU64; 2]; 1 << 13] = [const { [const { AtomicU64::new(0) }; 2] }; 1 << 13];

/// The key of an id, and the places where it may be.
fn places(annotator: Annotator, id: &[u64]) -> (u64, impl Iterator<Item = &'static [AtomicU64; 2]>) {
    const TRIES: usize = 32;
    let key = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, (annotator as u8, id)).max(1);
    (
        key,
        (0..TRIES).map(move |step| &STARTED[((key >> 32) as usize ^ key as usize).wrapping_add(step) % STARTED.len()]),
    )
}

/// [`start`], for a range that [`stop_by_id`] ends.
pub fn start_with_id(annotator: Annotator, id: &[u64], name: &[u8]) {
    let (key, mut places) = places(annotator, id);
    match places.find(|[taken, _]| taken.compare_exchange(0, key, AcqRel, Relaxed).is_ok()) {
        Some([_, started]) => started.store(start(annotator, name), Release),
        None => Recorder::count_lost_span(),
    }
}

pub fn stop_by_id(annotator: Annotator, id: &[u64]) {
    let (key, mut places) = places(annotator, id);
    if let Some([taken, started]) = places.find(|[taken, _]| taken.load(Acquire) == key) {
        stop(started.load(Acquire));
        taken.store(0, Release);
    }
}

/// Of the ranges and labels that this thread is in.
pub fn names() -> Vec<String> {
    let of = |thread: &ThreadRanges| {
        let is_named = |open: &&Open| {
            open.begun.is_some() && open.nest.tag.parts().is_some_and(|(_, kind)| kind != Kind::Correlation)
        };
        thread
            .open
            .iter()
            .filter(is_named)
            .map(|open| String::from_utf8_lossy(&thread.names[open.name.clone()]).into())
            .collect()
    };
    RANGES.try_with(|ranges| ranges.try_borrow().ok()?.as_deref().map(of)).ok().flatten().unwrap_or_default()
}
