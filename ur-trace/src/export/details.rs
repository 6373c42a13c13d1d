//! The JSON members that every format gives for an event, where they are known.

use crate::args::json::Json;
use crate::format::{notes::Source, spans::Metadata};
use crate::names::KernelName;
use crate::timeline::{CallView, DeviceView, DriverView, Object, SyclView};

fn full_name(json: &mut Json, name: &KernelName) {
    if name.full != name.short {
        json.key("full_name").value(&name.full);
    }
}

#[inline]
fn source(json: &mut Json, source: Option<&Source>) {
    source.inspect(|source| _ = json.key("source").value(source));
}

#[inline]
pub fn call(json: &mut Json, call: &CallView) {
    if let Some(kernel) = call.kernel() {
        full_name(json.key("kernel").value(&kernel.short), kernel);
    }
    source(json, call.source());
}

pub fn device(json: &mut Json, span: &DeviceView) {
    json.key("type").word(span.span.work.name()).key("call").value(&span.call());
    span.appended_by().inspect(|call| _ = json.key("appended_by").number(*call));
    span.kernel().inspect(|kernel| full_name(json, kernel));
    span.queue().inspect(|&queue| _ = json.key("queue").value(&Object::from(queue).to_string()));
    span.direction().inspect(|direction| _ = json.key("direction").word(direction));
    if span.span.bytes > 0 {
        json.key("bytes").number(span.span.bytes);
    }
    source(json, span.source());
    let nodes = span.nodes();
    if !nodes.is_empty() {
        let nodes: Vec<_> =
            nodes.iter().map(|(name, call)| serde_json::json!({"name": name, "appended_by": call})).collect();
        json.key("nodes").value(&nodes);
    }
    if let Some(reason) = span.suspect {
        // What the device said, on the recording's clock.
        let said = [span.span.start, span.span.end].map(|ns| span.process.clock.at_ns(ns));
        json.key("suspect").word(reason).key("reported_ns").value(&said);
    }
}

pub fn driver_args(json: &mut Json, call: &DriverView) {
    for &(name, is_address, value) in &call.span.args {
        json.value(call.process.text(name)).0.push(b':');
        match is_address {
            true => json.address(value),
            false => json.number(value),
        };
    }
}

pub fn metadata(json: &mut Json, sycl: &SyclView) {
    for &(key, value) in &sycl.span.metadata {
        json.value(sycl.process.text(key)).0.push(b':');
        match value {
            Metadata::Text(id) => json.value(sycl.process.text(id)),
            Metadata::Signed(value) => json.number(value),
            Metadata::Unsigned(value) => json.number(value),
            Metadata::Address(address) => json.address(address),
        };
    }
}

pub fn sycl(json: &mut Json, sycl: &SyclView) {
    if sycl.span.node > 0 {
        json.key("node").number(sycl.span.node).key("type").value(&sycl.node_type());
    }
    source(json, sycl.source());
    if !sycl.span.metadata.is_empty() {
        metadata(json.key("metadata").begin(), sycl);
        json.end();
    }
}
