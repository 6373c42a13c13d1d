//! What is known of a process at the current point of a timeline. It sees every event, and passes on those that the
//! filter keeps.

use super::memory::{Memory, MemoryView};
use super::scopes::{Scope, Scopes};
use super::spans::{Placed, SpanView};
use super::waits::EndedWaits;
use super::{Call, CallView, Event, Filter, Objects};
use crate::format::spans::{Label, Origin, Span};
use crate::recording::{Missing, Process};
use rustc_hash::FxHashMap;

pub(super) struct State<'a> {
    pub process: &'a Process,
    process_index: usize,
    filter: &'a Filter,
    pub objects: Objects,
    memory: Memory,
    scopes: Scopes,
    /// By function: whether its name is kept, or `None` if that depends on its kernel.
    kept: Vec<Option<bool>>,
    /// The launches that await a span, as one bit per id.
    awaited: FxHashMap<u64, u64>,
    has_launches: bool,
    has_sycl_spans: bool,
    ended_waits: EndedWaits,
    /// How long a wait with no end is known to have gone on. With `None`, such waits are left out.
    pub open_until: Option<u64>,
}

impl<'a> State<'a> {
    pub fn new(process: &'a Process, process_index: usize, filter: &'a Filter, objects: Objects) -> Self {
        let functions = process.release.schema.functions.iter().zip(&process.release.roles);
        let kept = functions.map(|(it, role)| {
            (role.kernel.is_none() || filter.names.keeps_all()).then(|| filter.names.keeps(&[&it.name]))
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
            has_launches,
            has_sycl_spans,
            ended_waits: EndedWaits::default(),
            open_until: None,
        }
    }

    /// Once all has been read.
    pub fn missing(&self) -> Missing {
        let runtime = &self.process.runtime;
        Missing {
            launches: self.awaited.values().map(|bits| u64::from(bits.count_ones())).sum(),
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
        if role.launches && call.result == Some(0) {
            self.has_launches = true;
            if !process.activity.is_empty() {
                *self.awaited.entry(call.id / 64).or_default() |= 1 << (call.id % 64);
            }
        }
        let view = CallView { call, process, process_index, objects: &self.objects, scopes: &self.scopes };
        let named = self.kept[call.function]
            .unwrap_or_else(|| filter.names.keeps(&[view.name(), view.kernel().map_or("", |it| &it.short)]));
        let kept = named && call.end.is_none_or(|end| end >= filter.from_ns) && (!filter.failed || call.failed());
        if kept {
            visit(Event::Call(view))?;
        }
        match role.memory.and_then(|role| self.memory.update(process, call, role)) {
            Some((space, bytes, allocated)) if kept => {
                visit(Event::Memory(MemoryView { at: call.start, space, bytes, allocated, process, process_index }))
            }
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
            .and_then(|it| self.process.release.schema.functions.get(usize::from(it.function)))
            .map_or("", |it| &it.name)
    }

    /// `kernel` is the name of the call's own kernel.
    fn is_shown(&self, origin: Origin, kernel: &str) -> bool {
        let in_ring =
            self.process.thread(origin.thread).is_some_and(|thread| origin.call > thread.chunks[0].header.calls);
        in_ring
            && self.process.clock.at(origin.ticks) >= self.filter.from_ns
            && self.filter.names.keeps(&[self.function(Some(origin)), kernel])
    }

    pub fn span<E>(&mut self, placed: &Placed, visit: &mut impl FnMut(Event) -> Result<(), E>) -> Result<(), E> {
        let filter = self.filter;
        self.has_sycl_spans |= matches!(placed.span, Span::Sycl(_));
        self.ended_waits.see(placed);
        let (kept, event) = match &placed.span {
            Span::Device(span) => {
                let (mut view, origin) = (self.view(placed, span), span.submitted.map(|it| it.origin));
                if let Some((id, bits)) = view.call().and_then(|id| Some((id, self.awaited.get_mut(&(id / 64))?))) {
                    *bits &= !(1 << (id % 64));
                    if *bits == 0 {
                        self.awaited.remove(&(id / 64));
                    }
                }
                if self.process.is_paused_at(view.submitted_ns().unwrap_or(view.start)) {
                    return Ok(());
                }
                if let Some((thread, at)) =
                    origin.and_then(|it| self.process.thread(it.thread)).zip(view.submitted_ns())
                {
                    view.scope = self.scopes.at(thread.tid, at);
                }
                let own_kernel = view.kernel().filter(|_| span.appended.is_none()).map_or("", |it| &it.short);
                view.call_is_shown = origin.is_some_and(|origin| self.is_shown(origin, own_kernel));
                let named = filter.names.keeps_all() || filter.names.keeps(&[&view.name(), self.function(origin)]);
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
            Span::Range(range) => {
                if !self.scopes.add(range, placed.start, placed.end) || matches!(range.label, Label::Correlation(_)) {
                    return Ok(());
                }
                let mut view = SpanView { scope: self.scopes.at(range.tid, placed.start), ..self.view(placed, range) };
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
