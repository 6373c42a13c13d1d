//! The plans for the release in use.

use super::{plan::Plan, state::STATE};
use crate::config::Config;
use crate::observe::{devices, failures::Failures};
use crate::sys::pause;
use crate::ur::release::{Entrance, ReleaseInUse};
use crate::ur::slots;
use once_cell::race::OnceBox;
use ur_adapters::Devices;
use ur_trace::settings::{DeviceSource, Globs};

pub struct Tracing {
    /// By function: its plan, and its plan during a pause.
    pub(super) plans: Vec<[Plan; 2]>,
    pub(super) failures: Failures,
    /// `None` if device activity is not to be had.
    pub devices: Option<&'static Devices>,
}

static TRACING: OnceBox<Tracing> = OnceBox::new();

impl Tracing {
    pub fn get() -> Option<&'static Self> {
        TRACING.get()
    }

    /// For wrappers, which no slot leads to before there are plans.
    #[inline(always)]
    pub(super) fn in_use() -> &'static Self {
        TRACING.get().expect("wrappers are installed after the plans")
    }

    /// Threads may race here, and the first to finish wins. `install` is called when the plans need more observers.
    pub(super) fn prepare(in_use: &'static ReleaseInUse, config: &'static Config, install: fn()) -> &'static Self {
        TRACING.get_or_init(|| {
            let (schema, globs) = (&in_use.schema, Globs::new(&config.only, &config.skip));
            let is_wanted = config.device != DeviceSource::Off && (config.sinks.is_recorded() || config.driver);
            let devices = (is_wanted && in_use.entrance != Entrance::Stream && !schema.has_only_names())
                .then(|| devices::prepare(config, schema, &STATE.objects, &STATE.adapters, install));
            let plans = schema.functions.iter().map(|function| {
                let plan = Plan::of(function, globs.keeps(&[&function.name]), in_use, config, devices);
                let paused = plan.while_paused();
                [plan, paused]
            });
            let failures = Failures::new(schema, &STATE.adapters, &STATE.objects);
            Box::new(Self { plans: plans.collect(), failures, devices })
        })
    }

    /// For a call that is made now.
    #[inline(always)]
    pub(super) fn plan(&self, slot: usize) -> &Plan {
        &self.plans[usize::from(slots::position(slot))][usize::from(pause::is_on())]
    }
}
