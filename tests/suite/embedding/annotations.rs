//! What programs tell Kokkos Tools, ITT, NVTX and ROCTx.

use crate::support::*;
use serde_json::{Value, json};
use std::{env, path::PathBuf};
use xtask::{compile, tools};

fn annotators(lab: &Lab) -> PathBuf {
    let roctx = lab.build("roctx.c", compile::SHARED);
    lab.build("annotators.cpp", &[&[roctx.to_str().unwrap(), "-ldl"], compile::SYCL].concat())
}

/// The origin and name of each range and mark, but for those of this name.
fn labelled(events: &[Value], but: &str) -> Vec<String> {
    let ranges = events.iter().filter(|event| event["origin"].is_string() && event["name"] != but);
    ranges.map(|range| format!("{} {}", range["origin"].as_str().unwrap(), range["name"].as_str().unwrap())).collect()
}

#[test]
fn kokkos_names_kernels_and_allocations_and_its_regions_are_ranges() {
    let lab = Lab::latest();
    let program = annotators(&lab);
    let untraced = lab.command(&program).ok().out;
    assert_eq!(untraced, "fences 0\ndepth 40\nroctx 6008\n");
    assert_eq!(lab.record("", &program).ok().out, untraced);
    let events = lab.events("rec");
    assert_eq!(
        labelled(&events, "step"),
        [
            "kokkos solve",
            "roctx halo",
            "roctx sent",
            "kokkos output",
            "roctx backward",
            "roctx many",
            "roctx never ended"
        ]
    );
    let [solve, halo, backward, many, open] =
        ["solve", "halo", "backward", "many", "never ended"].map(|name| named(&events, name)[0]);
    assert!(number(&solve["end_ns"]) < number(&halo["end_ns"]) && open["end_ns"].is_null());
    let steps = named(&events, "step");
    assert!(steps.len() == 3000 && steps.iter().copied().map(duration).sum::<u64>() < duration(many));

    let report = lab.urscope("report rec --by range --format json").ok().json();
    let mut kernels: Vec<_> = items(&report["device"]["kernels"])
        .iter()
        .map(|row| json!([row["name"], row["label"], row["calls"]]))
        .collect();
    kernels.sort_by_key(Value::to_string);
    let expected = json!([
        ["first", null, 1],
        ["gradient", "gradient", 1],
        ["heat::norm", "heat::norm", 1],
        ["heat::stencil", "heat::stencil", 2]
    ]);
    assert_eq!(json!(kernels), expected);
    assert_eq!(of_kind(&lab.events("rec --only heat::st*"), "device").len(), 2);
    assert_has(&lab.urscope("check rec").ran().out, "\"u_old\"");

    // Another thread launched it, and ended its range.
    let gradient = named(&events, "gradient")[0];
    assert_eq!(json!([gradient["range"], gradient["range_thread"]]), json!(["backward", backward["tid"]]));
    assert!(
        named(&events, "heat::norm")[0]["range_thread"].is_null()
            && number(&backward["end_ns"]) < number(&many["start_ns"])
    );
    let row = items(&report["by"]["rows"]).iter().find(|row| row["name"] == "backward").unwrap();
    assert_eq!([&row["device_ns"], &row["other_threads_device_ns"]], [duration(gradient); 2]);
    assert_has(&lab.urscope("report rec --by range").ok().out, "From other threads");
}

#[test]
fn a_tool_that_the_user_has_set_stays() {
    let lab = Lab::latest();
    let program = annotators(&lab);
    let origins = || labelled(&lab.events("rec"), "step").iter().filter(|range| range.starts_with("kokkos")).count();
    assert_has(&lab.record("", &program).env("KOKKOS_TOOLS_LIBS", "theirs.so").ok().out, "library: theirs.so");
    assert_has(&lab.urscope("report rec").ok().out, "since KOKKOS_TOOLS_LIBS names another tool");
    lab.record("", &program).env("HAS_CALLBACKS", "1").ok();
    assert_has(&lab.urscope("report rec").ok().out, "the program has set callbacks of its own");
    assert_eq!(origins(), 0);
    assert_has(&lab.record("--no-annotations", &program).ok().out, "roctx 6008");
    assert_eq!(labelled(&lab.events("rec"), ""), [""; 0]);
}

#[test]
#[ignore = "needs nvtx and ittapi: cargo xtask test --all"]
fn pypis_nvtx_and_ittapi_give_ranges() {
    let lab = Lab::latest();
    lab.record("", tools::annotators().unwrap().join("bin/python")).arg(python_script("annotators.py")).ok();
    let events = lab.events("rec");
    assert_eq!(
        labelled(&events, ""),
        ["nvtx epoch", "nvtx étape", "itt load", "nvtx loaded", "nvtx prefetch", "itt first", "itt second"]
    );
    let end = |name| number(&named(&events, name)[0]["end_ns"]);
    assert!(["load", "étape", "epoch", "prefetch", "first", "second"].map(end).is_sorted());
}

#[test]
#[ignore = "needs oneDNN: cargo xtask test --all"]
fn onednns_primitives_are_ranges_and_tbbs_tasks_are_not() {
    let (lab, prefix) = (Lab::new(compile::GPU_RELEASE), tools::annotators().unwrap());
    let (include, library) = (format!("-I{}/include", prefix.display()), prefix.join("lib/libdnnl.so.3"));
    let program = lab.build("primitive.cpp", &[&[&include, library.to_str().unwrap()], compile::SYCL].concat());
    let folders = lab.runtime.library_path().unwrap().into_iter().chain([prefix.join("lib")]);
    lab.record("", program).env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap()).ok();
    let ranges = labelled(&lab.events("rec"), "");
    assert!(!ranges.is_empty() && ranges.iter().all(|range| range == "itt matmul"), "{ranges:?}");
}
