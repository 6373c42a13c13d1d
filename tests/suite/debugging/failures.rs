//! Why a call failed.

use crate::support::*;
use xtask::tools;

#[test]
fn a_failed_build_has_its_log_and_the_program_still_reads_it() {
    for lab in ENTRANCES.map(Lab::new) {
        let program = lab.direct("direct_mistakes.cpp");
        let untraced = lab.command(&program).arg("bad-source").ok().out;
        assert_has(&untraced, "no_such_name");
        assert_eq!(lab.record("--stacks", &program).arg("bad-source").ok().out, untraced);
        let failure = &lab.report()["failures"][0];
        assert_eq!(failure["result"], "UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE");
        assert_has(failure["build_log"].as_str().unwrap(), "no_such_name");
        assert_has(failure["source"]["file"].as_str().unwrap(), "direct_mistakes.cpp");
        for reader in ["report rec", "print rec --failed"] {
            assert_has(&lab.urscope(reader).ok().out, "no_such_name");
        }
    }
}

#[test]
fn a_failed_call_has_the_adapters_message_and_the_program_still_reads_it() {
    let lab = Lab::latest();
    let program = lab.direct("direct_mistakes.cpp");
    let untraced = lab.command(&program).arg("bad-flag").ok().out;
    let message = untraced.lines().nth(1).filter(|line| !line.is_empty()).unwrap();
    assert_eq!(lab.record("", &program).arg("bad-flag").ok().out, untraced);
    assert_eq!(lab.report()["failures"][0]["message"], message);
    assert_has(&lab.urscope("print rec --failed").ok().out, message);
    assert_eq!(named(&lab.calls(), "urAdapterGetLastError").len(), 1);
}

#[test]
fn routine_probing_is_no_failure() {
    let lab = Lab::with(tools::dpnp().unwrap());
    lab.record_python("", "arrays.py").ok();
    let report = lab.report();
    assert_eq!(report["failures"], serde_json::json!([]));
    let probes: u64 = items(&report["probes"]).iter().map(|it| number(&it["calls"])).sum();
    assert!(probes > 0 && probes == lab.events("rec --failed").len() as u64);
}
