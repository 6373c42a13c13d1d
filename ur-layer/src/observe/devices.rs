//! Joins the layer to the sources of device activity in `ur_adapters`.

use super::{adapters::Adapters, objects::ObjectTable, xpti::producer};
use crate::capture::{call::LiveCall, call::Observer, own_time};
use crate::config::Config;
use crate::store::Recorder;
use crate::sys::{clock, per_process::PerProcess, shield::guarded};
use crate::ur::{own_calls, release::ReleaseInUse};
use ur_abi::{Function, OwnCall, Schema};
use ur_adapters::{Devices, DriverStream, Hook, Host, Options};
use ur_host::foreign::Address;
use ur_trace::format::notes::{Note, Object};
use ur_trace::format::spans::{Origin, Span};

struct LayerHost {
    objects: &'static PerProcess<ObjectTable>,
    adapters: &'static Adapters,
    emits_xpti: bool,
    install: fn(),
}

impl Host for LayerHost {
    fn is_recording(&self) -> bool {
        Recorder::get().is_some()
    }

    fn record(&self, span: &Span) {
        Recorder::span(span);
    }

    fn note(&self, note: &Note) {
        if let Some(recorder) = Recorder::get() {
            recorder.note(note);
        }
    }

    fn name(&self, text: &str) -> u32 {
        Recorder::name(text)
    }

    fn explain(&self, reason: &'static str) {
        Recorder::explain(reason);
    }

    fn tell(&self, text: &str) {
        Recorder::tell(text);
    }

    fn charge(&self, inside: u64, outside: u64) {
        own_time::charge(inside, outside);
    }

    fn show_more_calls(&self) {
        (self.install)();
    }

    fn object(&self, handle: u64) -> Option<Object> {
        self.objects.get().get(handle)
    }

    fn is_held_once(&self, adapter: u64) -> bool {
        self.adapters.references(adapter) <= 1
    }

    unsafe fn backend_of(&self, device: u64) -> Option<String> {
        if self.is_recording() {
            return self.object(device)?.backend;
        }
        // Only `ur.adapter.cuda.call` needs a source without a recording.
        // SAFETY: as for the caller.
        unsafe { own_calls::backend_of_device(device) }.filter(|backend| backend == "cuda" && self.emits_xpti)
    }

    unsafe fn call(&self, function: OwnCall, arguments: &[u64]) -> Option<u32> {
        // SAFETY: as for the caller.
        unsafe { own_calls::call(function, arguments) }
    }

    fn entry_point(&self, name: &str) -> Address {
        ReleaseInUse::entry_point(name)
    }

    fn driver_stream(&self) -> Option<DriverStream> {
        if self.emits_xpti { producer::cuda() } else { None }
    }
}

/// No source starts until a device is used.
pub fn prepare(
    config: &Config,
    schema: &'static Schema,
    objects: &'static PerProcess<ObjectTable>,
    adapters: &'static Adapters,
    install: fn(),
) -> &'static Devices {
    let host = Box::leak(Box::new(LayerHost { objects, adapters, emits_xpti: config.sinks.xpti, install }));
    let options = Options {
        source: config.device,
        whole_graphs: config.whole_graphs,
        driver: config.driver,
        sync: config.sync,
        // A capture reads all shared memory at each launch, so those that it causes would drown the program's.
        migrations: config.migrations && config.data.is_none() && config.sinks.is_recorded(),
        counters: config.counters && config.sinks.is_recorded(),
        stream_only: !config.sinks.is_recorded(),
    };
    Box::leak(Box::new(Devices::new(host, schema, options)))
}

#[derive(Clone)]
pub struct DeviceObserver {
    devices: &'static Devices,
    pub hook: Hook,
}

impl DeviceObserver {
    /// With `--driver` every function has one, so that a driver call knows which call it is in.
    pub fn of(schema: &Schema, function: &Function, config: &Config, devices: &'static Devices) -> Option<Self> {
        Some(Self { devices, hook: Hook::of(schema, function).or(config.driver.then_some(Hook::Other))? })
    }

    pub fn is_needed(&self) -> bool {
        self.devices.needs(&self.hook)
    }

    #[cold]
    #[inline(never)]
    fn prepare(&self, head: &[u64]) {
        // SAFETY: an observer sees only the calls to the function that it was made for.
        own_time::between_calls(|| guarded(|| unsafe { self.devices.prepare(&self.hook, head) }));
    }
}

impl Observer for DeviceObserver {
    #[inline(always)]
    fn before(&self, call: &mut LiveCall) {
        if self.hook.needs_preparing() {
            self.prepare(call.head);
        }
        // A span holds the time of its call, even if that call is left out.
        if !call.is_recorded {
            call.origin.ticks = clock::now();
        }
    }

    #[inline(always)]
    fn around(&self, origin: &Origin, head: &mut [u64], mut next: impl FnMut(&mut [u64]) -> u32) -> u32 {
        // SAFETY: an observer sees only the calls to the function that it was made for.
        unsafe { self.devices.around(&self.hook, *origin, head, &mut next) }
    }
}
