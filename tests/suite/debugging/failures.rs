//! Why a call failed.

use crate::every_function::{caller, stand_in};
use crate::support::*;
use xtask::tools;

#[test]
fn a_failed_build_has_its_log_and_the_program_still_reads_it() {
    for lab in entrances().map(Lab::new) {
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

/// No adapter on the CPU device refuses one query both with and without a message.
#[test]
#[ignore = "needs release 2025.3: cargo xtask test --all"]
fn a_question_that_is_refused_in_silence_hides_no_later_message() {
    let lab = Lab::new("2025.3");
    let schema = ur_abi::RELEASES.iter().find(|release| release.name == "2025.3").unwrap().schema();
    let last_error = "const char *message; int asked;
        static int last(void *adapter, const char **text, int *code) { *text = message; asked++; return 0; }
        int urGetAdapterProcAddrTable(int version, void **table) { table[3] = last; return 0; }";
    stand_in(&lab, &schema, last_error);
    let main = r#"extern const char *message; extern int asked;
        int main(void) {
            ur_adapter_handle_t adapter = 16;
            int answers[100];
            urAdapterGet(1, &adapter, 0);
            result = UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION;
            for (int at = 0; at < 100; at++) urDeviceGetInfo(32, UR_DEVICE_INFO_TYPE, 4, answers + at, 0);
            message = "set ZES_ENABLE_SYSMAN";
            urDeviceGetInfo(32, UR_DEVICE_INFO_GLOBAL_MEM_FREE, 4, answers, 0);
            printf("%d", asked);
        }"#;
    assert_eq!(lab.record("", caller(&lab, main)).ok().out, "2");
    let calls = lab.calls();
    let messages: Vec<_> = named(&calls, "urDeviceGetInfo").iter().map(|call| call["message"].as_str()).collect();
    assert_eq!(messages, [vec![None; 100], vec![Some("set ZES_ENABLE_SYSMAN")]].concat());
    assert_eq!(calls.last().unwrap()["args"]["propName"], "UR_DEVICE_INFO_GLOBAL_MEM_FREE");
}

#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn routine_probing_is_no_failure() {
    let lab = Lab::with(tools::dpnp().unwrap());
    lab.record_python("", "arrays.py").ok();
    let report = lab.report();
    assert_eq!(report["failures"], serde_json::json!([]));
    let probes: u64 = items(&report["probes"]).iter().map(|probe| number(&probe["calls"])).sum();
    assert!(probes > 0 && probes == lab.events("rec --failed").len() as u64);
}
