//! Lays a timeline out for a viewer: slices on tracks, arrows and counters. A [`Canvas`] writes those in its format.

use super::details::{self, Members};
use super::flames::{Flame, Flames};
use super::origins;
use super::tracks::{Track, Tracks};
use crate::args::Visitor;
use crate::timeline::{CallView, DeviceView, RangeView};
use crate::{Event, Timeline};
use std::io;

/// The category of a call.
pub const CALL: &str = "ur.call";

#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub track: Track,
    pub category: &'static str,
    pub name: &'a str,
    pub start: u64,
    /// `None` if it never ended.
    pub end: Option<u64>,
    /// The id of a launch, on its call and on its work.
    #[cfg_attr(not(feature = "tools"), expect(dead_code))]
    pub launch: Option<u64>,
}

/// Between [`Self::begin`] and [`Self::end`], it visits the slice's arguments.
pub trait Canvas: Visitor + Sized {
    fn process(&mut self, pid: u32, name: &str);
    fn thread(&mut self, track: Track, name: &str);
    fn begin(&mut self, slice: &Slice);
    fn end(&mut self, slice: &Slice);
    /// Between the slices that are at these places and times. Both are already drawn.
    fn arrow(&mut self, category: &'static str, from: (Track, u64), to: (Track, u64));
    /// For formats whose slices cannot carry [`Slice::launch`].
    fn launch_arrow(&mut self, _from: (Track, u64), _to: (Track, u64)) {}
    fn counter(&mut self, pid: u32, name: &str, at: u64, bytes: u64);
    /// Writes what has been drawn, if there is enough of it.
    fn spill(&mut self) -> io::Result<()>;
    /// Writes the rest.
    fn finish(self) -> io::Result<()>;

    #[inline]
    fn slice(&mut self, slice: Slice, args: impl FnOnce(&mut Self)) {
        self.begin(&slice);
        args(self);
        self.end(&slice);
    }
}

/// Draws a call's stack, unless an earlier call had the same.
#[inline]
pub fn stack(canvas: &mut impl Canvas, tracks: &mut Tracks, call: &CallView) {
    let Some(lane) = tracks.new_stack(call) else { return };
    let (track, name) = ((tracks.pid(call.process_index), lane.id), &format!("stack {}", call.origin));
    lane.name.inspect(|name| canvas.thread(track, name));
    let slice = Slice { track, category: "stack", name, start: call.start, end: Some(call.start), launch: None };
    canvas.slice(slice, |out| origins::stack(out, call));
}

#[inline]
fn call(canvas: &mut impl Canvas, tracks: &mut Tracks, call: &CallView) {
    stack(canvas, tracks, call);
    let (track, end) = tracks.on_thread(call.process_index, call.tid, call.start, call.end);
    let launch = call.process.release.roles[call.function].launches.then_some(call.id);
    canvas.slice(Slice { track, category: CALL, name: call.name(), start: call.start, end, launch }, |out| {
        out.count("id", call.id);
        out.text("result", call.result_name().as_deref().unwrap_or("in flight"));
        details::call(out, call);
        origins::of_call(out, call);
        call.args().visit(out);
    });
}

fn device(canvas: &mut impl Canvas, tracks: &mut Tracks, span: &DeviceView) {
    let lane = tracks.device(span);
    let (track, launch) = ((tracks.pid(span.process_index), lane.id), span.call().filter(|_| span.call_is_shown));
    lane.name.inspect(|name| canvas.thread(track, name));
    // Slices that share an id are drawn as a chain, so where a call has several spans, each gets an arrow of its own.
    let is_alone =
        span.span.submitted.is_some_and(|operation| operation.work == span.span.work && span.span.appended.is_none());
    let slice = Slice {
        track,
        category: "device",
        name: &span.name(),
        start: span.start,
        end: Some(span.end),
        launch: launch.filter(|_| is_alone),
    };
    canvas.slice(slice, |out| {
        details::device(out, span);
        origins::of_span(out, span);
    });
    let thread = span
        .span
        .submitted
        .filter(|_| launch.is_some())
        .and_then(|operation| span.process.thread(operation.origin.thread));
    if let Some((thread, at)) = thread.zip(span.submitted_ns()) {
        let (from, to) = (((track.0, thread.tid), at), (track, span.start));
        if is_alone { canvas.launch_arrow(from, to) } else { canvas.arrow("launch", from, to) }
    }
}

/// One that may overlap others goes on a lane, and not on its thread's track.
fn range(canvas: &mut impl Canvas, tracks: &mut Tracks, range: &RangeView) {
    let (track, end) = if range.span.is_detached {
        let lane = tracks.detached(range);
        let track = (tracks.pid(range.process_index), lane.id);
        lane.name.inspect(|name| canvas.thread(track, name));
        (track, range.ended())
    } else {
        tracks.on_thread(range.process_index, range.span.tid, range.start, range.ended())
    };
    let slice = Slice { track, category: range.kind(), name: range.name(), start: range.start, end, launch: None };
    canvas.slice(slice, |out| out.text("origin", range.span.annotator.name()));
}

#[inline]
fn event(canvas: &mut impl Canvas, tracks: &mut Tracks, event: Event) {
    let mut on_thread = |process, tid, category, name, start, end| {
        let (track, end) = tracks.on_thread(process, tid, start, end);
        Slice { track, category, name, start, end, launch: None }
    };
    match event {
        Event::Call(view) => call(canvas, tracks, &view),
        Event::Device(view) => device(canvas, tracks, &view),
        Event::Driver(view) => {
            canvas.slice(
                on_thread(view.process_index, view.span.tid, "driver", view.name(), view.start, Some(view.end)),
                |out| {
                    out.count("call", view.call());
                    out.count("result", u64::from(view.span.result));
                    details::driver_args(out, &view);
                },
            );
        }
        Event::Sycl(view) => {
            let slice = on_thread(view.process_index, view.span.tid, "sycl", "", view.start, Some(view.end));
            canvas.slice(Slice { name: &view.name(), ..slice }, |out| details::sycl(out, &view));
        }
        Event::OpenWait(view) => {
            let slice = on_thread(view.process_index, view.span.tid, "sycl", "wait", view.start, None);
            canvas.slice(slice, |out| details::open_wait(out, &view));
        }
        Event::Range(view) => range(canvas, tracks, &view),
        Event::Edge(edge) => {
            let pid = tracks.pid(edge.process_index);
            if let Some((tid, at)) = edge.origin() {
                canvas.arrow("dependency", ((pid, tid), at), ((pid, edge.span.to.tid), edge.start));
            }
        }
        Event::Block(_) | Event::Touch(_) | Event::Named(_) => {}
        Event::Memory(view) => canvas.counter(
            tracks.pid(view.process_index),
            &format!("{} memory", view.space.name()),
            view.at,
            view.bytes,
        ),
    }
}

/// Draws the host samples of a process, on a track beside each thread's own.
fn samples(canvas: &mut impl Canvas, tracks: &mut Tracks, timeline: &Timeline, index: usize) -> io::Result<()> {
    fn draw(canvas: &mut impl Canvas, track: Track, flames: Vec<Flame>) -> io::Result<()> {
        for Flame { name, start, end, source } in flames {
            let slice = Slice { track, category: "sample", name: &name, start, end: Some(end), launch: None };
            canvas.slice(slice, |out| details::source(out, source.as_ref()));
        }
        canvas.spill()
    }
    let mut threads = std::collections::BTreeMap::new();
    crate::samples::for_each(timeline, &timeline.recording().processes[index], |sample| {
        let (track, flames) = threads.entry(sample.tid).or_insert_with(|| {
            let track = tracks.spare(index);
            canvas.thread(track, &format!("host samples of {} {}", crate::names::printable(sample.thread), sample.tid));
            (track, Flames::default())
        });
        draw(canvas, *track, flames.add(&sample))
    })?;
    threads.into_values().try_for_each(|(track, mut flames)| draw(canvas, track, flames.finish()))
}

/// A trace for a viewer, which is written as it is given events.
pub trait Trace {
    /// Comes before the events of the process at this position in the recording.
    fn begin(&mut self, timeline: &Timeline, index: usize) -> io::Result<()>;
    fn see(&mut self, event: Event) -> io::Result<()>;
    fn finish(self) -> io::Result<()>;
}

pub struct Drawing<C> {
    canvas: C,
    tracks: Tracks,
}

impl<C> Drawing<C> {
    pub fn new(timeline: &Timeline, canvas: C) -> Self {
        Self { canvas, tracks: Tracks::new(timeline) }
    }
}

impl<C: Canvas> Trace for Drawing<C> {
    fn begin(&mut self, timeline: &Timeline, index: usize) -> io::Result<()> {
        let process = &timeline.recording().processes[index];
        let (pid, rank) = (self.tracks.pid(index), process.start.rank.map(|rank| format!("rank {rank}: ")));
        self.canvas.process(pid, &format!("{}{}", rank.unwrap_or_default(), process.name()));
        process.threads.iter().for_each(|thread| self.canvas.thread((pid, thread.tid), &thread.name));
        samples(&mut self.canvas, &mut self.tracks, timeline, index)
    }

    #[inline]
    fn see(&mut self, seen: Event) -> io::Result<()> {
        event(&mut self.canvas, &mut self.tracks, seen);
        self.canvas.spill()
    }

    fn finish(self) -> io::Result<()> {
        self.canvas.finish()
    }
}

/// One process after another, so that memory does not grow with the ranks of a job.
pub fn draw(timeline: &Timeline, mut trace: impl Trace) -> io::Result<()> {
    for (index, _) in timeline.processes() {
        trace.begin(timeline, index)?;
        timeline.only(index).for_each(|event| trace.see(event))?;
    }
    trace.finish()
}
