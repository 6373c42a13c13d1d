//! After a hang or a fault, the launch to blame is named.

use crate::support::*;
use serde_json::Value;

fn kernels(report: &Value) -> Vec<&str> {
    items(&report["unfinished"]).iter().map(|it| it["kernel"].as_str().unwrap()).collect()
}

fn crash(lab: &Lab, status: i32) -> Value {
    let outcome = lab.urscope("check rec --format json").exits(status).json();
    items(&outcome["findings"]).iter().find(|it| it["rule"] == "crash").unwrap().clone()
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
