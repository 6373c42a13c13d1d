//! The `ur.call` stream that we emit, and the one that we can record from.

use super::*;
use regex::Regex;
use std::fs;

const EXAMPLE: &str = "../../examples/subscriber.cpp";

#[test]
fn intels_collector_prints_the_same_from_our_stream() {
    let address = Regex::new(r"0x[0-9a-f]+|\d{12,}").unwrap();
    for release in releases() {
        let lab = Lab::new(release);
        let tour = lab.sycl("tour.cpp");
        let printed = |command: Command, layers: &str| {
            let mut command = subscribe(command, "libsycl_ur_trace_collector.so");
            command.env("SYCL_TRACE_UR_ENABLE", "1").env("SYCL_TRACE_PRINT_FORMAT", "compact");
            let ran = command.env("UR_ENABLE_LAYERS", layers).env("URSCOPE_SINK", "xpti").ok();
            assert!(!ran.err.contains("urscope"), "{}", ran.err);
            // What a failed query leaves in its buffer differs from run to run.
            let lines = ran.out.lines().filter(|line| !line.contains("UR_RESULT_ERROR"));
            lines
                .map(|line| address.replace_all(line, "0x").split(".pPropValue").next().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        let upstream = printed(lab.command(&tour), "UR_LAYER_TRACING");
        assert!(upstream.len() > 80);
        for layers in ["UR_LAYER_URSCOPE", "UR_LAYER_URSCOPE,UR_LAYER_TRACING"] {
            let ours = printed(lab.preloaded(&tour), layers);
            let differs = upstream.iter().zip(&ours).find(|(theirs, ours)| theirs != ours);
            assert_eq!((differs, ours.len()), (None, upstream.len()), "with {layers}");
        }
        assert_eq!(lab.list(""), [""; 0]);
    }
}

#[test]
fn the_example_gets_each_call_once_beside_other_sinks() {
    for release in among(SOME_RELEASES) {
        let lab = Lab::new(release);
        for trace in ["0", "2"] {
            let mut command = subscribe(lab.record("", lab.sycl("tour.cpp")), subscriber(&lab, EXAMPLE));
            // With 2, SYCL switches upstream's layer on.
            let printed = command.env("URSCOPE_SINK", "xpti").env("SYCL_UR_TRACE", trace).ok().out;
            assert_eq!(printed.matches("urEnqueueUSMMemcpy = 0, 2048 bytes\n").count(), 2, "{printed}");
            assert_eq!(named(&lab.calls(), "urEnqueueUSMMemcpy").len(), 2);
        }
    }
}

#[test]
fn a_missing_framework_costs_one_line() {
    let lab = Lab::latest();
    let mut command = subscribe(lab.preloaded(lab.direct("direct.cpp")), "any.so");
    let said = command.env("URSCOPE_SINK", "xpti,chrome").env("XPTI_FRAMEWORK_DISPATCHER", "libmissing.so").ok().err;
    assert_has(&said, "XPTI is not used: libmissing.so");
    assert_eq!((said.lines().count(), lab.list("").len()), (1, 1));
}

#[test]
fn without_a_shared_loader_calls_come_through_the_stream() {
    let lab = Lab::latest();
    let tour = lab.sycl("tour.cpp");
    lab.record("--device off --sycl", &tour).ok();
    let posed = lab.calls();

    fs::create_dir(lab.path("lib")).unwrap();
    for entry in fs::read_dir(lab.runtime.lib())
        .unwrap()
        .flatten()
        .filter(|entry| !entry.file_name().to_string_lossy().contains("ur_loader"))
    {
        std::os::unix::fs::symlink(entry.path(), lab.path("lib").join(entry.file_name())).unwrap();
    }
    let path = std::env::join_paths([lab.path("lib"), lab.runtime.library_path().unwrap()[1].clone()]).unwrap();
    let mut command = subscribe(lab.record("--sycl", &tour), subscriber(&lab, EXAMPLE));
    let ran = command.env("LD_LIBRARY_PATH", &path).ok();
    assert_eq!(ran.out.matches("urEnqueueUSMMemcpy = 0").count(), 2);
    let ran = lab.record("", &tour).env("LD_LIBRARY_PATH", &path).ok();
    assert_has(&ran.err, "calls are recorded through XPTI. That is slower");

    let (streamed, report) = (lab.calls(), lab.report());
    // The stream ends before the last two calls.
    assert_eq!(names(&streamed), names(&posed[..streamed.len()]));
    assert!(posed.len() - streamed.len() <= 2);
    let launch = named(&streamed, "urEnqueueKernelLaunchWithArgsExp")[0];
    assert_eq!([&launch["kernel"], &launch["args"]["pArgs"][2]["value"]], ["axpy", "0000803f"]);
    let region = |calls| named(calls, "urEnqueueMemBufferCopyRect")[0]["args"]["region"].clone();
    assert_eq!(region(&streamed), region(&posed));
    assert_eq!([&report["processes"][0]["entrance"], &report["api"][0]["backend"]], ["stream", "opencl"]);
}
