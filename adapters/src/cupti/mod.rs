//! Device activity on CUDA. A callback notes which UR call each driver call's correlation id belongs to, and CUPTI's
//! activity records then carry that id. It works with CUPTI 12 and 13.

mod driver;
mod layouts;
mod loads;

use crate::host::{DriverStream, Host, Options};
use crate::source::{ActivitySource, Hooked, Next};
use crate::{buffers, buffers::Buffers, hook::Hook, library};
use anyhow::{Result, bail, ensure};
use crossbeam_queue::ArrayQueue;
use driver::DriverFunction;
use layouts::*;
use loads::Loads;
use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::{cell::Cell, ptr::null};
use ur_abi::{Space, Work};
use ur_host::foreign::{Ledger, Record, c_text, guarded};
use ur_trace::format::spans::{Device, Operation, Span};

const OLDEST_VERSION: u32 = 18; // CUDA 12.0
/// More than the id of any driver function.
const MAX_FUNCTIONS: u64 = 2048;
/// Several buffers' worth of launches.
const INBOX: usize = 1 << 13;
const KINDS: [u32; 4] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
];

struct Cupti {
    host: &'static dyn Host,
    flush: unsafe extern "C" fn(u32) -> u32,
    buffers: Buffers,
    node_id: unsafe extern "C" fn(*const u8, *mut u64) -> u32,
    /// By id, each from its first call. Empty unless driver calls are recorded.
    functions: Vec<OnceLock<DriverFunction>>,
    stream: Option<DriverStream>,
    /// Launching only appends here. CUPTI's own thread sorts the entries into the ledger.
    inbox: ArrayQueue<(u32, Operation)>,
    calls: Mutex<Ledger<Operation>>,
    nodes: Mutex<Ledger<Operation>>,
    loads: Loads,
    /// CUPTI may have shut down.
    finished: AtomicBool,
}

static CUPTI: OnceLock<Cupti> = OnceLock::new();

thread_local! {
    /// The UR call that this thread is in.
    static CURRENT: Cell<Option<Operation>> = const { Cell::new(None) };
}

