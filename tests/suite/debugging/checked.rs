//! `check` says how much it checked, and judges what is easy to misjudge.

use crate::every_function::{caller, stand_in};
use crate::support::*;
use serde_json::{Value, json};
use std::{fs, path::PathBuf};
use xtask::compile::{GPU_RELEASE, for_spirv};

fn record(lab: &Lab, flags: &str, case: &str) -> Value {
    lab.record(flags, for_spirv("tests/programs/subtle.cpp", "-O2").unwrap()).arg(case).ok();
    lab.urscope("check rec --format json").ran().json()
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn races_are_found_where_they_are_and_nowhere_else() {
    let lab = Lab::new(GPU_RELEASE);
    let racy = [
        "built-in",
        "block-store",
        "bfloat16",
        "shared-table",
        "device-table",
        "hierarchy",
        "global-in-usm",
        "dropped-queue",
    ];
    for case in racy.into_iter().chain(["fine-lanes", "fine-contexts", "fine-changed-table"]) {
        let outcome = record(&lab, "--tables", case);
        let races = items(&outcome["findings"]).iter().filter(|finding| finding["rule"] == "race");
        let severities: Value = races.map(|race| race["severity"].clone()).collect();
        assert_eq!(severities, if case.starts_with("fine-") { json!([]) } else { json!(["error"]) }, "{case}");
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn each_launch_is_counted_and_the_unchecked_can_be_denied() {
    let lab = Lab::new(GPU_RELEASE);
    let cases = [
        ("", "fine-plain", [2, 0, 0], "0 not at all.\n"),
        ("", "fine-gather", [1, 1, 0], "To check more, record with --data"),
        ("--no-code", "fine-plain", [0, 0, 2], "without --no-code"),
    ];
    for (flags, case, [whole, partly, not], ending) in cases {
        let counts = json!({"launches": 2, "whole": whole, "partly": partly, "not": not});
        assert_eq!(record(&lab, flags, case)["checked"], counts, "{flags} {case}");
        let text = lab.urscope("check rec --deny warnings").ok().out;
        assert_has(
            &text,
            &format!("Of 2 launches, urscope checked {whole} wholly, {partly} partly and {not} not at all"),
        );
        assert_has(text.split_inclusive('\n').next_back().unwrap(), ending);
        assert_eq!(lab.urscope("check rec --deny Unchecked").ran().code, Some(i32::from(whole < 2)), "{flags} {case}");
    }
}

#[test]
fn a_recording_with_calls_left_out_is_not_wholly_checked() {
    let lab = Lab::latest();
    stand_in(&lab, &ur_abi::RELEASES.last().unwrap().schema(), "");
    let program = caller(&lab, "int main() { urQueueFlush(64); urQueueFinish(64); }");
    for (flags, code) in [("", 0), ("--skip urQueueFinish", 1)] {
        lab.record(flags, &program).ok();
        assert_eq!(lab.urscope("check rec --deny unchecked").ran().code, Some(code), "{flags}");
    }
}

#[test]
fn a_summary_is_not_taken_as_whole() {
    let lab = Lab::latest();
    lab.unpack("gpu-paging");
    let text = lab.urscope("check page-migration-mended.rec").ok().out;
    assert_has(&text, "0 wholly, 31 partly");
    assert_has(&text, "partly: an earlier urscope kept only a summary");
}

#[test]
fn a_recording_with_no_readable_call_is_refused() {
    let lab = Lab::latest();
    lab.unpack("format-1");
    for folder in ur_trace::recording::process_folders(&lab.path("rec")).unwrap() {
        let is_calls =
            |path: &PathBuf| path.ends_with("packed") || path.extension().is_some_and(|ending| ending == "raw");
        let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        files.filter(is_calls).for_each(|path| fs::write(path, [7; 100]).unwrap());
    }
    let ran = lab.urscope("check rec").ran();
    assert_eq!((ran.code, ran.out.as_str()), (Some(2), ""));
    assert_has(&ran.err, "nothing was checked");
}
