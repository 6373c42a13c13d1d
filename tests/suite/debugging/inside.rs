//! The faults inside a kernel: overruns, races, barriers that some miss, and reads of what was never written.

use super::wrong::{fatbins, record_code, replace_code};
use crate::devices::cuda::Gpu;
use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use xtask::compile::{GPU_RELEASE, for_debugging, for_nvidia, for_spirv};

const SOURCE: &str = "tests/programs/inside.cpp";
const RULES: [&str; 4] = ["kernel-out-of-bounds", "kernel-race", "divergent-barrier", "uninitialized-read"];

/// The case, its rule, and parts of its message.
const MISTAKES: [(&str, usize, &[&str]); 15] = [
    ("past-end", 0, &["Stamp writes", "in work-item 255"]),
    ("late-turn", 0, &["Stride reads", "in work-item 0"]),
    ("gather", 0, &["Gather reads", "in work-item 77"]),
    ("functor", 0, &["Indirect reads", " of the array at 0x", "in work-item 253"]),
    ("functor-before", 0, &["Indirect reads", " -"]),
    ("local-end", 0, &["Spill writes", "in work-item 31"]),
    ("private-end", 0, &["Scratch reads", "in work-item 6"]),
    ("no-barrier", 1, &["work-item 0 writes", "work-item 31 reads", "barrier between"]),
    ("sum", 1, &["in Total", "atomic_ref"]),
    ("far-apart", 1, &["work-item 0 ", "work-item 2097152 "]),
    ("in-place", 1, &["work-item 1 writes", "work-item 0 reads", "one allocation"]),
    ("wrong-fence", 1, &["in Fence", "fences only other memory"]),
    ("early-return", 2, &["work-item 224 comes to a barrier", "work-item 251 of its group has ended"]),
    ("blank-local", 3, &["Half reads", "in work-item 0", "local memory"]),
    ("blank-edge", 3, &["All reads byte 1020", "Only 1020 bytes"]),
];
const CORRECT: [&str; 8] = ["tree", "reduction", "algorithm", "lanes", "last-group", "flag", "rows", "backwards"];

fn findings(outcome: &Value) -> Vec<&Value> {
    items(&outcome["findings"]).iter().filter(|finding| RULES.iter().any(|rule| finding["rule"] == *rule)).collect()
}

/// `record` is to record a case, with its words.
pub fn judge_all(lab: &Lab, record: impl Fn(&str), skipped: &[&str]) {
    let check = |case: &str| {
        record(case);
        lab.urscope("check rec --format json").ran().json()
    };
    for (case, rule, parts) in MISTAKES.into_iter().filter(|mistake| !skipped.contains(&mistake.0)) {
        let outcome = check(case);
        let [found] = findings(&outcome)[..] else { panic!("{case}: {} {}", outcome["findings"], outcome["checked"]) };
        let severity = if rule < 3 { "error" } else { "warning" };
        assert_eq!((case, &found["rule"], &found["severity"]), (case, &json!(RULES[rule]), &json!(severity)));
        parts.iter().for_each(|part| assert_has(found["message"].as_str().unwrap(), part));
    }
    let twins = MISTAKES.iter().map(|mistake| format!("{} mended", mistake.0));
    for case in twins
        .chain(CORRECT.map(|case| format!("fine-{case}")))
        .filter(|case| !skipped.iter().any(|skipped| case.starts_with(skipped)))
    {
        let outcome = check(&case);
        assert_eq!(
            (&case, findings(&outcome), &outcome["checked"]["whole"]),
            (&case, vec![], &outcome["checked"]["launches"])
        );
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn each_fault_has_its_witness_and_each_twin_is_proved_clean() {
    let lab = Lab::new(GPU_RELEASE);
    for program in [for_debugging(SOURCE).unwrap(), for_spirv(SOURCE, "-O0").unwrap()] {
        judge_all(&lab, |case| _ = lab.record("--tables", &program).args(case.split(' ')).ok(), &[]);
    }
}

/// The compiler gives a kernel the same arguments for both. In PTX a work-item's arrays are one and a barrier fences all memory, and the runtime chooses
/// another kernel for a reduction.
#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn so_it_is_in_ptx() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging(SOURCE).unwrap());
    let ptx = fatbins(SOURCE).into_iter().max_by_key(Vec::len).unwrap();
    let record = |case: &str| {
        record_code(&lab, &program, case);
        replace_code(&lab, &ptx);
    };
    judge_all(&lab, record, &["fine-reduction", "wrong-fence"]);
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn so_it_is_on_cuda() {
    let Some(gpu) = Gpu::find() else { return };
    let program = for_nvidia(SOURCE).unwrap();
    // The host cannot read managed memory in a way that is sure to leave it where it is.
    judge_all(
        &gpu.lab,
        |case| _ = gpu.select(gpu.lab.record("--tables", &program)).args(case.split(' ')).ran(),
        &["gather", "wrong-fence"],
    );
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_finding_has_the_names_and_lines_of_the_source() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging(SOURCE).unwrap());
    let source = fs::read_to_string(xtask::root().join(SOURCE)).unwrap();
    let line = |name| source.lines().position(|line| line.ends_with(&format!("line of {name}"))).unwrap() + 1;
    let check = |flags: &str, case| {
        lab.urscope(&format!("check --format json {flags} --")).arg(&program).arg(case).ran().json()
    };
    let folders = regex::Regex::new(r"\S*/").unwrap();
    for flags in ["", "--data"] {
        let (outcome, [stamp, cells]) = (check(flags, "past-end"), ["stamp", "cells"].map(line));
        let [found] = findings(&outcome)[..] else { panic!("{}", outcome["findings"]) };
        let message = folders.replace_all(found["message"].as_str().unwrap(), "");
        let wanted = format!(
            "Stamp writes cells[256] at inside.cpp:{stamp}, in work-item 255, but cells has 256 floats (allocated at inside.cpp:{cells})"
        );
        assert_eq!(message, wanted);
    }
    let outcome = check("", "no-barrier");
    let accesses = items(&findings(&outcome)[0]["accesses"]).iter();
    let accesses: Value = accesses
        .map(|access| json!([access["side"], access["way"], access["work_item"], access["source"]["line"]]))
        .collect();
    assert_eq!(
        accesses,
        json!([["device", "write", [0, 0, 0], line("fill")], ["device", "read", [31, 0, 0], line("use")]])
    );
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn an_address_that_depends_on_data_is_counted_until_the_data_is_there() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging(SOURCE).unwrap());
    for (flags, errors, partly) in [("", 0, 1), ("--data", 1, 0)] {
        lab.record(flags, &program).arg("gather").ok();
        let outcome = lab.urscope("check rec --format json").ran().json();
        assert_eq!((findings(&outcome).len(), &outcome["checked"]["partly"]), (errors, &json!(partly)), "{flags}");
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn the_fault_behind_a_crash_comes_first() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging(SOURCE).unwrap());
    lab.record("", &program).arg("crash").ran();
    let outcome = lab.urscope("check rec --format json").exits(1).json();
    assert_eq!([0, 1].map(|rank| &outcome["findings"][rank]["rule"]), ["kernel-out-of-bounds", "crash"]);
    assert_eq!(lab.report()["likely_causes"], json!([outcome["findings"][0]]));
    assert_has(lab.urscope("report rec").ok().out.lines().nth(1).unwrap(), "Wild writes out[17592186044416]");

    lab.record("", &program).arg("past-end").ok();
    assert_eq!(lab.report()["likely_causes"], json!([]));
}
