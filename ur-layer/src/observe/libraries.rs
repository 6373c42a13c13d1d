//! The libraries that can write device memory with no call to UR.
//!
//! With `--tables`, the calls into oneMKL and MPI are tapped, and each device allocation that they are given is noted as
//! lent. Any other such library is noted as a bypass, which may write anything.

use super::watch::{self, MpiUse};
use crate::capture::call::LiveCall;
use crate::store::Recorder;
use crate::sys::readable::{read_bytes, read_word};
use crate::sys::taps::{Listener, tap};
use crate::sys::{clock, own_work, per_process::PerProcess, shield::guarded};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{collections::BTreeMap, ops::Range, path::Path, path::PathBuf, sync::Mutex};
use ur_abi::{Function, Space};
use ur_host::foreign::{Importer, find_in_modules, is_named, loads};
use ur_trace::format::{notes::Note, spans::Origin};

/// How their names start. On a CPU device, oneMKL and oneDNN compute on the host.
const UNTAPPED: [&str; 8] =
    ["libonemath", "libonemkl", "libdnnl", "libonedal", "libccl", "libishmem", "libnccl", "libcudart"];
/// With how the symbols of their functions start.
const TAPPED: [(&str, &[&str]); 2] =
    [("libmkl_sycl", &["_ZN6oneapi3mkl", "_ZNK6oneapi3mkl"]), ("libmpi", &["MPI_", "PMPI_", "MPIX_", "mpi_", "pmpi_"])];
/// No function of oneMKL has more on the stack.
const STACK_WORDS: usize = 24;
const MOST_FRAMES: usize = 64;

struct Kept {
    end: u64,
    made_by: Origin,
    /// When the layer learnt of it, in ticks.
    since: u64,
}

#[derive(Default)]
struct Known {
    /// By its start, each device allocation that has not been lent.
    kept: BTreeMap<u64, Kept>,
    /// The first addresses of the program and the libraries whose calls have been looked at.
    importers: FxHashSet<usize>,
    /// The segments of the tapped libraries.
    segments: Vec<Range<usize>>,
    /// By library in [`TAPPED`]: whether anything calls it through a tap.
    has_callers: [bool; 2],
}

#[derive(Default)]
pub struct Libraries {
    known: Mutex<Known>,
    /// How many libraries had been loaded when they were last looked at.
    loads: AtomicU64,
    has_bypass: AtomicBool,
}

/// The taps reach it with no observer.
pub static LIBRARIES: PerProcess<Libraries> = PerProcess::new();
static ARE_TAPPED: AtomicBool = AtomicBool::new(false);

fn note_lent(allocations: impl IntoIterator<Item = Origin>) {
    for allocation in allocations {
        Recorder::get().inspect(|recorder| recorder.note(&Note::Lent { allocation }));
    }
}

/// With no words, it lends all.
fn lend(words: Option<&[u64]>) {
    let take = || {
        let kept = &mut LIBRARIES.get().known.lock().unwrap().kept;
        let Some(words) = words else { return Vec::from_iter(std::mem::take(kept).into_values()) };
        let holding = |word: &u64| {
            let (&start, _) = kept.range(..=word).next_back().filter(|(_, kept)| *word < kept.end)?;
            kept.remove(&start)
        };
        words.iter().filter_map(holding).collect()
    };
    if !own_work::is_on() {
        guarded(|| note_lent(take().into_iter().map(|kept| kept.made_by)));
    }
}

/// Each buffer that MPI writes is among a function's first six arguments.
fn lend_registers(registers: &[u64; 6], stack: u64) {
    lend(Some(registers));
    watch::given_to_mpi(registers, stack, None);
}

fn lend_message<const WRITES: bool, const COUNT: usize>(registers: &[u64; 6], stack: u64) {
    lend(Some(registers));
    watch::given_to_mpi(registers, stack, Some(MpiUse { writes: WRITES, count: COUNT }));
}

