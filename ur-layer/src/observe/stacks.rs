//! `--stacks`: the return addresses that led to a call. The reader gives them their names.

use crate::capture::{call::LiveCall, call::Observer, own_time};
use crate::store::Recorder;
use crate::sys::unwind::{Frame, Rule, Stop};
use crate::sys::{modules, per_process::PerProcess, shield::guarded};
use rustc_hash::FxHashMap;
use std::{path::PathBuf, sync::RwLock};
use ur_abi::{Function, Work};
use ur_host::foreign::Address;
use ur_trace::format::notes::{Library, Note, Stack};

const MAX_FRAMES: usize = 64;

/// Whether a call gets its stack even if it succeeds: it launches, allocates, frees or makes something.
pub fn are_taken_at(function: &Function) -> bool {
    let makes = function.creates() && function.work().is_none();
    makes
        || function.work().is_some_and(|work| work != Work::Other)
        || function.allocates().is_some()
        || function.frees()
}

#[derive(Default)]
pub struct StackTable {
    /// By the source's id and then the return addresses.
    stacks: FxHashMap<Box<[usize]>, u32>,
    libraries: FxHashMap<PathBuf, u32>,
    /// By return address.
    rules: FxHashMap<usize, Rule>,
}

/// The id of this thread's stack, which stands for `source` too.
#[inline(never)]
pub fn take(table: &RwLock<StackTable>, source: u32) -> u32 {
    let Some(recorder) = Recorder::get() else { return 0 };
    let source = Some(super::python::source()).filter(|&it| it != 0).unwrap_or(source);
    let (mut key, here, known) = ([source as usize; 1 + MAX_FRAMES], Frame::here(), table.read().unwrap());
    let retraced = here.retrace(&mut key[1..], |address| known.rules.get(&address).copied());
    // The rules that were kept are trusted only if they lead to a stack that has been seen.
    if let Some(&id) = retraced.as_ref().ok().and_then(|&depth| known.stacks.get(&key[..=depth])) {
        return id;
    }
    drop(known);
    let explored = match retraced {
        Err(Stop::Complex) => retraced,
        _ => here.explore(&mut key[1..], |address, rule| _ = table.write().unwrap().rules.insert(address, rule)),
    };
    // SAFETY: there is room for that many.
    let in_full = |_| unsafe { libc::backtrace(key[1..].as_mut_ptr().cast(), MAX_FRAMES as i32) }.max(0) as usize;
    let depth = explored.unwrap_or_else(in_full);
    let known = table.read().unwrap().stacks.get(&key[..=depth]).copied();
    known.unwrap_or_else(|| note(table, recorder, &key[..=depth]))
}

fn note(table: &RwLock<StackTable>, recorder: &Recorder, key: &[usize]) -> u32 {
    // Without our lock, since these take the dynamic linker's.
    let addresses = key[1..].iter().map(|&address| address as Address);
    let frames: Vec<_> = addresses.filter(|&it| !modules::is_ours(it)).filter_map(modules::place_in_file).collect();
    let mut known = table.write().unwrap();
    let mut library = |path| {
        let id = known.libraries.len() as u32;
        *known.libraries.entry(path).or_insert_with_key(|path| {
            recorder.note(&Note::Library { id, library: Library::at(path) });
            id
        })
    };
    let frames = frames.into_iter().map(|(path, address)| (library(path), address)).collect();
    let id = recorder.next_source_id();
    recorder.note(&Note::Stack { id, stack: Stack { source: key[0] as u32, frames } });
    known.stacks.insert(key.into(), id);
    id
}

pub struct StackObserver(pub &'static PerProcess<RwLock<StackTable>>);

impl Observer for StackObserver {
    #[inline]
    fn before(&self, call: &mut LiveCall) {
        call.origin.source =
            own_time::between_calls(|| guarded(|| take(self.0.get(), call.origin.source))).unwrap_or(0);
    }
}
