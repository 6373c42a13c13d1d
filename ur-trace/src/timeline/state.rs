//! What is known of a process at the current point of a timeline. It sees every event, and passes on those that the
//! filter keeps.

use super::memory::{Allocations, Held, MemoryView};
use super::scopes::{Scope, Scopes};
use super::waits::EndedWaits;
use super::{Call, CallView, Event, Filter, Objects};
use super::{span_reader::Placed, spans::SpanView};
use crate::format::spans::{Device, Extra, Label, Migration, Operation, Origin, Range, Span, Stratum};
use crate::names::KernelName;
use crate::recording::{Missing, Process};
use rustc_hash::FxHashMap;
use ur_abi::{Space, Work};

/// A set of calls, as one bit per id.
#[derive(Default)]
struct Ids {
    /// The word that was last added to, and its position. It is not among the others.
    latest: (u64, u64),
    others: FxHashMap<u64, u64>,
}

impl Ids {
    #[inline]
    fn insert(&mut self, id: u64) {
        if self.latest.1 != id / 64 {
            let (bits, at) =
                std::mem::replace(&mut self.latest, (self.others.remove(&(id / 64)).unwrap_or(0), id / 64));
            self.others.extend((bits != 0).then_some((at, bits)));
        }
        self.latest.0 |= 1 << (id % 64);
    }

    #[inline]
    fn remove(&mut self, id: u64) {
        if self.latest.1 == id / 64 {
            self.latest.0 &= !(1 << (id % 64));
        } else if let Some(bits) = self.others.get_mut(&(id / 64)) {
            *bits &= !(1 << (id % 64));
            if *bits == 0 {
                self.others.remove(&(id / 64));
            }
        }
    }

    fn count(&self) -> u64 {
        self.others.values().chain([&self.latest.0]).map(|bits| u64::from(bits.count_ones())).sum()
    }
}

pub(super) struct State<'a> {
    pub process: &'a Process,
    process_index: usize,
    filter: &'a Filter,
    pub objects: Objects,
    memory: Allocations,
    scopes: Scopes,
    /// By function: whether its name is kept, or `None` if that depends on its kernel.
    kept: Vec<Option<bool>>,
    /// The launches that await a span.
    awaited: Ids,
    /// With `--device sampled`, in place of those: how many launches each stratum has, or `None` once one has a span.
    unsampled: FxHashMap<Stratum, Option<u64>>,
    has_launches: bool,
    has_sycl_spans: bool,
    ended_waits: EndedWaits,
    /// The starts and ends, in ticks, of the detached ranges that begin next.
    stops: Vec<(u64, u64)>,
    /// Where migrations are recorded: the kernels that are running, each with its end.
    running: Vec<(u64, Operation)>,
    /// How long a wait with no end is known to have gone on. With `None`, such waits are left out.
    pub open_until: Option<u64>,
}

impl<'a> State<'a> {
    pub fn new(process: &'a Process, process_index: usize, filter: &'a Filter, objects: Objects) -> Self {
        let functions = process.release.schema.functions.iter().zip(&process.release.roles);
        let kept = functions.map(|(function, role)| {
            (role.kernel.is_none() || filter.names.keeps_all()).then(|| filter.names.keeps(&[&function.name]))
        });
        let (memory, scopes, awaited, has_launches, has_sycl_spans) = Default::default();
        Self {
            process,
            process_index,
            filter,
            objects,
            memory,
            scopes,
            kept: kept.collect(),
            awaited,
            unsampled: FxHashMap::default(),
            has_launches,
            has_sycl_spans,
            ended_waits: EndedWaits::default(),
            stops: Vec::new(),
            running: Vec::new(),
            open_until: None,
        }
    }

    /// Once all has been read.
    pub fn missing(&self) -> Missing {
        let runtime = &self.process.runtime;
        Missing {
            launches: self.awaited.count() + self.unsampled.values().flatten().sum::<u64>(),
            sycl: runtime.sycl && runtime.through_sycl && self.has_launches && !self.has_sycl_spans,
        }
    }

