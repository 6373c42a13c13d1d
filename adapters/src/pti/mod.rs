//! Device activity on Level Zero. Each UR call pushes an external id, which PTI pairs with the correlation ids of the
//! driver calls made meanwhile. It works with PTI 0.17 to 1.2.

mod layouts;
mod prompt;

use crate::host::{Host, Options};
use crate::source::{ActivitySource, Hooked, Next};
use crate::{buffers, buffers::Buffers, hook::Hook, library::Latest, library::Search};
use anyhow::{Result, ensure};
use layouts::*;
use prompt::Prompt;
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{cell::Cell, collections::VecDeque, ffi::c_char, ptr::null};
use ur_abi::{Space, Work};
use ur_host::foreign::{Ledger, Module, Record, c_text, guarded};
use ur_trace::format::spans::{Device, Driver, Operation, Span};

/// Kineto uses the first two.
const OUR_KIND: u32 = PTI_VIEW_EXTERNAL_KIND_CUSTOM_3;
/// Replays of one graph, and records without a call, that are remembered.
const MAX_WAITING: usize = 1 << 14;

#[repr(C)]
struct Version {
    major: u32,
    minor: u32,
    patch: u32,
}

struct Pti {
    host: &'static dyn Host,
    push: unsafe extern "C" fn(u32, u64) -> u32,
    pop: unsafe extern "C" fn(u32, *mut u64) -> u32,
    flush: unsafe extern "C" fn() -> u32,
    buffers: Buffers,
    function_name: unsafe extern "C" fn(u32, u32, *mut *const c_char) -> u32,
    records_driver: bool,
    ids: AtomicU64,
    state: Mutex<State>,
    /// Made at its first use, and `Some(None)` if it could not be.
    prompt: Mutex<Option<Option<Prompt>>>,
    /// PTI may have shut down.
    finished: AtomicBool,
}

/// An operation, and the command buffer that it appends to.
type Entry = (Operation, Option<u64>);

#[derive(Default)]
struct State {
    by_external: Ledger<Entry>,
    by_correlation: Ledger<Entry>,
    /// By command buffer, each with when it began.
    replays: FxHashMap<u64, VecDeque<(u64, Operation)>>,
    /// Each thread has its own buffer, so work can be reported before the record that names its call.
    early: Vec<Finished>,
    /// How many more launches there have been than records of work, as far as they can be paired.
    owed: u64,
    /// Whether a record of work has come since the collector's last round.
    has_news: bool,
    /// The collector's thread, whose driver calls are not the program's.
    collector: u32,
}

struct Finished {
    span: Device,
    correlation: u32,
    submitted_ns: u64,
    name: String,
}

pub static SEARCH: Search = Search::new(&ur_host::PTI);
static PTI: Latest<Pti> = Latest::new();

thread_local! {
    static STARTING: Cell<bool> = const { Cell::new(false) };
}

/// What a host that answers `getenv` should tell PTI this variable is. `None` unless this thread is starting PTI.
pub fn variable_for_pti(name: &str) -> Option<&'static str> {
    match name {
        _ if !STARTING.get() => None,
        // Unless it finds another tool there, PTI rewrites the variables of XPTI and UR.
        "XPTI_SUBSCRIBERS" => Some("liburscope.so"),
        // It would then warn of that tool, on the program's stdout.
        "PTILOG_LEVEL" if ur_host::variable(name).is_none() => Some("off"),
        _ => None,
    }
}

