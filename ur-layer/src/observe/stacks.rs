//! `--stacks`: the return addresses that led to a call. The reader gives them their names.

use crate::capture::{call::LiveCall, call::Observer, own_time};
use crate::store::Recorder;
use crate::sys::unwind::{Rule, StackFrame, Stop};
use crate::sys::{fork, modules, per_process::PerProcess, shield::guarded, trails::Trails};
use rustc_hash::FxHashMap;
use std::{ops::Range, path::PathBuf, sync::RwLock};
use ur_abi::{Function, Work};
use ur_host::foreign::{Address, find_in_modules};
use ur_trace::format::notes::{Library, Note, Stack};
use ur_trace::format::spans::Origin;

const MAX_FRAMES: usize = 64;
/// Of Python's frames.
const MAX_SCRIPT: usize = 32;
/// A key starts with the id of the source, the position of the function, and how many of Python's frames follow.
const HEAD: usize = 3;

/// Whether a call gets its stack even if it succeeds: it launches, waits, builds, allocates, frees or makes something.
pub fn are_taken_at(function: &Function) -> bool {
    let makes = function.creates() && function.work().is_none();
    makes
        || function.work().is_some_and(|work| work != Work::Other)
        || function.allocates().is_some()
        || function.frees()
        || function.builds()
        || function.effects.waits.is_some()
}

/// A library that has been noted.
#[derive(Clone, Copy)]
struct Loaded {
    id: u32,
    /// What the dynamic linker has added to the addresses in its file.
    bias: u64,
}

#[derive(Default)]
pub struct StackTable {
    /// By key: its head, the ids of the sources of Python's frames, and the return addresses.
    stacks: FxHashMap<Box<[usize]>, u32>,
    libraries: FxHashMap<PathBuf, u32>,
    /// By return address.
    rules: FxHashMap<usize, Rule>,
    /// The segments that return addresses were in. Each has its library, unless it is ours.
    segments: Vec<(Range<usize>, Option<Loaded>)>,
    /// How many libraries had been unloaded when those two were last emptied.
    unloads: u64,
}

/// Other code may now be where an unloaded library was.
fn forget_unloaded(table: &RwLock<StackTable>) {
    let (unloads, mut known) = (modules::unloads(), table.write().unwrap());
    if std::mem::replace(&mut known.unloads, unloads) != unloads {
        known.rules.clear();
        known.segments.clear();
    }
}

fn rule_at(table: &RwLock<StackTable>, address: usize) -> Rule {
    let known = table.read().unwrap().rules.get(&address).copied();
    known.unwrap_or_else(|| {
        let rule = Rule::at(address);
        table.write().unwrap().rules.insert(address, rule);
        rule
    })
}

/// Returns where its return addresses start.
#[inline(always)]
fn begin_key(key: &mut [usize], function: Option<u16>, source: u32) -> usize {
    let (script_source, script_len) = super::python::stack(&mut key[HEAD..][..MAX_SCRIPT]).unwrap_or((source, 0));
    key[..HEAD].copy_from_slice(&[script_source as usize, function.map_or(usize::MAX, usize::from), script_len]);
    HEAD + script_len
}

/// The id of this thread's stack, which stands for `source` too. `function` is a position in the schema.
#[inline(never)]
pub fn take(table: &RwLock<StackTable>, function: Option<u16>, source: u32) -> u32 {
    walk(table, &StackFrame::here(), function, source)
}

/// The frame is lent, so that the function that took it cannot end first.
fn walk(table: &RwLock<StackTable>, here: &StackFrame, function: Option<u16>, source: u32) -> u32 {
    let Some(recorder) = Recorder::get() else { return 0 };
    let mut key = [0; HEAD + MAX_SCRIPT + MAX_FRAMES];
    let (start, known) = (begin_key(&mut key, function, source), table.read().unwrap());
    let retraced = here.retrace(&mut key[start..][..MAX_FRAMES], |address| known.rules.get(&address).copied());
    // The rules that were kept are trusted only if they lead to a stack that has been seen.
    if let Some(&id) = retraced.as_ref().ok().and_then(|&depth| known.stacks.get(&key[..start + depth])) {
        return id;
    }
    drop(known);
    forget_unloaded(table);
    let addresses = &mut key[start..][..MAX_FRAMES];
    let explored = match retraced {
        Err(Stop::Complex) => retraced,
        _ => here.explore(addresses, |address| rule_at(table, address)),
    };
    // SAFETY: there is room for that many.
    let in_full = |_| unsafe { libc::backtrace(addresses.as_mut_ptr().cast(), MAX_FRAMES as i32) }.max(0) as usize;
    let depth = explored.unwrap_or_else(in_full);
    id_of(table, recorder, &key[..start + depth])
}

