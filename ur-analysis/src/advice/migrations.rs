//! The time that kernels wait for the pages of shared USM, by the line that allocated it.

use std::collections::BTreeMap;
use ur_abi::Space;
use ur_trace::format::notes::Source;
use ur_trace::recording::Process;
use ur_trace::timeline::DeviceView;

/// Where the run has no prefetch to go by, the bytes that one moves in a nanosecond. That is PCIe 4.
const PREFETCH_RATE: f64 = 25.0;
/// The share of a recorded wait that the program has without urscope too. The driver moves pages at half its speed while
/// it reports them, and on the other hand CUPTI drops some records of a large burst.
const UNRECORDED_SHARE: f64 = 0.7;
/// Of the allocations that have no line, or of the lines.
const MAX_FOLLOWED: usize = 1 << 12;

#[derive(Default)]
pub struct Paged {
    /// The id of its source, and the first call that allocated there.
    pub origin: u32,
    pub call: Option<u64>,
    /// To the device by faults, and back to the host.
    pub bytes: [u64; 2],
    pub ns: u64,
    /// The time that each kernel waited.
    pub kernels: BTreeMap<String, u64>,
}

impl Paged {
    /// Whether its time went to pages that had no contents yet. Those that have move several bytes a nanosecond.
    pub fn is_first_touch(&self) -> bool {
        self.bytes[0] < self.ns / 2
    }
}

#[derive(Default)]
pub struct Migrations<'a> {
    /// By line, or without one, by call.
    pub all: BTreeMap<(Option<&'a Source>, Option<u64>), Paged>,
    /// A kernel waits for several allocations at once, and that time counts for the first.
    counted_until: u64,
    prefetched: (u64, u64),
}

impl<'a> Migrations<'a> {
    #[cold]
    pub fn see(&mut self, process: &'a Process, span: &DeviceView) -> Option<()> {
        let (migration, bytes) = (span.span.migration()?, span.span.bytes);
        if migration.is_prefetch {
            self.prefetched =
                (self.prefetched.0.saturating_add(bytes), self.prefetched.1.saturating_add(span.end - span.start));
            return None;
        }
        let (origin, call) = (migration.allocated.map_or(0, |origin| origin.source), span.allocated_by());
        let line = process.source(origin);
        let key = (line, call.filter(|_| line.is_none() && self.all.len() < MAX_FOLLOWED));
        let paged = self.all.entry(key).or_insert_with(|| Paged { origin, call, ..Paged::default() });
        let moved = &mut paged.bytes[usize::from(span.span.to == Space::Host)];
        *moved = moved.saturating_add(bytes);
        let kernel =
            process.subject(&migration.during?).and_then(|noted| noted.name()).map_or("a graph", |name| &name.short);
        let ns = span.end.saturating_sub(span.start.max(self.counted_until));
        self.counted_until = self.counted_until.max(span.end);
        paged.ns += ns;
        *paged.kernels.entry(kernel.into()).or_default() += ns;
        Some(())
    }

    /// What is left of its time once a prefetch or a copy has moved the same bytes.
    pub fn gain_ns(&self, paged: &Paged) -> u64 {
        let (bytes, ns) = self.prefetched;
        let rate = if bytes >= 1 << 20 && ns > 0 { bytes as f64 / ns as f64 } else { PREFETCH_RATE };
        let share = if paged.is_first_touch() { 1.0 } else { UNRECORDED_SHARE };
        (paged.ns as f64 * share - paged.bytes[0] as f64 / rate) as u64
    }
}
