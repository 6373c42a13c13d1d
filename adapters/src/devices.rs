//! Starts the sources, and passes calls through them.

use crate::events::{Events, calls, streams::Streams};
use crate::host::{Host, Options};
use crate::source::{ActivitySource, Backend, Hooked, Next};
use crate::{choice, collector::Collector, cupti, estimates, faults::Faults, hook::Hook, sampler::Sampler};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::{sync::Mutex, sync::OnceLock};
use ur_abi::{Schema, Work};
use ur_host::foreign::{guarded, load};
use ur_host::{Stopwatch, monotonic_ns};
use ur_trace::format::notes::Note;
use ur_trace::format::spans::{Operation, Origin, Stratum};
use ur_trace::settings::DeviceSource;

/// The sources of a process. There can be only one, since CUPTI and PTI serve one client.
pub struct Devices {
    host: &'static dyn Host,
    schema: &'static Schema,
    options: Options,
    /// In the order that they started. There is one of each kind at most.
    started: [OnceLock<&'static dyn ActivitySource>; 4],
    /// In the child of a fork, whose devices are the parent's.
    forked: AtomicBool,
    /// With `--device sampled`.
    sampler: Option<&'static Sampler>,
    /// Native CPU's source follows all work, and it costs little.
    times_all: AtomicBool,
    /// A launch needs no more than CUPTI's note of which call it is.
    has_only_cupti: AtomicBool,
    follows_events: AtomicBool,
    events: OnceLock<Events>,
    /// From the first allocation of shared USM on CUDA.
    faults: OnceLock<Faults>,
    collector: Collector,
    /// The lock also makes a second thread wait until the source is ready for its work.
    backends: Mutex<Vec<Backend>>,
    /// The nodes of the command buffers that are not finalized yet.
    nodes: Mutex<FxHashMap<u64, Vec<Operation>>>,
}

impl Devices {
    pub fn new(host: &'static dyn Host, schema: &'static Schema, options: Options) -> Self {
        let (started, forked, times_all, has_only_cupti, follows_events, events, collector, backends, nodes) =
            Default::default();
        let sampler = (options.source == DeviceSource::Sampled).then(|| &*Box::leak(Box::new(Sampler::new())));
        Self {
            host,
            schema,
            options,
            started,
            forked,
            sampler,
            times_all,
            has_only_cupti,
            follows_events,
            events,
            faults: OnceLock::new(),
            collector,
            backends,
            nodes,
        }
    }

    /// Whether a source has started that must see the program's waits and queries.
    pub fn follows_events(&self) -> bool {
        self.follows_events.load(SeqCst)
    }

    /// Whether the calls with this hook must go through [`Self::around`]. The host is told when that changes.
    pub fn needs(&self, hook: &Hook) -> bool {
        !matches!(hook, Hook::Wait { .. } | Hook::Query(_)) || self.options.driver || self.follows_events()
    }

    /// The slow work that some calls need first. It is done before their entry, and so is no part of their time.
    ///
    /// # Safety
    /// As for [`Self::around`].
    pub unsafe fn prepare(&'static self, hook: &Hook, head: &[u64]) {
        match hook {
            _ if self.forked.load(Relaxed) => {}
            // SAFETY: the adapter is about to use the device too.
            Hook::NewQueue(new) => _ = unsafe { self.start_for(new.device.of(head)) },
            Hook::ReleaseAdapter(adapter) => self.release_adapter(adapter.map(|word| word.of(head))),
            Hook::Search => choice::prepare_libraries(&self.options),
            Hook::NewKernel(_) => self.sources().for_each(ActivitySource::prepare_for_load),
            _ => {}
        }
    }

    /// Makes a call that has a hook, by `invoke`.
    ///
    /// # Safety
    /// `head` holds the program's arguments to the function that the hook was made for.
    #[inline(always)]
    pub unsafe fn around(
        &'static self,
        hook: &Hook,
        origin: Origin,
        head: &mut [u64],
        invoke: &mut impl FnMut(&mut [u64]) -> u32,
    ) -> u32 {
        let untimed = match (hook, self.sampler) {
            _ if self.forked.load(Relaxed) => None,
            (Hook::Submit(submit), Some(sampler)) if submit.work != Work::Other && !self.times_all.load(Relaxed) => {
                sampler.choose(submit.stratum(head), origin.ticks, monotonic_ns)
            }
            _ => Some(0),
        };
        // A driver's calls go so deep that each return after them is mispredicted. So the usual cases add no frame.
        let _inside = match (untimed, hook) {
            (None, _) => None,
            (_, Hook::Submit(submit)) if submit.work != Work::Prefetch && self.has_only_cupti.load(Relaxed) => {
                Some(cupti::Inside::call(hook.operation(origin, head)))
            }
            // SAFETY: as for the caller.
            (Some(untimed), _) => return unsafe { self.show_sources(hook, origin, untimed, head, invoke) },
        };
        invoke(head)
    }