pub fn start(host: &'static dyn Host, options: &Options) -> Result<&'static dyn ActivitySource> {
    let library = library::open(&ur_host::CUPTI)?;
    // SAFETY: these are CUPTI's signatures, and the callbacks are never unloaded.
    unsafe {
        let call = |name: &str, arguments: &[u64]| match library.call(name, arguments)? {
            0 => Ok(()),
            CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => bail!("another profiler holds it"),
            result => bail!("{name} in {} returned {result}", library.path.display()),
        };
        let (mut version, mut subscriber) = (0_u32, 0_u64);
        call("cuptiGetVersion", &[&raw mut version as u64])?;
        ensure!(version >= OLDEST_VERSION, "{} is older than CUDA 12", library.path.display());
        let state = Cupti {
            host,
            flush: library.function("cuptiActivityFlushAll")?,
            buffers: Buffers::new(library.function("cuptiActivityGetNextRecord")?),
            node_id: library.function("cuptiGetGraphNodeId")?,
            functions: (0..if options.driver { MAX_FUNCTIONS } else { 0 }).map(|_| OnceLock::new()).collect(),
            stream: if options.driver { host.driver_stream() } else { None },
            inbox: ArrayQueue::new(INBOX),
            calls: Mutex::default(),
            nodes: Mutex::default(),
            loads: Loads::new(),
            finished: AtomicBool::new(false),
        };
        let cupti = CUPTI.get_or_init(|| state);
        call("cuptiSubscribe", &[&raw mut subscriber as u64, on_callback as *const () as u64, 0])?;
        let enable = || {
            for id in 1..MAX_FUNCTIONS {
                let mut name: *const c_char = null();
                let named =
                    call("cuptiGetCallbackName", &[CUPTI_CB_DOMAIN_DRIVER_API.into(), id, &raw mut name as u64])
                        .is_ok()
                        && !name.is_null();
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
            call("cuptiActivityRegisterTimestampCallback", &[timestamp as *const () as u64])?;
            call("cuptiActivityRegisterCallbacks", &[on_request as *const () as u64, on_buffer as *const () as u64])?;
            let mut kinds = KINDS.into_iter().chain(options.whole_graphs.then_some(CUPTI_ACTIVITY_KIND_GRAPH_TRACE));
            kinds.try_for_each(|kind| call("cuptiActivityEnable", &[kind.into()]))
        };
        enable().inspect_err(|_| {
            // Events take over, and nothing must count twice.
            KINDS.iter().for_each(|&kind| _ = call("cuptiActivityDisable", &[kind.into()]));
            _ = call("cuptiUnsubscribe", &[subscriber]);
        })?;
        Ok(cupti)
    }
}

extern "C" fn timestamp() -> u64 {
    ur_host::monotonic_ns()
}

unsafe extern "C" fn on_request(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let lent = guarded(|| Some(CUPTI.get()?.buffers.lend())).flatten();
    // SAFETY: CUPTI passes places for the answers. Null declines.
    unsafe { (*buffer, *size, *max_records) = (lent.unwrap_or_default(), buffers::SIZE, 0) };
}

unsafe extern "C" fn on_buffer(_context: *mut c_void, _stream: u32, buffer: *mut u8, _size: usize, used: usize) {
    let Some(cupti) = CUPTI.get() else { return };
    guarded(|| {
        cupti.sort_inbox();
        // SAFETY: CUPTI has filled that much of a buffer of ours, and is done with it.
        unsafe { cupti.buffers.take_back(buffer, used, |record| _ = cupti.record(record, true)) };
    });
}

unsafe extern "C" fn on_callback(_: *mut c_void, domain: u32, id: u32, data: *const u8) {
    let (Some(cupti), data, current) = (CUPTI.get(), Record(data), CURRENT.get()) else { return };
    // SAFETY: it is a `CUpti_CallbackData` or a `CUpti_ResourceData`, as the domain says.
    unsafe {
        if domain == CUPTI_CB_DOMAIN_RESOURCE {
            guarded(|| cupti.node(id, Record(data.get(resource::resourceDescriptor)), current));
            return;
        }
        if loads::is_probing() {
            return;
        }
        let entering = data.get(callback::callbackSite) == CUPTI_API_ENTER;
        // Without `--driver`, only the functions that submit have their callbacks on.
        let function = cupti.functions.get(id as usize).and_then(|known| {
            guarded(|| known.get_or_init(|| DriverFunction::named(&data.text(callback::functionName))))
        });
        if let Some(operation) = current
            && entering
            && function.is_none_or(|function| function.submits)
        {
            guarded(|| cupti.expect(data.get(callback::correlationId), operation));
        }
        if let Some(function) = function {
            guarded(|| function.record(cupti.host, data, entering, current.map(|it| it.origin)));
        }
        if let Some(stream) = &cupti.stream {
            stream(&driver::as_call(data, id, entering));
        }
    }
}

fn space(kind: u8) -> Space {
    match kind {
        CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE | CUPTI_ACTIVITY_MEMORY_KIND_PINNED => Space::Host,
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE
        | CUPTI_ACTIVITY_MEMORY_KIND_ARRAY
        | CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC => Space::Device,
        CUPTI_ACTIVITY_MEMORY_KIND_MANAGED | CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC => Space::Shared,
        _ => Space::Unknown,
    }
}

impl Cupti {
    fn expect(&self, correlation: u32, operation: Operation) {
        // If it is full, no buffers are coming.
        while self.inbox.push((correlation, operation)).is_err() {
            self.sort_inbox();
        }
    }

    fn sort_inbox(&self) {
        let mut calls = self.calls.lock().unwrap();
        // Only those that are there now, or busy threads could keep this one here.
        for (correlation, operation) in std::iter::from_fn(|| self.inbox.pop()).take(self.inbox.len()) {
            calls.insert(correlation.into(), operation, true);
        }
    }

    /// A replay's records name the nodes of a clone, so each clone inherits its original's append.
    unsafe fn node(&self, id: u32, data: Record, current: Option<Operation>) -> Option<()> {
        // SAFETY: it is a `CUpti_GraphData`, whose nodes are alive during the callback.
        let node = |field| unsafe {
            let mut node = 0;
            ((self.node_id)(data.get(field), &mut node) == 0).then_some(node)
        };
        let (new, original) = (
            node(graph_data::node)?,
            if id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED { Some(node(graph_data::originalNode)?) } else { None },
        );
        let mut nodes = self.nodes.lock().unwrap();
        let append = match original {
            Some(original) => nodes.get(original, |_| true)?,
            None => current.filter(|it| it.queue == 0 && it.work != Work::Other)?,
        };
        nodes.insert(new, append, true);
        Some(())
    }

    /// Returns whether it wrote a span. `is_final` says that CUPTI has handed the record over.
    unsafe fn record(&self, record: Record, is_final: bool) -> bool {
        // SAFETY: the fields are those of the struct that the kind names.
        unsafe {
            let kind = record.get(activity::kind);
            let (work, start, end, correlation, node) = match kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                    (Work::Kernel, kernel::start, kernel::end, kernel::correlationId, record.get(kernel::graphNodeId))
                }
                CUPTI_ACTIVITY_KIND_MEMCPY => {
                    (Work::Copy, copy::start, copy::end, copy::correlationId, record.get(copy::graphNodeId))
                }
                CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                    let node = record.get(peer_copy::graphNodeId);
                    (Work::Copy, peer_copy::start, peer_copy::end, peer_copy::correlationId, node)
                }
                CUPTI_ACTIVITY_KIND_MEMSET => {
                    (Work::Fill, fill::start, fill::end, fill::correlationId, record.get(fill::graphNodeId))
                }
                CUPTI_ACTIVITY_KIND_GRAPH_TRACE => (Work::Graph, graph::start, graph::end, graph::correlationId, 0),
                _ => return false,
            };
            let mut span = Device { start: record.get(start), end: record.get(end), work, ..Device::default() };
            if span.start == 0 || span.end == 0 {
                if is_final {
                    self.host.explain("they had not finished when the program ended, or the device had faulted");
                }
                return false;
            }
            // Until then, its times may still be on the device's clock.
            if !is_final && (span.end < span.start || span.end > ur_host::monotonic_ns()) {
                return false;
            }
            span.submitted = self.calls.lock().unwrap().get(record.get(correlation).into(), |_| false);
            if node != 0 {
                span.appended = self.nodes.lock().unwrap().get(node, |_| true);
            }
            let copied = |bytes, from, to| (record.get(bytes), space(record.get(from)), space(record.get(to)));
            match work {
                Work::Kernel if span.appended.or(span.submitted).is_none_or(|it| it.work != Work::Kernel) => {
                    span.name = self.host.name(&record.text(kernel::name))
                }
                Work::Copy if kind == CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                    (span.bytes, span.from, span.to) = copied(peer_copy::bytes, peer_copy::srcKind, peer_copy::dstKind)
                }
                Work::Copy => (span.bytes, span.from, span.to) = copied(copy::bytes, copy::srcKind, copy::dstKind),
                Work::Fill => span.bytes = record.get(fill::bytes),
                _ => {}
            }
            self.host.record(&Span::Device(span));
            true
        }
    }
}

