//! `host-race`, and crashes in the host's own code.

use crate::devices::cuda::Gpu;
use crate::jobs::build_with_mpi;
use crate::support::*;
use serde_json::{Value, json};
use std::{fs, process::Command};
use xtask::compile::{GPU_RELEASE, SYCL, for_debugging, for_nvidia};

const SOURCE: &str = "tests/programs/host.cpp";

/// The case, what the host does and what the work does, and a part of the message.
const MISTAKES: [(&str, [&str; 2], &str); 19] = [
    ("shared", ["read", "write"], "with no wait for Number, which writes it"),
    ("pinned", ["write", "write"], "writes byte 4194300 of the 4194304 bytes of host memory"),
    ("late", ["read", "write"], "Wait for the event of #"),
    ("last", ["read", "write"], "reads byte 4 of"),
    ("after-neighbours", ["read", "write"], "or for queue#1, before the read"),
    ("far-half", ["read", "write"], " reads "),
    ("copied-out", ["read", "write"], " reads "),
    ("heap", ["read", "write"], "with no wait for the copy"),
    ("heap-edge", ["read", "write"], "with no wait for the copy"),
    ("stack", ["read", "write"], "with no wait for the copy"),
    ("staging", ["write", "read"], "writes byte 28 of"),
    ("input", ["write", "read"], "Add, which reads it"),
    ("table", ["read", "write"], "reads byte 8 of"),
    ("other-thread", ["read", "write"], " reads "),
    ("written-out", ["read", "write"], " reads "),
    ("freed", ["write", "read"], "frees the memory at"),
    ("returned", ["write", "read"], "before the function returns"),
    ("buffer", ["write", "read"], "before it is freed"),
    ("long", ["read", "write"], "Long"),
];
const CORRECT: [&str; 10] = [
    "other-bytes",
    "neighbours",
    "inputs",
    "polled",
    "host-task",
    "other-waits",
    "flags",
    "system-calls",
    "own-handler",
    "allocations",
];

fn races(outcome: &Value) -> Vec<&Value> {
    items(&outcome["findings"]).iter().filter(|finding| finding["rule"] == "host-race").collect()
}

