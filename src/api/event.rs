//! One event of a recording.

use serde_json::Value;
use std::borrow::Cow;
use ur_trace::Event as Inner;

/// A call, a span on a device, or anything else that `urscope print` gives a line. Times are in nanoseconds from the
/// recording's start.
#[non_exhaustive]
pub struct Event<'a> {
    /// Such as `call`, `device`, `driver` or `range`.
    pub kind: &'static str,
    /// Of the function, kernel or range.
    pub name: Cow<'a, str>,
    /// When it began.
    pub start_ns: u64,
    /// `None` if the recording does not have its end.
    pub end_ns: Option<u64>,
    inner: Inner<'a>,
}

impl<'a> Event<'a> {
    pub(super) fn new(inner: Inner<'a>) -> Option<Self> {
        let (kind, name, start_ns, end_ns) = match &inner {
            Inner::Call(call) => ("call", call.name().into(), call.start, call.end),
            Inner::Device(span) => ("device", span.name(), span.start, Some(span.end)),
            Inner::Driver(call) => ("driver", call.name().into(), call.start, Some(call.end)),
            Inner::Sycl(sycl) => (sycl.kind(), sycl.name().into(), sycl.start, Some(sycl.end)),
            Inner::OpenWait(wait) => ("wait", "wait".into(), wait.start, None),
            Inner::Edge(edge) => ("edge", "edge".into(), edge.start, Some(edge.end)),
            Inner::Range(range) => (range.kind(), range.name().into(), range.start, range.ended()),
            Inner::Memory(_) | Inner::Block(_) | Inner::Touch(_) | Inner::Named(_) => return None,
        };
        Some(Self { kind, name, start_ns, end_ns, inner })
    }

    /// All of it, with a call's arguments and result, as `print --format jsonl` gives it. This takes far longer than
    /// reading the fields.
    pub fn into_json(self) -> Value {
        let mut line = Vec::new();
        ur_trace::export::jsonl::push(&mut line, self.inner);
        serde_json::from_slice(&line).expect("the writer gives JSON")
    }
}
