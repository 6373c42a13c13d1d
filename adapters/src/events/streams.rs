//! Samples on CUDA. UR's events would need a profiling queue, on which every launch costs several times as much. So
//! this stands between the adapter and the driver, and puts CUDA's own events around the work of a chosen launch.

use super::adapter::Adapter;
use crate::cupti::STREAM_IN_CONFIG;
use crate::hook::{Hook, Submit};
use crate::source::{ActivitySource, Hooked, Next};
use crate::{cuda, cuda::Driver, host::Host, library::Latest, sampler::Sampler};
use anyhow::{Context, Result, ensure};
use crossbeam_queue::SegQueue;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};
use std::{cell::Cell, collections::VecDeque, ptr::null_mut, sync::Mutex, sync::RwLock};
use ur_abi::{OwnCall, Schema, Work};
use ur_host::foreign::{Address, Record, guarded};
use ur_host::{Stopwatch, monotonic_ns};
use ur_trace::format::spans::Device;
use ur_trace::settings::DeviceSource;

const MAX_PENDING: usize = 1 << 16;

/// No function here takes more arguments, and all are integers or pointers.
type Submission = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;

/// The driver's functions that give work to a stream, and which argument that is.
const FUNCTIONS: [(&str, usize); 16] = [
    ("cuLaunchKernelEx", IN_CONFIG),
    ("cuLaunchKernel", 8),
    ("cuGraphLaunch", 1),
    ("cuMemcpyAsync", 3),
    ("cuMemcpyHtoDAsync_v2", 3),
    ("cuMemcpyDtoHAsync_v2", 3),
    ("cuMemcpyDtoDAsync_v2", 3),
    ("cuMemcpyHtoAAsync_v2", 4),
    ("cuMemcpyAtoHAsync_v2", 4),
    ("cuMemcpy2DAsync_v2", 1),
    ("cuMemcpy3DAsync_v2", 1),
    ("cuMemsetD8Async", 3),
    ("cuMemsetD16Async", 3),
    ("cuMemsetD32Async", 3),
    ("cuMemPrefetchAsync", 3),
    ("cuMemPrefetchAsync_v2", 4),
];
/// The first argument leads to a struct that has the stream.
const IN_CONFIG: usize = usize::MAX;

static REAL: [AtomicPtr<()>; FUNCTIONS.len()] = [const { AtomicPtr::new(null_mut()) }; _];
static STREAMS: Latest<Streams> = Latest::new();

/// Three events of one context. The first is on a stream that has no work, and so ties the others to the host's clock.
#[derive(Clone, Copy)]
struct Timer {
    context: u64,
    events: [u64; 3],
    called_ns: u64,
}

/// Of the UR call that a thread is in.
#[derive(Clone, Copy)]
enum Timing {
    Unwanted,
    Wanted,
    Running(Timer),
    Failed(&'static str),
}

thread_local! {
    static TIMING: Cell<Timing> = const { Cell::new(Timing::Unwanted) };
    /// What its events have taken so far.
    static OWN_NS: Cell<u64> = const { Cell::new(0) };
}

struct Pool {
    context: u64,
    idle_stream: u64,
    spare: SegQueue<[u64; 3]>,
}

pub struct Streams {
    adapter: Adapter,
    driver: Driver,
    /// It is written only for a new context.
    pools: RwLock<Vec<Pool>>,
    /// The samples that nobody has asked about yet. A launch only adds to these, and never waits for a reader.
    new: SegQueue<(Timer, Device)>,
    /// Those that had not finished when they were asked about, oldest first.
    unfinished: Mutex<VecDeque<(Timer, Device)>>,
}

/// How many threads are in a chosen launch. Nearly always none is, and then a submission only passes through.
static CHOSEN: AtomicUsize = AtomicUsize::new(0);

macro_rules! submissions {
    ($($argument:ident)*) => {
        // SAFETY (both blocks): they are the adapter's own arguments. Those that the function does not take do no harm.
        #[allow(clippy::too_many_arguments)]
        unsafe extern "C" fn on_submission<const AT: usize>($($argument: u64),*) -> u32 {
            let next = if CHOSEN.load(Relaxed) == 0 { real(AT) } else { between_events::<AT> };
            unsafe { next($($argument),*) }
        }

        #[allow(clippy::too_many_arguments)]
        #[inline(never)]
        unsafe extern "C" fn between_events<const AT: usize>($($argument: u64),*) -> u32 {
            unsafe { time(AT, &[$($argument),*], &|| real(AT)($($argument),*)) }
        }
    };
}
submissions!(a b c d e f g h i j k);

#[inline(always)]
fn real(function: usize) -> Submission {
    // SAFETY: it is set before any call is led here.
    unsafe { std::mem::transmute::<*mut (), Submission>(REAL[function].load(Relaxed)) }
}

/// # Safety
/// The adapter has passed these arguments to that one of the [`FUNCTIONS`].
unsafe fn time(function: usize, arguments: &[u64], submit: &dyn Fn() -> u32) -> u32 {
    let (Timing::Wanted | Timing::Running(_), Some(streams)) = (TIMING.get(), STREAMS.get()) else { return submit() };
    // SAFETY: as for the caller.
    unsafe {
        let stream = arguments.get(FUNCTIONS[function].1).copied();
        let stream = stream.unwrap_or_else(|| Record(arguments[0] as *const u8).get(STREAM_IN_CONFIG) as u64);
        let mut watch = Stopwatch::start();
        guarded(|| streams.open(stream));
        let result = watch.pause(submit);
        guarded(|| streams.close(stream));
        OWN_NS.set(OWN_NS.get() + watch.stop(false).1);
        result
    }
}

impl Streams {
    pub fn start(host: &'static dyn Host, schema: &Schema, sampler: &'static Sampler) -> Result<&'static Self> {
        let adapter = Adapter::new(host, schema, Some(sampler)).context("this UR lacks a constant")?;
        let (pools, new, unfinished) = Default::default();
        let streams = Self { adapter, driver: Driver::find(), pools, new, unfinished };
        Self::stand_between()?;
        Ok(STREAMS.set(streams))
    }

