//! Prefetches, maps, unmaps, native commands and copies with no queue. They all trace `transfers.cpp`.

use super::{cuda::Gpu, level_zero::KERNEL_NS};
use crate::support::*;
use serde_json::{Value, json};
use xtask::level_zero::{StandIn, pti};

/// The device's spans after the first write, each with the call that it is tied to.
fn spans(lab: &Lab) -> Vec<(Value, Value)> {
    let events = lab.events("rec");
    let call = |span: &Value| of_kind(&events, "call").into_iter().find(|call| call["id"] == span["call"]).unwrap();
    let mut spans: Vec<_> =
        of_kind(&events, "device").into_iter().map(|span| (span.clone(), call(span).clone())).collect();
    spans.sort_by_key(|(_, call)| number(&call["id"]));
    spans.split_off(1)
}

fn listed(spans: &[(Value, Value)]) -> Vec<Value> {
    spans.iter().map(|(span, call)| json!([call["name"], span["name"], span["bytes"]])).collect()
}

fn timed_by_events() -> Vec<Value> {
    vec![
        json!(["urEnqueueUSMPrefetch", "prefetch", 1 << 20]),
        json!(["urEnqueueMemBufferMap", "map", 8192]),
        json!(["urEnqueueMemUnmap", "unmap", null]),
    ]
}

/// CUPTI and PTI see the copies that a map and an unmap make.
fn timed_by_a_library() -> Vec<Value> {
    vec![
        json!(["urEnqueueMemBufferMap", "copy device to host", 8192]),
        json!(["urEnqueueMemUnmap", "copy host to device", 8192]),
    ]
}

fn with_copy(mut spans: Vec<Value>) -> Vec<Value> {
    spans.push(json!(["urUSMContextMemcpyExp", "copy host to device", 4096]));
    spans
}

fn unmeasured(lab: &Lab) -> Value {
    let activity = &lab.report()["device"];
    json!([activity["unmeasured"], activity["unmeasured_because"]])
}

#[test]
fn events_time_prefetches_and_maps() {
    for release in releases() {
        let lab = Lab::new(release);
        let program = lab.direct("transfers.cpp");
        assert_eq!(lab.record("", &program).ok().out, lab.command(&program).ok().out);
        assert_eq!((listed(&spans(&lab)), unmeasured(&lab)), (timed_by_events(), json!([0, []])));
    }
}

#[test]
fn the_c_api_gives_each_its_own_kind() {
    let lab = Lab::latest();
    let printed = lab.record("", lab.direct("transfers.cpp")).arg("collect").ok().out;
    assert_has(&printed, "PREFETCH prefetch\nMAP map\nUNMAP unmap\n");
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn level_zero_times_them_or_counts_them() {
    let (Some(stand_in), lab) = (needs(StandIn::install()), Lab::latest()) else { return };
    for adapter in [1, 2] {
        let record = |flags| {
            let mut command = lab.record(flags, lab.direct("transfers.cpp"));
            stand_in.select(&mut command, &lab.runtime, adapter).unwrap();
            assert_eq!(command.env("URSCOPE_PTI", pti("1.2.0").unwrap()).ok().out, "prefetch\nmap\nunmap\ncopy\n");
            spans(&lab)
        };
        let timed = record("--device events");
        assert_eq!((listed(&timed), unmeasured(&lab)), (with_copy(timed_by_events()), json!([0, []])));
        // Its own event is signalled only after it, and takes no time.
        assert!(duration(&timed[0].0) >= KERNEL_NS, "{}", timed[0].0);
        let (copy, call) = &timed[3];
        assert!(duration(copy) > 0 && number(&copy["end_ns"]) < number(&call["end_ns"]) + 20_000, "{copy} of {call}");

        assert_eq!(listed(&record("")), with_copy(timed_by_a_library()));
        assert_eq!(unmeasured(&lab), json!([1, ["PTI does not time prefetches (--device events does)"]]));
    }
}

/// No adapter for OpenCL or Level Zero runs a native command on a queue.
#[test]
#[ignore = "needs a GPU: cargo xtask test --all"]
fn cuda_times_native_commands_too() {
    let Some(gpu) = Gpu::find() else { return };
    // Intel's 2025.3 has one more entry in this table than upstream has, so its loader looks in another place.
    if !gpu.select(gpu.lab.command(gpu.lab.direct("transfers.cpp"))).ok().out.contains("native") {
        return skip_anywhere("this build of the CUDA adapter runs no native command, even untraced");
    }
    let record = |flags| {
        let printed = gpu.select(gpu.lab.record(flags, gpu.lab.direct("transfers.cpp"))).ok().out;
        assert_eq!(printed, "prefetch\nmap\nunmap\nnative\ncopy\n");
        listed(&spans(&gpu.lab))
    };
    let with_native = |spans: Vec<Value>, native| with_copy([spans, vec![native]].concat());
    let native = json!(["urEnqueueNativeCommandExp", "native", null]);
    assert_eq!(record("--device events"), with_native(timed_by_events(), native));
    assert_eq!(record(""), with_native(timed_by_a_library(), json!(["urEnqueueNativeCommandExp", "fill", 256])));
    assert_eq!(unmeasured(&gpu.lab), json!([1, ["CUPTI does not time a prefetch (--device events does)"]]));
}
