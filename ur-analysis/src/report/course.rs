//! How a process used its devices and memory as time went by, in a size that does not grow with the run.

use rustc_hash::FxHashMap;
use ur_trace::timeline::{DeviceView, MemoryView};

const SLOTS: usize = 256;

/// Values for equal steps of time, from the recording's start.
#[derive(Debug, Clone)]
pub struct Series {
    /// A step is 2 to this power, in nanoseconds.
    shift: u32,
    pub values: Vec<u64>,
}

impl Series {
    pub fn step_ns(&self) -> u64 {
        1 << self.shift
    }

    /// Its steps grow until it reaches `at`.
    #[inline]
    fn slot(&mut self, at: u64, join: fn(u64, u64) -> u64) -> usize {
        while at >> self.shift >= SLOTS as u64 {
            self.values = self.values.chunks(2).map(|pair| pair.iter().copied().fold(0, join)).collect();
            self.shift += 1;
        }
        (at >> self.shift) as usize
    }
}

pub struct Course {
    /// The nanoseconds in each step in which any device was busy.
    pub busy: Series,
    busy_until: u64,
    /// The most bytes that were held in each step.
    pub memory: Series,
    pub held: u64,
    /// By the id of a source: its live allocations and their bytes.
    lines: FxHashMap<u32, (u64, u64)>,
    pub peak: u64,
    /// The lines at the peak, once it has passed.
    at_peak: Option<FxHashMap<u32, (u64, u64)>>,
}

impl Course {
    pub fn new() -> Self {
        let (series, (busy_until, held, lines, peak, at_peak)) =
            (Series { shift: 10, values: Vec::new() }, Default::default());
        Self { busy: series.clone(), busy_until, memory: series, held, lines, peak, at_peak }
    }

    #[inline]
    pub fn span(&mut self, span: &DeviceView) {
        let (mut from, last) = (span.start.max(self.busy_until), self.busy.slot(span.end, u64::saturating_add));
        self.busy.values.resize(self.busy.values.len().max(last + 1), 0);
        while from < span.end {
            let to = (from | (self.busy.step_ns() - 1)).saturating_add(1).min(span.end);
            self.busy.values[(from >> self.busy.shift) as usize] += to - from;
            from = to;
        }
        self.busy_until = from;
    }

    pub fn memory(&mut self, change: &MemoryView) {
        let slot = self.memory.slot(change.at, u64::max);
        self.memory.values.resize(self.memory.values.len().max(slot + 1), self.held);
        if !change.allocated && self.at_peak.is_none() {
            self.at_peak = Some(self.lines.clone());
        }
        let apply = if change.allocated { u64::saturating_add } else { u64::saturating_sub };
        let (count, bytes) = self.lines.entry(change.origin).or_default();
        (*count, *bytes, self.held) = (apply(*count, 1), apply(*bytes, change.size), apply(self.held, change.size));
        self.memory.values[slot] = self.memory.values[slot].max(self.held);
        if self.held > self.peak {
            (self.peak, self.at_peak) = (self.held, None);
        }
    }

    pub fn lines_at_peak(&self) -> &FxHashMap<u32, (u64, u64)> {
        self.at_peak.as_ref().unwrap_or(&self.lines)
    }
}
