//! Finds a CUPTI that works, and asks it for records.

use super::{CUPTI, Cupti, calls::Calls, driver, layouts::*, loads::Loads, on_buffer, on_callback, on_request};
use super::{api::call, counters::Counting, migrations::Migrations};
use crate::host::{Host, Options};
use crate::library::Search;
use crate::source::ActivitySource;
use crate::{buffers::Buffers, cuda::Driver};
use anyhow::{Result, ensure};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{ffi::c_char, ptr::null};
use ur_host::foreign::{Module, c_text};

const OLDEST_VERSION: u32 = 18; // CUDA 12.0
/// More than the id of any driver function.
const MAX_FUNCTIONS: u64 = 2048;
const TRANSFERS: [u32; 3] = [CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET];

pub static SEARCH: Search = Search::new(&ur_host::CUPTI);
/// CUPTI is another client's after all, and that one expects CUPTI's own clock.
static IS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
/// The copy that has been set up before CUDA started, if any, once that has been tried.
static EARLY: OnceLock<Option<usize>> = OnceLock::new();

extern "C" fn timestamp() -> u64 {
    if IS_GIVEN_UP.load(Relaxed) { ur_host::unix_ns() } else { ur_host::monotonic_ns() }
}

fn check_version(library: &Module) -> Result<()> {
    let mut version = 0_u32;
    // SAFETY: it takes a place for the answer.
    unsafe { call(library, "cuptiGetVersion", &[&raw mut version as u64]) }?;
    ensure!(version >= OLDEST_VERSION, "{} is older than CUDA 12", library.path.display());
    Ok(())
}

fn switch_on(library: &Module, attribute: u32) -> Result<()> {
    let (mut size, mut is_on) = (1_u64, 1_u8);
    // SAFETY: the attributes that are passed take one byte.
    unsafe {
        call(library, "cuptiActivitySetAttribute", &[attribute.into(), &raw mut size as u64, &raw mut is_on as u64])
    }
}

/// What must be set before CUDA makes a context.
fn set_up(library: &Module) -> Result<()> {
    // Or a flush would copy the times from the device, and could wait for that as long as a hang lasts. See `Loads`.
    switch_on(library, CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED)?;
    // SAFETY: it takes such a function, which is never unloaded.
    unsafe { call(library, "cuptiActivityRegisterTimestampCallback", &[timestamp as *const () as u64]) }
}

/// Before CUDA starts. What fails here fails again in [`start`], which says why.
pub fn set_up_early() {
    let set_up = |library: &Module| check_version(library).and_then(|()| set_up(library)).map(|()| library.id());
    EARLY.get_or_init(|| {
        let is_in_time = !Driver::find().has_started();
        SEARCH.first(set_up).ok().filter(|_| is_in_time)
    });
}

pub fn is_set_up() -> bool {
    EARLY.get().is_some()
}

pub fn give_clock_back() {
    IS_GIVEN_UP.store(true, Relaxed);
}

pub fn start(host: &'static dyn Host, options: &Options) -> Result<&'static dyn ActivitySource> {
    SEARCH.first(|library| start_with(library, host, options))
}

fn start_with(library: &Module, host: &'static dyn Host, options: &Options) -> Result<&'static dyn ActivitySource> {
    check_version(library)?;
    // To time kernels that overlap, CUPTI adds instructions to them, which the counters would count.
    let kernels = if options.counters { CUPTI_ACTIVITY_KIND_KERNEL } else { CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL };
    let kinds = || [kernels].into_iter().chain(TRANSFERS);
    // SAFETY: these are CUPTI's signatures, and the callbacks are never unloaded.
    unsafe {
        let (call, mut subscriber) = (|name, arguments: &[u64]| call(library, name, arguments), 0_u64);
        let cupti = CUPTI.set(Cupti {
            host,
            library: Module::open(&library.path)?,
            migrations: Migrations::default(),
            wants_migrations: options.migrations,
            counting: options.counters.then(Counting::new),
            flush: library.function("cuptiActivityFlushAll")?,
            dropped: library.function("cuptiActivityGetNumDroppedRecords")?,
            buffers: Buffers::new(library.function("cuptiActivityGetNextRecord")?),
            node_id: library.function("cuptiGetGraphNodeId")?,
            functions: (0..if options.driver { MAX_FUNCTIONS } else { 0 }).map(|_| OnceLock::new()).collect(),
            stream: if options.driver { host.driver_stream() } else { None },
            calls: Calls::default(),
            nodes: <_>::default(),
            devices: <_>::default(),
            loads: (EARLY.get() != Some(&Some(library.id()))).then(Loads::new),
            handed_over: 0.into(),
            finished: false.into(),
        });
        call("cuptiSubscribe", &[&raw mut subscriber as u64, on_callback as *const () as u64, 0])?;
        let enable = || {
            for id in 1..MAX_FUNCTIONS {
                let mut name: *const c_char = null();
                let asked = [CUPTI_CB_DOMAIN_DRIVER_API.into(), id, &raw mut name as u64];
                let named = library.call("cuptiGetCallbackName", &asked)? == 0 && !name.is_null();
                if named && (options.driver || driver::submits(&c_text(name))) {
                    call("cuptiEnableCallback", &[1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API.into(), id])?;
                }
            }
            for id in [CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED] {
                call("cuptiEnableCallback", &[1, subscriber, CUPTI_CB_DOMAIN_RESOURCE.into(), id.into()])?;
            }
            if options.stream_only {
                return Ok(());
            }
            set_up(library)?;
            // Or CUPTI would clear each buffer again, on the thread that launches.
            switch_on(library, CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER)?;
            call("cuptiActivityRegisterCallbacks", &[on_request as *const () as u64, on_buffer as *const () as u64])?;
            let mut kinds = kinds().chain(options.whole_graphs.then_some(CUPTI_ACTIVITY_KIND_GRAPH_TRACE));
            kinds.try_for_each(|kind| call("cuptiActivityEnable", &[kind.into()]))
        };
        enable().inspect_err(|_| {
            // Another source takes over, and nothing must count twice.
            kinds().for_each(|kind| _ = call("cuptiActivityDisable", &[kind.into()]));
            _ = call("cuptiUnsubscribe", &[subscriber]);
        })?;
        Ok(cupti)
    }
}
