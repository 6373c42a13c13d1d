//! The PyTorch profiler's JSON. Tools that read it, such as HolisticTraceAnalysis, know only CUDA's names for launches
//! and copies, so those are used on every back end, and the `function` argument has the real one.

use super::canvas::{self, Canvas, Slice};
use super::details::{self, Members};
use super::{chrome::Chrome, origins, tracks::Tracks};
use crate::args::{Group, Leaf, Visitor};
use crate::timeline::{CallView, DeviceView, Shape, Shapes};
use crate::{Event, Timeline};
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use ur_abi::{Space, Work};

fn call(out: &mut Chrome, tracks: &mut Tracks, call: &CallView) {
    let name = match call.declaration().work().filter(|_| call.process.release.roles[call.function].launches) {
        Some(Work::Kernel) => "cudaLaunchKernel",
        Some(Work::Copy) => "cudaMemcpyAsync",
        Some(Work::Fill) => "cudaMemsetAsync",
        Some(Work::Graph) => "cudaGraphLaunch",
        _ => call.name(),
    };
    canvas::stack(out, tracks, call);
    let (track, end) = tracks.on_thread(call.process_index, call.tid, call.start, call.end.or(Some(call.start)));
    out.slice(Slice { track, category: "cuda_runtime", name, start: call.start, end, launch: None }, |out| {
        out.count("correlation", call.id);
        out.text("function", call.name());
        out.text("result", call.result_name().as_deref().unwrap_or("in flight"));
        details::call(out, call);
        origins::of_call(out, call);
    });
}

fn device(out: &mut Chrome, tracks: &mut Tracks, span: &DeviceView, shape: Option<Shape>) {
    let side = |space| if space == Space::Host { 'H' } else { 'D' };
    let (category, name) = match span.span.work {
        Work::Copy => {
            ("gpu_memcpy", format!("Memcpy {}to{} ({})", side(span.span.from), side(span.span.to), span.name()))
        }
        Work::Fill => ("gpu_memset", "Memset (Device)".into()),
        work if work.is_transfer() => ("gpu_memcpy", format!("Memcpy ({})", work.name())),
        _ => ("kernel", span.kernel().map_or(span.name().into(), |kernel| kernel.full.clone())),
    };
    let lane = tracks.device(span);
    let track = (tracks.pid(span.process_index), lane.id);
    lane.name.inspect(|name| out.thread(track, name));
    out.slice(Slice { track, category, name: &name, start: span.start, end: Some(span.end), launch: None }, |out| {
        out.count("device", span.device().map_or(0, |device| u64::from(device.object.number) - 1));
        out.count("stream", span.queue().map_or(u64::from(lane.id), |queue| queue.object.number.into()));
        span.call().inspect(|&call| out.count("correlation", call));
        if span.span.bytes > 0 && span.end > span.start {
            out.field("memory bandwidth (GB/s)");
            out.leaf(Leaf::Float(span.span.bytes as f32 / (span.end - span.start) as f32));
        }
        // Where the driver chose the size of a group, the grid counts single items.
        let block = shape.map(|shape| shape.local.unwrap_or([1; 3]));
        let grid =
            shape.zip(block).map(|(shape, block)| [0, 1, 2].map(|at| shape.global[at].div_ceil(block[at].max(1))));
        for (name, sizes) in
            [("grid", grid), ("block", block)].into_iter().filter_map(|(name, sides)| Some((name, sides?)))
        {
            out.group(Some(name), Group::List, |out| sizes.into_iter().for_each(|size| out.leaf(Leaf::Unsigned(size))));
        }
        details::device(out, span);
        origins::of_span(out, span);
    });
    let thread = span
        .span
        .submitted
        .filter(|_| span.call_is_shown)
        .and_then(|operation| span.process.thread(operation.origin.thread));
    if let Some((thread, at)) = thread.zip(span.submitted_ns()) {
        out.arrow("ac2g", ((track.0, thread.tid), at), (track, span.start));
    }
}

/// `timeline` is of one rank, out of `ranks`.
pub fn write(timeline: &Timeline, rank: u32, ranks: usize, out: &mut dyn Write) -> io::Result<()> {
    // HolisticTraceAnalysis finds the rank by a pattern that needs the space.
    let base = timeline.recording().start_unix_ns;
    let members = format!(
        r#""schemaVersion": 1, "distributedInfo": {{"rank": {rank}, "world_size": {ranks}}}, "baseTimeNanoseconds": {base},"#
    );
    let (mut out, mut tracks) = (Chrome::new(timeline, &(members + "\n"), out), Tracks::new(timeline));
    timeline.processes().for_each(|(index, process)| out.process(tracks.pid(index), process.name()));
    let mut shapes = FxHashMap::<_, Shapes>::default();
    timeline.for_each(|event| {
        match event {
            Event::Call(view) => {
                shapes.entry(view.process_index).or_default().see(&view);
                call(&mut out, &mut tracks, &view)
            }
            Event::Device(view) if view.suspect.is_none() => {
                device(&mut out, &mut tracks, &view, shapes.get(&view.process_index).and_then(|all| all.of(&view)))
            }
            Event::Range(view) => {
                let (track, end) = tracks.on_thread(view.process_index, view.span.tid, view.start, Some(view.end));
                out.slice(
                    Slice {
                        track,
                        category: "user_annotation",
                        name: view.name(),
                        start: view.start,
                        end,
                        launch: None,
                    },
                    |_| {},
                );
            }
            _ => {}
        }
        out.spill()
    })?;
    out.finish()
}
