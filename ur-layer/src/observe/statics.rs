//! Notes the USM that the program's static objects still hold when it exits. That is no leak.

use super::objects::ObjectTable;
use crate::capture::call::LiveCall;
use crate::store::Recorder;
use crate::sys::shield::{guarded, with_files};
use crate::sys::{own_work, per_process::PerProcess, reachable};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};
use ur_abi::Function;
use ur_trace::format::notes::Note;

#[derive(Default)]
pub struct LiveMemory {
    /// By its start: the size, and how many allocations there are. One thread may be given an address before another's
    /// free of it has returned.
    all: FxHashMap<u64, (u64, u32)>,
    /// By their starts, those that static objects led to, and whether by a short way. `None` until the exit.
    held: Option<FxHashMap<u64, bool>>,
}

pub static LIVE: PerProcess<Mutex<LiveMemory>> = PerProcess::new();
static OBJECTS: OnceLock<&'static PerProcess<ObjectTable>> = OnceLock::new();

/// `exit` ends its thread's own variables first, before a static object has let go of anything.
struct ExitWatch;

thread_local! {
    static EXIT_WATCH: ExitWatch = const { ExitWatch };
}

impl Drop for ExitWatch {
    fn drop(&mut self) {
        // SAFETY: plain calls.
        let is_first_thread = unsafe { libc::syscall(libc::SYS_gettid) == i64::from(libc::getpid()) };
        if is_first_thread && !own_work::is_on() && !own_work::is_allocating() {
            with_files(|| LIVE.existing()?.try_lock().ok().map(|mut live| live.look_once()));
        }
    }
}

impl LiveMemory {
    fn look_once(&mut self) {
        if self.held.is_some() || self.all.is_empty() {
            return;
        }
        let sizes = BTreeMap::from_iter(self.all.iter().map(|(&start, &(size, _))| (start, size.max(1))));
        let handles =
            OBJECTS.get().and_then(|objects| objects.existing()).map(ObjectTable::handles).unwrap_or_default();
        let start = |word: u64| {
            sizes.range(..=word).next_back().filter(|&(start, size)| word - start < *size).map(|(&start, _)| start)
        };
        self.held = Some(reachable::from_statics(sizes.len(), start, |word| handles.contains(&word)));
    }
}

/// For the very end of the process.
pub fn note_held(recorder: &Recorder) -> Option<()> {
    let mut live = LIVE.existing()?.try_lock().ok()?;
    live.look_once();
    let left = live.held.iter().flatten().filter(|(start, _)| live.all.contains_key(start));
    for allocations in Vec::from_iter(left.map(|(&start, &is_sure)| (start, is_sure))).chunks(1024) {
        recorder.note(&Note::HeldByStatics { allocations: allocations.to_vec() });
    }
    Some(())
}

/// For the functions that allocate or free USM. The numbers are words of the head.
#[derive(Clone)]
pub enum StaticsObserver {
    Allocates { result: usize, size: Option<usize> },
    Frees(usize),
}

impl StaticsObserver {
    pub fn of(function: &Function, objects: &'static PerProcess<ObjectTable>) -> Option<Self> {
        OBJECTS.get_or_init(|| objects);
        let effects = &function.effects;
        if function.frees() {
            return Some(Self::Frees(effects.frees.as_ref()?.offset));
        }
        let result = effects.allocates.as_ref().filter(|_| function.allocates().is_some_and(|space| space.is_usm()))?;
        let size = effects.size.as_ref().filter(|_| effects.rows.is_none()).map(|size| size.offset);
        Some(Self::Allocates { result: result.offset, size })
    }

    pub fn succeeded(&self, call: &LiveCall) {
        guarded(|| match *self {
            Self::Allocates { result, size } => {
                _ = EXIT_WATCH.try_with(|_| ());
                // SAFETY: the adapter has just written the address there.
                let start =
                    (call.head[result] != 0).then(|| unsafe { ur_host::foreign::load::<u64>(call.head[result]) })?;
                let mut live = LIVE.get().lock().unwrap();
                let (bytes, count) = live.all.entry(start).or_default();
                (*bytes, *count) = (size.map_or(0, |size| call.head[size]), count.saturating_add(1));
                Some(())
            }
            Self::Frees(address) => {
                let (start, mut live) = (call.head[address], LIVE.get().lock().unwrap());
                let (_, count) = live.all.get_mut(&start)?;
                *count -= 1;
                (*count == 0).then(|| _ = live.all.remove(&start))
            }
        });
    }
}