    #[inline(never)]
    unsafe fn show_sources(
        &'static self,
        hook: &Hook,
        origin: Origin,
        untimed: u32,
        head: &mut [u64],
        invoke: Next,
    ) -> u32 {
        let mut watch = Stopwatch::start();
        let backend = match hook {
            Hook::NewQueue(new) => guarded(|| self.backend_of(new.device.of(head))).flatten(),
            Hook::Perform { context, .. } => guarded(|| self.backend_of(context.of(head))).flatten(),
            _ => None,
        };
        let call = Hooked { hook, operation: hook.operation(origin, head), untimed, backend: backend.as_ref() };
        let result = self.through(0, &call, head, &mut |head| watch.pause(|| invoke(head)));
        let is_followed_up = matches!(
            hook,
            Hook::NewContext { .. }
                | Hook::Append { .. }
                | Hook::Finalize { .. }
                | Hook::NewKernel(_)
                | Hook::NewShared { .. }
        );
        if result == 0 && (is_followed_up || call.operation.work == Work::Prefetch) {
            guarded(|| self.follow_up(&call, head));
        }
        // Before these, a source may make the wait that the adapter would have made.
        if !matches!(hook, Hook::ReleaseQueue(_) | Hook::ReleaseContext(_)) {
            // Only counters take long before the call. The rest is as brief as recording its arguments.
            let (inside, outside) = watch.stop(origin.call != 0 && self.options.counters);
            guarded(|| self.host.charge(inside, outside));
        }
        result
    }

    /// Records the work that has finished, without waiting for any.
    pub fn collect(&self) {
        self.collect_all(false);
    }

    /// To be called in the child of a fork.
    pub fn after_fork(&self) {
        self.forked.store(self.started[0].get().is_some(), Relaxed);
    }

    fn collect_all(&self, last: bool) {
        if !self.forked.load(Relaxed) {
            if last {
                self.collector.stop();
            }
            self.sources().for_each(|source| source.collect(last));
        }
    }

    fn sources(&self) -> impl Iterator<Item = &'static dyn ActivitySource> {
        self.started.iter().map_while(|source| source.get().copied())
    }

    /// Before the call, which may unload the adapter. With `None`, the loader is torn down.
    fn release_adapter(&self, adapter: Option<u64>) {
        if self.started[0].get().is_some() && adapter.is_none_or(|adapter| self.host.is_held_once(adapter)) {
            let backend = adapter.and_then(|adapter| self.host.object(adapter)?.backend);
            let _held = self.collector.hold();
            self.sources().for_each(|source| source.end_adapter(backend.as_deref()));
        }
    }

    fn through(&self, from: usize, call: &Hooked, head: &mut [u64], invoke: Next) -> u32 {
        let source = |at: usize| self.started.get(at).and_then(OnceLock::get);
        match (source(from), source(from + 1)) {
            (Some(last), None) => last.around(call, head, invoke),
            (Some(source), _) => source.around(call, head, &mut |head| self.through(from + 1, call, head, invoke)),
            (None, _) => invoke(head),
        }
    }

    /// After a call that succeeded.
    fn follow_up(&'static self, call: &Hooked, head: &[u64]) -> Option<()> {
        match *call.hook {
            Hook::Append { work, graph, .. } if work != Work::Other => {
                self.nodes.lock().unwrap().entry(graph.of(head)).or_default().push(call.operation);
            }
            // SAFETY: the adapter has written it.
            Hook::NewKernel(output) => {
                self.sampler?.forget(Stratum::new(Work::Kernel, unsafe { load::<u64>(output.of(head)) }, 0))
            }
            Hook::NewShared { owner, .. }
                if self.faults.get().is_none() && self.backend_of(owner.of(head))?.name == "cuda" =>
            {
                self.faults.get_or_init(Faults::default).review(self.host);
            }
            Hook::Finalize { graph } => {
                self.sampler.inspect(|sampler| sampler.forget(Stratum::new(Work::Graph, graph.of(head), 0)));
                let nodes = self.nodes.lock().unwrap().remove(&graph.of(head))?;
                let mut object = self.host.object(graph.of(head))?;
                // The address may have been that of a command buffer that was never finalized.
                object.nodes = nodes.into_iter().filter(|node| node.origin.ticks >= object.ticks).collect();
                self.host.note(&Note::Object(object));
            }
            Hook::NewContext { devices } if devices.count.of(head) as u32 != 0 && devices.first.of(head) != 0 => {
                // SAFETY: the adapter has read the list.
                unsafe { self.start_for(load::<u64>(devices.first.of(head))) };
            }
            Hook::Submit(submit) if submit.work == Work::Prefetch => {
                match self.backend_of(call.operation.queue)?.source {
                    DeviceSource::Cupti => self.host.explain("CUPTI does not time a prefetch (--device events does)"),
                    DeviceSource::Pti => self.host.explain("PTI does not time prefetches (--device events does)"),
                    _ => {}
                }
            }
            _ => {}
        }
        Some(())
    }

