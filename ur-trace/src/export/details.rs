//! The members that every format gives for an event, where they are known.

use crate::args::{Group, Leaf, Visitor};
use crate::format::{notes::Source, spans::Counters, spans::Metadata};
use crate::names::KernelName;
use crate::timeline::{CallView, DeviceView, DriverView, ObjectName, OpenWaitView, Scope, SyclView};

pub trait Members: Visitor + Sized {
    #[inline(always)]
    fn text(&mut self, name: &str, text: &str) {
        self.field(name);
        self.leaf(Leaf::Text { bytes: text.as_bytes(), shortened: false });
    }

    #[inline(always)]
    fn count(&mut self, name: &str, number: impl Into<Option<u64>>) {
        self.field(name);
        self.leaf(number.into().map_or(Leaf::Null, Leaf::Unsigned));
    }

    /// With no name, it is an element of a list.
    fn group(&mut self, name: Option<&str>, group: Group, fill: impl FnOnce(&mut Self)) {
        name.inspect(|name| self.field(name));
        self.open(group);
        fill(self);
        self.close(group);
    }
}

impl<V: Visitor> Members for V {}

fn full_name(out: &mut impl Visitor, name: &KernelName) {
    if name.full != name.short {
        out.text("full_name", &name.full);
    }
}

#[inline]
pub fn source(out: &mut impl Visitor, source: Option<&Source>) {
    place(out, "source", source);
}

#[inline]
fn place(out: &mut impl Visitor, name: &str, source: Option<&Source>) {
    let Some(source) = source else { return };
    out.group(Some(name), Group::Struct, |out| {
        source.file.as_ref().inspect(|file| out.text("file", file));
        source.line.inspect(|&line| out.count("line", u64::from(line)));
        source.column.inspect(|&column| out.count("column", u64::from(column)));
        source.function.as_ref().inspect(|function| out.text("function", function));
    });
}

#[inline]
fn scope(out: &mut impl Visitor, scope: Scope) {
    scope.ranges().next().inspect(|path| out.text("range", path));
    scope.range_thread.inspect(|&tid| out.count("range_thread", u64::from(tid)));
    scope.correlation.inspect(|&id| out.count("correlation_id", id));
}

/// Without where it came from, which each format stores in its own way.
#[inline]
pub fn call(out: &mut impl Visitor, call: &CallView) {
    if let Some(kernel) = call.kernel() {
        out.text("kernel", &kernel.short);
        full_name(out, kernel);
    }
    scope(out, call.scope());
    if let Some(said) = &call.said {
        said.message.as_ref().inspect(|message| out.text("message", message));
        said.code.inspect(|&code| (out.field("code"), out.leaf(Leaf::Signed(code.into()))).0);
        said.build_log.as_ref().inspect(|log| out.text("build_log", log));
    }
    if call.own_inside > 0 {
        out.count("tracing_ns", call.own_inside);
    }
}

fn counters(out: &mut impl Visitor, counted: &Counters) {
    out.count("dram_read_bytes", counted.dram_read_bytes);
    out.count("dram_written_bytes", counted.dram_written_bytes);
    out.count("dram_bytes_per_second", counted.dram_bytes_per_second());
    out.count("instructions", counted.instructions);
    let shares = [
        ("dram_percent", Some(counted.dram_percent)),
        ("cache_percent", counted.cache_percent),
        ("compute_percent", Some(counted.compute_percent)),
        ("sm_active_percent", Some(counted.sm_active_percent)),
        ("occupancy_percent", Some(counted.occupancy_percent)),
    ];
    for (name, percent) in shares {
        out.field(name);
        out.leaf(percent.map_or(Leaf::Null, Leaf::Float));
    }
}

/// Likewise without where it came from.
pub fn device(out: &mut impl Visitor, span: &DeviceView) {
    out.text("type", span.span.work.name());
    out.count("call", span.call());
    span.appended_by().inspect(|&call| out.count("appended_by", call));
    span.kernel().inspect(|kernel| full_name(out, kernel));
    span.queue().inspect(|&queue| out.text("queue", &ObjectName::from(queue).to_string()));
    if let Some(stream) = span.span.stream {
        span.device().inspect(|&device| out.text("device", &ObjectName::from(device).to_string()));
        out.count("driver_device", u64::from(stream.device));
        if span.span.migration().is_none() {
            out.count("driver_stream", u64::from(stream.id));
        }
    }
    if let Some(migration) = span.span.migration() {
        out.count("allocated_by", span.allocated_by());
        out.count("launch", span.held_up());
        out.count("faults", migration.faults);
    }
    span.span.counters().inspect(|counted| out.group(Some("counters"), Group::Struct, |out| counters(out, counted)));
    span.weight().inspect(|&weight| out.count("weight", weight));
    span.direction().inspect(|direction| out.text("direction", direction));
    if span.span.bytes > 0 {
        out.count("bytes", span.span.bytes);
    }
    scope(out, span.scope);
    let nodes = span.nodes();
    if !nodes.is_empty() {
        out.group(Some("nodes"), Group::List, |out| {
            for (name, call) in nodes {
                out.group(None, Group::Struct, |out| (out.text("name", name), out.count("appended_by", call)).0);
            }
        });
    }
    if let Some(reason) = span.suspect {
        out.text("suspect", reason);
        // What the device said, on the recording's clock.
        let said = [span.span.start, span.span.end].map(|ns| Leaf::Unsigned(span.process.clock.at_ns(ns)));
        out.group(Some("reported_ns"), Group::List, |out| said.into_iter().for_each(|ns| out.leaf(ns)));
    }
}

pub fn driver_args(out: &mut impl Visitor, call: &DriverView) {
    for &(name, is_address, value) in &call.span.args {
        out.foreign_field(call.process.text(name));
        out.leaf(if is_address { Leaf::Address(value) } else { Leaf::Unsigned(value) });
    }
}

pub fn metadata(out: &mut impl Visitor, sycl: &SyclView) {
    for &(key, value) in &sycl.span.metadata {
        out.foreign_field(sycl.process.text(key));
        out.leaf(match value {
            Metadata::Text(id) => Leaf::Text { bytes: sycl.process.text(id).as_bytes(), shortened: false },
            Metadata::Signed(value) => Leaf::Signed(value),
            Metadata::Unsigned(value) => Leaf::Unsigned(value),
            Metadata::Address(address) => Leaf::Address(address),
        });
    }
}

pub fn open_wait(out: &mut impl Visitor, wait: &OpenWaitView) {
    out.text("function", wait.function());
    out.count("open_ns", wait.duration());
    source(out, wait.source());
    place(out, "awaited", wait.awaited());
}

pub fn sycl(out: &mut impl Visitor, sycl: &SyclView) {
    if sycl.span.node > 0 {
        out.count("node", sycl.span.node);
        sycl.node_type().inspect(|node_type| out.text("type", node_type));
    }
    source(out, sycl.source());
    if !sycl.span.metadata.is_empty() {
        out.group(Some("metadata"), Group::Struct, |out| metadata(out, sycl));
    }
}
