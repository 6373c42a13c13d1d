//! What is done for the calls to one function.

use super::state::STATE;
use crate::capture::call::{LiveCall, Observer};
use crate::config::Config;
use crate::observe::data::{DataObserver, Lent};
use crate::observe::globals::GlobalObserver;
use crate::observe::libraries::LibraryObserver;
use crate::observe::stacks::{self, StackObserver};
use crate::observe::statics::StaticsObserver;
use crate::observe::tables::TableObserver;
use crate::observe::watch::WatchObserver;
use crate::observe::{adapters::AdapterObserver, devices::DeviceObserver, objects::ObjectObserver};
use crate::observe::{sources::SourceObserver, sync::SyncObserver, xpti::producer::XptiObserver};
use crate::ur::release::{Entrance, ReleaseInUse};
use ur_abi::Function;
use ur_adapters::Devices;
use ur_trace::format::spans::Origin;

/// The observers that read the program's memory or change what it does, and that it has only if the user asks for them.
pub struct Intrusions {
    pub sync: Option<SyncObserver>,
    pub data: Option<DataObserver>,
    pub tables: Option<TableObserver>,
    pub watch: Option<WatchObserver>,
}

impl Intrusions {
    fn boxed(self) -> Option<Box<Self>> {
        (self.sync.is_some() || self.data.is_some() || self.tables.is_some() || self.watch.is_some())
            .then(|| self.into())
    }
}

/// The observers that only add to the record of a call that has succeeded. Few functions have any.
#[derive(Clone)]
struct Afterwards {
    adapters: Option<AdapterObserver>,
    objects: Option<ObjectObserver>,
    global: Option<GlobalObserver>,
    libraries: Option<LibraryObserver>,
    statics: Option<StaticsObserver>,
}

impl Observer for Afterwards {
    fn succeeded(&self, call: &LiveCall) {
        self.adapters.iter().for_each(|observer| observer.succeeded(call));
        self.objects.iter().for_each(|observer| observer.succeeded(call));
        self.global.iter().for_each(|observer| observer.succeeded(call));
        self.libraries.iter().for_each(|observer| observer.succeeded(call));
        self.statics.iter().for_each(|observer| observer.succeeded(call));
    }
}

#[derive(Default)]
#[repr(align(64))]
pub struct Plan {
    pub record: bool,
    /// It acts only while locations are wanted, which a program can ask for at any time.
    pub source: Option<Box<SourceObserver>>,
    pub stack: Option<Box<StackObserver>>,
    pub intrusions: Option<Box<Intrusions>>,
    xpti: Option<Box<XptiObserver>>,
    device: Option<Box<DeviceObserver>>,
    afterwards: Option<Box<Afterwards>>,
}

impl Plan {
    /// `kept` says that `--only` and `--skip` keep the function.
    pub fn of(
        function: &'static Function,
        kept: bool,
        in_use: &ReleaseInUse,
        config: &'static Config,
        devices: Option<&'static Devices>,
    ) -> Self {
        let (schema, is_streamed) = (&in_use.schema, in_use.entrance == Entrance::Stream);
        let mut plan = Self { record: config.sinks.is_recorded() && kept, ..Self::default() };
        if config.sinks.is_recorded() {
            let adapters = AdapterObserver::of(function, &STATE.adapters);
            let objects = ObjectObserver::of(schema, function, !is_streamed, &STATE.objects);
            let global = GlobalObserver::of(function);
            // Its notes would grow without end beside a ring.
            let taps = (config.tables || config.watch) && config.ring.is_none() && !is_streamed;
            let libraries = taps.then(|| LibraryObserver::of(function)).flatten();
            let statics = StaticsObserver::of(function, &STATE.objects).filter(|_| config.sinks.record && kept);
            let has_any =
                statics.is_some() || adapters.is_some() || objects.is_some() || global.is_some() || libraries.is_some();
            plan.afterwards = has_any.then(|| Box::new(Afterwards { adapters, objects, global, libraries, statics }));
        }
        if plan.record && config.stacks && stacks::are_taken_at(function) {
            crate::observe::python::want();
            plan.stack = Some(Box::new(StackObserver { table: &STATE.stacks, trails: &STATE.trails }));
        }
        if config.sinks.xpti && kept && !is_streamed {
            plan.xpti = XptiObserver::of(function, &STATE.producer).map(Box::new);
        }
        if (config.sync || config.tables || config.watch) && !is_streamed {
            let lend =
                |settings| Lent { state: &STATE.capture, objects: &STATE.objects, waits: &STATE.waits, settings };
            let data = config.data.as_ref().and_then(|settings| DataObserver::of(schema, function, lend(settings)));
            let sync = SyncObserver::of(function, &STATE.waits).filter(|_| config.sync);
            let tables = TableObserver::of(function, &STATE.tables).filter(|_| config.tables && config.sinks.record);
            let is_watched = config.watch && !schema.has_only_names();
            let watch = is_watched.then(|| WatchObserver::of(schema, function, config.data.is_none()));
            plan.intrusions = Intrusions { sync, data, tables, watch }.boxed();
        }
        if let Some(devices) = devices {
            plan.device = DeviceObserver::of(schema, function, config, devices).map(Box::new);
        }
        if plan.record || plan.device.is_some() {
            plan.source = Some(Box::new(SourceObserver::of(function, &STATE.locations)));
        }
        plan
    }

    /// Objects keep their names through a pause, and the device sources keep track of queues and graphs.
    pub fn while_paused(&self) -> Self {
        let device = self.device.clone().filter(|device| device.hook.is_kept_in_pause());
        let source = if device.is_some() { self.source.clone() } else { None };
        let intrusions = self.intrusions.as_ref().and_then(|all| {
            let sync = all.sync.clone().filter(SyncObserver::is_kept_in_pause);
            let data = all.data.clone().filter(DataObserver::is_kept_in_pause);
            let tables = all.tables.clone().filter(TableObserver::is_kept_in_pause);
            Intrusions { sync, data, tables, watch: all.watch.clone() }.boxed()
        });
        Self { source, device, intrusions, afterwards: self.afterwards.clone(), ..Self::default() }
    }

    /// Whether a call needs more than to be recorded, or left alone.
    pub fn has_observers(&self) -> bool {
        (self.source.is_some() && STATE.locations.are_wanted())
            || self.stack.is_some()
            || self.intrusions.is_some()
            || self.xpti.is_some()
            || self.device.as_ref().is_some_and(|device| device.is_needed())
            || self.afterwards.is_some()
    }
}

/// The order in which the observers see a call.
impl Observer for Plan {
    #[inline(always)]
    fn before(&self, call: &mut LiveCall) {
        if STATE.locations.are_wanted() {
            self.source.before(call);
        }
        self.stack.before(call);
        self.device.before(call);
    }

    #[inline(always)]
    fn around(&self, origin: &Origin, head: &mut [u64], mut next: impl FnMut(&mut [u64]) -> u32) -> u32 {
        match &self.xpti {
            None => self.device.around(origin, head, next),
            Some(_) => self.xpti.around(origin, head, |head| self.device.around(origin, head, &mut next)),
        }
    }

    #[inline(always)]
    fn succeeded(&self, call: &LiveCall) {
        self.afterwards.succeeded(call);
    }
}
