//! Each rule catches its planted bug, and nothing else raises an alarm.

use crate::every_function::{caller, stand_in};
use crate::support::*;
use serde_json::{Value, json};
use xtask::{root, tools};

fn check(lab: &Lab, flags: &str) -> Value {
    let ran = lab.urscope(&format!("check rec --format json {flags}")).ran();
    let (outcome, text) = (ran.json(), lab.urscope(&format!("check rec {flags}")).ran());
    let status = Some(i32::from(!errors(&outcome).is_empty()));
    assert_eq!((ran.code, text.code), (status, status));
    outcome
}

fn errors(outcome: &Value) -> Vec<&Value> {
    items(&outcome["findings"]).iter().filter(|finding| finding["severity"] == "error").collect()
}

#[track_caller]
fn assert_clean(lab: &Lab) {
    assert_eq!(errors(&check(lab, "")), [] as [&Value; 0]);
}

/// The one finding of this rule, beside which there is no error. It goes when the rule is switched off.
#[track_caller]
fn caught(lab: &Lab, rule: &str, severity: &str, words: &str) -> Value {
    let outcome = check(lab, "");
    let found: Vec<_> = items(&outcome["findings"]).iter().filter(|finding| finding["rule"] == rule).collect();
    assert!(found.len() == 1 && found[0]["severity"] == severity, "no one {rule} in {}", outcome["findings"]);
    assert_has(found[0]["message"].as_str().unwrap(), words);
    let rest = check(lab, &format!("--disable {}", rule.to_uppercase()));
    assert!(
        errors(&rest).is_empty() && items(&rest["findings"]).iter().all(|finding| finding["rule"] != rule),
        "{}",
        rest["findings"]
    );
    assert!(lab.calls().iter().any(|call| call["id"] == found[0]["call"] && call["name"] == found[0]["function"]));
    found[0].clone()
}

#[test]
fn mistakes_with_usm_are_caught() {
    for lab in entrances().map(Lab::new) {
        let program = lab.sycl("mistakes.cpp");
        for (mistake, rule, words, history) in [
            ("usm-leak", "usm-leak", "4096 bytes of device memory", &[][..]),
            ("double-free", "double-free", "2048 bytes", &["allocated", "freed"]),
            ("invalid-free", "invalid-free", "16 bytes into 4096 bytes", &["allocated"]),
            ("use-after-free", "use-after-free", "argument 0 of axpy", &["allocated", "freed"]),
            ("copy-too-long", "out-of-bounds", "100 bytes at offset 4000 of 4096 bytes", &["allocated"]),
            ("fill-too-long", "out-of-bounds", "2049 bytes at offset 0 of 2048 bytes", &["allocated"]),
            ("argument-past-end", "out-of-bounds", "argument 0 of axpy is 4 bytes past the end", &["allocated"]),
            ("free-while-pending", "free-while-pending", "2048 bytes", &["allocated", "used"]),
            ("wrong-context", "wrong-context", "context#2 holds its 64 bytes", &["allocated"]),
        ] {
            lab.record("", &program).arg(mistake).ran();
            let finding = caught(&lab, rule, "error", words);
            assert_eq!(items(&finding["history"]).iter().map(|step| &step["what"]).collect::<Vec<_>>(), history);
        }
        lab.record("", &program).arg("none").ok();
        assert_clean(&lab);
    }
}

#[test]
fn mistakes_with_handles_are_caught() {
    for lab in entrances().map(Lab::new) {
        let program = lab.direct("direct_mistakes.cpp");
        for (rule, words) in [
            ("handle-leak", "of 64 bytes, is never released"),
            ("wrong-context", "of context#2 is used with queue#1 of context#1"),
            ("out-of-bounds", "8 bytes at offset 60"),
        ] {
            lab.record("", &program).arg(rule).ok();
            caught(&lab, rule, "error", words);
        }
        lab.record("", &program).arg("none").ok();
        assert_eq!(items(&check(&lab, "")["findings"]), [] as [Value; 0]);
    }
}

#[test]
fn slow_patterns_get_advice_with_their_cost() {
    let lab = Lab::latest();
    let (sycl, direct) = (lab.sycl("mistakes.cpp"), lab.direct("direct_mistakes.cpp"));
    for (program, rule, words) in [
        (&direct, "repeated-build", "built 4 times"),
        (&sycl, "hot-allocation", "300 bytes are allocated and freed 150 times"),
        (&sycl, "wait-per-launch", "151 of 151 launches"),
        (&sycl, "tiny-copies", "150 copies"),
    ] {
        lab.record("", program).arg(rule).ok();
        let cost = number(&caught(&lab, rule, "warning", words)["cost_ns"]);
        assert!(cost > 0);
        if rule == "tiny-copies" {
            assert_eq!(cost, named(&lab.calls(), "urEnqueueUSMMemcpy").into_iter().map(duration).sum::<u64>());
        }
    }
}