fn lend_arguments(registers: &[u64; 6], stack: u64) {
    let mut words = [0; 6 + STACK_WORDS];
    words[..6].copy_from_slice(registers);
    let is_read = guarded(|| read_bytes(stack, bytemuck::cast_slice_mut(&mut words[6..]))) == Some(true);
    lend(is_read.then_some(&words));
}

/// oneMKL's batches take arrays of pointers, which may be on a device.
fn lend_everything(_registers: &[u64; 6], _stack: u64) {
    lend(None);
}

/// The position in [`TAPPED`] of the library that has a function, and the function's listener.
fn listener(symbol: &str) -> Option<(usize, Listener)> {
    let library = TAPPED.iter().position(|(_, starts)| starts.iter().any(|start| symbol.starts_with(start)))?;
    let listener: Listener = match library {
        // MPI may know its own callbacks, such as `MPI_COMM_DUP_FN`, by their addresses.
        _ if symbol.to_ascii_lowercase().contains("_fn") => return None,
        0 if symbol.contains("_batch") => lend_everything,
        0 => lend_arguments,
        _ => match symbol {
            "MPI_Send" | "MPI_Isend" | "MPI_Ssend" | "MPI_Issend" | "MPI_Bsend" | "MPI_Sendrecv" => {
                lend_message::<false, 1>
            }
            "MPI_Recv" => lend_message::<true, 1>,
            "MPI_Reduce" | "MPI_Allreduce" => lend_message::<false, 2>,
            _ => lend_registers,
        },
    };
    Some((library, listener))
}

fn first_loaded(prefixes: &[&str]) -> Option<&'static Path> {
    find_in_modules(|path, _| prefixes.iter().any(|prefix| is_named(path, prefix)).then_some(path))
}

impl Libraries {
    fn note(&self, recorder: &Recorder, library: Option<&Path>) {
        if let Some(name) = library.and_then(Path::file_name).filter(|_| !self.has_bypass.swap(true, Relaxed)) {
            recorder.note(&Note::Bypass { library: name.to_string_lossy().into() });
        }
    }

    /// Notes, once, a loaded library that is not tapped.
    pub fn note_bypass(&self, recorder: &Recorder) {
        if !self.has_bypass.load(Relaxed) {
            let tapped = || first_loaded(&TAPPED.map(|(prefix, _)| prefix)).filter(|_| !ARE_TAPPED.load(Relaxed));
            self.note(recorder, first_loaded(&UNTAPPED).or_else(tapped));
        }
    }

    /// Whether it has any calls to tap. `None` if one cannot be tapped.
    fn tap_calls(&self, path: &Path, start: usize) -> Option<bool> {
        let parts = TAPPED.map(|(_, parts)| parts).concat();
        let Some(importer) = Importer::naming_any(path, start, &parts).ok()? else { return Some(false) };
        let (mut taps, mut has_callers) = (FxHashMap::default(), [false; 2]);
        for (symbol, target) in importer.calls(|symbol| listener(symbol).is_some()).ok()? {
            let (library, listener) = listener(&symbol)?;
            has_callers[library] = true;
            taps.insert(symbol, tap(target, listener)?);
        }
        // The lock keeps two threads from changing one page's protection. The dynamic linker is not called under it.
        let mut known = self.known.lock().unwrap();
        known.has_callers = [0, 1].map(|library| known.has_callers[library] || has_callers[library]);
        // SAFETY: `calls` has pinned it, and a tap takes any signature.
        unsafe { importer.redirect(|symbol| taps.get(symbol).copied()) }.ok().map(|()| !taps.is_empty())
    }

