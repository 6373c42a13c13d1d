//! Things with a start and an end that are not UR calls. They are often known long after they happened, so each
//! process has one stream for them, in no order, as [`BLOB`](super::ops::BLOB)s that hold postcard.
//!
//! A span says all that a reader needs, so that it stands when a ring or a filter has left its call out. Times are
//! `CLOCK_MONOTONIC_RAW`. Fields may be added at the end of a span, and variants at the end of an enum.

use serde::{Deserialize, Serialize};
use ur_abi::{Space, Work};

/// How long before its ticks a span's `not_before_ns` is. The fit of ticks to nanoseconds errs by far less.
pub const SLACK_NS: u64 = 10_000;

/// A UR call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub thread: u32,
    /// Its position in the thread, from 1, or 0 if it was not recorded.
    pub call: u64,
    pub ticks: u64,
    /// A position in the schema.
    pub function: u16,
    /// The id of a [`Note::Source`](super::notes::Note), or 0.
    pub source: u32,
}

/// A call that gives a device something to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub origin: Origin,
    pub work: Work,
    /// 0 for an append to a command buffer, and for a copy that takes no queue.
    pub queue: u64,
    /// The kernel that it launches, or the graph that it replays.
    pub subject: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Device {
    pub start: u64,
    pub end: u64,
    pub work: Work,
    /// `None` for work that did not come through UR.
    pub submitted: Option<Operation>,
    /// For a node of a graph.
    pub appended: Option<Operation>,
    /// The id of a [`Note::Name`](super::notes::Note), for a kernel that UR does not know, or 0.
    pub name: u32,
    pub bytes: u64,
    pub from: Space,
    pub to: Space,
    /// With `--device sampled`: how many launches that were not timed it stands for, besides itself.
    #[serde(skip)]
    pub untimed: u32,
    /// Where work that did not come through UR ran.
    #[serde(skip)]
    pub stream: Option<Stream>,
    #[serde(skip)]
    pub extra: Option<Box<Extra>>,
}

/// What few spans have.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Extra {
    Migration(Migration),
    Counters(Counters),
}

/// The span is a burst of pages of one allocation of shared USM, which the driver moved one way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Migration {
    /// `None` for memory that did not come from UR.
    pub allocated: Option<Origin>,
    /// Those that CUPTI told of.
    pub faults: u64,
    /// The program asked for it.
    pub is_prefetch: bool,
    /// The launch whose kernel was running. A timeline fills this in.
    #[serde(skip)]
    pub during: Option<Operation>,
}

/// With `--counters`, of one kernel. A share is of what the device could have done meanwhile, from 0 to 100.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// The time in which they counted, which is a microsecond or two more than the kernel's.
    pub ns: u64,
    pub dram_read_bytes: u64,
    pub dram_written_bytes: u64,
    pub dram_percent: f32,
    /// The share of the busiest cache. `None` where it does not fit in the one pass.
    pub cache_percent: Option<f32>,
    /// Each is for a whole warp.
    pub instructions: u64,
    /// The share of instructions, or of the double-precision units if that is higher.
    pub compute_percent: f32,
    /// Of the time, that in which a multiprocessor had work, on average.
    pub sm_active_percent: f32,
    /// Of the warps that a multiprocessor can hold, those that it held while it had work.
    pub occupancy_percent: f32,
}

impl Counters {
    pub fn dram_bytes(&self) -> u64 {
        self.dram_read_bytes.saturating_add(self.dram_written_bytes)
    }

    pub fn dram_bytes_per_second(&self) -> u64 {
        (self.dram_bytes() as f64 * 1e9 / self.ns.max(1) as f64) as u64
    }
}

impl Device {
    #[inline]
    pub fn migration(&self) -> Option<&Migration> {
        if let Extra::Migration(migration) = self.extra.as_deref()? { Some(migration) } else { None }
    }

    #[inline]
    pub fn counters(&self) -> Option<&Counters> {
        if let Extra::Counters(counters) = self.extra.as_deref()? { Some(counters) } else { None }
    }
}

/// As the driver numbers them. A [`Note::DriverDevice`](super::notes::Note) may say which of UR's devices that is.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub device: u32,
    pub id: u32,
}

/// Launches that are sampled, and estimated, together: those of one kernel or graph, or transfers of one kind and of
/// much the same size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stratum {
    pub work: Work,
    pub subject: u64,
    /// How many bits the number of bytes has.
    pub size: u32,
}

impl Stratum {
    #[inline]
    pub fn new(work: Work, subject: u64, bytes: u64) -> Self {
        Self { work, subject, size: u64::BITS - bytes.leading_zeros() }
    }
}

