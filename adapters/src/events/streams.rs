//! Samples on CUDA. UR's events would need a profiling queue, on which every launch costs several times as much. So
//! this stands between the adapter and the driver, and puts CUDA's own events around the work of a chosen launch.

use super::adapter::Adapter;
use crate::cupti::STREAM_IN_CONFIG;
use crate::hook::{Hook, Submit};
use crate::source::{ActivitySource, Hooked, Next};
use crate::{cuda, cuda::Driver, host::Host, library::Latest, sampler::Sampler};
use anyhow::{Context, Result, ensure};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{cell::Cell, collections::VecDeque, ptr::null_mut, sync::Mutex};
use ur_abi::{OwnCall, Schema, Work};
use ur_host::foreign::{Address, Record, guarded, redirect};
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
}

struct Pool {
    context: u64,
    idle_stream: u64,
    spare: Vec<[u64; 3]>,
}

pub struct Streams {
    adapter: Adapter,
    driver: Driver,
    pools: Mutex<Vec<Pool>>,
    /// Oldest first.
    pending: Mutex<VecDeque<(Timer, Device)>>,
}

#[allow(clippy::too_many_arguments)]
unsafe extern "C" fn on_submission<const AT: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
    h: u64,
    i: u64,
    j: u64,
    k: u64,
) -> u32 {
    // SAFETY: they are the adapter's own arguments. Those that the function does not take do no harm.
    unsafe {
        let real = std::mem::transmute::<*mut (), Submission>(REAL[AT].load(Relaxed));
        let (Timing::Wanted | Timing::Running(_), Some(streams)) = (TIMING.get(), STREAMS.get()) else {
            return real(a, b, c, d, e, f, g, h, i, j, k);
        };
        let stream = [a, b, c, d, e, f, g, h, i].get(FUNCTIONS[AT].1).copied();
        let stream = stream.unwrap_or_else(|| Record(a as *const u8).get(STREAM_IN_CONFIG) as u64);
        guarded(|| streams.open(stream));
        let result = real(a, b, c, d, e, f, g, h, i, j, k);
        guarded(|| streams.close(stream));
        result
    }
}

impl Streams {
    pub fn start(host: &'static dyn Host, schema: &Schema, sampler: &'static Sampler) -> Result<&'static Self> {
        let adapter = Adapter::new(host, schema, Some(sampler)).context("this UR lacks a constant")?;
        let streams = Self { adapter, driver: Driver::find(), pools: <_>::default(), pending: <_>::default() };
        Self::stand_between()?;
        Ok(STREAMS.set(streams))
    }

    /// The adapter may have been loaded anew since the last time.
    fn stand_between() -> Result<()> {
        macro_rules! each {
            ($($at:literal)*) => { [$(on_submission::<$at> as Submission),*] };
        }
        let (ours, mut launches): ([_; FUNCTIONS.len()], _) = (each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15), false);
        let target = |name: &str| {
            let at = FUNCTIONS.iter().position(|it| it.0 == name)?;
            REAL[at].store(crate::library::as_linked(cuda::FILE, name)?.cast_mut(), Relaxed);
            launches |= name == "cuLaunchKernel";
            Some(ours[at] as Address)
        };
        // SAFETY: the program is using the adapter, and ours pass all arguments on.
        unsafe { redirect("libur_adapter_cuda", target) }?;
        ensure!(launches, "the adapter does not call cuLaunchKernel");
        Ok(())
    }

    fn new_timer(&self) -> Option<Timer> {
        let (driver, mut pools) = (&self.driver, self.pools.lock().unwrap());
        let context = driver.current_context()?;
        if !pools.iter().any(|pool| pool.context == context) {
            pools.push(Pool { context, idle_stream: driver.new_stream()?, spare: Vec::new() });
        }
        let pool = pools.iter_mut().find(|pool| pool.context == context)?;
        let new = || Some([driver.new_event(true)?, driver.new_event(true)?, driver.new_event(true)?]);
        let (events, idle_stream) = (pool.spare.pop().or_else(new)?, pool.idle_stream);
        drop(pools);
        let timer = Timer { context, events, called_ns: ur_host::monotonic_ns() };
        // SAFETY: both are ours.
        unsafe { driver.record(events[0], idle_stream) }.then_some(timer)
    }

    fn recycle(&self, timer: Timer) {
        let mut pools = self.pools.lock().unwrap();
        pools.iter_mut().filter(|pool| pool.context == timer.context).for_each(|pool| pool.spare.push(timer.events));
    }

    /// Before each driver call of a chosen launch.
    unsafe fn open(&self, stream: u64) {
        // SAFETY (both blocks): the adapter is about to use the stream.
        TIMING.set(match TIMING.get() {
            Timing::Wanted if unsafe { self.driver.is_capturing(stream) } => {
                Timing::Failed("they were captured into a graph")
            }
            Timing::Wanted => match self.new_timer().filter(|it| unsafe { self.driver.record(it.events[1], stream) }) {
                Some(timer) => Timing::Running(timer),
                None => Timing::Failed("CUDA gave no event for them"),
            },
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
        let (result, adapter, operation) = (next(head), &self.adapter, &call.operation);
        let timing = TIMING.replace(outer);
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
                self.read(1);
                let mut pending = self.pending.lock().unwrap();
                if pending.len() < MAX_PENDING {
                    return pending.push_back((timer, Device { untimed: call.untimed, ..span }));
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
        let mut pending = self.pending.lock().unwrap();
        if pending.is_empty() {
            return;
        }
        self.driver.relaxed(|| {
            let mut at = 0;
            while let Some((timer, span)) = pending.get(at).filter(|_| patience > 0) {
                match self.record(*timer, span) {
                    true => drop(pending.remove(at)),
                    false => (at, patience) = (at + 1, patience - 1),
                }
            }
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
            (Hook::Wait { .. }, _) => (next(head), guarded(|| self.read(1))).0,
            _ => next(head),
        }
    }

    fn collect(&self, last: bool) {
        self.read(usize::MAX);
        if last && !self.pending.lock().unwrap().is_empty() {
            self.adapter.host.explain("they had not finished when the program ended");
        }
    }

    /// Finished samples may lie behind one that hangs on another stream.
    fn keep_up(&self, _is_awaited: bool) {
        self.read(256);
    }

    fn end_adapter(&self, backend: Option<&str>) {
        if backend.is_none_or(|it| it == "cuda") {
            self.collect(true);
            self.pending.lock().unwrap().drain(..).for_each(|(timer, _)| self.recycle(timer));
            for pool in self.pools.lock().unwrap().drain(..) {
                // SAFETY: their context is still alive.
                unsafe { self.driver.destroy(pool.spare.into_iter().flatten(), pool.idle_stream) };
            }
        }
    }
}
