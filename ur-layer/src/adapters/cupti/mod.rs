//! Device activity on CUDA. A callback notes which UR call each driver call's correlation id belongs to, and CUPTI's
//! activity records then carry that id. Offsets and constants are those of CUPTI 12 and 13.

mod driver;

use super::{Hook, Next, Source, Throttle, buffers, choice};
use crate::capture::Call;
use crate::config::Config;
use crate::foreign::{Ledger, Record};
use crate::recorder::Recorder;
use crate::unnoticed::guarded;
use crate::xpti::producer;
use anyhow::{Result, bail, ensure};
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::{cell::Cell, ptr::null};
use ur_abi::{Space, Work};
use ur_trace::format::spans::{Device, Operation, Span};

const OLDEST_VERSION: u32 = 18; // CUDA 12.0
const DRIVER_DOMAIN: u32 = 1;
const RESOURCE_DOMAIN: u32 = 3;
const NODE_CREATED: u32 = 13;
const NODE_CLONED: u32 = 20;
const MEMCPY: u32 = 1;
const MEMSET: u32 = 2;
const KERNEL: u32 = 10;
const PEER_MEMCPY: u32 = 22;
const GRAPH: u32 = 51;
const ANOTHER_SUBSCRIBER: u32 = 39;
/// The driver functions that give a device work.
const SUBMITS: [&str; 4] = ["cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset"];

struct Cupti {
    flush: unsafe extern "C" fn(u32) -> u32,
    next_record: unsafe extern "C" fn(*mut u8, usize, *mut *const u8) -> u32,
    node_id: unsafe extern "C" fn(u64, *mut u64) -> u32,
    records_driver: bool,
    stream: Option<producer::Stream>,
    /// Launching only appends here. CUPTI's own thread sorts the entries into the ledger.
    inbox: Mutex<Vec<(u32, Operation)>>,
    calls: Mutex<Ledger<Operation>>,
    nodes: Mutex<Ledger<Operation>>,
    throttle: Throttle,
    /// CUPTI may have shut down.
    finished: AtomicBool,
}

static CUPTI: OnceLock<Cupti> = OnceLock::new();

thread_local! {
    /// The UR call that this thread is in.
    static CURRENT: Cell<Option<Operation>> = const { Cell::new(None) };
}

pub fn start(config: &Config) -> Result<()> {
    let library = choice::open(&ur_host::CUPTI)?;
    // SAFETY: these are CUPTI's signatures, and the callbacks are never unloaded.
    unsafe {
        let call = |name: &str, arguments: &[u64]| match library.call(name, arguments)? {
            0 => Ok(()),
            ANOTHER_SUBSCRIBER => bail!("another profiler holds it"),
            result => bail!("{name} in {} returned {result}", library.path.display()),
        };
        let (mut version, mut subscriber) = (0_u32, 0_u64);
        call("cuptiGetVersion", &[&raw mut version as u64])?;
        ensure!(version >= OLDEST_VERSION, "{} is older than CUDA 12", library.path.display());
        let state = Cupti {
            flush: library.function("cuptiActivityFlushAll")?,
            next_record: library.function("cuptiActivityGetNextRecord")?,
            node_id: library.function("cuptiGetGraphNodeId")?,
            records_driver: config.driver,
            stream: (config.driver && config.sinks.xpti).then(producer::cuda).flatten(),
            inbox: Mutex::default(),
            calls: Mutex::default(),
            nodes: Mutex::default(),
            throttle: Throttle::default(),
            finished: AtomicBool::new(false),
        };
        let cupti = CUPTI.get_or_init(|| state);
        call("cuptiSubscribe", &[&raw mut subscriber as u64, on_callback as *const () as u64, 0])?;
        let enable = || {
            for id in 1..2048 {
                let mut name: *const c_char = null();
                let named = call("cuptiGetCallbackName", &[DRIVER_DOMAIN.into(), id, &raw mut name as u64]).is_ok()
                    && !name.is_null();
                if named
                    && (config.driver
                        || SUBMITS.iter().any(|it| CStr::from_ptr(name).to_bytes().starts_with(it.as_bytes())))
                {
                    call("cuptiEnableCallback", &[1, subscriber, DRIVER_DOMAIN.into(), id])?;
                }
            }
            for id in [NODE_CREATED, NODE_CLONED] {
                call("cuptiEnableCallback", &[1, subscriber, RESOURCE_DOMAIN.into(), id.into()])?;
            }
            if !config.sinks.is_recorded() {
                return Ok(());
            }
            call("cuptiActivityRegisterTimestampCallback", &[timestamp as *const () as u64])?;
            call("cuptiActivityRegisterCallbacks", &[on_request as *const () as u64, on_buffer as *const () as u64])?;
            let mut kinds =
                [KERNEL, MEMCPY, PEER_MEMCPY, MEMSET].into_iter().chain(config.whole_graphs.then_some(GRAPH));
            kinds.try_for_each(|kind| call("cuptiActivityEnable", &[kind.into()]))
        };
        enable().inspect_err(|_| {
            // Events take over, and nothing must count twice.
            [KERNEL, MEMCPY, PEER_MEMCPY, MEMSET]
                .iter()
                .for_each(|&kind| _ = call("cuptiActivityDisable", &[kind.into()]));
            _ = call("cuptiUnsubscribe", &[subscriber]);
        })?;
        super::add(cupti);
    }
    Ok(())
}

extern "C" fn timestamp() -> u64 {
    ur_host::monotonic_ns()
}

unsafe extern "C" fn on_request(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    // SAFETY: CUPTI passes places for the answers.
    unsafe { (*buffer, *size, *max_records) = (buffers::lend(), buffers::SIZE, 0) };
}

