//! The entrance for a loader that is built into `libsycl`: the layer poses as its only adapter, and forwards to the
//! shared loader beside it, which loads the real adapters. Here those are the *outer* and the *inner* loader.

use super::module::{self, Module};
use super::{Address, below};
use crate::capture::ERROR_UNKNOWN;
use crate::generated::{EXPORTS, GETTERS, Generated};
use crate::runtime::{Entrance, Runtime};
use crate::unnoticed::guarded;
use anyhow::{Context, Result, ensure};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{cell::Cell, collections::HashMap, mem::transmute, path::Path, path::PathBuf};
use ur_abi::{Release, SHARED_LOADER};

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
    module::base(address) == Some(OUTER.load(Relaxed))
}

/// The shared loader beside a library, if it is of the release that is built into that.
pub fn inner_path(release: &Release, outer: &Path) -> Option<PathBuf> {
    Some(outer.with_file_name(SHARED_LOADER))
        .filter(|path| module::loader_in(path).and_then(|it| it.release).is_some_and(|it| it.name == release.name))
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
    let alone = OUTER.load(Relaxed) == 0 && Runtime::get().is_none_or(|runtime| runtime.release.name == name);
    ensure!(alone, "{outer} holds a second copy of UR, and only the first is traced");

    STARTING_INNER.set(true);
    let inner = start_inner(&path);
    STARTING_INNER.set(false);
    let inner = inner?;
    // The inner loader's tables lead to the adapters, past its own layers. An adapter leaves null what it lacks.
    let schema = Generated::of(release).schema();
    let mut entries = HashMap::new();
    for table in &schema.tables {
        let filled =
            below::table(&inner, &schema, &table.getter).with_context(|| format!("{} failed", table.getter))?;
        entries.extend(table.functions.iter().cloned().zip(filled));
    }
    ensure!(!entries.is_empty(), "{outer} has UR {name} built in, whose tables are not known");
    let exports = Module::open(&path)?;
    let real = |name: &str| entries.get(name).copied().or_else(|| exports.symbol(name)).unwrap_or_default();
    Runtime::adopt(release, schema, Some(inner), Entrance::Adapter, real);
    OUTER.store(module::base(caller).unwrap_or(0), Relaxed);
    Ok(())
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
pub unsafe extern "C-unwind" fn get_table(version: u32, table: *mut Address, getter: u32, caller: Address) -> u32 {
    let getter = GETTERS[getter as usize];
    if guarded(|| is_outer(caller)) != Some(true) {
        let Some(real) = guarded(|| module::shadowed(getter, caller)).flatten() else { return ERROR_UNKNOWN };
        // SAFETY: all getters have this signature.
        return unsafe {
            transmute::<Address, unsafe extern "C-unwind" fn(u32, *mut Address) -> u32>(real)(version, table)
        };
    }
    let fill = || {
        let functions = &Runtime::get()?.schema.tables.iter().find(|it| it.getter == getter)?.functions;
        for (index, name) in functions.iter().enumerate() {
            let slot = super::slot(name)?;
            let entry = if super::real(slot).is_null() { std::ptr::null() } else { EXPORTS[slot] as Address };
            // SAFETY: the outer loader is of this release, so its table has these entries.
            unsafe { table.add(index).write(entry) };
        }
        Some(0)
    };
    guarded(fill).flatten().unwrap_or(ERROR_UNKNOWN)
}
