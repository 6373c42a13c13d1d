//! The release of UR that the program uses, and what is done for each of its functions.

use crate::adapters::Hook;
use crate::capture::Plan;
use crate::config::Config;
use crate::entrance::{self, Address, module, module::Module};
use crate::generated::Generated;
use crate::recorder::{Recorder, clock};
use crate::{failures, sources, stacks, unnoticed::say};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_abi::{Function, LONG_LIVED, Release, Schema};
use ur_trace::{format::notes, settings::DeviceSource, settings::Globs};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Entrance {
    /// The program calls our exported symbols in place of the shared loader's.
    Symbols,
    /// A built-in loader takes us for its only adapter.
    Adapter,
    /// We subscribe to the stream of a built-in loader's tracing layer.
    Stream,
}

pub struct Runtime {
    pub release: &'static Release,
    pub schema: Schema,
    pub generated: &'static Generated,
    /// The shared loader, which serves every call, unless the entrance is the stream.
    pub loader: Option<Module>,
    pub entrance: Entrance,
    /// By function.
    pub plans: Vec<Plan>,
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();
static REFUSED: AtomicBool = AtomicBool::new(false);

impl Runtime {
    pub fn get() -> Option<&'static Self> {
        RUNTIME.get()
    }

    /// For wrappers, which no slot leads to before there is a runtime.
    pub fn in_use() -> &'static Self {
        RUNTIME.get().expect("wrappers are installed after the runtime")
    }

    /// Whether the program has not been seen to use UR at all.
    pub fn is_unseen() -> bool {
        RUNTIME.get().is_none() && !REFUSED.load(Relaxed)
    }

    /// Tells the user, once, why the program's calls go untraced.
    pub fn refuse(reason: &str) {
        if !REFUSED.swap(true, Relaxed) {
            let text = format!("{reason}. Its calls go through unchanged, and none is recorded");
            match Config::get().is_some_and(|config| config.recording.is_some()) {
                true => Recorder::tell(&text),
                false => say(&text),
            }
        }
    }

    /// Starts tracing. `real` finds the function that serves a name. Threads may race here, since waiting for one
    /// another could deadlock with the dynamic linker's lock, so every step can be done twice.
    pub fn adopt(
        release: &'static Release,
        schema: Schema,
        loader: Option<Module>,
        entrance: Entrance,
        real: impl Fn(&str) -> Address,
    ) {
        let config = Config::switch_on();
        let globs = Globs::new(&config.only, &config.skip);
        let (recorded, streamed) = (config.sinks.is_recorded(), entrance == Entrance::Stream);
        let plan = |function: &Function| {
            let kept = globs.keeps(&[&function.name]);
            let makes_objects = function.returned_handles().any(|(_, kind)| LONG_LIVED.contains(&kind.name.as_str()));
            // Through the stream we cannot ask about objects, but can overhear the program's questions.
            let overheard = streamed && matches!(function.name.as_str(), "urAdapterGetInfo" | "urKernelGetInfo");
            let devices = config.device != DeviceSource::Off && !streamed && (recorded || config.driver);
            Plan {
                record: recorded && kept,
                objects: recorded && (makes_objects || overheard || failures::ends_adapters(function)),
                stack: recorded && kept && config.stacks && stacks::are_taken_at(function),
                xpti: config.sinks.xpti && kept && !streamed && ur_abi::is_adapter_function(&function.name),
                device: Hook::of(function, config).filter(|_| devices),
            }
        };
        if config.sycl {
            sources::want();
        }
        let plans = schema.functions.iter().map(plan).collect();
        let generated = Generated::of(release);
        if RUNTIME.get().is_none() {
            for ((wrapper, function), position) in generated.wrappers.iter().zip(&schema.functions).zip(0..) {
                entrance::connect(wrapper.slot, position, real(&function.name));
            }
            clock::choose(config);
        }
        let first = RUNTIME.set(Self { release, schema, generated, loader, entrance, plans }).is_ok();
        Self::in_use().install();
        for pattern in globs.unmatched(release.functions).iter().filter(|_| first) {
            Recorder::tell(&format!("{pattern:?} matches no function of UR {}", release.name));
        }
    }

    /// Points each slot at the cheapest code that does what its plan asks.
    pub fn install(&self) {
        let is_plain = clock::uses_cycles() && !sources::are_wanted();
        for (wrapper, plan) in self.generated.wrappers.iter().zip(&self.plans) {
            let real = entrance::real(wrapper.slot);
            let target = |plan: Plan| match plan {
                _ if plan == Plan::default() => real,
                _ if plan == Plan { record: true, ..Plan::default() } && is_plain => wrapper.fast,
                _ => wrapper.general,
            };
            if !real.is_null() {
                entrance::lead(wrapper.slot, [*plan, plan.while_paused()].map(target));
            }
        }
    }

    pub fn describe(&self, config: &Config) -> notes::Runtime {
        notes::Runtime {
            release: self.release.name.into(),
            entrance: format!("{:?}", self.entrance).to_lowercase(),
            loader: self.loader.as_ref().map(|loader| loader.path.to_string_lossy().into()).unwrap_or_default(),
            only: config.only.clone(),
            skip: config.skip.clone(),
            ring: config.ring,
            driver: config.driver,
            sycl: config.sycl,
            through_sycl: module::all().iter().any(|path| module::is_named(path, "libsycl")),
        }
    }
}
