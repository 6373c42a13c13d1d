//! Device activity on CUDA. A callback notes which UR call each driver call's correlation id belongs to, and CUPTI's
//! activity records then carry that id. It works with CUPTI 12 and 13.

mod api;
mod calls;
mod counters;
mod driver;
mod layouts;
mod loads;
mod migrations;
mod profiler;
mod records;
mod start;

pub use layouts::launch_config::hStream as STREAM_IN_CONFIG;
pub use start::{SEARCH, give_clock_back, is_set_up, set_up_early, start};

use crate::host::{DriverStream, Host};
use crate::source::{ActivitySource, Hooked, Next};
use crate::{buffers, buffers::Buffers, hook::Hook, library::Latest};
use calls::Calls;
use counters::Counting;
use driver::DriverFunction;
use layouts::*;
use loads::Loads;
use migrations::Migrations;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::{cell::Cell, ffi::c_void};
use ur_abi::Work;
use ur_host::foreign::{Ledger, Module, Record, guarded, load};
use ur_trace::format::{notes::Note, spans::Operation, spans::Origin};

struct Cupti {
    host: &'static dyn Host,
    library: Module,
    migrations: Migrations,
    wants_migrations: bool,
    /// With `--counters`.
    counting: Option<Counting>,
    flush: unsafe extern "C" fn(u32) -> u32,
    dropped: unsafe extern "C" fn(u64, u32, *mut u64) -> u32,
    buffers: Buffers,
    node_id: unsafe extern "C" fn(*const u8, *mut u64) -> u32,
    /// By id, each from its first call. Empty unless driver calls are recorded.
    functions: Vec<OnceLock<DriverFunction>>,
    stream: Option<DriverStream>,
    calls: Calls,
    nodes: Mutex<Ledger<Operation>>,
    /// A bit for each of CUDA's devices that has been noted.
    devices: AtomicU64,
    /// Only if CUDA started before CUPTI did.
    loads: Option<Loads>,
    /// Bytes of records, since the collector's last round.
    handed_over: AtomicUsize,
    /// CUPTI may have shut down.
    finished: AtomicBool,
}

static CUPTI: Latest<Cupti> = Latest::new();

thread_local! {
    /// The UR call that this thread is in.
    static CURRENT: Cell<Option<Operation>> = const { Cell::new(None) };
}

/// While it lives, this thread's driver calls belong to a UR call. That is all that CUPTI needs to know of a launch.
pub struct Inside(Option<Operation>);

impl Inside {
    #[inline]
    pub fn call(operation: Operation) -> Self {
        Self(CURRENT.replace(Some(operation)))
    }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

/// Stands for the UR call in work that is the layer's own.
const OWN_WORK: u16 = u16::MAX;

/// Runs UR calls of the layer's own, whose work on a device CUPTI is not to record as the program's.
pub fn unrecorded<T>(calls: impl FnOnce() -> T) -> T {
    let _inside =
        Inside::call(Operation { origin: Origin { function: OWN_WORK, ..Origin::default() }, ..Operation::default() });
    calls()
}

unsafe extern "C" fn on_request(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let lent = guarded(|| Some(CUPTI.get()?.buffers.lend())).flatten();
    // SAFETY: CUPTI passes places for the answers. Null declines.
    unsafe { (*buffer, *size, *max_records) = (lent.unwrap_or_default(), buffers::SIZE, 0) };
}

unsafe extern "C" fn on_buffer(_context: *mut c_void, _stream: u32, buffer: *mut u8, _size: usize, used: usize) {
    let Some(cupti) = CUPTI.get() else { return };
    guarded(|| {
        let mut calls = cupti.calls.sorted();
        // SAFETY: CUPTI has filled that much of a buffer of ours, and is done with it.
        unsafe { cupti.buffers.take_back(buffer, used, |record| _ = cupti.record(&mut calls, record, true)) };
        drop(calls);
        cupti.migrations.flush(cupti.host);
        cupti.handed_over.fetch_add(used, Relaxed);
        cupti.count_dropped();
    });
}

unsafe extern "C" fn on_callback(_: *mut c_void, domain: u32, id: u32, data: *const u8) {
    let (Some(cupti), data) = (CUPTI.get(), Record(data)) else { return };
    // SAFETY: it is a `CUpti_CallbackData` or a `CUpti_ResourceData`, as the domain says.
    unsafe {
        if domain == CUPTI_CB_DOMAIN_RESOURCE {
            guarded(|| cupti.node(id, Record(data.get(resource::resourceDescriptor)), CURRENT.get()));
            return;
        }
        let entering = data.get(callback::callbackSite) == CUPTI_API_ENTER;
        let expect = |operation| guarded(|| cupti.calls.expect(data.get(callback::correlationId), operation));
        // Without `--driver`, only the functions that submit have their callbacks on.
        if cupti.functions.is_empty() {
            entering.then(|| CURRENT.get().map(expect));
            return;
        }
        if crate::cuda::is_calling() {
            return;
        }
        let current = CURRENT.get();
        let is_own = current.is_some_and(|operation| operation.origin.function == OWN_WORK);
        let function = cupti.functions.get(id as usize).and_then(|known| {
            guarded(|| known.get_or_init(|| DriverFunction::named(&data.text(callback::functionName))))
        });
        current.filter(|_| entering && function.is_none_or(|function| function.submits)).map(expect);
        if is_own {
            return;
        }
        if let Some(function) = function {
            guarded(|| function.record(cupti.host, data, entering, current.map(|operation| operation.origin)));
        }
        if let Some(stream) = &cupti.stream {
            stream(&driver::as_call(data, id, entering));
        }
    }
}

impl Cupti {
    fn count_dropped(&self) {
        let mut records = 0;
        // SAFETY: it takes a place for the count, which then starts again.
        if unsafe { (self.dropped)(0, 0, &mut records) } == 0 && records > 0 {
            self.host.note(&Note::Dropped { records });
        }
    }

