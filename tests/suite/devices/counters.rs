//! Hardware counters and page migrations: live on an NVIDIA GPU, and from a recording that was made on one.

use super::cuda::Gpu;
use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use xtask::compile::for_nvidia;

/// `rec` is of `limits.cpp`, with `--counters --stacks`.
fn check_counters(lab: &Lab) {
    let report = lab.report();
    let of = |kernel| &named(items(&report["device"]["kernels"]), kernel)[0]["counters"];
    let limits = ["stream", "singles", "doubles", "alone", "gather"]
        .map(|kernel| json!([of(kernel)["limit"], of(kernel)["launches"]]));
    assert_eq!(
        json!(limits),
        json!([["memory", 3], ["compute", 3], ["compute", 3], ["too-little-work", 3], ["page-migration", 3]])
    );
    let moved = ["dram_read_bytes", "dram_written_bytes"].map(|field| number(&of("stream")[field])).iter().sum::<u64>();
    assert!(moved.abs_diff(3 << 29) < (3 << 29) / 10, "{moved}");
    assert_eq!(json!([items(&report["device"]["kernels"]).len(), report["disturbed_by"]]), json!([5, ["--counters"]]));
    let text = lab.urscope("report rec").ok().out;
    ["gather is limited by page migration", "stream *", "* It ran alone"]
        .iter()
        .for_each(|part| assert_has(&text, part));
}

/// Likewise, with or without `--counters`.
fn check_migrations(lab: &Lab) {
    let events = lab.events("rec");
    let (allocation, launches) = (named(&events, "urUSMSharedAlloc")[0], named(&events, "gather"));
    let [to_device, to_host] =
        ["migration host to device", "migration device to host"].map(|name| named(&events, name));
    let bytes = |spans: &[&Value]| spans.iter().map(|span| number(&span["bytes"])).sum::<u64>();
    assert_eq!([bytes(&to_device), bytes(&to_host)], [3 << 22, 2 << 22]);
    for span in &to_device {
        assert_eq!(json!([span["allocated_by"], span["source"]["line"]]), json!([allocation["id"], 16]));
        assert!(launches.iter().any(|launch| launch["call"] == span["launch"]), "{span}");
    }
    let report = lab.report();
    assert_eq!(named(items(&report["device"]["transfers"]), "migration host to device")[0]["bytes"], 3 << 22);
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn on_cuda_counters_say_what_limits_each_kernel_and_none_runs_twice() {
    let Some(gpu) = Gpu::find() else { return };
    let record = |flags| gpu.select(gpu.lab.record(flags, for_nvidia("tests/programs/limits.cpp").unwrap()));
    let ran = record("--counters --stacks").ok();
    assert_eq!((ran.out.as_str(), ran.err.as_str()), ("3\n", ""));
    check_counters(&gpu.lab);
    assert_has(&record("--counters").env("URSCOPE_CUPTI", "/missing").ok().err, "no counters are read on cuda");
    assert_eq!(items(&gpu.lab.report()["device"]["kernels"]).len(), 5);
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn on_cuda_migrations_have_their_allocation_and_their_launch() {
    let Some(gpu) = Gpu::find() else { return };
    gpu.select(gpu.lab.record("--stacks --migrations", for_nvidia("tests/programs/limits.cpp").unwrap())).ok();
    check_migrations(&gpu.lab);
    for flags in ["", "--counters --no-migrations"] {
        gpu.select(gpu.lab.record(flags, for_nvidia("tests/programs/limits.cpp").unwrap())).ok();
        assert!(gpu.lab.events("rec").iter().all(|event| event["faults"].is_null()), "{flags}");
    }
}

#[test]
fn a_recording_from_a_gpu_has_its_counters_and_migrations_in_every_reader() {
    let lab = Lab::latest();
    lab.unpack("gpu-counters");
    check_counters(&lab);
    check_migrations(&lab);
    assert_has(
        &lab.urscope("report rec --format html").ok().out,
        "stream <small>memory</small></span><div class=peaks>",
    );
    lab.urscope("export rec -o trace.json").ok();
    let trace = lab.json("trace.json");
    let events = lab.events("rec");
    assert_eq!(
        named(items(&trace["traceEvents"]), "stream")[0]["args"]["counters"],
        named(&events, "stream")[0]["counters"]
    );
    assert_has(&fs::read_to_string(lab.path("trace.json")).unwrap(), "page migration on NVIDIA");
}

#[test]
#[ignore = "needs Chromium and pandas: cargo xtask test --all"]
fn perfetto_and_parquet_have_the_counters() {
    let lab = Lab::latest();
    lab.unpack("gpu-counters");
    let events = lab.events("rec");
    let read: u64 = named(&events, "stream").iter().map(|span| number(&span["counters"]["dram_read_bytes"])).sum();
    lab.urscope("export rec --format parquet -o tables").ok();
    let script = "import pandas; d = pandas.read_parquet('tables/device'); s = d[d.name == 'stream']\n\
        print([int(s.dram_read_bytes.sum()), int(s.dram_percent.min() > 50), int(d.launch.nunique())])";
    let python = xtask::tools::analysts().unwrap().join("bin/python");
    assert_eq!(lab.command(python).args(["-c", script]).ok().json(), json!([read, 1, 3]));
    let query =
        "select sum(extract_arg(arg_set_id, 'debug.counters.dram_read_bytes')) as n from slice where name = 'stream'";
    let Some(answers) = lab.perfetto("rec", &[query]) else { return };
    assert_has(&answers[0].to_string(), &read.to_string());
}

#[test]
fn a_back_end_without_counters_says_so_and_records_the_rest() {
    let lab = Lab::latest();
    let said = lab.record("--counters", lab.sycl("devices.cpp")).arg("plain").ok().err;
    assert_has(&said, "no counters are read on opencl, and the rest is recorded");
    assert!(!items(&lab.report()["device"]["kernels"]).is_empty());
    assert_has(
        &lab.record("--counters --device off", lab.sycl("devices.cpp")).arg("plain").ok().err,
        "--counters is ignored",
    );
}

#[test]
fn migrations_are_asked_for_by_a_flag_or_a_variable_and_can_be_overruled() {
    let lab = Lab::latest();
    let said = |flags, variable| {
        lab.record(flags, lab.sycl("devices.cpp")).arg("plain").env("URSCOPE_MIGRATIONS", variable).ok().err
    };
    assert_has(&said("--migrations", "0"), "page migrations on opencl are not recorded");
    assert_has(&said("", " On"), "page migrations on opencl are not recorded");
    assert_has(&said("--migrations --device off", "0"), "--migrations is ignored");
    assert_eq!([said("", "0"), said("--no-migrations", "1")], ["", ""]);
}
