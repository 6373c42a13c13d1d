//! With every source, work that finished well before a kill is in the recording.

use super::{cuda::Gpu, level_zero::on_stand_in, *};
use std::process::Command;

fn check(lab: &Lab, source: &str, record: impl Fn(&str) -> Command) {
    for how in ["killed", "unawaited"] {
        record(&format!("--device {source}")).arg(how).exits(137);
        let report = lab.report();
        let device = &report["device"];
        let found =
            json!([device["sources"][0][1], device["kernels"][0]["calls"], device["suspect"], report["unfinished"]]);
        assert_eq!(found, json!([source, 1001, {}, []]), "{how}");
    }
}

#[test]
fn spans_from_events_survive() {
    for lab in entrances().map(Lab::new) {
        check(&lab, "events", |flags| lab.record(flags, lab.sycl("launches.cpp")));
    }
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn spans_from_level_zero_survive() {
    let Some(_) = needs(xtask::level_zero::StandIn::install()) else { return };
    for (release, version, source) in
        [("2026.2", "1.2.0", "pti"), ("2025.3", "0.17.0", "pti"), ("2026.2", "1.2.0", "events")]
    {
        let lab = Lab::new(release);
        check(&lab, source, |flags| {
            on_stand_in(&lab, lab.record(flags, lab.sycl("launches.cpp")), 2, version).unwrap()
        });
    }
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn spans_from_cuda_survive() {
    let Some(gpu) = Gpu::find() else { return };
    let program = xtask::compile::for_nvidia("tests/programs/launches.cpp").unwrap();
    for source in ["cupti", "events"] {
        check(&gpu.lab, source, |flags| gpu.select(gpu.lab.record(flags, &program)));
    }
}

#[test]
fn our_thread_starts_with_a_device_and_takes_no_signal() {
    let lab = Lab::latest();
    for (flags, count) in [("", 1), ("--device off", 0)] {
        let child = started(lab.record(flags, lab.sycl("ordeals.cpp")).arg("pause"));
        let tasks = std::fs::read_dir(format!("/proc/{}/task", lab.report()["processes"][0]["pid"])).unwrap();
        let statuses = tasks.map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).unwrap());
        let ours: Vec<_> = statuses.filter(|status| status.starts_with("Name:\turscope\n")).collect();
        assert!(child.wait_with_output().unwrap().status.success());
        assert_eq!(ours.len(), count);
        // All but SIGKILL, SIGSTOP and the C library's own two.
        ours.iter().for_each(|status| assert_has(status, "SigBlk:\tfffffffe7ffbfeff"));
    }
}