    fn flush_unless_held_up(&self) {
        if self.loads.as_ref().is_none_or(Loads::have_ended) {
            // SAFETY: a plain call, which CUPTI allows on any thread.
            unsafe { (self.flush)(0) };
        }
    }

    /// A flush withholds each buffer that has an unfinished record, but completes the other records in it. While
    /// buffers fill and come back by themselves, only `thorough` reads those where they lie.
    fn read_finished(&self, thorough: bool) {
        if !thorough && self.handed_over.swap(0, Relaxed) >= buffers::SIZE {
            return;
        }
        for _ in 0..2 {
            if self.finished.load(Relaxed) {
                return;
            }
            self.flush_unless_held_up();
            self.handed_over.store(0, Relaxed);
            let mut calls = self.calls.sorted();
            // SAFETY: it is one of CUPTI's records.
            let has_news = self.buffers.look(|record| unsafe { self.record(&mut calls, record, false) });
            self.migrations.flush(self.host);
            if !has_news {
                return;
            }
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
            None => current.filter(|operation| operation.queue == 0 && operation.work != Work::Other)?,
        };
        nodes.insert(new, append, true);
        Some(())
    }
}

impl ActivitySource for Cupti {
    fn around(&self, call: &Hooked, head: &mut [u64], next: Next) -> u32 {
        let _inside = Inside::call(call.operation);
        match (call.hook, &self.counting) {
            (Hook::NewKernel(_), _) => match &self.loads {
                Some(loads) => loads.during(|| next(head)),
                None => next(head),
            },
            (Hook::Submit(submit), Some(counting)) if submit.work == Work::Kernel => {
                counting.measure(&self.library, self.host, &call.operation, || next(head))
            }
            (Hook::Capture { queue, begins }, Some(counting)) => {
                counting.captures.set(queue.of(head), *begins);
                next(head)
            }
            (Hook::NewShared { owner, size, output }, _) if self.wants_migrations => {
                let result = next(head);
                guarded(|| {
                    self.host
                        .object(owner.of(head))
                        .filter(|owner| result == 0 && owner.backend.as_deref() == Some("cuda"))?;
                    // SAFETY: the adapter has written it.
                    let start = unsafe { load::<u64>(output.of(head)) };
                    self.migrations.allocated(&self.library, self.host, call.operation.origin, start, size.of(head));
                    Some(())
                });
                result
            }
            _ => next(head),
        }
    }

    fn has_counters(&self) -> bool {
        true
    }

    fn collect(&self, last: bool) {
        if !last {
            self.read_finished(true);
        } else if !self.finished.swap(true, Relaxed) {
            // SAFETY: a plain call. Its flag also brings the buffers that have unfinished records.
            unsafe { (self.flush)(1) };
            self.count_dropped();
        }
    }

    /// It may be the last chance, if the load waits behind a kernel that hangs.
    fn prepare_for_load(&self) {
        if self.loads.is_some() && !self.finished.load(Relaxed) {
            self.flush_unless_held_up();
        }
    }

    fn end_adapter(&self, backend: Option<&str>) {
        if backend.is_none_or(|name| name == "cuda") && !self.finished.load(Relaxed) {
            self.loads.iter().for_each(Loads::forget);
            self.counting.iter().for_each(|counting| counting.close(&self.library));
        }
    }

    fn keep_up(&self) {
        self.read_finished(false);
    }
}