    /// Taps what has been loaded since the last time.
    fn look(&self, recorder: &Recorder) {
        let loads = loads();
        if self.loads.swap(loads, Relaxed) == loads {
            return;
        }
        self.note_bypass(recorder);
        let loaded = TAPPED.map(|(prefix, _)| first_loaded(&[prefix]));
        let Some(&first) = loaded.iter().flatten().next() else { return };
        let (mut modules, mut segments) = (Vec::<(PathBuf, usize)>::new(), Vec::new());
        find_in_modules(|path, own| {
            let own = Vec::from_iter(own);
            modules.extend(own.first().filter(|_| !is_named(path, "libmkl")).map(|first| (path.into(), first.start)));
            segments.extend(own.into_iter().filter(|_| TAPPED.iter().any(|(prefix, _)| is_named(path, prefix))));
            None::<()>
        });
        let mut known = self.known.lock().unwrap();
        modules.retain(|&(_, start)| known.importers.insert(start));
        known.segments = segments;
        drop(known);
        let tapped: Option<Vec<_>> = modules.iter().map(|(path, start)| self.tap_calls(path, *start)).collect();
        let mut known = self.known.lock().unwrap();
        // What was called before it was tapped may have been given anything.
        let lent = tapped.as_ref().is_some_and(|all| all.contains(&true)).then(|| std::mem::take(&mut known.kept));
        // A library with no callers is reached through `dlsym`.
        let unreached =
            loaded.into_iter().zip(known.has_callers).find_map(|(path, is_called)| path.filter(|_| !is_called));
        watch::set_mpi_tapped(tapped.is_some() && known.has_callers[1]);
        drop(known);
        note_lent(lent.into_iter().flat_map(BTreeMap::into_values).map(|kept| kept.made_by));
        self.note(recorder, if tapped.is_some() { unreached } else { Some(first) });
    }

    /// With no size, or if a tapped library has made it for itself, it is lent from the start.
    fn add(&self, start: u64, size: Option<u64>, origin: Origin) {
        let (segments, mut frames) = (self.known.lock().unwrap().segments.clone(), [0; MOST_FRAMES]);
        if !segments.is_empty() {
            // SAFETY: there is room for that many.
            unsafe { libc::backtrace(frames.as_mut_ptr().cast(), MOST_FRAMES as i32) };
        }
        let is_its_own = frames.iter().any(|frame| segments.iter().any(|segment| segment.contains(frame)));
        let Some(size) = size.filter(|_| !is_its_own) else { return note_lent([origin]) };
        let (kept, end) = (&mut self.known.lock().unwrap().kept, start.saturating_add(size));
        while let Some((&freed, _)) = kept.range(..end).next_back().filter(|(_, old)| old.end > start) {
            kept.remove(&freed);
        }
        kept.insert(start, Kept { end, made_by: origin, since: clock::now() });
    }

    /// Another thread may have been given the address since the free began.
    fn remove(&self, start: u64, free: Origin) {
        let kept = &mut self.known.lock().unwrap().kept;
        if kept.get(&start).is_some_and(|kept| kept.since < free.ticks) {
            kept.remove(&start);
        }
    }
}

/// For the functions that allocate device memory, free memory or submit work.
#[derive(Clone)]
pub struct LibraryObserver {
    /// For an allocation, the words of the head that have its result and its size.
    allocates: Option<(usize, Option<usize>)>,
    /// For a free, that which has its address.
    frees: Option<usize>,
}

impl LibraryObserver {
    pub fn of(function: &Function) -> Option<Self> {
        let effects = &function.effects;
        let size = effects.size.as_ref().filter(|_| effects.rows.is_none()).map(|size| size.offset);
        let result = effects.allocates.as_ref().filter(|_| function.allocates() == Some(Space::Device));
        let allocates = result.map(|result| (result.offset, size));
        ARE_TAPPED.store(true, Relaxed);
        let frees = effects.frees.as_ref().filter(|_| function.frees()).map(|address| address.offset);
        (function.allocates().is_some() || frees.is_some() || function.work().is_some())
            .then_some(Self { allocates, frees })
    }

    pub fn succeeded(&self, call: &LiveCall) {
        guarded(|| {
            LIBRARIES.get().look(Recorder::get()?);
            call.is_recorded.then_some(())?;
            self.frees.inspect(|&address| LIBRARIES.get().remove(call.head[address], call.origin));
            let (result, size) = self.allocates?;
            let start = read_word(call.head[result]);
            LIBRARIES.get().add(start.unwrap_or(0), start.and(size).map(|size| call.head[size]), call.origin);
            Some(())
        });
    }
}
