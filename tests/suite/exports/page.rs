//! The report's page, in Chromium.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use xtask::compile::{GPU_RELEASE, for_debugging};
use xtask::tools;

/// What the page of the recording `rec` shows in a wide window. It has no fault there, or in a narrow one.
fn opened(lab: &Lab) -> Option<Value> {
    needs_program("chromium")?;
    fs::write(lab.path("page.html"), lab.urscope("report rec --format html").ok().out).unwrap();
    let mut browser = lab.command(tools::viewers().unwrap().join("bin/python"));
    let mut seen = browser.arg(python_script("page.py")).arg("page.html").ok().lines();
    let faults =
        seen.iter().map(|seen| json!([seen["trouble"], seen["overflow"], seen["dead_links"], seen["hidden_focus"]]));
    assert_eq!(Value::from_iter(faults), json!([[[], 0, [], false], [[], 0, [], false]]));
    Some(seen.swap_remove(0))
}

fn text(page: &Value) -> &str {
    page["text"].as_str().unwrap()
}

#[test]
#[ignore = "needs Chromium: cargo xtask test --all"]
fn it_needs_no_network_and_keeps_text_as_text() {
    let (lab, hostile) = (Lab::latest(), "</title><img src=http://x/><script>alert(1)</script>");
    let [long, short] = ["50000", "500"].map(|launches| {
        lab.record("", lab.sycl("periodic.cpp")).args([launches, "2", "1", "9", hostile]).ok();
        lab.urscope("report rec --format html").ok().out.len()
    });
    assert!(long < short * 3 / 2, "{long} and {short}");
    let Some(page) = opened(&lab) else { return };
    assert_eq!(page["orders"], json!([["spin", "first"], ["first", "spin"]]));
    assert_eq!(json!([page["counts"][".spread"], page["counts"]["script"], page["counts"]["img"]]), json!([2, 1, 0]));
    assert_has(text(&page), hostile);

    lab.record("--device sampled", lab.sycl("periodic.cpp")).args(["50000", "2", "1", "9"]).ok();
    assert_has(text(&opened(&lab).unwrap()), "sampl");
}

#[test]
#[ignore = "needs Chromium and a SYCL compiler: cargo xtask test --all"]
fn a_race_and_a_crash_are_on_the_first_screen_with_their_source() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging("tests/programs/host.cpp").unwrap());
    lab.record("--watch", &program).arg("shared").ok();
    let Some(page) = opened(&lab) else { return };
    assert!(page["sections"][0] == "Errors" && number(&page["first_error"]) < 450, "{page}");
    for part in ["host-race", "// shared", "// line of number", "counts the program's calls"] {
        assert_has(text(&page), part);
    }
    lab.record("--watch", &program).arg("crash").ran();
    let page = opened(&lab).unwrap();
    assert!((1..450).contains(&number(&page["first_error"])), "{page}");
    assert_has(text(&page), "// crash");
}

#[test]
#[ignore = "needs Chromium and a SYCL compiler: cargo xtask test --all"]
fn a_job_has_each_ranks_time_and_host_and_the_rank_of_a_finding() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging("tests/programs/host.cpp").unwrap());
    for (rank, case) in [("0", "shared mended"), ("1", "shared")] {
        lab.record("--watch", &program).env("PMI_RANK", rank).args(case.split(' ')).ok();
    }
    let Some(page) = opened(&lab) else { return };
    assert_eq!(page["counts"]["#ranks .bar"], 2);
    assert_has(text(&page), "host-race rank 1: ");
    assert_has(text(&page), &format!(" on {}", lab.report()["job"]["ranks"][0]["host"].as_str().unwrap()));
}

#[test]
#[ignore = "needs Chromium and a SYCL compiler: cargo xtask test --all"]
fn kernels_have_a_roofline_and_advice_has_its_source() {
    let lab = Lab::new(GPU_RELEASE);
    lab.record("--stacks", for_debugging("tests/programs/limited.cpp").unwrap()).args(["divided", "wrong"]).ok();
    let Some(page) = opened(&lab) else { return };
    assert_eq!(json!([page["counts"]["#roofline circle"], page["counts"][".one-kernel"]]), json!([1, 2]));
    assert_has(text(&page), "// divided");
}

#[test]
#[ignore = "needs Chromium and a SYCL compiler: cargo xtask test --all"]
fn a_long_table_is_cut_and_says_so() {
    let lab = Lab::new(GPU_RELEASE);
    lab.record("", for_debugging("tests/programs/limited.cpp").unwrap()).args(["sizes", "wrong"]).ok();
    let Some(page) = opened(&lab) else { return };
    assert_eq!(page["most_rows"], 200);
    assert_has(text(&page), "These are 200 of 251 rows");
}

#[test]
#[ignore = "needs Chromium: cargo xtask test --all"]
fn counters_are_drawn() {
    let lab = Lab::latest();
    lab.unpack("gpu-counters");
    let Some(page) = opened(&lab) else { return };
    assert!(items(&page["sections"]).contains(&json!("What limits each kernel")), "{}", page["sections"]);
}
