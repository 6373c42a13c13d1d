//! Real test suites give the same outcomes traced and untraced.

use super::*;
use std::collections::BTreeSet;

#[test]
fn dpctls_own_tests_have_the_same_outcomes() {
    let lab = Lab::with(xtask::tools::dpnp().unwrap());
    let python = lab.runtime.prefix.join("bin/python");
    let outcomes = |mut command: Command, layers: &str| {
        command.args(["-m", "pytest", "-p", "no:cacheprovider", "--tb=no", "-v", "--pyargs", "dpctl.tests"]);
        // It hangs on a CPU device with two cores, untraced too.
        command.args(["-k", "not test_submit_async"]);
        let printed = command.env("UR_ENABLE_LAYERS", layers).env("PYTHONHASHSEED", "0").ran().out;
        let tests = printed.lines().filter(|line| line.contains("::") && line.ends_with("%]"));
        tests.map(|line| line.rsplit_once('[').unwrap().0.trim_end().to_owned()).collect::<BTreeSet<_>>()
    };
    for layers in ["", "UR_LAYER_PARAMETER_VALIDATION"] {
        let (untraced, traced) = (outcomes(lab.command(&python), layers), outcomes(lab.record("", &python), layers));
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
