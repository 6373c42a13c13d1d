//! After a hang or a fault, the launch to blame is named.

use crate::support::*;
use crate::{devices::cuda::Gpu, safety::signal};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

fn kernels(report: &Value) -> Vec<&str> {
    items(&report["unfinished"]).iter().map(|launch| launch["kernel"].as_str().unwrap()).collect()
}

fn crash(lab: &Lab, status: i32) -> Value {
    let outcome = lab.urscope("check rec --format json").exits(status).json();
    items(&outcome["findings"]).iter().find(|finding| finding["rule"] == "crash").unwrap().clone()
}

/// `record` gives the command that records `stuck.cpp` with these flags.
fn check_kills_and_hangs(lab: &Lab, record: impl Fn(&str) -> Command) {
    for (flags, expected) in [("", &["await", "third"][..]), ("--sync", &["await"])] {
        record(flags).arg("killed").exits(137);
        assert_eq!(kernels(&lab.report()), expected, "{flags}");

        let (mut child, mut said) = (record(flags).arg("hung").stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut said).unwrap();
        let live = lab.urscope("report rec --format json").ran();
        signal("TERM", child.id());
        assert_eq!((child.wait().unwrap().code(), said.as_str()), (Some(143), "plain first have ended\n"));
        assert_eq!(kernels(&live.json()), expected, "{flags}");
    }
}

#[test]
fn after_a_kill_or_in_a_hang_the_stuck_kernel_is_first() {
    for lab in entrances().map(Lab::new) {
        check_kills_and_hangs(&lab, |flags| lab.record(flags, lab.sycl("stuck.cpp")));
    }
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn cuda_names_what_hangs_and_what_faults() {
    let Some(gpu) = Gpu::find() else { return };
    let (lab, program) = (&gpu.lab, xtask::compile::for_nvidia("tests/programs/stuck.cpp").unwrap());
    for source in ["cupti", "events"] {
        let record = |flags: &str| gpu.select(lab.record(&format!("--device {source} {flags}"), &program));
        check_kills_and_hangs(lab, record);

        // The third kernel's code waits to be loaded, and must not hold up the launches behind it.
        record("").arg("released").ok();
        assert_eq!(of_kind(&lab.events("rec"), "device").len(), 14);

        record("").arg("fault").exits(134);
        let report = lab.report();
        assert!(kernels(&report).contains(&"poke") && !kernels(&report).contains(&"plain"), "{}", report["unfinished"]);
        assert_eq!(report["has_several_suspects"], kernels(&report).len() > 1);

        record("--sync").arg("fault").exits(134);
        let report = lab.report();
        assert_eq!(kernels(&report), ["poke"]);
        assert!(report["unfinished"][0]["fault"].is_string(), "{}", report["unfinished"]);
    }
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn on_cuda_spans_survive_in_a_context_that_is_older_than_ur() {
    let Some(gpu) = Gpu::find() else { return };
    let (lab, program) = (&gpu.lab, xtask::compile::for_nvidia("tests/programs/stuck.cpp").unwrap());
    let preload = format!("LD_PRELOAD={LAYER}:{}", lab.build("early_context.c", xtask::compile::SHARED).display());
    let record = |how| gpu.select(lab.record("", "env")).arg(&preload).arg(&program).arg(how).ran().code;
    assert_eq!(record("killed"), Some(137));
    // The first may not have ended by the time that the third is made.
    assert!(kernels(&lab.report()).ends_with(&["await", "third"]));
    assert_eq!(of_kind(&lab.events("rec"), "device")[0]["name"], "plain");
    assert_eq!((record("released"), of_kind(&lab.events("rec"), "device").len()), (Some(0), 14));
}

#[test]
fn without_device_times_all_since_the_last_wait_is_listed() {
    for lab in entrances().map(Lab::new) {
        lab.record("--device off --stacks", lab.sycl("stuck.cpp")).arg("killed").exits(137);
        let report = lab.report();
        assert_eq!(kernels(&report), ["first", "await", "third"]);
        assert!(
            report["unfinished"][1]["source"]["line"].is_u64() && report["unfinished"][1]["arguments"][0].is_string()
        );
        let text = lab.urscope("report rec").ok().out;
        assert!(text.starts_with("3 launches are not known to have ended, oldest first:\n  #"), "{text}");
        assert_eq!(crash(&lab, 0)["severity"], "warning");
    }
}

#[test]
fn a_fault_in_a_kernel_is_an_error_that_names_its_suspects() {
    for lab in entrances().map(Lab::new) {
        lab.record("", lab.sycl("stuck.cpp")).arg("fault").exits(139);
        let (report, finding) = (lab.report(), crash(&lab, 1));
        assert!(kernels(&report).contains(&"poke") && !kernels(&report).contains(&"plain"), "{}", report["unfinished"]);
        assert_has(finding["message"].as_str().unwrap(), "crashed with SIGSEGV");
        assert_eq!(finding["call"], report["unfinished"][0]["call"]);
        assert_eq!(lab.urscope("report rec").ok().out.contains("record --sync"), kernels(&report).len() > 1);

        for flags in ["--sync", "--sync --device off"] {
            lab.record(flags, lab.sycl("stuck.cpp")).arg("fault").exits(139);
            assert_eq!(kernels(&lab.report()), ["poke"]);
        }
    }
}

#[test]
fn a_program_that_ends_well_has_nothing_unfinished() {
    let lab = Lab::latest();
    lab.record("--device off", lab.sycl("tour.cpp")).ok();
    assert_eq!(kernels(&lab.report()), [""; 0]);
    lab.record("", "sh").args(["-c", "kill -SEGV $$"]).exits(139);
    assert_eq!(crash(&lab, 1)["message"], "the program crashed with SIGSEGV");
}