    #[inline(always)]
    pub fn call<E>(&mut self, call: &Call, visit: &mut impl FnMut(Event) -> Result<(), E>) -> Result<(), E> {
        let (process, process_index, filter) = (self.process, self.process_index, self.filter);
        let role = &process.release.roles[call.function];
        if role.creates_short_lived {
            self.objects.create(process, call);
        }
        let view = CallView {
            call,
            process,
            process_index,
            objects: &self.objects,
            scopes: &self.scopes,
            allocations: &self.memory,
        };
        if role.kernel.is_some() && self.scopes.has_labels {
            // The kernel learns its label, for readers that later have only its handle.
            view.kernel();
        }
        if role.launches && call.result == Some(0) {
            self.has_launches = true;
            if process.activity.is_empty() {
                // No span was asked for.
            } else if !process.runtime.sampled {
                self.awaited.insert(call.id);
            } else if let Some(Some(count)) =
                view.stratum().map(|stratum| self.unsampled.entry(stratum).or_insert(Some(0)))
            {
                *count += 1;
            }
        }
        let named = self.kept[call.function].unwrap_or_else(|| filter.keeps_name(view.name(), view.kernel()));
        let kept = named && call.end.is_none_or(|end| end >= filter.from_ns) && (!filter.failed || call.failed());
        if kept {
            visit(Event::Call(view))?;
        }
        match role.memory.and_then(|role| self.memory.update(call, process, role)) {
            Some((Held { space, size, origin, .. }, bytes, allocated)) if kept => visit(Event::Memory(MemoryView {
                at: call.start,
                space,
                bytes,
                allocated,
                size,
                origin,
                process,
                process_index,
            })),
            _ => Ok(()),
        }
    }

