//! Starts tracing once the program's UR is known.

use super::{general, interpreter, lifecycle, plan::Plan, state::STATE, tracing::Tracing, wrappers::Generated};
use crate::capture::{failure, interpreted, own_time, words};
use crate::store::{self, HandedSchema, Recorder};
use crate::sys::{clock, stderr::say};
use crate::ur::{
    release::{Entrance, ReleaseInUse},
    slots,
};
use std::sync::atomic::{Ordering::Relaxed, Ordering::SeqCst, fence};
use ur_adapters::Devices;
use ur_host::foreign::{Address, is_named, loaded_paths};
use ur_trace::{format::notes, settings::Globs};

/// What recording adds to a call of a real program, on either side of the time that it reads.
const HALF_A_CALL_NS: u32 = 45;
/// What SYCL takes to tell of a launch in its own stream.
const SYCL_STREAM_NS: u32 = 5_000;

/// Tells the user, once, why the program's calls go untraced.
pub fn refuse(reason: &str) {
    if !STATE.refused.swap(true, Relaxed) {
        let text = format!("{reason}. Its calls go through unchanged, and none is recorded");
        match lifecycle::config().is_some_and(|config| config.recording.is_some()) {
            true => Recorder::tell(&text),
            false => say(&text),
        }
    }
}

/// `real` finds the function that serves a name. Threads may race here, since waiting for one another could deadlock
/// with the dynamic linker's lock, so every step can be done twice. Returns whether this thread came first.
pub fn adopt(in_use: ReleaseInUse, real: impl Fn(&str) -> Address) -> bool {
    let config = lifecycle::switch_on();
    let cannot_sync = config.sync && in_use.entrance == Entrance::Stream;
    let is_first = own_time::between_calls(|| (in_use.settle(real), install()).0);
    if let Some(ReleaseInUse { schema, .. }) = ReleaseInUse::get().filter(|_| is_first) {
        if cannot_sync {
            let flag = if config.data.is_some() { "--data" } else { "--sync" };
            Recorder::tell(&format!(
                "{flag} is ignored: urscope only overhears this program's calls, and cannot add a wait"
            ));
        } else if config.data.is_some() && schema.has_only_names() {
            Recorder::tell("--data is ignored: without its header, urscope cannot read this UR's arguments");
        } else if let Some(function) = config.data.as_ref().and_then(|_| schema.obstacle_to_capture()) {
            Recorder::tell(&format!("--data is ignored: it needs {}, which this UR has changed", function.name));
        }
        if (config.counters || config.migrations) && Tracing::get().is_none_or(|tracing| tracing.devices.is_none()) {
            let flag = if config.counters { "--counters" } else { "--migrations" };
            Recorder::tell(&format!("{flag} is ignored, since no device activity is recorded"));
        } else if config.migrations && !config.counters && config.data.is_some() {
            Recorder::tell("--migrations is ignored, since --data moves all shared memory at each launch");
        }
        let names: Vec<_> = schema.functions.iter().map(|function| function.name.as_str()).collect();
        // With `--data`, a pattern to skip may be for kernels.
        let skip = if config.data.is_some() { &[] } else { &config.skip[..] };
        for pattern in Globs::new(&config.only, skip).unmatched(&names) {
            Recorder::tell(&format!("{pattern:?} matches no function of UR {}", schema.release));
        }
    }
    is_first
}

/// Points each slot at the cheapest code that does what its plan asks. It does nothing until a release is in use.
pub fn install() {
    let (Some(in_use), Some(config)) = (ReleaseInUse::get(), STATE.config.get()) else { return };
    let generated = in_use.release.map(Generated::of);
    if generated.is_none() {
        interpreter::prepare(&in_use.schema);
    }
    clock::choose(config.monotonic_clock);
    if config.sycl {
        STATE.locations.want();
    }
    store::hand_schema(HandedSchema { json: in_use.json, describe });
    _ = words::LINK.set(generated.map_or(interpreted::LINK, |generated| generated.link));
    _ = failure::EXPLAIN.set(general::explain);
    let tracing = Tracing::prepare(in_use, config, install);
    let follows_events = || tracing.devices.is_some_and(Devices::follows_events);
    let followed = follows_events();
    for (position, (function, plans)) in in_use.schema.functions.iter().zip(&tracing.plans).enumerate() {
        let slot = slots::slot(&function.name).expect("each name was given a slot");
        let (real, any) = (slots::real(slot), (interpreter::fast as Address, interpreter::general as Address));
        let (fast, general) = generated
            .map(|generated| generated.wrappers[position])
            .map_or(any, |generated| (generated.fast, generated.general));
        let target = |plan: &Plan| match plan.record {
            _ if plan.has_observers() => general,
            true if clock::uses_cycles() => fast,
            true => general,
            false => real,
        };
        if !real.is_null() {
            slots::lead(slot, plans.each_ref().map(target));
        }
    }
    // Another thread has started a source meanwhile, and this one may have undone its work.
    fence(SeqCst);
    if followed != follows_events() {
        install();
    }
}

fn describe() -> notes::Runtime {
    let (Some(in_use), Some(config)) = (ReleaseInUse::get(), STATE.config.get()) else { return Default::default() };
    notes::Runtime {
        release: in_use.schema.release.clone(),
        entrance: match in_use.entrance {
            Entrance::Symbols => "symbols",
            Entrance::Adapter if STATE.is_below_sanitizer.load(Relaxed) => "below_sanitizer",
            Entrance::Adapter => "adapter",
            Entrance::Detour => "detour",
            Entrance::Stream => "stream",
        }
        .into(),
        loader: in_use.loader.to_string_lossy().into(),
        unseen: in_use.unseen.clone(),
        only: config.only.clone(),
        skip: config.skip.clone(),
        ring: config.ring,
        driver: config.driver,
        sycl: config.sycl,
        sync: config.sync && in_use.entrance != Entrance::Stream,
        watch: config.watch && in_use.entrance != Entrance::Stream && !in_use.schema.has_only_names(),
        sampled: config.device == ur_trace::settings::DeviceSource::Sampled,
        notes_constants: true,
        through_sycl: loaded_paths().iter().any(|path| is_named(path, "libsycl")),
        estimates: notes::Estimates {
            before_launch: if config.sycl { SYCL_STREAM_NS } else { 0 },
            between: HALF_A_CALL_NS,
            call: HALF_A_CALL_NS,
            ..Default::default()
        },
    }
}
