//! One line of text per event.

use crate::Event;
use crate::args::json::Json;
use crate::args::text::{printable, push_call};
use crate::recording::Process;
use crate::timeline::DeviceView;
use std::{fmt::Display, io::Write};

/// Three or four digits and a unit.
pub fn duration(ns: u64) -> String {
    let (scale, unit) = match ns {
        0..1_000 => return format!("{ns} ns"),
        1_000..999_950 => (1e3, "µs"),
        999_950..999_950_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = ns as f64 / scale;
    format!("{value:.*} {unit}", if value < 99.995 { 2 } else { 1 })
}

/// Three or four digits and a unit.
pub fn size(bytes: u64) -> String {
    match bytes.max(1).ilog2() as usize / 10 {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}iB", bytes as f64 / (1_u64 << (10 * power)) as f64, &" KMGTPE"[power..=power]),
    }
}

// Writing to memory cannot fail, here or below.
fn begin(out: &mut Vec<u8>, process: &Process, start: u64, place: impl Display, call: Option<u64>) {
    let rank = process.start.rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
    _ = write!(out, "{:3}.{:09} [{rank}{place}] ", start / 1_000_000_000, start % 1_000_000_000);
    _ = match call {
        Some(call) => write!(out, "#{call:<5} "),
        None => write!(out, "{:7}", ""),
    };
}

fn end(out: &mut Vec<u8>, duration: &str, source: Option<impl Display>) {
    _ = writeln!(out, " <{duration}>{}", source.map(|source| format!(" at {source}")).unwrap_or_default());
}

fn device(out: &mut Vec<u8>, span: &DeviceView) {
    begin(out, span.process, span.start, span.place().unwrap_or("device".into()), span.call());
    _ = write!(out, "{}{}", if span.kernel().is_some() { "kernel " } else { "" }, printable(&span.name()));
    if span.span.bytes > 0 {
        _ = write!(out, ", {} bytes", span.span.bytes);
    }
    span.weight().inspect(|weight| _ = write!(out, ", sampled 1 in {weight}"));
    span.appended_by().inspect(|call| _ = write!(out, ", appended by #{call}"));
    let nodes: Vec<_> = span.nodes().iter().map(|(name, _)| printable(name)).collect();
    if !nodes.is_empty() {
        _ = write!(out, " [{}]", nodes.join(", "));
    }
    end(
        out,
        &span.suspect.map_or(duration(span.end - span.start), |reason| format!("suspect: {reason}")),
        span.origin().and_then(|origin| span.process.place(origin)),
    );
}

pub fn push(out: &mut Vec<u8>, event: Event) {
    match event {
        Event::Call(call) => {
            begin(out, call.process, call.start, call.tid, Some(call.id));
            out.resize(out.len() + 2 * call.depth, b' ');
            push_call(out, &call);
            if let Some(said) = &call.said {
                said.message.iter().chain(&said.build_log).for_each(|text| _ = write!(out, " {text:?}"));
            }
            end(out, &call.duration().map_or("in flight".into(), duration), call.process.place(call.origin));
        }
        Event::Device(span) => device(out, &span),
        Event::Driver(call) => {
            begin(out, call.process, call.start, call.span.tid, call.call());
            let arg = |&(name, is_address, value): &(u32, bool, u64)| match is_address {
                true => format!("{}={value:#x}", call.process.text(name)),
                false => format!("{}={value}", call.process.text(name)),
            };
            let text = format!("{}({})", call.name(), call.span.args.iter().map(arg).collect::<Vec<_>>().join(", "));
            _ = writeln!(out, "  {} = {} <{}>", printable(&text), call.span.result, duration(call.end - call.start));
        }
        Event::Sycl(sycl) => {
            begin(out, sycl.process, sycl.start, sycl.span.tid, None);
            let node = sycl.node_type().map(|node_type| format!(" {}: {}", sycl.span.node, printable(node_type)));
            let mut metadata = Vec::new();
            super::details::metadata(&mut Json(&mut metadata), &sycl);
            let metadata = if metadata.is_empty() {
                "".into()
            } else {
                format!(" {{{}}}", printable(&String::from_utf8_lossy(&metadata)))
            };
            _ = write!(out, "sycl {}{}{metadata}", sycl.kind(), node.unwrap_or_default());
            end(out, &duration(sycl.end - sycl.start), sycl.source());
        }
        Event::OpenWait(wait) => {
            begin(out, wait.process, wait.start, wait.span.tid, None);
            let awaited = wait.awaited().map(|source| format!(", for the work submitted at {source}"));
            _ = write!(out, "sycl wait: {}{}", wait.function(), printable(&awaited.unwrap_or_default()));
            let time = wait.duration().map(|ns| format!(" in {}", duration(ns)));
            end(out, &format!("no end seen{}", time.unwrap_or_default()), wait.source());
        }
        Event::Edge(edge) => {
            begin(out, edge.process, edge.start, edge.span.to.tid, None);
            _ = writeln!(out, "sycl edge: node {} waits for node {}", edge.span.to.node, edge.span.from.node);
        }
        Event::Range(range) => {
            begin(out, range.process, range.start, range.span.tid, None);
            let length =
                range.ended().map_or(" <never ended>".into(), |end| format!(" <{}>", duration(end - range.start)));
            let origin = Some(range.span.annotator).filter(|&annotator| annotator != Default::default());
            let origin = origin.map(|annotator| format!(" from {}", annotator.name())).unwrap_or_default();
            _ = writeln!(
                out,
                "{} {:?}{origin}{}",
                range.kind(),
                range.name(),
                if range.is_mark() { "" } else { &length }
            );
        }
        Event::Memory(_) | Event::Block(_) | Event::Touch(_) | Event::Named(_) => {}
    }
}
