//! A lost device and a failed allocation: on Intel's real driver where it can be provoked, and else on the stand-in.

use super::intel_gpu::{Gpu, PROGRAM};
use super::*;
use std::process::Command;

const GIB: u64 = 1 << 30;

fn line(name: &str) -> usize {
    line_in(&format!("tests/programs/{PROGRAM}"), &format!("line of {name}"))
}

fn on_stand_in(lab: &Lab, flags: &str, fault: &str, case: &str) -> Command {
    let adapter = if lab.runtime.release() == "2026.2" { 2 } else { 1 };
    let command = lab.record(&format!("--device events {flags}"), lab.sycl(PROGRAM));
    let mut command = level_zero::on_stand_in(lab, command, adapter, "1.2.0").unwrap();
    command.env("STAND_IN_FAULT", fault).arg(case);
    command
}

/// The one item of this list, which `report` and `check` must agree on.
fn only(lab: &Lab, list: &str) -> Value {
    let (report, outcome) = (lab.report(), lab.urscope("check rec --format json").ran().json());
    assert_eq!((items(&report[list]).len(), &report[list]), (1, &outcome[list]));
    report[list][0].clone()
}

/// The message of the one finding on how the run went wrong.
fn crash(lab: &Lab) -> String {
    let outcome = lab.urscope("check rec --format json").exits(1).json();
    let crashes = Vec::from_iter(items(&outcome["findings"]).iter().filter(|finding| finding["rule"] == "crash"));
    assert_eq!((crashes.len(), &crashes[0]["severity"]), (1, &json!("error")));
    crashes[0]["message"].as_str().unwrap().into()
}

fn holders(memory: &Value) -> Value {
    let largest = items(&memory["holders"]).iter().take(2);
    largest.map(|holder| json!([holder["source"]["line"], holder["allocations"], holder["bytes"]])).collect()
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn the_address_that_a_driver_prints_is_put_in_its_allocation() {
    for release in entrances() {
        let Some(Gpu { lab, .. }) = Gpu::new(release) else { return };
        let said = on_stand_in(&lab, "--stacks", "abort", "fault-in-freed").exits(134).err;
        let fault = only(&lab, "device_faults");
        assert_eq!(fault["message"], said.trim());
        assert_has(&said, &format!("from GPU at {},", fault["address"].as_str().unwrap()));
        let [freed] = items(&fault["allocations"]) else { panic!("{fault}") };
        assert_eq!(json!([freed["place"], freed["distance"], freed["is_freed"]]), json!(["inside", 1 << 20, true]));
        let lines: Value = items(&freed["history"]).iter().map(|cited| cited["source"]["line"].clone()).collect();
        assert_eq!(lines, json!([line("own"), line("free")]));
        let place = "is 1048576 bytes into the freed 67108864 bytes of device memory at 0xff00";
        assert_has(&lab.urscope("report rec").ok().out, place);
        assert_has(&lab.urscope("report rec --format html").ok().out, place);
        assert_has(&crash(&lab), place);
        assert_has(&crash(&lab), "Then the program crashed with SIGABRT");

        on_stand_in(&lab, "", "amd", "fault-past-end").exits(134);
        assert_has(&crash(&lab), "is 8192 bytes past the end of the 67108864 bytes");
        on_stand_in(&lab, "", "amd", "fault-when-full").exits(134);
        assert_has(&crash(&lab), "0x0, is at or near null");
        assert_eq!(only(&lab, "device_faults")["memory"]["is_nearly_full"], true);
    }
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn a_device_that_is_lost_when_nearly_full_has_its_suspect_and_its_holders() {
    for release in entrances() {
        let Some(Gpu { lab, .. }) = Gpu::new(release) else { return };
        assert_has(&on_stand_in(&lab, "--stacks", "lost", "fault-when-full").exits(3).out, "DEVICE_LOST");
        let fault = only(&lab, "device_faults");
        assert_eq!([&fault["function"], &fault["result"]], ["urQueueFinish", "UR_RESULT_ERROR_DEVICE_LOST"]);
        assert_eq!(holders(&fault["memory"]), json!([[line("fields"), 3, 6 * GIB], [line("halo"), 1, 3 * GIB / 2]]));
        assert_eq!(lab.report()["unfinished"][0]["kernel"], "stamp");
        assert_has(&crash(&lab), "The only work not known to have ended is stamp");
        for reader in ["report rec", "check rec"] {
            let text = lab.urscope(reader).ran().out;
            assert_has(&text, "held 7.5 GiB of the 8.0 GiB on Stand-in GPU, so that memory was nearly full");
            assert_has(&text, &format!("6.0 GiB in 3 device allocations at gpu.cpp:{}", line("fields")));
        }
    }
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn a_failed_allocation_says_what_held_the_memory() {
    let Some(Gpu { lab, .. }) = Gpu::new("2026.2") else { return };
    on_stand_in(&lab, "--stacks", "lost", "full").ok();
    let failure = only(&lab, "failed_allocations");
    assert_eq!(
        json!([failure["bytes"], failure["count"], failure["source"]["line"]]),
        json!([GIB, 2, line("scratch")])
    );
    assert_eq!(holders(&failure["memory"]), json!([[line("fields"), 3, 6 * GIB], [line("halo"), 1, 3 * GIB / 2]]));

    on_stand_in(&lab, "", "lost", "full").ok();
    for reader in ["report rec", "check rec"] {
        let text = lab.urscope(reader).ran().out;
        assert_has(&text, "6.0 GiB in 3 device allocations of 2.0 GiB each");
        assert_has(&text, "For their lines, record with --stacks");
    }
    on_stand_in(&lab, "--skip urUSMFree", "lost", "full").ok();
    let memory = &only(&lab, "failed_allocations")["memory"];
    assert_eq!([&memory["is_exact"], &memory["is_nearly_full"]], [false, false]);

    on_stand_in(&lab, "", "lost", "too-large").ok();
    assert_has(&lab.urscope("check rec").ok().out, "The device gives at most 4.0 GiB to one allocation.");
    on_stand_in(&lab, "", "lost", "tour").ok();
    assert_eq!(json!([lab.report()["failed_allocations"], lab.report()["device_faults"]]), json!([[], []]));
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn the_real_drivers_loss_and_refusal_are_explained() {
    for release in entrances() {
        let Some(gpu) = Gpu::new(release) else { return };
        // SYCL reads the device's clock for a queue that profiles, and the simulation answers that the device is lost.
        assert_has(&gpu.record("", "profiling").exits(3).out, "DEVICE_LOST");
        let memory = &only(&gpu.lab, "device_faults")["memory"];
        assert_eq!(json!([memory["held_bytes"], memory["is_nearly_full"]]), json!([8192, false]));
        assert_has(&crash(&gpu.lab), "the device was lost: urDeviceGetGlobalTimestamps returned");
        assert_eq!(gpu.lab.report()["unfinished"][0]["kernel"], "stamp");

        gpu.record("--stacks", "too-large").ok();
        let failure = only(&gpu.lab, "failed_allocations");
        assert_eq!(number(&failure["bytes"]), number(&failure["limit_bytes"]) + (1 << 20));
        assert_eq!(holders(&failure["memory"])[0], json!([line("device"), 1, 4096]));
    }
}

#[test]
fn on_the_cpu_device_the_address_comes_from_the_signal() {
    let lab = Lab::latest();
    lab.record("--watch --sync", lab.sycl("stuck.cpp")).arg("fault").exits(139);
    assert_eq!(only(&lab, "device_faults")["address"], "0x10");
    assert_has(&crash(&lab), "The address 0x10 is at or near null");
}