/// The same for a frame of this thread that a signal or a hook has stopped.
pub fn take_from(table: &RwLock<StackTable>, frame: StackFrame) -> u32 {
    let Some(recorder) = Recorder::existing() else { return 0 };
    let mut key = [0; HEAD + MAX_SCRIPT + MAX_FRAMES];
    let start = begin_key(&mut key, None, 0);
    forget_unloaded(table);
    let depth = frame.salvage(&mut key[start..][..MAX_FRAMES], |address| Some(rule_at(table, address)));
    id_of(table, recorder, &key[..start + depth])
}

fn library_at(table: &RwLock<StackTable>, recorder: &Recorder, address: usize) -> Option<Loaded> {
    if let Some((_, library)) = table.read().unwrap().segments.iter().find(|(range, _)| range.contains(&address)) {
        return *library;
    }
    // Without our lock, since these take the dynamic linker's.
    let segment = find_in_modules(|_, mut segments| Iterator::find(&mut segments, |range| range.contains(&address)))?;
    let code = Some(address as Address).filter(|&code| !modules::is_ours(code));
    let found = code.and_then(|code| modules::file_at(code).zip(modules::bias(code)));
    let mut known = table.write().unwrap();
    let library = found.map(|(path, bias)| {
        let id = known.libraries.len() as u32;
        let id = known.libraries.entry(path).or_insert_with_key(|path| {
            recorder.note(&Note::Library { id, library: Library::at(path) });
            id
        });
        Loaded { id: *id, bias }
    });
    known.segments.push((segment, library));
    library
}

/// A stack that is new gets a note.
fn id_of(table: &RwLock<StackTable>, recorder: &Recorder, key: &[usize]) -> u32 {
    if let Some(&id) = table.read().unwrap().stacks.get(key) {
        return id;
    }
    let (script, addresses) = key[HEAD..].split_at(key[2]);
    let place = |&address| library_at(table, recorder, address).map(|Loaded { id, bias }| (id, address as u64 - bias));
    let frames = addresses.iter().filter_map(place).collect();
    let mut known = table.write().unwrap();
    let id = recorder.next_source_id();
    let script = script.iter().map(|&source| source as u32).collect();
    let stack = Stack { source: key[0] as u32, frames, function: key[1].try_into().ok(), script };
    recorder.note(&Note::Stack { id, stack });
    known.stacks.insert(key.into(), id);
    id
}

pub struct StackObserver {
    pub table: &'static PerProcess<RwLock<StackTable>>,
    pub trails: &'static PerProcess<Trails>,
}

/// Calls with the same return addresses have the same stack only if this is the same too.
fn kind(origin: &Origin) -> u64 {
    u64::from(origin.function) << 32 | u64::from(origin.source)
}

impl StackObserver {
    /// For a stack that has no trail.
    #[cold]
    #[inline(never)]
    fn walk(&self, here: &StackFrame, origin: &Origin) -> u32 {
        let walk_and_keep = || {
            let id = walk(self.table.get(), here, Some(origin.function), origin.source);
            // A script's lines are not on the native stack.
            if id != 0 && !super::python::is_present() && !self.trails.get().is_full() {
                let known = self.table.get().read().unwrap();
                let clues = here.clues(&mut [0; MAX_FRAMES], |address| known.rules.get(&address).copied());
                clues.into_iter().for_each(|clues| self.trails.get().keep(here, kind(origin), clues, id));
            }
            id
        };
        own_time::between_calls(|| guarded(walk_and_keep)).unwrap_or(0)
    }
}

impl Observer for StackObserver {
    /// Timing a stack that has a trail would take longer than finding it.
    #[inline(always)]
    fn before(&self, call: &mut LiveCall) {
        fork::notice();
        let here = StackFrame::here();
        let known = self.trails.existing().and_then(|trails| trails.find(&here, kind(&call.origin)));
        call.origin.source = known.unwrap_or_else(|| self.walk(&here, &call.origin));
    }
}