    fn view<'b, T>(&self, placed: &Placed, span: &'b T) -> SpanView<'b, T>
    where
        'a: 'b,
    {
        let Placed { start, end, suspect, .. } = *placed;
        SpanView {
            span,
            start,
            end,
            suspect,
            process: self.process,
            process_index: self.process_index,
            call_is_shown: false,
            scope: Scope::default(),
        }
    }

    fn function(&self, origin: Option<Origin>) -> &'a str {
        origin
            .and_then(|origin| self.process.release.schema.functions.get(usize::from(origin.function)))
            .map_or("", |function| &function.name)
    }

    /// Ticks off the launch that it belongs to.
    #[inline]
    fn count(&mut self, placed: &Placed) {
        self.has_sycl_spans |= matches!(placed.span, Span::Sycl(_));
        let Span::Device(span) = &placed.span else { return };
        let view = self.view(placed, span);
        if self.process.runtime.sampled {
            self.unsampled.extend(view.stratum().map(|stratum| (stratum, None)));
        } else if let Some(id) = view.call() {
            self.awaited.remove(id);
        }
    }

    /// Gives a migration to the device the launch whose kernel began last, of those that are running.
    #[cold]
    fn tie<'b>(&mut self, placed: &Placed, span: &'b Device, tied: &'b mut Option<Device>) -> &'b Device {
        self.running.retain(|&(end, _)| end > placed.start);
        self.running.extend(
            span.submitted
                .filter(|_| matches!(span.work, Work::Kernel | Work::Graph))
                .map(|launch| (placed.end, Operation { subject: span.appended.unwrap_or(launch).subject, ..launch })),
        );
        let Some(&migration) = span.migration().filter(|migration| !migration.is_prefetch && span.to == Space::Device)
        else {
            return span;
        };
        let migration = Migration { during: self.running.last().map(|launch| launch.1), ..migration };
        tied.insert(Device { extra: Some(Extra::Migration(migration).into()), ..span.clone() })
    }

    pub fn span<E>(&mut self, placed: &Placed, visit: &mut impl FnMut(Event) -> Result<(), E>) -> Result<(), E> {
        let filter = self.filter;
        self.count(placed);
        self.ended_waits.see(placed);
        let mut tied = None;
        let (kept, event) = match &placed.span {
            Span::Device(span) => {
                let span = if self.process.has_migrations { self.tie(placed, span, &mut tied) } else { span };
                let (mut view, origin) = (self.view(placed, span), span.submitted.map(|operation| operation.origin));
                if self.process.is_paused_at(view.submitted_ns().unwrap_or(view.start)) {
                    return Ok(());
                }
                if let Some((origin, thread)) =
                    origin.and_then(|origin| Some((origin, self.process.thread(origin.thread)?)))
                {
                    let at = self.process.clock.at(origin.ticks);
                    let own_kernel = || view.kernel().filter(|_| span.appended.is_none());
                    let is_named =
                        filter.names.keeps_all() || filter.keeps_name(self.function(Some(origin)), own_kernel());
                    let is_in_ring = origin.call > thread.chunks[0].header.calls;
                    view.call_is_shown = is_in_ring && at >= filter.from_ns && is_named;
                    view.scope = self.scopes.at(thread.tid, at);
                }
                let named = filter.names.keeps_all() || {
                    let [_, numbered, stem, full] = KernelName::forms(view.kernel());
                    filter.names.keeps(&[&view.name(), numbered, stem, full, self.function(origin)])
                };
                (named && !filter.failed, Event::Device(view))
            }
            Span::Driver(span) => {
                let view = self.view(placed, span);
                let named = filter.names.keeps(&[view.name(), self.function(span.inside)]);
                (named && (!filter.failed || span.result != 0), Event::Driver(view))
            }
            Span::Sycl(span) => (!filter.failed && filter.names.keeps(&["sycl"]), Event::Sycl(self.view(placed, span))),
            Span::WaitBegin(wait) => {
                let is_open = placed.suspect.is_none() && !self.ended_waits.has(placed.start, wait.tid);
                let kept = is_open && !filter.failed && filter.names.keeps(&["sycl"]);
                let Some(until) = self.open_until.filter(|_| kept) else { return Ok(()) };
                return visit(Event::OpenWait(SpanView { end: until.max(placed.start), ..self.view(placed, wait) }));
            }
            &Span::Stop { start, end } => {
                self.stops.retain(|&(other, _)| self.process.clock.at(other) == placed.start);
                self.stops.push((start, end));
                return Ok(());
            }
            Span::Range(range) => {
                let stop = self.stops.iter().position(|&(start, _)| range.is_detached && start == range.start);
                let stopped = stop.map(|at| Range { end: Some(self.stops.swap_remove(at).1), ..range.clone() });
                let end = stopped.as_ref().and_then(|range| range.end).map(|end| self.process.clock.at(end));
                let (range, end) = (stopped.as_ref().unwrap_or(range), end.unwrap_or(placed.end).max(placed.start));
                let is_new = self.scopes.add(range, placed.start, end);
                if !is_new || matches!(range.label, Label::Correlation(_) | Label::Kernel(_)) {
                    return Ok(());
                }
                let scope = self.scopes.at(range.tid, placed.start);
                let mut view = SpanView { scope, end, ..self.view(placed, range) };
                if range.end.is_none() {
                    view.end = self.process.end_ns.unwrap_or(0).max(view.start);
                }
                let kept = !filter.failed && filter.names.keeps(&[view.name()]);
                return if kept && view.ended().is_none_or(|end| end >= filter.from_ns) {
                    visit(Event::Range(view))
                } else {
                    Ok(())
                };
            }
            Span::Block(block) => (true, Event::Block(self.view(placed, block))),
            Span::Touch(touch) => (true, Event::Touch(self.view(placed, touch))),
            Span::Named(block) => {
                let Some(held) = self.memory.holding(block.address) else { return Ok(()) };
                return visit(Event::Named((held.call, &block.name)));
            }
            Span::Edge(edge) => {
                let call_is_shown =
                    self.process.clock.at_ns(edge.from.ns) >= filter.from_ns && !self.process.ring_has_turned();
                (
                    !filter.failed && filter.names.keeps(&["sycl"]),
                    Event::Edge(SpanView { call_is_shown, ..self.view(placed, edge) }),
                )
            }
        };
        if kept && placed.end >= filter.from_ns { visit(event) } else { Ok(()) }
    }
}