    /// The adapter may have been loaded anew since the last time.
    fn stand_between() -> Result<()> {
        macro_rules! each {
            ($($at:literal)*) => { [$(on_submission::<$at> as Submission),*] };
        }
        let (ours, mut launches): ([_; FUNCTIONS.len()], _) = (each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15), false);
        let mut target = |name: &str| {
            let at = FUNCTIONS.iter().position(|function| function.0 == name)?;
            REAL[at].store(crate::library::as_linked(cuda::FILE, name)?.cast_mut(), Relaxed);
            launches |= name == "cuLaunchKernel";
            Some(ours[at] as Address)
        };
        // SAFETY: the program is using the adapter, and ours pass all arguments on.
        cuda::adapters().iter().try_for_each(|adapter| unsafe { adapter.redirect(&mut target) })?;
        ensure!(launches, "no loaded adapter calls cuLaunchKernel");
        Ok(())
    }

    fn with_pool<T>(&self, context: u64, work: impl FnOnce(&Pool) -> T) -> Option<T> {
        self.pools.read().unwrap().iter().find(|pool| pool.context == context).map(work)
    }

    fn new_timer(&self) -> Option<Timer> {
        let (driver, context) = (&self.driver, self.driver.current_context()?);
        let take = || self.with_pool(context, |pool| (pool.idle_stream, pool.spare.pop()));
        let (idle_stream, spare) = take().or_else(|| {
            let pool = Pool { context, idle_stream: driver.new_stream()?, spare: SegQueue::new() };
            self.pools.write().unwrap().push(pool);
            take()
        })?;
        let new = || Some([driver.new_event()?, driver.new_event()?, driver.new_event()?]);
        let events = spare.or_else(new)?;
        let timer = Timer { context, events, called_ns: monotonic_ns() };
        // SAFETY: both are ours.
        unsafe { driver.record(events[0], idle_stream) }.then_some(timer)
    }

    fn recycle(&self, timer: Timer) {
        self.with_pool(timer.context, |pool| pool.spare.push(timer.events));
    }

    /// Before each driver call of a chosen launch.
    unsafe fn open(&self, stream: u64) {
        // SAFETY (both blocks): the adapter is about to use the stream.
        TIMING.set(match TIMING.get() {
            Timing::Wanted if unsafe { self.driver.is_capturing(stream) } => {
                Timing::Failed("they were captured into a graph")
            }
            Timing::Wanted => {
                match self.new_timer().filter(|timer| unsafe { self.driver.record(timer.events[1], stream) }) {
                    Some(timer) => Timing::Running(timer),
                    None => Timing::Failed("CUDA gave no event for them"),
                }
            }
            other => other,
        });
    }

    /// After each, so the last one counts.
    unsafe fn close(&self, stream: u64) {
        // SAFETY: the adapter has just used the stream.
        if matches!(TIMING.get(), Timing::Running(timer) if !unsafe { self.driver.record(timer.events[2], stream) }) {
            TIMING.set(Timing::Failed("CUDA gave no event for them"));
        }
    }

    fn submit(&self, submit: &Submit, call: &Hooked, head: &mut [u64], next: Next) -> u32 {
        let outer = TIMING.replace(Timing::Wanted);
        CHOSEN.fetch_add(1, Relaxed);
        let (result, adapter, operation) = (next(head), &self.adapter, &call.operation);
        CHOSEN.fetch_sub(1, Relaxed);
        let (timing, ns) = (TIMING.replace(outer), OWN_NS.take());
        guarded(|| if operation.origin.call != 0 { adapter.host.charge(ns, 0) } else { adapter.host.charge(0, ns) });
        guarded(|| match timing {
            Timing::Running(timer) if result != 0 => self.recycle(timer),
            Timing::Running(timer) => {
                // SAFETY: the adapter has just used the queue.
                let span = unsafe {
                    let context =
                        || adapter.ask(OwnCall::QueueGetInfo, &[operation.queue], adapter.constants.queue_context);
                    let context = (submit.work == Work::Copy).then(context).flatten().unwrap_or(0);
                    adapter.describe(operation, &submit.transfer, context, head)
                };
                if self.new.len() < MAX_PENDING {
                    return self.new.push((timer, Device { untimed: call.untimed, ..span }));
                }
                adapter.host.explain("65,536 earlier samples had not finished");
                self.recycle(timer);
            }
            Timing::Failed(reason) => adapter.host.explain(reason),
            Timing::Wanted | Timing::Unwanted => {}
        });
        result
    }

    /// Returns whether it is done with.
    fn record(&self, timer: Timer, span: &Device) -> bool {
        let (driver, [queued, start, end]) = (&self.driver, timer.events);
        // SAFETY: the events are ours.
        let times = unsafe {
            if driver.is_pending(end) || driver.is_pending(queued) {
                return false;
            }
            driver.elapsed_ns(queued, start).zip(driver.elapsed_ns(start, end))
        };
        match times.map(|(wait, length)| (timer.called_ns + wait.max(0) as u64, length)) {
            Some((start, length)) => {
                self.adapter.record(Device { start, end: start.saturating_add_signed(length), ..span.clone() })
            }
            None => self.adapter.host.explain("they failed on the device"),
        }
        self.recycle(timer);
        true
    }

    /// Records the samples that have finished. It gives up after `patience` that have not.
    fn read(&self, mut patience: usize) {
        let mut unfinished = self.unfinished.lock().unwrap();
        let room = MAX_PENDING - unfinished.len();
        unfinished.extend(std::iter::from_fn(|| self.new.pop()).take(room));
        if unfinished.is_empty() {
            return;
        }
        self.driver.relaxed(|| {
            unfinished.retain(|(timer, span)| {
                let is_done = patience > 0 && self.record(*timer, span);
                patience = patience.saturating_sub(usize::from(!is_done));
                !is_done
            });
        });
    }
}

