//! Puts [`Anchors`] between the HIP or CUDA adapter and its driver. UR does not give the native event at the start of
//! a launch, so it is caught as the adapter passes it on. The program's own questions get the adapter's answers.

use super::anchors::{Anchors, Driver};
use crate::{cuda, library::as_linked};
use anyhow::{Result, ensure};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::{cell::Cell, ptr::null_mut};
use ur_host::foreign::{Address, Importer, guarded, invoke};

struct Library {
    backend: &'static str,
    file: &'static str,
    /// What the names of its functions start with.
    prefix: &'static str,
    elapsed: AtomicPtr<()>,
    destroy: AtomicPtr<()>,
    anchors: Anchors,
    is_started: AtomicBool,
}

static LIBRARIES: [Library; 2] = [Library::new("hip", "libamdhip64.so", "hip"), Library::new("cuda", cuda::FILE, "cu")];

#[derive(Clone, Copy)]
enum Question {
    None,
    Ours,
    Answered(Option<u64>),
}

thread_local! {
    static QUESTION: Cell<Question> = const { Cell::new(Question::None) };
}

impl Library {
    const fn new(backend: &'static str, file: &'static str, prefix: &'static str) -> Self {
        let (elapsed, destroy) = (AtomicPtr::new(null_mut()), AtomicPtr::new(null_mut()));
        Self { backend, file, prefix, elapsed, destroy, anchors: Anchors::new(), is_started: AtomicBool::new(false) }
    }

    fn start<const AT: usize>(&self) -> Result<()> {
        let adapters = Importer::all_of(&format!("{}EventElapsedTime", self.prefix));
        ensure!(!adapters.is_empty(), "no loaded adapter asks {} for times", self.file);
        // In this order, since an event must be kept from the moment that it can be an anchor.
        let steps = [
            ("EventDestroy", &self.destroy, on_destroy::<AT> as Address),
            ("EventElapsedTime", &self.elapsed, on_elapsed::<AT> as Address),
        ];
        for (function, real, ours) in steps {
            let target = |name: &str| {
                name.trim_end_matches("_v2").strip_prefix(self.prefix).filter(|name| *name == function)?;
                real.store(as_linked(self.file, name)?.cast_mut(), SeqCst);
                Some(ours)
            };
            // SAFETY: the program is using the adapter, and both drivers have these signatures.
            adapters.iter().try_for_each(|adapter| unsafe { adapter.redirect(target) })?;
        }
        Ok(())
    }
}

// SAFETY (both blocks): those are their signatures, and an anchor is alive.
impl Driver for Library {
    fn elapsed_ms(&self, from: u64, to: u64) -> Option<f32> {
        let mut ms = 0.0;
        (unsafe { invoke(self.elapsed.load(SeqCst), &[&raw mut ms as u64, from, to]) }? == 0).then_some(ms)
    }

    fn destroy(&self, event: u64) {
        unsafe { invoke(self.destroy.load(SeqCst), &[event]) };
    }
}

unsafe extern "C" fn on_elapsed<const AT: usize>(ms: u64, base: u64, event: u64) -> u32 {
    let library = &LIBRARIES[AT];
    if matches!(QUESTION.get(), Question::Ours) && !library.destroy.load(SeqCst).is_null() {
        let exact = guarded(|| library.anchors.measure(library, base, event)).flatten();
        QUESTION.set(Question::Answered(exact));
        if let Some(ns) = exact {
            // SAFETY: the adapter passes a place for the answer.
            unsafe { (ms as *mut f32).write((ns as f64 / 1e6) as f32) };
            return 0;
        }
    }
    // SAFETY: they are the adapter's own arguments.
    unsafe { invoke(library.elapsed.load(SeqCst), &[ms, base, event]) }.unwrap_or(u32::MAX)
}

unsafe extern "C" fn on_destroy<const AT: usize>(event: u64) -> u32 {
    if LIBRARIES[AT].anchors.keeps(event) {
        return 0;
    }
    // SAFETY: it is the adapter's own argument.
    unsafe { invoke(LIBRARIES[AT].destroy.load(SeqCst), &[event]) }.unwrap_or(u32::MAX)
}

/// Does nothing for another back end, or the second time.
pub fn start(backend: &str) -> Result<()> {
    let starts = [Library::start::<0>, Library::start::<1>];
    let mut wanted = LIBRARIES.iter().zip(starts).filter(|(library, _)| library.backend == backend);
    wanted.try_for_each(|(library, start)| if library.is_started.swap(true, SeqCst) { Ok(()) } else { start(library) })
}

/// The adapter of this back end, or with `None` every adapter, is about to end.
pub fn end(backend: Option<&str>) {
    for library in LIBRARIES.iter().filter(|library| backend.is_none_or(|backend| backend == library.backend)) {
        library.anchors.clear(library);
        library.is_started.store(false, SeqCst);
    }
}

/// The time that `ask` gets from an adapter, made exact where that measures with a float.
pub fn time(ask: impl FnOnce() -> Option<u64>) -> Option<u64> {
    QUESTION.set(Question::Ours);
    let coarse = ask();
    match QUESTION.replace(Question::None) {
        Question::Answered(Some(exact)) => coarse.and(Some(exact)),
        _ => coarse,
    }
}