/// A call to the CUDA driver or to Level Zero.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Driver {
    pub start: u64,
    pub end: u64,
    pub tid: u32,
    pub inside: Option<Origin>,
    pub name: u32,
    pub result: u32,
    /// The id of each one's name, whether it is an address, and its value.
    pub args: Vec<(u32, bool, u64)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum SyclKind {
    Node,
    Task,
    Wait,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Metadata {
    /// The id of a name.
    Text(u32),
    Signed(i64),
    Unsigned(u64),
    Address(u64),
}

/// From SYCL's own stream: a node's creation, the host's work to run a node, or a wait.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sycl {
    pub kind: SyclKind,
    pub start: u64,
    pub end: u64,
    pub tid: u32,
    /// Counts the nodes of the process from 1, or is 0.
    pub node: u64,
    /// The id of the node's type, or 0.
    pub name: u32,
    pub source: u32,
    pub metadata: Vec<(u32, Metadata)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum WaitKind {
    Queue,
    Event,
    HostAccessor,
    Other,
}

/// Written as one of SYCL's waits begins, so that a hang shows it. Its end is a [`Sycl`] with the same start and thread.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct WaitBegin {
    pub kind: WaitKind,
    pub start: u64,
    pub tid: u32,
    pub source: u32,
    /// The source of the node that it waits for, or 0.
    pub awaited: u32,
}

/// A node, and where its task, or else its creation, is.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct End {
    pub node: u64,
    pub tid: u32,
    pub ns: u64,
}

/// `to` depends on `from`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Edge {
    pub from: End,
    pub to: End,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Label {
    Range(String),
    Mark(String),
    Correlation(u64),
    /// The name of the kernels that are launched meanwhile.
    Kernel(String),
}

/// A stretch of a thread's time that the program has labelled. It is written when it begins, so that a crash keeps
/// it, and again when it ends. Its times are ticks, so that it holds exactly the calls that were made in it.
///
/// The first release wrote these as spans. They are now read from each thread's [own records](super::ranges).
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Range {
    pub label: Label,
    pub tid: u32,
    /// Shortly before `start`, on the clock of other spans.
    pub not_before_ns: u64,
    pub start: u64,
    pub end: Option<u64>,
    #[serde(skip)]
    pub annotator: super::ranges::Annotator,
    /// It may overlap others, and end on any thread.
    #[serde(skip)]
    pub is_detached: bool,
}

/// The program's own pool has handed out a block, or taken one back.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Block {
    pub address: u64,
    /// `None` where it is taken back.
    pub size: Option<u64>,
    /// It is empty if the program gave none.
    pub name: String,
    /// Shortly before `ticks`, on the clock of other spans.
    pub not_before_ns: u64,
    /// On the clock of calls, so that its place among them is exact.
    pub ticks: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Span {
    Device(Device),
    Driver(Driver),
    Sycl(Sycl),
    Edge(Edge),
    Range(Range),
    WaitBegin(WaitBegin),
    Block(Block),
    Touch(super::watch::Touch),
    /// The program has given a name to the allocation at this address, as Kokkos does for a view.
    Named(Block),
    /// The end of the detached range that has this start. Both are ticks.
    Stop {
        start: u64,
        end: u64,
    },
}

impl Span {
    pub fn start(&self) -> u64 {
        match self {
            Self::Device(span) => span.start,
            Self::Driver(span) => span.start,
            Self::Sycl(span) => span.start,
            Self::Edge(edge) => edge.to.ns,
            Self::Range(range) => range.not_before_ns,
            Self::WaitBegin(wait) => wait.start,
            Self::Block(block) | Self::Named(block) => block.not_before_ns,
            Self::Stop { .. } => 0,
            Self::Touch(touch) => touch.not_before_ns,
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        // Nearly all spans fit, and postcard fills a slice several times as fast as it grows a vector.
        match postcard::to_slice(self, &mut [0; 192]) {
            Ok(bytes) => out.extend_from_slice(bytes),
            Err(_) => _ = postcard::to_io(self, &mut *out).expect("plain data, written to memory"),
        }
        // Most spans have none of these, and end before them.
        if let Self::Device(Device { untimed, stream, extra, .. }) = self
            && (*untimed > 0 || stream.is_some() || extra.is_some())
        {
            postcard::to_io(&(untimed, stream), &mut *out).expect("plain data, written to memory");
            extra.iter().for_each(|extra| _ = postcard::to_io(extra, &mut *out).expect("likewise"));
        }
    }

    /// `None` for a span of a kind that came later, or a damaged one.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (mut span, rest) = postcard::take_from_bytes(bytes).ok()?;
        if let (Self::Device(device), [_, ..]) = (&mut span, rest) {
            let (ending, rest) = postcard::take_from_bytes(rest).ok()?;
            (device.untimed, device.stream) = ending;
            device.extra = if rest.is_empty() { None } else { postcard::from_bytes(rest).ok() };
        }
        Some(span)
    }
}

#[test]
fn the_fields_at_the_end_of_a_device_span_may_be_absent() {
    for (untimed, stream) in [(0, None), (1023, None), (0, Some(Stream { device: 0, id: 7 }))] {
        let mut bytes = Vec::new();
        Span::Device(Device { end: 5, untimed, stream, ..Device::default() }).encode(&mut bytes);
        let Some(Span::Device(read)) = Span::decode(&bytes) else { panic!("{bytes:?}") };
        assert_eq!((read.end, read.untimed, read.stream), (5, untimed, stream));
    }
}
