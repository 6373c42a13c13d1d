//! The entrance for a loader that is built into `libsycl`: the layer poses as its only adapter, and forwards to the
//! shared loader beside it, which loads the real adapters. Here those are the *outer* and the *inner* loader.

use super::{exports::EXPORTS, own_path, substitutes};
use crate::session::{start, state::STATE};
use crate::store::Recorder;
use crate::sys::{modules, shield::guarded};
use crate::ur::release::{Entrance, ReleaseInUse};
use crate::ur::{ERROR_UNKNOWN, description::Description, own_calls, slots};
use anyhow::{Context, Result, ensure};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{cell::Cell, collections::HashMap, mem::transmute, path::Path, path::PathBuf};
use ur_abi::{Release, SHARED_LOADER};
use ur_host::foreign::{Address, Module};

/// The base address of the library whose loader we are the adapter of.
static OUTER: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static STARTING_INNER: Cell<bool> = const { Cell::new(false) };
}

/// Whether a loader that reads the environment on this thread is the inner one.
pub fn is_starting_inner() -> bool {
    STARTING_INNER.get()
}

pub fn is_outer(address: Address) -> bool {
    modules::base(address) == Some(OUTER.load(Relaxed))
}

/// The shared loader beside a library, if it is of the release that is built into that.
pub fn inner_path(release: &Release, outer: &Path) -> Option<PathBuf> {
    Some(outer.with_file_name(SHARED_LOADER)).filter(|path| {
        modules::loader_in(path).and_then(|loader| loader.release).is_some_and(|own| own.name == release.name)
    })
}

/// Gets ready to pose for the built-in loader at `caller`. Posing switches its own adapters off, so it is done only
/// once the inner loader runs.
pub fn offer(caller: Address, release: &'static Release, outer: &Path) -> Result<()> {
    if is_outer(caller) {
        return Ok(());
    }
    let path =
        inner_path(release, outer).with_context(|| format!("{} has no {SHARED_LOADER} beside it", outer.display()))?;
    let (name, outer) = (release.name, outer.display());
    let alone = OUTER.load(Relaxed) == 0 && ReleaseInUse::get().is_none_or(|in_use| in_use.schema.release == name);
    ensure!(alone, "{outer} holds a second copy of UR, and only the first is traced");

    STARTING_INNER.set(true);
    let inner = start_inner(&path);
    STARTING_INNER.set(false);
    let inner = inner?;
    // The inner loader's tables lead to the adapters, past its own layers. An adapter leaves null what it lacks.
    let description = Description::of_release(release);
    let mut entries = HashMap::new();
    for table in &description.schema.tables {
        // SAFETY: it is a getter.
        let filled =
            inner.symbol(&table.getter).and_then(|getter| unsafe { own_calls::table(getter, &description.schema) });
        entries
            .extend(table.functions.iter().cloned().zip(filled.with_context(|| format!("{} failed", table.getter))?));
    }
    ensure!(!entries.is_empty(), "{outer} has UR {name} built in, whose tables are not known");
    let exports = Module::open(&path)?;
    let real = |name: &str| entries.get(name).copied().or_else(|| exports.symbol(name)).unwrap_or_default();
    let in_use = ReleaseInUse::new(description, Entrance::Adapter, path, Box::new(move |name| inner.symbol(name)));
    start::adopt(in_use, |name| substitutes::in_place_of(name, real(name)));
    OUTER.store(modules::base(caller).unwrap_or(0), Relaxed);
    Ok(())
}

/// If we are posing, that cannot be undone by now, and the sanitizer stands between the program and us.
pub fn sanitizer_started() {
    if OUTER.load(Relaxed) != 0 && !STATE.is_below_sanitizer.swap(true, Relaxed) {
        Recorder::tell(
            "a sanitizer started after urscope did, so the calls, sizes and objects here are the sanitizer's, and not \
             the program's own. To record the program's, name it in UR_ENABLE_LAYERS before the program starts, as \
             UR_LAYER_ASAN, UR_LAYER_MSAN or UR_LAYER_TSAN",
        );
    }
}

/// It is never torn down: the outer loader releases the adapters, and calls may come until the process ends.
fn start_inner(path: &Path) -> Result<Module> {
    let inner = Module::open(path)?;
    let init = inner.symbol("urLoaderInit").context("no urLoaderInit")?;
    // SAFETY: that is its signature in every release.
    let result = unsafe { transmute::<Address, unsafe extern "C" fn(u32, u64) -> u32>(init)(0, 0) };
    ensure!(result == 0, "{} did not start: urLoaderInit returned {result}", path.display());
    Ok(inner)
}

/// Every `urGet*ProcAddrTable`. Shared loaders and adapters also reach their own through these symbols.
unsafe extern "C-unwind" fn get_table(version: u32, table: *mut Address, getter: u32, caller: Address) -> u32 {
    let getter = GETTERS[getter as usize];
    if guarded(|| is_outer(caller)) != Some(true) {
        let Some(real) = guarded(|| modules::shadowed(getter, caller)).flatten() else { return ERROR_UNKNOWN };
        // SAFETY: all getters have this signature.
        return unsafe {
            transmute::<Address, unsafe extern "C-unwind" fn(u32, *mut Address) -> u32>(real)(version, table)
        };
    }
    let fill = || {
        own_path::take_back();
        let functions = &ReleaseInUse::get()?.schema.tables.iter().find(|table| table.getter == getter)?.functions;
        for (index, name) in functions.iter().enumerate() {
            let slot = slots::slot(name)?;
            let entry = if slots::real(slot).is_null() { std::ptr::null() } else { EXPORTS[slot] as Address };
            // SAFETY: the outer loader is of this release, so its table has these entries.
            unsafe { table.add(index).write(entry) };
        }
        Some(0)
    };
    guarded(fill).flatten().unwrap_or(ERROR_UNKNOWN)
}

macro_rules! export_getter {
    ($name:ident, $index:literal) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "mov edx, {index}",
                "mov rcx, [rsp]",
                "jmp {get_table}",
                index = const $index,
                get_table = sym get_table,
            )
        }
    };
}

// An `export_getter!` for each table, and `GETTERS`, which has their names.
include!(concat!(env!("OUT_DIR"), "/getters.rs"));