impl ActivitySource for Streams {
    fn around(&self, call: &Hooked, head: &mut [u64], next: Next) -> u32 {
        match (call.hook, call.backend.filter(|backend| backend.source == DeviceSource::Sampled)) {
            (Hook::Submit(submit), _) if submit.work != Work::Other => self.submit(submit, call, head, next),
            (Hook::Perform { context, transfer, .. }, Some(_)) => {
                self.adapter.perform(transfer, &call.operation, context.of(head), head, next)
            }
            (Hook::Search, _) => (next(head), guarded(Self::stand_between)).0,
            _ => next(head),
        }
    }

    fn collect(&self, last: bool) {
        self.read(usize::MAX);
        if last && !self.unfinished.lock().unwrap().is_empty() {
            self.adapter.host.explain("they had not finished when the program ended");
        }
    }

    /// Finished samples may lie behind one that hangs on another stream.
    fn keep_up(&self) {
        self.read(256);
    }

    fn end_adapter(&self, backend: Option<&str>) {
        if backend.is_none_or(|name| name == "cuda") {
            self.collect(true);
            let left = std::mem::take(&mut *self.unfinished.lock().unwrap());
            left.into_iter().chain(std::iter::from_fn(|| self.new.pop())).for_each(|(timer, _)| self.recycle(timer));
            for pool in self.pools.write().unwrap().drain(..) {
                // SAFETY: their context is still alive.
                unsafe { self.driver.destroy(pool.spare.into_iter().flatten(), pool.idle_stream) };
            }
        }
    }
}