/// A real adapter would crash on the first, and commits none of the others at will.
#[test]
fn injected_faults_are_caught() {
    let lab = Lab::latest();
    stand_in(&lab, &ur_abi::RELEASES.last().unwrap().schema(), "");
    let time = |name, ns| format!("n = {ns}; urEventGetProfilingInfo(h, UR_PROFILING_INFO_COMMAND_{name}, 8, &n, 0);");
    let reversed = time("START", 900) + &time("END", 700);
    for (rule, severity, words, code) in [
        (
            "use-after-release",
            "error",
            "queue#1 is used",
            "urQueueCreate(h, h, 0, &h); urQueueRelease(h); urQueueFlush(h);",
        ),
        (
            "unlisted-result",
            "warning",
            "BUILD_FAILURE",
            "result = UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE; urQueueFlush(h);",
        ),
        ("unlisted-result", "error", "does not list", "result = 4242; urQueueFlush(h);"),
        ("must-fail", "error", "UR_RESULT_ERROR_INVALID_NULL_HANDLE for this hQueue", "urQueueFlush(0);"),
        ("null-output", "error", "phQueue is null", "urQueueCreate(h, h, 0, &n);"),
        ("info-size", "error", "takes 4 bytes, and not 8", "n = 8; urDeviceGetInfo(h, UR_DEVICE_INFO_TYPE, 0, 0, &n);"),
        ("profiling-order", "error", "END time is 200 ns before its START", &reversed),
    ] {
        lab.record("--device off", caller(&lab, &format!("int main() {{ void *h = 64; size_t n = 0; {code} }}"))).ok();
        caught(&lab, rule, severity, words);
    }
    let code = "int main() { urQueueFlush(64); result = UR_RESULT_ERROR_UNSUPPORTED_FEATURE; urQueueFinish(64); }";
    lab.record("", caller(&lab, code)).ok();
    assert_eq!(lab.urscope("check rec").ok().out, "0 errors, 0 warnings.\nNo launch of a kernel was seen.\n");
    let text = lab.urscope("check rec --coverage").ok().out;
    assert_has(&text, "The run called 2 of ");
    assert_has(&text, "Unsupported: urQueueFinish.");
}

#[test]
fn correct_programs_give_no_error() {
    for lab in releases().map(Lab::new) {
        lab.record("", lab.sycl("tour.cpp")).ok();
        assert_clean(&lab);
    }
    for lab in entrances().map(Lab::new) {
        lab.record("", lab.sycl("devices.cpp")).ok();
        assert_clean(&lab);
    }
}

#[test]
fn a_direct_client_may_free_with_work_pending_and_wait_for_two_contexts() {
    for lab in releases().map(Lab::new) {
        lab.record("", lab.direct("direct_correct.cpp")).ok();
        assert_clean(&lab);
        assert_eq!(lab.report()["memory"]["image"], json!({"allocations": 1, "peak_bytes": 4096, "final_bytes": 0}));
    }
}

#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn dpnp_gives_no_error() {
    let lab = Lab::with(tools::dpnp().unwrap());
    for script in ["arrays.py", "relaxation.py"] {
        lab.record_python("", script).ok();
        assert_clean(&lab);
    }
}

#[test]
fn what_a_recording_lacks_gives_no_error() {
    let lab = Lab::latest();
    let (tour, mistakes, ordeals) = (lab.sycl("tour.cpp"), lab.sycl("mistakes.cpp"), lab.sycl("ordeals.cpp"));
    let skips = ["urUSMFree", "*Alloc", "*Retain", "*Release", "*Create*", "urEventWait,urQueueFinish", "urEnqueue*"];
    let mut runs = Vec::from(skips.map(|skip| (format!("--skip {skip}"), &tour, &[][..])));
    runs.push((String::new(), &mistakes, &["crash"]));
    runs.push(("--ring 256K".into(), &ordeals, &["count", "200000"]));
    let annotated = lab.sycl("annotated.cpp");
    runs.push(("--paused".into(), &annotated, &[]));
    for (flags, program, arguments) in runs {
        lab.record(&flags, program).args(arguments).ran();
        let outcome = check(&lab, "--disable crash");
        assert!(errors(&outcome).is_empty() && !items(&outcome["limits"]).is_empty(), "{flags}: {outcome}");
    }
    // The reader's filter hides findings, and makes none.
    lab.record("", &tour).ok();
    assert!(errors(&check(&lab, "--skip urUSMFree")).is_empty());
}

#[test]
fn a_leak_names_its_line_by_its_stack() {
    let source = std::fs::read_to_string(root().join("tests/programs/mistakes.cpp")).unwrap();
    let line = source.lines().position(|line| line.ends_with("// usm-leak")).unwrap() + 1;
    for lab in entrances().map(Lab::new) {
        lab.record("--stacks", lab.sycl("mistakes.cpp")).arg("usm-leak").ok();
        let finding = caught(&lab, "usm-leak", "error", "4096 bytes");
        assert_eq!(finding["source"]["line"], line);
        assert!(items(&finding["stack"]).iter().any(|frame| frame["function"] == "main"), "{finding}");
        assert_has(&lab.urscope("check rec").exits(1).out, &format!("mistakes.cpp:{line}"));
        assert!(lab.calls().iter().any(|call| call["kernel"] == "axpy" && call["source"]["line"].is_u64()));
    }
}