/// `command` runs a program on the device in question.
fn judge_all(lab: &Lab, program: &std::path::Path, command: impl Fn(Command) -> Command, skipped: &[&str]) {
    let check = |case: &str| command(lab.urscope("check --format json --")).arg(program).args(case.split(' ')).ran();
    for (case, [host, device], part) in MISTAKES.into_iter().filter(|mistake| !skipped.contains(&mistake.0)) {
        let outcome = check(case).json();
        let [found] = races(&outcome)[..] else {
            panic!("{case}: {:.3000} {}", outcome["findings"].to_string(), outcome["limits"])
        };
        let sides = items(&found["accesses"]).iter().map(|access| json!([access["side"], access["way"]]));
        assert_eq!(
            json!([case, found["severity"], Vec::from_iter(sides), found["accesses"][0]["source"]["line"]]),
            json!([case, "error", [["host", host], ["device", device]], line_in(SOURCE, &format!("// {case}"))])
        );
        assert_has(found["message"].as_str().unwrap(), part);
        if case != "long" {
            let twin = check(&format!("{case} mended")).json();
            assert_eq!((case, races(&twin)), (case, vec![]));
        }
    }
    for case in CORRECT.map(|case| format!("fine-{case}")).iter().filter(|case| !skipped.contains(&&***case)) {
        let (checked, untraced) = (check(case), command(lab.command(program)).arg(case).ok());
        assert_eq!((case, races(&checked.json()), checked.code, &checked.err), (case, vec![], Some(0), &untraced.out));
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn each_early_use_is_found_at_its_line_and_correct_programs_run_as_untraced() {
    // Without protection keys, so many launches use up the time for watching.
    let has_keys = fs::read_to_string("/proc/cpuinfo").unwrap().contains(" ospke");
    judge_all(
        &Lab::new(GPU_RELEASE),
        &for_debugging(SOURCE).unwrap(),
        |command| command,
        if has_keys { &[] } else { &["last"] },
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU: cargo xtask test --all"]
fn so_it_is_on_cuda() {
    let Some(gpu) = Gpu::find() else { return };
    judge_all(&gpu.lab, &for_nvidia(SOURCE).unwrap(), |command| gpu.select(command), &[]);
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_finding_has_both_lines_whatever_else_is_recorded_and_diff_sees_it() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging(SOURCE).unwrap());
    for flags in ["--watch --sync", "--watch --data", "--watch"] {
        lab.record(flags, &program).arg("shared").ok();
        let outcome = lab.urscope("check rec --format json").exits(1).json();
        let [found] = races(&outcome)[..] else { panic!("{flags}: {}", outcome["findings"]) };
        let (line, device) = (line_in(SOURCE, "line of number"), &found["accesses"][1]);
        assert_eq!(
            json!([found["source"]["line"], device["source"]["line"], device["work_item"]]),
            json!([line, line, [349_525, 0, 0]])
        );
        assert_has(found["message"].as_str().unwrap(), "which writes it as cells[349525] at host.cpp:");
    }
    fs::rename(lab.path("rec"), lab.path("early")).unwrap();
    lab.record("--watch", &program).args(["shared", "mended"]).ok();
    assert_has(&lab.urscope("diff rec early").exits(1).out, "A wait no longer comes before the host's use of memory");
    assert_eq!(lab.urscope("diff early early --format json").ok().json()["unwaited"], json!([]));

    let unwatched = lab.urscope("check --no-watch --").arg(&program).arg("shared").ok().out;
    assert_has(&unwatched, "the host's own reads and writes are checked only with --watch");
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn what_was_not_watched_is_counted() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging(SOURCE).unwrap());
    let limits =
        |case| lab.urscope("check --format json --").arg(&program).arg(case).ran().json()["limits"].to_string();
    assert_has(
        &limits("far-half"),
        "not wholly watched after 1 submission, since the host made too many other accesses",
    );
    assert_eq!(limits("fine-polled"), "[]");
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_crash_in_the_hosts_code_is_not_put_down_to_a_copy() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging(SOURCE).unwrap());
    let crash = |flags| {
        lab.record(flags, &program).arg("crash").exits(128 + libc::SIGSEGV);
        let outcome = lab.urscope("check rec --format json").exits(1).json();
        items(&outcome["findings"]).iter().find(|finding| finding["rule"] == "crash").unwrap().clone()
    };
    let plain = crash("--stacks --device off");
    assert_has(
        plain["message"].as_str().unwrap(),
        "outside any call to UR, with no kernel and 2 copies not known to have ended",
    );
    assert_eq!(plain["source"], Value::Null);
    let report = lab.urscope("report rec").ok().out;
    assert!(
        report.starts_with("The program crashed outside UR") && !report.contains("If the device faulted"),
        "{report}"
    );
    let watched = crash("--watch");
    assert_has(watched["message"].as_str().unwrap(), "SIGSEGV in the host's own code");
    assert_eq!(watched["source"]["line"], line_in(SOURCE, "// crash"));
    assert_has(&lab.urscope("report rec").ok().out, "in the host's own code, at host.cpp:");
}

#[test]
fn a_native_wait_counts_and_a_sanitized_program_is_watched() {
    let lab = Lab::latest();
    let program = lab.build("overlapped.cpp", &[SYCL, &["-fsanitize=address"]].concat());
    let check = || {
        let mut command = lab.urscope("check --format json --");
        command.arg(&program).env("ASAN_OPTIONS", "detect_leaks=0");
        command
    };
    let correct = check().ok();
    assert_eq!((races(&correct.json()), &*correct.err), (vec![], "1 7\n"));
    assert_eq!(races(&check().arg("early").exits(1).json()).len(), 1);
}

#[test]
#[ignore = "needs MPICH: cargo xtask test --all"]
fn mpi_can_use_watched_memory_and_a_send_before_the_wait_is_found() {
    let lab = Lab::latest();
    let Some(program) = build_with_mpi(&lab, "overlapped.cpp", "-g1") else { return };
    for (arguments, lines) in
        [(&[][..], vec![]), (&["early"], vec![line_in("tests/programs/overlapped.cpp", "line of send")])]
    {
        let mut job = lab.command("mpiexec.mpich");
        job.args(["-n", "2", URSCOPE, "record", "--watch", "--force", "-o", "rec", "--"])
            .arg(&program)
            .args(arguments)
            .ok();
        let outcome = lab.urscope("check rec --format json").ran().json();
        let found = races(&outcome).into_iter().map(|finding| &finding["accesses"][0]["source"]["line"]);
        assert_eq!(json!(Vec::from_iter(found)), json!(lines));
    }
}

#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn a_python_script_gets_its_own_line() {
    let lab = Lab::with(xtask::tools::dpnp().unwrap());
    for (arguments, lines) in [(&["mended"][..], vec![]), (&[], vec![line_in("tests/python/early.py", "line of read")])]
    {
        lab.record_python("--watch --tables", "early.py").args(arguments).ok();
        let outcome = lab.urscope("check rec --format json").ran().json();
        let found = races(&outcome).into_iter().map(|finding| &finding["accesses"][0]["source"]["line"]);
        assert_eq!(json!(Vec::from_iter(found)), json!(lines), "{}", outcome["limits"]);
    }
}
