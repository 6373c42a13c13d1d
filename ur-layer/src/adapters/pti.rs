//! Device activity on Level Zero. Each UR call pushes an external id, which PTI pairs with the correlation ids of the
//! driver calls made meanwhile. Offsets and constants hold from PTI 0.17 to 1.2.

use super::{Hook, Next, Source, Throttle, buffers, choice};
use crate::capture::Call;
use crate::config::Config;
use crate::entrance::environment;
use crate::foreign::{Ledger, Record};
use crate::recorder::Recorder;
use crate::unnoticed::guarded;
use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::{collections::VecDeque, ffi::c_char, ptr::null};
use ur_abi::{Space, Work};
use ur_trace::format::spans::{Device, Driver, Operation, Span};

const KERNEL: u32 = 1;
const DRIVER_CALL: u32 = 3;
const EXTERNAL: u32 = 7;
const COPY: u32 = 8;
const FILL: u32 = 9;
const PEER_COPY: u32 = 10;
/// `PTI_VIEW_EXTERNAL_KIND_CUSTOM_3`. Kineto uses the first two.
const OUR_KIND: u32 = 5;
const LEVEL_ZERO: u32 = 1;
const GPU_OPERATIONS: u64 = 1;
/// Replays of one graph, and records without a call, that are remembered.
const MAX_WAITING: usize = 1 << 14;

#[repr(C)]
struct Version {
    major: u32,
    minor: u32,
    patch: u32,
}

struct Pti {
    push: unsafe extern "C" fn(u32, u64) -> u32,
    pop: unsafe extern "C" fn(u32, *mut u64) -> u32,
    flush: unsafe extern "C" fn() -> u32,
    next_record: unsafe extern "C" fn(*mut u8, usize, *mut *const u8) -> u32,
    function_name: unsafe extern "C" fn(u32, u32, *mut *const c_char) -> u32,
    records_driver: bool,
    ids: AtomicU64,
    state: Mutex<State>,
    throttle: Throttle,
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
}

struct Finished {
    span: Device,
    correlation: u32,
    submitted_ns: u64,
    name: String,
}

static PTI: OnceLock<Pti> = OnceLock::new();

pub fn start(config: &Config) -> Result<()> {
    // Unless it sees another subscriber, PTI rewrites the variables of XPTI and UR when it is loaded.
    let library = environment::with_other_subscriber(|| choice::open(&ur_host::PTI))?;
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
            push: library.function("ptiViewPushExternalCorrelationId")?,
            pop: library.function("ptiViewPopExternalCorrelationId")?,
            flush: library.function("ptiFlushAllViews")?,
            next_record: library.function("ptiViewGetNextRecord")?,
            function_name: library.function("ptiViewGetApiIdName")?,
            records_driver: config.driver,
            ids: AtomicU64::new(1),
            state: Mutex::default(),
            throttle: Throttle::default(),
            finished: AtomicBool::new(false),
        };
        let pti = PTI.get_or_init(|| state);
        call("ptiViewSetCallbacks", &[on_request as *const () as u64, on_buffer as *const () as u64])?;
        call("ptiViewSetTimestampCallback", &[timestamp as *const () as u64])?;
        // External records come only with those of driver calls.
        let kinds = [KERNEL, COPY, FILL, PEER_COPY, DRIVER_CALL, EXTERNAL];
        let enable = || {
            kinds.iter().try_for_each(|&kind| call("ptiViewEnable", &[kind.into()]))?;
            if !config.driver {
                call("ptiViewEnableDriverApiClass", &[1, GPU_OPERATIONS, LEVEL_ZERO.into()])?;
            }
            anyhow::Ok(())
        };
        // If events take over, nothing must count twice.
        enable().inspect_err(|_| kinds.iter().for_each(|&kind| _ = call("ptiViewDisable", &[kind.into()])))?;
        super::add(pti);
    }
    Ok(())
}

extern "C" fn timestamp() -> u64 {
    ur_host::monotonic_ns()
}

unsafe extern "C" fn on_request(buffer: *mut *mut u8, size: *mut usize) {
    // SAFETY: PTI passes places for the answers.
    unsafe { (*buffer, *size) = (buffers::lend(), buffers::SIZE) };
}

unsafe extern "C" fn on_buffer(buffer: *mut u8, _size: usize, used: usize) {
    // SAFETY: PTI has filled that much of a buffer of ours, and is done with it.
    unsafe {
        guarded(|| {
            let (pti, mut record) = (PTI.get()?, null());
            while (pti.next_record)(buffer, used, &mut record) == 0 {
                pti.record(Record(record));
            }
            pti.state.lock().unwrap().retry(false);
            Some(())
        });
        buffers::take_back(buffer);
    }
}

/// `pti_view_memory_type`.
fn space(kind: u32) -> Space {
    [Space::Host, Space::Host, Space::Device, Space::Shared].get(kind as usize).copied().unwrap_or_default()
}

