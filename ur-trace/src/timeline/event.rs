//! What a timeline gives.

use super::{CallView, DeviceView, DriverView, EdgeView, MemoryView, RangeView, SyclView};

pub enum Event<'a> {
    Call(CallView<'a>),
    Device(DeviceView<'a>),
    Driver(DriverView<'a>),
    Sycl(SyclView<'a>),
    Edge(EdgeView<'a>),
    /// Or a mark.
    Range(RangeView<'a>),
    Memory(MemoryView<'a>),
}
