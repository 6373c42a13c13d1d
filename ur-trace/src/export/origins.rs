//! Where slices came from, for viewers. A stack is drawn once, on a track of its own, and slices have its number.

use super::details::{self, Members};
use crate::args::{Group, Leaf, Visitor};
use crate::recording::Process;
use crate::timeline::{CallView, DeviceView};

/// A source that came from a stack has only its line and the name of its file. The stack's own slice has the rest.
fn source(out: &mut impl Visitor, process: &Process, origin: u32) {
    if process.stack(origin).is_empty() {
        return details::source(out, process.source(origin));
    }
    if let Some((file, line)) = process.source(origin).and_then(|source| Some((source.file.as_deref()?, source.line))) {
        out.group(Some("source"), Group::Struct, |out| {
            out.text("file", file.rsplit('/').next().unwrap_or(file));
            line.inspect(|&line| out.count("line", u64::from(line)));
        });
    }
}

#[inline]
pub fn of_call(out: &mut impl Visitor, call: &CallView) {
    if call.origin != 0 {
        source(out, call.process, call.origin);
        if !call.process.stack(call.origin).is_empty() {
            out.count("stack", u64::from(call.origin));
        }
    }
}

#[inline]
pub fn of_span(out: &mut impl Visitor, span: &DeviceView) {
    span.origin().inspect(|&origin| source(out, span.process, origin));
}

/// The arguments of the slice that holds a call's stack.
pub fn stack(out: &mut impl Visitor, call: &CallView) {
    details::source(out, call.source());
    out.group(Some("frames"), Group::List, |out| {
        for frame in call.process.stack(call.origin) {
            out.leaf(Leaf::Text { bytes: frame.to_string().as_bytes(), shortened: false });
        }
    });
}