impl State {
    /// Records the work and returns `None`, unless its call is not known and there is still time to wait for that.
    fn tie(&mut self, mut finished: Finished, give_up: bool) -> Option<Finished> {
        let span = &mut finished.span;
        match self.by_correlation.get(finished.correlation.into(), |(_, graph)| graph.is_some()) {
            // A node of a graph comes with the id of its append, on every replay.
            Some((append, Some(graph))) => {
                let sent = Some(finished.submitted_ns).filter(|&sent| sent > 0).unwrap_or(span.start);
                let replays = self.replays.get(&graph);
                span.submitted = replays
                    .and_then(|it| it.get(it.partition_point(|(began, _)| *began <= sent).saturating_sub(1)))
                    .map(|it| it.1);
                span.appended = Some(append);
            }
            Some((operation, None)) => span.submitted = Some(operation),
            None if !give_up => return Some(finished),
            None => {}
        }
        if span.work == Work::Kernel && span.appended.or(span.submitted).is_none_or(|it| it.work != Work::Kernel) {
            span.name = Recorder::name(&finished.name);
        }
        Recorder::span(&Span::Device(finished.span));
        None
    }

    fn retry(&mut self, last: bool) {
        let early = std::mem::take(&mut self.early);
        let excess = if last { early.len() } else { early.len().saturating_sub(MAX_WAITING) };
        self.early =
            early.into_iter().enumerate().filter_map(|(at, finished)| self.tie(finished, at < excess)).collect();
    }
}

impl Pti {
    unsafe fn record(&self, record: Record) -> Option<()> {
        let mut state = self.state.lock().unwrap();
        // SAFETY: the offsets are those of the struct that the kind names.
        unsafe {
            let (work, correlation, times) = match record.at::<u32>(0) {
                KERNEL => (Work::Kernel, 56, 104),
                COPY => (Work::Copy, 80, 96),
                PEER_COPY => (Work::Copy, 112, 128),
                FILL => (Work::Fill, 72, 88),
                EXTERNAL if record.at::<u32>(16) == OUR_KIND => {
                    let entry = state.by_external.get(record.at(8), |_| false)?;
                    state.by_correlation.insert(record.at::<u32>(4).into(), entry, entry.0.work != Work::Other);
                    return None;
                }
                DRIVER_CALL if self.records_driver => {
                    let inside =
                        state.by_correlation.get(record.at::<u32>(40).into(), |(it, _)| it.work != Work::Other);
                    let mut name: *const c_char = null();
                    (self.function_name)(LEVEL_ZERO, record.at(28), &mut name);
                    let (name, inside) = (Recorder::name(&Record::c_text(name)), inside.map(|(it, _)| it.origin));
                    let (start, end, tid, result) = (record.at(8), record.at(16), record.at(36), record.at(44));
                    Recorder::span(&Span::Driver(Driver { start, end, tid, inside, name, result, args: Vec::new() }));
                    return None;
                }
                _ => return None,
            };
            let mut span = Device { start: record.at(times), end: record.at(times + 8), work, ..Device::default() };
            if work != Work::Kernel {
                span.bytes = record.at(times + 24);
            }
            if work == Work::Copy {
                (span.from, span.to) = (space(record.at(8)), space(record.at(12)));
            }
            let name = if work == Work::Kernel { record.text(24).into() } else { String::new() };
            let early = state.tie(
                Finished { span, correlation: record.at(correlation), submitted_ns: record.at(times + 16), name },
                false,
            );
            state.early.extend(early);
        }
        Some(())
    }

    /// Returns the external id for a call that needs one.
    fn expect(&self, hook: Hook, operation: &Operation, call: &Call) -> Option<u64> {
        let graph = match hook {
            Hook::Append { graph, .. } => Some(call.head[graph]),
            Hook::Submit { .. } => None,
            _ if self.records_driver => None,
            _ => return None,
        };
        let (id, mut state) = (self.ids.fetch_add(1, Relaxed), self.state.lock().unwrap());
        state.by_external.insert(id, (*operation, graph), operation.work != Work::Other);
        if operation.work == Work::Graph {
            let replays = state.replays.entry(operation.subject).or_default();
            replays.drain(..replays.len().saturating_sub(MAX_WAITING));
            replays.push_back((ur_host::monotonic_ns(), *operation));
        }
        Some(id)
    }
}

impl Source for Pti {
    fn around(&self, hook: Hook, operation: &Operation, call: &mut Call, next: Next) -> u32 {
        if self.finished.load(Relaxed) {
            return next(call);
        }
        let id = guarded(|| self.expect(hook, operation, call)).flatten();
        // SAFETY: plain calls.
        id.inspect(|&id| _ = unsafe { (self.push)(OUR_KIND, id) });
        let result = next(call);
        // SAFETY: as above.
        id.inspect(|_| _ = unsafe { (self.pop)(OUR_KIND, &mut 0) });
        if matches!(hook, Hook::Wait | Hook::Release) && self.throttle.is_due() {
            guarded(|| self.collect(false));
        }
        result
    }

    fn collect(&self, last: bool) {
        if !self.finished.fetch_or(last, Relaxed) {
            // SAFETY: a plain call.
            unsafe { (self.flush)() };
            self.state.lock().unwrap().retry(last);
        }
    }
}
