//! Real test suites give the same outcomes traced and untraced.

use super::*;
use crate::every_function::{caller, stand_in};
use std::collections::BTreeSet;

#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn dpctls_own_tests_have_the_same_outcomes() {
    let lab = Lab::with(xtask::tools::dpnp().unwrap());
    let python = lab.runtime.prefix.join("bin/python");
    let outcomes = |traced: bool, layers: &str| {
        let mut command = if traced { lab.record("", "timeout") } else { lab.command("timeout") };
        command.arg("120").arg(&python).args([
            "-m",
            "pytest",
            "-p",
            "no:cacheprovider",
            "--tb=no",
            "-v",
            "--pyargs",
            "dpctl.tests",
        ]);
        // On two cores these can deadlock inside the CPU device, untraced too.
        command.args(["-k", "not test_submit_async and not test_context_multi_device"]);
        let ran = command.env("UR_ENABLE_LAYERS", layers).env("PYTHONHASHSEED", "0").ran();
        assert_ne!(ran.code, Some(124), "traced: {traced}. It hung in {:?}", ran.out.lines().last());
        let tests = ran.out.lines().filter(|line| line.contains("::") && line.ends_with("%]"));
        tests.map(|line| line.rsplit_once('[').unwrap().0.trim_end().to_owned()).collect::<BTreeSet<_>>()
    };
    for layers in ["", "UR_LAYER_PARAMETER_VALIDATION"] {
        let (untraced, traced) = (outcomes(false, layers), outcomes(true, layers));
        assert_eq!(untraced.symmetric_difference(&traced).collect::<Vec<_>>(), [""; 0]);
        let passed = traced.iter().filter(|line| line.ends_with("PASSED")).count();
        eprintln!("{passed} of {} passed with layers {layers:?}", traced.len());
        assert!(passed > 500 && number(&lab.report()["calls"]) > 10_000);
    }
}

#[test]
fn a_program_runs_the_same_under_urs_validation() {
    for release in releases() {
        let lab = Lab::new(release);
        let tour = lab.sycl("tour.cpp");
        let outcome = |mut command: Command| {
            let ran = command.env("UR_ENABLE_LAYERS", "UR_LAYER_FULL_VALIDATION").ran();
            (ran.code, ran.out, ran.err)
        };
        assert_eq!(outcome(lab.record("", &tour)), outcome(lab.command(&tour)));
    }
}

/// The OpenCL adapter refuses to prepare any, so a stand-in shows which address each call gets.
#[test]
fn a_capture_frees_usm_that_was_prepared_for_copies_where_the_adapter_put_it() {
    let lab = Lab::latest();
    stand_in(&lab, &ur_abi::RELEASES.last().unwrap().schema(), "");
    let code = r#"
        static char heap[1 << 16];
        static void show(void) { printf("%ld ", *(char **)seen[1] - heap); }
        int main() {
            void *given = heap;
            urUSMHostAlloc(64, 0, 0, 4096, &given);
            urUSMImportExp(64, given, 4096), show();
            urUSMReleaseExp(64, given), show();
            urUSMFree(64, given), show();
        }"#;
    assert_eq!(lab.record("--data --device off", caller(&lab, code)).ok().out, "4096 4096 0 ");
}
