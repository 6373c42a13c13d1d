//! `--counters`: runs each kernel alone, between a start and a stop of the profiler, and gives its span the values.

use super::profiler::Profiler;
use crate::{captures::Captures, cuda::Driver, host::Host};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use ur_host::foreign::{Module, guarded, invoke};
use ur_trace::format::spans::{Counters, Device, Extra, Operation, Span};

/// The profiler launches this kernel of its own after each of the program's.
pub const OWN_KERNEL: &str = "WaitNs";

/// A launch's thread and time.
type Key = (u32, u64);

/// A kernel's record and its values come in either order.
#[derive(Default)]
struct Pairing {
    /// The launch that is being measured, and its span if that has come.
    current: Option<(Key, Option<Device>)>,
    values: FxHashMap<Key, Counters>,
}

pub struct Counting {
    driver: Driver,
    /// By the handle of a device: its context, and `None` once that has failed. Launches take turns by this lock.
    profilers: Mutex<FxHashMap<u64, Option<(u64, Profiler)>>>,
    pairing: Mutex<Pairing>,
    pub captures: Captures,
}

fn key(launch: &Operation) -> Key {
    (launch.origin.thread, launch.origin.ticks)
}

fn give_up(host: &dyn Host, error: anyhow::Error) {
    host.tell(&format!("no counters are read, and the rest is recorded: {error:#}"));
}

impl Counting {
    pub fn new() -> Self {
        Self {
            driver: Driver::find(),
            profilers: Mutex::default(),
            pairing: Mutex::default(),
            captures: Captures::new(),
        }
    }

    fn open(&self, library: &Module, host: &dyn Host, device: u64) -> Result<(u64, Profiler)> {
        let mut number = 0_u64;
        // SAFETY: a launch is using the device, and its context is made current.
        unsafe {
            let asked = invoke(host.entry_point("urDeviceGetNativeHandle"), &[device, &raw mut number as u64]);
            let context = asked.filter(|&code| code == 0).and_then(|_| self.driver.primary_context(number));
            let context =
                context.filter(|&context| self.driver.drain(context)).context("the device's context was not found")?;
            Ok((context, Profiler::open(library, number, context)?))
        }
    }

    pub fn measure(&self, library: &Module, host: &dyn Host, launch: &Operation, call: impl FnOnce() -> u32) -> u32 {
        // A wait for the device would spoil a graph that is being recorded.
        let is_measured = |object: &ur_trace::format::notes::Object| {
            object.backend.as_deref() == Some("cuda") && !self.captures.any()
        };
        let Some(device) = guarded(|| host.object(launch.queue).filter(is_measured)?.device).flatten() else {
            return call();
        };
        let Ok(mut profilers) = self.profilers.lock() else { return call() };
        let open = || guarded(|| self.open(library, host, device).map_err(|error| give_up(host, error)).ok()).flatten();
        let entry = profilers.entry(device).or_insert_with(open);
        // A device that has faulted cannot be drained, and the program is about to learn of that.
        let Some((_, profiler)) = entry.as_mut().filter(|(context, _)| self.driver.drain(*context)) else {
            return call();
        };
        self.pairing.lock().unwrap().current = Some((key(launch), None));
        // SAFETY: its context is current, and the adapter leaves it so.
        let (started, result) = (guarded(|| unsafe { profiler.start(library) }), call());
        // SAFETY: likewise.
        let stopped =
            guarded(|| started.map(|outcome| outcome.and_then(|()| unsafe { profiler.stop(library) }))).flatten();
        entry.take_if(|_| !matches!(stopped, Some(Ok(_))));
        guarded(|| {
            let values = stopped.and_then(|outcome| outcome.map_err(|error| give_up(host, error)).ok()).flatten();
            let mut pairing = self.pairing.lock().unwrap();
            match pairing.current.take()? {
                (_, Some(span)) => host.record(&Span::Device(Device {
                    extra: values.map(|counters| Extra::Counters(counters).into()),
                    ..span
                })),
                (key, None) => pairing.values.extend(values.map(|counters| (key, counters))),
            }
            Some(())
        });
        result
    }

    /// The span of a kernel, with its values. `None` if they are still to come, and it will be recorded then.
    pub fn complete(&self, span: Device) -> Option<Device> {
        let (launch, mut pairing) = (span.submitted.as_ref().map(key), self.pairing.lock().unwrap());
        if let Some((_, held @ None)) = pairing.current.as_mut().filter(|current| Some(current.0) == launch) {
            *held = Some(span);
            return None;
        }
        let values = launch.and_then(|launch| pairing.values.remove(&launch));
        Some(Device { extra: values.map(|counters| Extra::Counters(counters).into()), ..span })
    }

    /// The adapter is about to release its contexts.
    pub fn close(&self, library: &Module) {
        let Ok(mut profilers) = self.profilers.lock() else { return };
        for (_, profiler) in
            profilers.drain().filter_map(|entry| entry.1).filter(|profiler| self.driver.drain(profiler.0))
        {
            // SAFETY: its context is current.
            unsafe { profiler.close(library) };
        }
    }
}