impl ActivitySource for Cupti {
    fn around(&self, call: &Hooked, head: &mut [u64], next: Next) -> u32 {
        let outer = CURRENT.replace(Some(call.operation));
        let result = if *call.hook == Hook::NewKernel { self.loads.during(|| next(head)) } else { next(head) };
        CURRENT.set(outer);
        result
    }

    fn collect(&self, last: bool) {
        if !last {
            self.keep_up();
        } else if !self.finished.swap(true, Relaxed) {
            // SAFETY: a plain call. Its flag also brings the buffers that have unfinished records.
            unsafe { (self.flush)(1) };
        }
    }

    /// CUDA loads a kernel when it is first asked for, unless `CUDA_MODULE_LOADING` is `EAGER`.
    fn is_held_up_by_loads(&self) -> bool {
        true
    }

    fn end_adapter(&self, backend: Option<&str>) {
        if backend.is_none_or(|it| it == "cuda") && !self.finished.load(Relaxed) {
            self.loads.forget();
        }
    }

    /// A flush withholds each buffer that has an unfinished record, but completes the other records in it.
    fn keep_up(&self) {
        for _ in 0..2 {
            if self.finished.load(Relaxed) || !self.loads.have_ended() {
                return;
            }
            // SAFETY: a plain call, which CUPTI allows on any thread.
            unsafe { (self.flush)(0) };
            self.sort_inbox();
            // SAFETY: it is one of CUPTI's records.
            if !self.buffers.look(|record| unsafe { self.record(record, false) }) {
                return;
            }
        }
    }
}
