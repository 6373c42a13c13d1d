//! Verdicts, on every release and on other devices.

use super::*;
use crate::devices::cuda::Gpu;
use xtask::compile::{SHARED, for_nvidia};

/// A replay of `rec` in which a stand-in spoils one kernel.
fn spoiled(lab: &Lab, mut command: Command, kernel: &str, fault: &str) -> Command {
    command.env("LD_PRELOAD", lab.build("miscomputing.c", SHARED)).env("SPOILED", kernel).env("FAULT", fault);
    command
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn every_kind_of_memory_replays_on_every_release() {
    let captured = captured("", "kinds");
    for lab in releases().map(Lab::new) {
        assert_eq!(verdicts(lab.urscope("replay").arg(captured.path("rec"))).0, all_identical(KINDS));
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_kernel_that_goes_wrong_is_caught_at_just_its_launch() {
    let lab = captured("", "factor");
    let replay = |flags, fault| spoiled(&lab, lab.urscope(&format!("replay rec {flags}")), "scale", fault);
    let only = |verdict| format!("shift identical, scale {verdict}, root identical, wave identical");
    for (flags, fault, verdict, reason) in [
        ("", "1.5", "different", "an error of 5.0e-1 where 1e-4 is allowed"),
        ("", "1.000001", "close", "(f32)"),
        ("--tolerance 0", "1.000001", "different", "where 0e0 is allowed"),
        ("--tolerance 60%", "1.5", "close", "where 6e-1 is allowed"),
        ("", "crash", "different", "SIGABRT"),
        ("", "null", "different", "SIGSEGV"),
        ("--timeout 2s", "hang", "different", "had not ended after 2"),
    ] {
        let (all, launches) = verdicts(&mut replay(flags, fault));
        assert_eq!(all, only(verdict), "{flags} {fault}");
        assert_has(launches[1]["reason"].as_str().unwrap(), reason);
    }
    let text = replay("", "1.5").exits(1).out;
    assert!(
        text.starts_with("The first launch that is wrong is #") && text.lines().next().unwrap().ends_with("scale:"),
        "{text}"
    );
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn what_cannot_be_judged_is_not_called_identical_or_different() {
    let (all, launches) = verdicts(&mut captured("", "heap").urscope("replay rec"));
    assert_eq!(all, "on_heap not-run, later identical");
    assert_has(launches[0]["reason"].as_str().unwrap(), "argument 1 points to memory that UR did not allocate");
    // On a busy machine one thread may do all the work, and then the sum is stable.
    let (all, _) = verdicts(&mut captured("", "atomics").urscope("replay rec --repeat 5"));
    assert!(
        ["unstable", "close", "identical"].iter().any(|verdict| all == format!("sum {verdict}, after identical")),
        "{all}"
    );
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn the_order_of_atomics_is_no_fault_and_nor_is_what_follows_from_it() {
    // The stand-in gives each slot's value to another work-item. On one core, every run then has the same order.
    let replay = |lab: &Lab| {
        let mut command = lab.command("taskset");
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let allowed = status.split("Cpus_allowed_list:").nth(1).unwrap().trim_start();
        command.args(["-c", allowed.split([',', '-', '\n']).next().unwrap(), URSCOPE, "replay", "rec"]);
        verdicts(&mut spoiled(lab, command, "take", "3"))
    };
    let (all, launches) = replay(&captured("", "slots 1"));
    assert_eq!(all, "take unstable, take unstable, use_slots identical");
    assert_has(launches[0]["reason"].as_str().unwrap(), "are the captured ones in another order");
    // The capture has no room for the second of these results.
    let (all, launches) = replay(&captured("", "slots 256"));
    assert_eq!(all, "take unstable, take unstable, use_slots unstable");
    assert_has(launches[2]["reason"].as_str().unwrap(), &format!("launch #{}, which is unstable", launches[1]["call"]));
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_device_is_not_blamed_for_what_the_capture_may_lack() {
    let lab = captured("", "offset");
    let (all, launches) = verdicts(&mut lab.urscope("replay rec"));
    assert_eq!(all, "by_offset not-run");
    assert_has(launches[0]["reason"].as_str().unwrap(), "by an offset from another");
    // Its kernels reach UR as a binary for the CPU.
    lab.record("--data --only axpy", lab.sycl("tour.cpp")).ok();
    let (all, launches) = verdicts(&mut spoiled(&lab, lab.urscope("replay rec"), "axpy", "1.5"));
    assert_eq!(all, "axpy not-run");
    assert_has(launches[0]["reason"].as_str().unwrap(), "may use a device global");
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn repeats_are_timed_and_a_kernel_gets_the_results_of_those_that_are_left_out() {
    let lab = captured("", "jacobi");
    let (_, launches) = verdicts(&mut lab.urscope("replay rec --repeat 3"));
    assert!(
        launches.iter().all(|launch| ["min_ns", "median_ns", "max_ns"].map(|name| number(&launch[name])).is_sorted()
            && launch["min_ns"] != 0)
    );
    let lab = captured("", "factor");
    assert_eq!(verdicts(&mut lab.urscope("replay rec --only WAVE")).0, "wave identical");
    assert_has(&lab.urscope("replay rec --only wave,scael").exits(2).err, "The nearest names are scale");
    assert_has(&lab.urscope("replay rec --skip *").exits(2).err, "match none of the 4 launches");
    assert_has(
        &lab.urscope("replay rec").env("ONEAPI_DEVICE_SELECTOR", "opencl:gpu").exits(2).err,
        "picks no device: opencl:0 is",
    );
}

#[test]
#[ignore = "needs a SYCL compiler and PoCL: cargo xtask test --all"]
fn another_driver_gets_the_captured_inputs_and_refuses_a_binary() {
    let Some(driver) = needs(xtask::tools::pocl()) else { return };
    let lab = captured("", "factor");
    let on_pocl = || {
        let mut command = lab.urscope("replay rec");
        verdicts(command.env("OCL_ICD_FILENAMES", &driver).env("POCL_CACHE_DIR", lab.path("pocl")))
    };
    let (all, launches) = on_pocl();
    assert!(all.starts_with("shift identical, scale identical") && all.ends_with("wave close"), "{all}");
    assert!(launches[3]["error"].as_f64().unwrap() < 1e-6);
    lab.record("--data", lab.sycl("devices.cpp")).arg("plain").ok();
    for launch in on_pocl().1 {
        assert_has(launch["reason"].as_str().unwrap(), "the device cannot run its code");
    }
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn on_cuda_a_program_is_captured_replayed_and_extracted() {
    let Some(gpu) = Gpu::find() else { return };
    let (lab, program) = (&gpu.lab, for_nvidia(SOURCE).unwrap());
    let untraced = gpu.select(lab.command(&program)).arg("kinds").ok().out;
    assert_eq!(gpu.select(lab.record("--data", &program)).arg("kinds").ok().out, untraced);
    // The capture's own copies are not among the program's. The adapter makes one of its own for the constants.
    let events = lab.events("rec");
    assert!(of_kind(&events, "device").iter().filter(|span| span["driver_stream"].is_u64()).count() <= 1);
    let (all, launches) = verdicts(&mut gpu.select(lab.urscope("replay rec")));
    assert_eq!(all, all_identical(KINDS), "{launches:?}");
    for launch in [1, 2, 7, 9].map(|at| &launches[at]) {
        let folder = format!("launch-{}", launch["call"]);
        gpu.select(lab.urscope(&format!("extract rec --call {} -o {folder}", launch["call"]))).ok();
        assert_has(&gpu.select(lab.command(super::extract::built(lab, &folder))).ok().out, "The results match.");
    }
    gpu.select(lab.record("--data", &program)).arg("crash").ran();
    assert_eq!(verdicts(&mut gpu.select(lab.urscope("replay rec"))).0, "fine identical, wild different");
    for (case, found) in [
        ("host-nan", "element 11 (f32) of argument 0 of in_place"),
        ("overrun", "outside writes byte 16384 of argument 0"),
    ] {
        gpu.select(lab.record("--data", &program)).arg(case).ok();
        assert_has(&lab.urscope("check rec").ran().out, found);
    }
    lab.unpack("capture-1");
    let (_, launches) = verdicts(&mut gpu.select(lab.urscope("replay capture")));
    assert_has(launches[0]["reason"].as_str().unwrap(), "the device cannot run its code, which is SPIR-V");
}

#[test]
fn a_released_capture_replays() {
    let lab = Lab::latest();
    lab.unpack("capture-1");
    assert_eq!(verdicts(&mut lab.urscope("replay capture")).0, all_identical(KINDS));
}