unsafe extern "C" fn on_buffer(_context: *mut c_void, _stream: u32, buffer: *mut u8, _size: usize, used: usize) {
    // SAFETY: CUPTI has filled that much of a buffer of ours, and is done with it.
    unsafe {
        guarded(|| {
            let (cupti, mut record) = (CUPTI.get()?, null());
            cupti.sort_inbox();
            while (cupti.next_record)(buffer, used, &mut record) == 0 {
                cupti.record(Record(record));
            }
            Some(())
        });
        buffers::take_back(buffer);
    }
}

unsafe extern "C" fn on_callback(_: *mut c_void, domain: u32, id: u32, data: *const u8) {
    let (Some(cupti), data, current) = (CUPTI.get(), Record(data), CURRENT.get()) else { return };
    // SAFETY: it is a `CUpti_CallbackData` or a `CUpti_ResourceData`, as the domain says.
    unsafe {
        if domain == RESOURCE_DOMAIN {
            guarded(|| cupti.node(id, Record(data.at(16)), current));
            return;
        }
        let entering = data.at::<u32>(0) == 0;
        let submits = || !cupti.records_driver || SUBMITS.iter().any(|it| data.text(8).starts_with(it));
        if let Some(operation) = current.filter(|_| entering && submits()) {
            guarded(|| cupti.expect(data.at(64), operation));
        }
        if cupti.records_driver {
            guarded(|| driver::callback(data, entering, current.map(|it| it.origin)));
            cupti.stream.as_ref().inspect(|stream| driver::emit(stream, data, id, entering));
        }
    }
}

/// `CUpti_ActivityMemoryKind`.
fn space(kind: u8) -> Space {
    match kind {
        1 | 2 => Space::Host,
        3 | 4 | 6 => Space::Device,
        5 | 7 => Space::Shared,
        _ => Space::Unknown,
    }
}

impl Cupti {
    fn expect(&self, correlation: u32, operation: Operation) {
        let mut inbox = self.inbox.lock().unwrap();
        inbox.push((correlation, operation));
        // No buffers are coming.
        if inbox.len() > 1 << 16 {
            drop(inbox);
            self.sort_inbox();
        }
    }

    fn sort_inbox(&self) {
        let mut calls = self.calls.lock().unwrap();
        let arrived = std::mem::replace(&mut *self.inbox.lock().unwrap(), Vec::with_capacity(4096));
        arrived.into_iter().for_each(|(correlation, operation)| calls.insert(correlation.into(), operation, true));
    }

    /// A replay's records name the nodes of a clone, so each clone inherits its original's append.
    unsafe fn node(&self, id: u32, graph_data: Record, current: Option<Operation>) -> Option<()> {
        // SAFETY: it is a `CUpti_GraphData`, whose nodes are alive during the callback.
        let node = |offset| unsafe {
            let mut node = 0;
            ((self.node_id)(graph_data.at(offset), &mut node) == 0).then_some(node)
        };
        let (new, original) = (node(16)?, if id == NODE_CLONED { Some(node(24)?) } else { None });
        let mut nodes = self.nodes.lock().unwrap();
        let append = match original {
            Some(original) => nodes.get(original, |_| true)?,
            None => current.filter(|it| it.queue == 0 && it.work != Work::Other)?,
        };
        nodes.insert(new, append, true);
        Some(())
    }

    unsafe fn record(&self, record: Record) -> Option<()> {
        // SAFETY: the offsets are those of the struct that the kind names.
        unsafe {
            let kind = record.at::<u32>(0);
            let (work, times, correlation, node) = match kind {
                KERNEL => (Work::Kernel, 16, 92, Some(144)),
                MEMCPY => (Work::Copy, 16, 44, Some(64)),
                PEER_MEMCPY => (Work::Copy, 16, 60, Some(72)),
                MEMSET => (Work::Fill, 16, 44, Some(64)),
                GRAPH => (Work::Graph, 8, 4, None),
                _ => return None,
            };
            let mut span = Device { start: record.at(times), end: record.at(times + 8), work, ..Device::default() };
            if span.end == 0 {
                Recorder::explain("they had not finished when the program ended");
                return None;
            }
            span.submitted = self.calls.lock().unwrap().get(record.at::<u32>(correlation).into(), |_| false);
            let node = node.map(|offset| record.at::<u64>(offset)).filter(|&node| node != 0);
            span.appended = node.and_then(|node| self.nodes.lock().unwrap().get(node, |_| true));
            match work {
                Work::Kernel if span.appended.or(span.submitted).is_none_or(|it| it.work != Work::Kernel) => {
                    span.name = Recorder::name(&record.text(104))
                }
                Work::Copy => {
                    (span.bytes, span.from, span.to) = (record.at(8), space(record.at(5)), space(record.at(6)))
                }
                Work::Fill => span.bytes = record.at(8),
                _ => {}
            }
            Recorder::span(&Span::Device(span));
        }
        Some(())
    }
}

impl Source for Cupti {
    fn around(&self, hook: Hook, operation: &Operation, call: &mut Call, next: Next) -> u32 {
        if hook == Hook::Release && self.throttle.is_due() {
            guarded(|| self.collect(false));
        }
        let outer = CURRENT.replace(Some(*operation));
        let result = next(call);
        CURRENT.set(outer);
        if hook == Hook::Wait && self.throttle.is_due() {
            guarded(|| self.collect(false));
        }
        result
    }

    fn collect(&self, last: bool) {
        if !self.finished.fetch_or(last, Relaxed) {
            // SAFETY: a plain call. Its flag also brings the buffers that have unfinished records.
            unsafe { (self.flush)(last.into()) };
        }
    }
}