pub fn start(host: &'static dyn Host, options: &Options) -> Result<&'static dyn ActivitySource> {
    STARTING.set(true);
    let started = SEARCH.first(|library| start_with(library, host, options));
    STARTING.set(false);
    started
}

fn start_with(library: &Module, host: &'static dyn Host, options: &Options) -> Result<&'static dyn ActivitySource> {
    // SAFETY: these are PTI's signatures, and the callbacks are never unloaded.
    unsafe {
        let call = |name: &str, arguments: &[u64]| {
            let result = library.call(name, arguments)?;
            ensure!(result == 0, "{name} in {} returned {result}", library.path.display());
            Ok(())
        };
        // Older ones tie no Level Zero call to an external id, or report a graph's kernels only once.
        let version = library.function::<unsafe extern "C" fn() -> Version>("ptiVersion")?();
        ensure!((version.major, version.minor) >= (0, 17), "{} is too old: 0.17 is needed", library.path.display());
        let state = Pti {
            host,
            push: library.function("ptiViewPushExternalCorrelationId")?,
            pop: library.function("ptiViewPopExternalCorrelationId")?,
            flush: library.function("ptiFlushAllViews")?,
            buffers: Buffers::new(library.function("ptiViewGetNextRecord")?),
            function_name: library.function("ptiViewGetApiIdName")?,
            records_driver: options.driver,
            ids: AtomicU64::new(1),
            state: Mutex::default(),
            prompt: Mutex::default(),
            finished: AtomicBool::new(false),
        };
        let pti = PTI.set(state);
        call("ptiViewSetCallbacks", &[on_request as *const () as u64, on_buffer as *const () as u64])?;
        call("ptiViewSetTimestampCallback", &[timestamp as *const () as u64])?;
        // External records come only with those of driver calls.
        let kinds = [
            PTI_VIEW_DEVICE_GPU_KERNEL,
            PTI_VIEW_DEVICE_GPU_MEM_COPY,
            PTI_VIEW_DEVICE_GPU_MEM_FILL,
            PTI_VIEW_DEVICE_GPU_MEM_COPY_P2P,
            PTI_VIEW_DRIVER_API,
            PTI_VIEW_EXTERNAL_CORRELATION,
        ];
        let enable = || {
            kinds.iter().try_for_each(|&kind| call("ptiViewEnable", &[kind.into()]))?;
            if !options.driver {
                call(
                    "ptiViewEnableDriverApiClass",
                    &[1, PTI_API_CLASS_GPU_OPERATION_CORE.into(), PTI_API_GROUP_LEVELZERO.into()],
                )?;
            }
            anyhow::Ok(())
        };
        // If events take over, nothing must count twice.
        enable().inspect_err(|_| kinds.iter().for_each(|&kind| _ = call("ptiViewDisable", &[kind.into()])))?;
        Ok(pti)
    }
}

extern "C" fn timestamp() -> u64 {
    ur_host::monotonic_ns()
}

unsafe extern "C" fn on_request(buffer: *mut *mut u8, size: *mut usize) {
    let lent = guarded(|| Some(PTI.get()?.buffers.lend())).flatten();
    // SAFETY: PTI passes places for the answers.
    unsafe { (*buffer, *size) = (lent.unwrap_or_default(), buffers::SIZE) };
}

unsafe extern "C" fn on_buffer(buffer: *mut u8, _size: usize, used: usize) {
    let Some(pti) = PTI.get() else { return };
    guarded(|| {
        // SAFETY: PTI has filled that much of a buffer of ours, and is done with it.
        unsafe { pti.buffers.take_back(buffer, used, |record| pti.record(record)) };
        pti.state.lock().unwrap().retry(pti.host, false);
    });
}

fn space(kind: u32) -> Space {
    match kind {
        PTI_VIEW_MEMORY_TYPE_MEMORY | PTI_VIEW_MEMORY_TYPE_HOST => Space::Host,
        PTI_VIEW_MEMORY_TYPE_DEVICE => Space::Device,
        PTI_VIEW_MEMORY_TYPE_SHARED => Space::Shared,
        _ => Space::Unknown,
    }
}

impl State {
    /// Records the work and returns `None`, unless its call is not known and there is still time to wait for that.
    fn tie(&mut self, host: &dyn Host, mut finished: Finished, give_up: bool) -> Option<Finished> {
        let span = &mut finished.span;
        match self.by_correlation.get(finished.correlation.into(), |(_, graph)| graph.is_some()) {
            // A node of a graph comes with the id of its append, on every replay.
            Some((append, Some(graph))) => {
                let sent = Some(finished.submitted_ns).filter(|&sent| sent > 0).unwrap_or(span.start);
                let replays = self.replays.get(&graph);
                span.submitted = replays
                    .and_then(|all| all.get(all.partition_point(|(began, _)| *began <= sent).saturating_sub(1)))
                    .map(|replay| replay.1);
                span.appended = Some(append);
            }
            Some((operation, None)) => span.submitted = Some(operation),
            None if !give_up => return Some(finished),
            None => {}
        }
        if span.work == Work::Kernel
            && span.appended.or(span.submitted).is_none_or(|operation| operation.work != Work::Kernel)
        {
            span.name = host.name(&finished.name);
        }
        host.record(&Span::Device(finished.span));
        None
    }

    fn retry(&mut self, host: &dyn Host, last: bool) {
        let early = std::mem::take(&mut self.early);
        let excess = if last { early.len() } else { early.len().saturating_sub(MAX_WAITING) };
        self.early =
            early.into_iter().enumerate().filter_map(|(at, finished)| self.tie(host, finished, at < excess)).collect();
    }
}

impl Pti {
    /// # Safety
    /// It is one of PTI's records.
    unsafe fn record(&self, record: Record) {
        let mut state = self.state.lock().unwrap();
        // SAFETY: the fields are those of the struct that the kind names.
        unsafe {
            macro_rules! finished {
                ($work:ident, $layout:ident $(, $field:ident: $value:expr)*) => {
                    Finished {
                        span: Device {
                            start: record.get($layout::start_timestamp),
                            end: record.get($layout::end_timestamp),
                            work: Work::$work,
                            $($field: $value,)*
                            ..Device::default()
                        },
                        correlation: record.get($layout::correlation_id),
                        submitted_ns: record.get($layout::submit_timestamp),
                        name: String::new(),
                    }
                };
            }
            let side = |field| space(record.get(field));
            let finished = match record.get(base::view_kind) {
                PTI_VIEW_DEVICE_GPU_KERNEL => {
                    Finished { name: record.text(kernel::name).into(), ..finished!(Kernel, kernel) }
                }
                PTI_VIEW_DEVICE_GPU_MEM_COPY => {
                    let (from, to) = (side(copy::mem_src), side(copy::mem_dst));
                    finished!(Copy, copy, bytes: record.get(copy::bytes), from: from, to: to)
                }
                PTI_VIEW_DEVICE_GPU_MEM_COPY_P2P => {
                    let (from, to) = (side(peer_copy::mem_src), side(peer_copy::mem_dst));
                    finished!(Copy, peer_copy, bytes: record.get(peer_copy::bytes), from: from, to: to)
                }
                PTI_VIEW_DEVICE_GPU_MEM_FILL => finished!(Fill, fill, bytes: record.get(fill::bytes)),
                PTI_VIEW_EXTERNAL_CORRELATION if record.get(external::external_kind) == OUR_KIND => {
                    if let Some(entry) = state.by_external.get(record.get(external::external_id), |_| false) {
                        let correlation = record.get(external::correlation_id).into();
                        state.by_correlation.insert(correlation, entry, entry.0.work != Work::Other);
                    }
                    return;
                }
                PTI_VIEW_DRIVER_API if self.records_driver && record.get(driver_call::thread_id) != state.collector => {
                    return self.record_driver_call(record, &mut state);
                }
                _ => return,
            };
            (state.owed, state.has_news) = (state.owed.saturating_sub(1), true);
            let early = state.tie(self.host, finished, false);
            state.early.extend(early);
        }
    }

    /// # Safety
    /// It is the record of a driver call.
    unsafe fn record_driver_call(&self, record: Record, state: &mut State) {
        // SAFETY: as for the caller.
        unsafe {
            let correlation = record.get(driver_call::correlation_id).into();
            let inside = state.by_correlation.get(correlation, |(operation, _)| operation.work != Work::Other);
            let mut name: *const c_char = null();
            (self.function_name)(PTI_API_GROUP_LEVELZERO, record.get(driver_call::api_id), &mut name);
            self.host.record(&Span::Driver(Driver {
                start: record.get(driver_call::start_timestamp),
                end: record.get(driver_call::end_timestamp),
                tid: record.get(driver_call::thread_id),
                inside: inside.map(|(operation, _)| operation.origin),
                name: self.host.name(&c_text(name)),
                result: record.get(driver_call::return_code),
                args: Vec::new(),
            }));
        }
    }

    /// Reads the records that have settled in PTI's buffers.
    fn look(&self) {
        self.buffers.look(|record| {
            // SAFETY: it is one of PTI's records.
            unsafe { self.record(record) };
            true
        });
    }

    /// Returns the external id for a call that needs one.
    fn expect(&self, call: &Hooked, head: &[u64]) -> Option<u64> {
        let operation = &call.operation;
        let graph = match call.hook {
            Hook::Append { graph, .. } => Some(graph.of(head)),
            Hook::Submit(_) | Hook::Perform { .. } => None,
            _ if self.records_driver => None,
            _ => return None,
        };
        let (id, mut state) = (self.ids.fetch_add(1, Relaxed), self.state.lock().unwrap());
        state.by_external.insert(id, (*operation, graph), operation.work != Work::Other);
        state.owed += match operation.work {
            Work::Other | Work::Prefetch | Work::Map | Work::Unmap => 0,
            _ if graph.is_some() => 0,
            Work::Graph => self.host.object(operation.subject).map_or(1, |graph| graph.nodes.len() as u64),
            _ => 1,
        };
        if operation.work == Work::Graph {
            let replays = state.replays.entry(operation.subject).or_default();
            replays.drain(..replays.len().saturating_sub(MAX_WAITING));
            replays.push_back((ur_host::monotonic_ns(), *operation));
        }
        Some(id)
    }
}

impl ActivitySource for Pti {
    fn around(&self, call: &Hooked, head: &mut [u64], next: Next) -> u32 {
        if self.finished.load(Relaxed) {
            return next(head);
        }
        match guarded(|| self.expect(call, head)).flatten() {
            // SAFETY: plain calls.
            Some(id) => unsafe {
                (self.push)(OUR_KIND, id);
                let result = next(head);
                (self.pop)(OUR_KIND, &mut 0);
                result
            },
            None => next(head),
        }
    }

    /// It does not flush: PTI would take a buffer from under a thread that is writing to it.
    fn keep_up(&self) {
        self.look();
        let mut state = self.state.lock().unwrap();
        state.retry(self.host, false);
        state.collector = ur_host::tid();
        if !std::mem::take(&mut state.has_news) && state.owed > 0 {
            drop(state);
            if let Some(prompt) = self.prompt.lock().unwrap().get_or_insert_with(Prompt::new) {
                prompt.give();
            }
            // So that the next round finds what that has brought settled.
            self.look();
        }
    }

    fn end_adapter(&self, backend: Option<&str>) {
        if backend.is_none_or(|name| name == "level_zero") {
            self.state.lock().unwrap().owed = 0;
            self.prompt.lock().unwrap().take();
        }
    }

    fn collect(&self, last: bool) {
        if !self.finished.fetch_or(last, Relaxed) {
            // SAFETY: a plain call.
            unsafe { (self.flush)() };
            self.state.lock().unwrap().retry(self.host, last);
        }
    }
}
