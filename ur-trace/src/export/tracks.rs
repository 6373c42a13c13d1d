//! Which track each slice goes on. Viewers drop slices that overlap on a track without nesting.

use crate::names::printable;
use crate::timeline::{CallView, DeviceView, RangeView};
use crate::{Timeline, format::extent::OF_RANGES, recording::Process};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::HashSet;

/// Above any id that Linux gives out.
const SPARE_IDS: u32 = 1 << 22;

/// A pid and a tid.
pub type Track = (u32, u32);

pub struct Tracks {
    /// By process: the real pid, unless another image or host has that.
    pids: FxHashMap<usize, u32>,
    /// By process and group: each lane's id, and when it is free.
    lanes: FxHashMap<(usize, u64), Vec<(u32, u64)>>,
    next_id: u32,
    /// By process and tid: the ends of the slices that are open, outermost first.
    open: FxHashMap<(usize, u32), Vec<u64>>,
    /// Whether any slice may need to be cut short.
    nests: bool,
    /// By process, the stacks that have been drawn.
    stacks: FxHashSet<(usize, u32)>,
}

/// A track that is no real thread.
pub struct Lane {
    pub id: u32,
    /// Given when the lane is new.
    pub name: Option<String>,
}

impl Tracks {
    pub fn new(timeline: &Timeline) -> Self {
        let (processes, mut taken) = (&timeline.recording().processes, HashSet::new());
        let pids = timeline.processes().map(|(index, process)| {
            (index, if taken.insert(process.start.pid) { process.start.pid } else { SPARE_IDS + index as u32 })
        });
        // Ranges of two interfaces, or of two domains, need not nest in one another.
        let has_ranges = |process: &Process| process.spans.iter().any(|chunk| chunk.header.flags & OF_RANGES != 0);
        let (next_id, nests) = (
            SPARE_IDS + processes.len() as u32,
            timeline
                .processes()
                .any(|(_, process)| process.runtime.driver || process.runtime.sycl || has_ranges(process)),
        );
        let (lanes, open, stacks) = Default::default();
        Self { pids: pids.collect(), lanes, next_id, open, nests, stacks }
    }

    #[inline]
    pub fn pid(&self, process: usize) -> u32 {
        self.pids[&process]
    }

    /// A new track that is no real thread.
    pub fn spare(&mut self, process: usize) -> Track {
        self.next_id += 1;
        (self.pid(process), self.next_id)
    }

    /// The first lane of a group that is free at `start`.
    fn lane(&mut self, process: usize, group: u64, start: u64, end: u64, name: impl FnOnce() -> String) -> Lane {
        let lanes = self.lanes.entry((process, group)).or_default();
        if let Some((id, free)) = lanes.iter_mut().find(|(_, free)| *free <= start) {
            *free = end;
            return Lane { id: *id, name: None };
        }
        self.next_id += 1;
        lanes.push((self.next_id, end));
        let name = if lanes.len() == 1 { name() } else { format!("{}, lane {}", name(), lanes.len()) };
        Lane { id: self.next_id, name: Some(name) }
    }

    /// For the first call that has a stack.
    #[inline]
    pub fn new_stack(&mut self, call: &CallView) -> Option<Lane> {
        let is_new = call.origin != 0
            && self.stacks.insert((call.process_index, call.origin))
            && !call.process.stack(call.origin).is_empty();
        is_new.then(|| self.lane(call.process_index, u64::MAX, call.start, call.start, || "call stacks".into()))
    }

    pub fn detached(&mut self, range: &RangeView) -> Lane {
        // Ranges that never end must not take a lane each for ever.
        const MOST_LANES: usize = 64;
        let (process, group) = (range.process_index, u64::MAX - 1);
        let has_room = self.lanes.get(&(process, group)).is_none_or(|lanes| lanes.len() < MOST_LANES);
        let end = range.ended().unwrap_or(if has_room { u64::MAX } else { range.start });
        self.lane(process, group, range.start, end, || "ranges".into())
    }

    pub fn device(&mut self, span: &DeviceView) -> Lane {
        let name = || {
            let Some(place) = span.place() else { return "device work from outside UR".into() };
            let device = span.device().and_then(|device| device.object.name.as_deref()).map(printable);
            let device =
                device.or_else(|| span.span.stream.map(|stream| format!("the driver's device {}", stream.device)));
            let remark = match () {
                _ if span.span.migration().is_some() => "",
                _ if span.span.stream.is_some() => ", from outside UR",
                _ if span.weight().is_some() => ", sampled",
                _ => "",
            };
            format!("{place}{}{remark}", device.map(|name| format!(" on {name}")).unwrap_or_default())
        };
        let stream = span.span.stream.map_or(0, |stream| (u64::from(stream.device) + 1) << 32 | u64::from(stream.id));
        // A span of no length still needs its own place for its arrow.
        let group = span.queue().map_or(stream, |queue| queue.object.number.into());
        self.lane(span.process_index, group, span.start, span.end.max(span.start.saturating_add(1)), name)
    }

    /// The track of a real thread, and where a slice on it must end to stay inside those that it starts in. Other
    /// spans are timed by another clock than UR calls, and can seem to overlap them.
    #[inline]
    pub fn on_thread(&mut self, process: usize, tid: u32, start: u64, end: Option<u64>) -> (Track, Option<u64>) {
        let track = (self.pid(process), tid);
        let Some(end) = end.filter(|_| self.nests) else { return (track, end) };
        let open = self.open.entry((process, tid)).or_default();
        open.truncate(open.partition_point(|&outer| outer > start));
        open.push(open.last().map_or(end, |&outer| outer.min(end)));
        (track, open.last().copied())
    }
}