    /// Of a device, a context or a queue, once its source has started.
    fn backend_of(&self, handle: u64) -> Option<Backend> {
        let name = self.host.object(handle)?.backend?;
        self.backends.lock().unwrap().iter().find(|known| known.name == name).cloned()
    }

    /// Starts the source for this device's back end, unless that has been done.
    ///
    /// # Safety
    /// The device is null, or the program is using it.
    unsafe fn start_for(&'static self, device: u64) -> Option<()> {
        if device == 0 {
            return None;
        }
        // SAFETY: as for the caller.
        let name = unsafe { self.host.backend_of(device) }?;
        let mut backends = self.backends.lock().unwrap();
        if backends.iter().any(|known| known.name == name) {
            return None;
        }
        let library = choice::start_library(&name, device, self.host, &self.options);
        if self.options.counters && !library.is_some_and(|(_, source)| source.has_counters()) {
            let why = if name == "cuda" {
                "they come from CUPTI, which is not in use"
            } else {
                "urscope has none for it yet"
            };
            self.host.tell(&format!("no counters are read on {name}, and the rest is recorded: {why}"));
        }
        if self.options.migrations && !self.options.counters && !matches!(library, Some((DeviceSource::Cupti, _))) {
            self.host.tell(&format!("page migrations on {name} are not recorded: they come from CUPTI"));
        }
        let source = if let Some((kind, source)) = library {
            self.add(source);
            kind
        } else if name == calls::BACKEND {
            self.add(Box::leak(Box::new(calls::Calls::new(self.host, self.schema, self.options.sync)?)));
            self.times_all.store(true, Relaxed);
            DeviceSource::Auto
        } else if let Some(streams) = self.start_streams(&name) {
            self.add(streams);
            DeviceSource::Sampled
        } else {
            if self.host.is_recording() && self.events.get().is_none() {
                let events = Events::new(self.host, self.schema, self.sampler)?;
                self.add(self.events.get_or_init(|| events));
            }
            DeviceSource::Events
        };
        if self.options.driver && matches!(source, DeviceSource::Events | DeviceSource::Sampled) {
            self.host.tell(&format!("driver calls on {name} are not recorded: that takes CUPTI or PTI"));
        }
        let shown = match source {
            DeviceSource::Auto => "calls",
            _ if self.sampler.is_some() => DeviceSource::Sampled.name(),
            _ => source.name(),
        };
        let estimates = estimates::of(source, &name, self.sampler.is_some());
        self.host.note(&Note::Activity { backend: name.clone(), source: shown.into(), estimates });
        if !matches!(source, DeviceSource::Cupti | DeviceSource::Sampled) && !self.follows_events.swap(true, SeqCst) {
            self.host.show_more_calls();
        }
        backends.push(Backend { name, source });
        let is_plain = !self.options.counters && backends.iter().all(|backend| backend.source == DeviceSource::Cupti);
        self.has_only_cupti.store(is_plain, Relaxed);
        Some(())
    }

    /// For samples on CUDA, where UR's events would cost every launch.
    fn start_streams(&self, backend: &str) -> Option<&'static Streams> {
        let sampler = self.sampler.filter(|_| backend == "cuda" && self.host.is_recording())?;
        let started = Streams::start(self.host, self.schema, sampler);
        started
            .inspect_err(|error| {
                self.host.tell(&format!("samples on cuda come from UR events, which cost more: {error:#}"))
            })
            .ok()
    }

    fn add(&'static self, source: &'static dyn ActivitySource) {
        static EXITING: OnceLock<&Devices> = OnceLock::new();
        extern "C" fn at_exit() {
            if let Some(devices) = EXITING.get() {
                let start = monotonic_ns();
                guarded(|| devices.collect_all(true));
                guarded(|| devices.host.charge(0, monotonic_ns() - start));
            }
        }
        self.started.iter().any(|place| place.set(source).is_ok());
        EXITING.get_or_init(|| self);
        // SAFETY: a plain call. Made now, it runs before the handlers with which the drivers shut down.
        unsafe { libc::atexit(at_exit) };
        let round = || {
            self.sources().for_each(|source| source.keep_up());
            self.faults.get().inspect(|faults| faults.review(self.host));
            self.sampler.inspect(|sampler| sampler.review(monotonic_ns()));
        };
        if self.host.is_recording()
            && let Err(error) = self.collector.start(round)
        {
            self.host.tell(&format!("a kill or a hang will lose device times, since no thread could start: {error}"));
        }
    }
}
