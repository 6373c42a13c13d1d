//! What a timeline gives.

use super::{BlockView, CallView, DeviceView, DriverView, EdgeView, MemoryView, OpenWaitView, RangeView, SyclView};

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Call(CallView<'a>),
    Device(DeviceView<'a>),
    Driver(DriverView<'a>),
    Sycl(SyclView<'a>),
    /// One of SYCL's waits that has no end in the recording.
    OpenWait(OpenWaitView<'a>),
    Edge(EdgeView<'a>),
    /// Or a mark.
    Range(RangeView<'a>),
    Memory(MemoryView<'a>),
    /// Of the program's own pool. No filter on names leaves it out.
    Block(BlockView<'a>),
    /// With `--watch`. No filter on names leaves it out.
    Touch(super::TouchView<'a>),
    /// The id of the call that made an allocation, and what the program calls that. No filter on names leaves it out.
    Named((u64, &'a str)),
}
