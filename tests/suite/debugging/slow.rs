//! Why a program is slow: the report's breakdown, advice, tables and page.

use crate::devices::cuda::Gpu;
use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use xtask::{compile::for_nvidia, tools};

fn advised(report: &Value) -> Vec<&str> {
    items(&report["advice"]).iter().map(|advice| advice["rule"].as_str().unwrap()).collect()
}

/// The one that a mistake gets, and its mended twin does not.
#[track_caller]
fn advice<'a>(wrong: &'a Value, mended: &Value, rule: &str) -> &'a Value {
    // A round trip has a wait after each launch too, and launches that only wait are small.
    let is_expected = |other: &&str| {
        [("round-trip", "wait-per-launch"), ("wait-per-launch", "many-launches")].contains(&(rule, other))
    };
    let [rules, left] =
        [wrong, mended].map(|report| Vec::from_iter(advised(report).into_iter().filter(|other| !is_expected(other))));
    assert_eq!((rules, left), (vec![rule], vec![]), "{}", mended["advice"]);
    items(&wrong["advice"]).iter().find(|advice| advice["rule"] == rule).unwrap()
}

pub fn part(report: &Value, name: &str) -> u64 {
    number(&items(&report["breakdown"]).iter().find(|share| share["part"] == name).unwrap()["ns"])
}

pub fn adds_up(report: Value) -> Value {
    let parts = ["host", "startup", "build", "allocation", "submission", "transfer", "kernel", "other", "tracing"];
    assert_eq!(parts.map(|name| part(&report, name)).iter().sum::<u64>(), number(&report["run_ns"]));
    assert!(items(&report["advice"]).is_sorted_by_key(|advice| std::cmp::Reverse(number(&advice["gain_ns"]))));
    report
}

#[test]
fn advice_is_there_for_a_mistake_and_gone_once_it_is_mended() {
    let lab = Lab::latest();
    let program = lab.sycl("slow.cpp");
    for rule in ["round-trip", "small-work-group", "wait-per-launch", "tiny-copies", "hot-allocation"] {
        let [wrong, mended] = ["wrong", "mended"].map(|how| {
            lab.record("--stacks", &program).args([rule, how]).ok();
            adds_up(lab.report())
        });
        assert_has(advice(&wrong, &mended, rule)["source"]["file"].as_str().unwrap(), "slow.cpp");
    }
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn on_cuda_pageable_copies_small_groups_and_migrations_get_advice() {
    let Some(gpu) = Gpu::find() else { return };
    for rule in ["pageable-copy", "small-work-group", "round-trip", "page-migration"] {
        let [wrong, mended] = ["wrong", "mended"].map(|how| {
            let flags = if rule == "page-migration" { "--migrations" } else { "" };
            gpu.select(gpu.lab.record(flags, for_nvidia("tests/programs/slow.cpp").unwrap())).args([rule, how]).ok();
            adds_up(gpu.lab.report())
        });
        advice(&wrong, &mended, rule);
    }
}

#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn a_script_has_its_lines_and_a_cache_mends_its_builds() {
    let lab = Lab::with(tools::dpnp().unwrap());
    let record = |flags| {
        lab.record_python(flags, "lines.py")
            .env("SYCL_CACHE_PERSISTENT", "1")
            .env("SYCL_CACHE_DIR", lab.path("cache"))
            .ok();
        adds_up(lab.report())
    };
    let report = record("--stacks --sycl");
    let place = |source: &Value| {
        json!([source["file"].as_str().map(|file| file.ends_with("/lines.py")), source["line"], source["function"]])
    };
    assert_eq!((advised(&report), place(&report["advice"][0]["source"])), (vec!["jit"], json!([true, 13, "<lambda>"])));
    let peak = &report["memory_at_peak"][0];
    assert_eq!(json!([place(&peak["source"]), peak["bytes"]]), json!([[true, 9, "größe"], 4 << 20]));
    assert_eq!(advised(&record("")), [""; 0]);
}

#[test]
fn tables_show_causes_and_text_leaves_out_small_rows() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("slow.cpp")).args(["small-work-group", "wrong"]).ok();
    let report = lab.report();
    let copies: Vec<_> = items(&report["copies"])
        .iter()
        .map(|copy| json!([copy["direction"], copy["host_memory"], copy["bytes"]]))
        .collect();
    assert!(
        copies.contains(&json!(["host to device", "pageable", 16 << 20]))
            && copies.contains(&json!(["device to host", "pinned", 16 << 20]))
    );
    let sizes: Vec<_> = items(&report["launch_sizes"])
        .iter()
        .map(|size| json!([size["global"][0], size["local"][0], size["calls"]]))
        .collect();
    assert_eq!(json!(sizes), json!([[1 << 22, 1, 30], [1 << 22, 256, 1]]));
    assert!(
        part(&report, "kernel") <= number(&report["device"]["total_ns"])
            && report["waited_for"][0]["name"] == "add_one"
    );
    let [short, all] = ["report rec", "report rec --all"].map(|command| lab.urscope(command).ok().out);
    assert_has(&short.lines().take(8).collect::<String>(), "waiting for kernels: add_one");
    assert!(
        short.contains("small rows")
            && !short.contains("urDeviceRetain")
            && all.contains("urDeviceRetain")
            && !all.contains("small row")
    );
    for flags in ["--device off", "--device sampled", "--only urEnqueue*", "--ring 256K"] {
        lab.record(flags, lab.sycl("slow.cpp")).args(["wait-per-launch", "wrong"]).ok();
        let report = adds_up(lab.report());
        assert_eq!(part(&report, "host") == 0, flags.contains("only"), "{flags}");
        adds_up(lab.urscope("report rec --from 300ms --to 400ms --format json").ok().json());
    }
}

#[test]
fn a_wait_belongs_to_the_work_that_it_waited_for() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("slow.cpp")).args(["two-queues", "wrong"]).ok();
    let (report, events) = (adds_up(lab.report()), lab.events("rec"));
    // The kernel `await` runs beside all of this, and is waited for only once it has been let go.
    let (beside, waited) = (duration(named(&events, "await")[0]), items(&report["waited_for"]));
    let of = |name| named(waited, name).first().map_or(0, |row| number(&row["ns"]));
    assert!(of("add_one") > 0 && of("await") < beside / 2, "{waited:?} beside {beside}");
}

#[test]
fn a_gap_is_put_down_to_the_calls_that_filled_it() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("slow.cpp")).args(["filled-gap", "wrong"]).ok();
    let report = lab.report();
    let gap = items(&report["device_gaps"]).iter().find(|gap| gap["part"] == "allocation").unwrap();
    assert_has(gap["function"].as_str().unwrap(), "urUSM");
    assert!(gap["function_calls"] == 5000 && number(&gap["function_ns"]) <= number(&gap["ns"]), "{gap}");
}

#[test]
fn check_does_not_call_the_kernels_own_time_a_cost_of_waits() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("slow.cpp")).args(["long-kernels", "wrong"]).ok();
    let (report, outcome) = (lab.report(), lab.urscope("check rec --format json").ok().json());
    let waits = items(&outcome["findings"]).iter().find(|finding| finding["rule"] == "wait-per-launch").unwrap();
    let idle = number(&report["run_ns"]) - part(&report, "kernel") - part(&report, "host") - part(&report, "startup");
    assert!(number(&waits["cost_ns"]) <= idle, "{waits} {report}");
    assert_has(waits["message"].as_str().unwrap(), "No device was busy for");
}

#[test]
fn the_gate_fails_a_run_that_did_not_end_as_those_before() {
    let lab = Lab::latest();
    for (name, last) in [("well", "exit 0"), ("killed", "kill -KILL $$"), ("failed", "exit 3")] {
        let mut command = lab.urscope(&format!("record -o {name} -- sh -c"));
        command.arg(format!("$0; {last}")).arg(lab.direct("direct.cpp")).ran();
    }
    let gate = |runs| lab.urscope(&format!("diff --timing --threshold 10% --min-time 1h {runs}"));
    assert_has(&gate("well killed").exits(1).out, "killed was killed by SIGKILL");
    let timing = gate("--format json --before well --after well failed").exits(1).json();
    let odd = json!([{"recording": "failed", "is_after": true, "ending": "exited with 3"}]);
    assert_eq!(json!([timing["verdict"], timing["endings"]["odd"]]), json!(["ended-differently", odd]));
    let timing = gate("--format json --before killed well --after well").ok().json();
    assert_eq!(
        json!([timing["endings"]["odd"][0]["recording"], items(&timing["run"]["totals"][0]["runs_ns"]).len()]),
        json!(["killed", 1])
    );
    assert_has(&gate("failed failed").ok().out, "Every run exited with 3.");
}

#[test]
fn a_launcher_that_makes_no_call_takes_no_share_of_the_time() {
    let lab = Lab::latest();
    let include = format!("-I{}", xtask::root().join("include").display());
    let launcher = lab.path("launcher");
    lab.command("cc")
        .arg(xtask::root().join("tests/consumer/hello.c"))
        .args([&include, "-ldl", "-o"])
        .arg(&launcher)
        .ok();
    lab.record("", &launcher).arg(lab.sycl("tour.cpp")).ok();
    let (report, calls) = (adds_up(lab.report()), lab.calls());
    let starts = calls.iter().filter(|call| call["name"] == "urContextCreate" || call["name"] == "urAdapterGet");
    let ns: u64 = starts.map(|call| number(&call["end_ns"]) - number(&call["start_ns"])).sum();
    assert!(ns > 0 && part(&report, "startup") >= ns * 9 / 10, "{ns} in {}", report["breakdown"]);
}

#[test]
fn source_lines_outlive_the_program() {
    let lab = Lab::latest();
    fs::copy(lab.sycl("slow.cpp"), lab.path("app")).unwrap();
    lab.record("--stacks", lab.path("app")).args(["none", "mended"]).ok();
    let before = lab.calls();
    fs::write(lab.path("app"), "rebuilt").unwrap();
    assert!(before.iter().any(|call| call["source"]["file"].to_string().contains("slow.cpp")) && before == lab.calls());
}

#[test]
fn several_runs_a_side_are_compared_as_json() {
    let lab = Lab::latest();
    for (name, how) in [("a1", "mended"), ("a2", "mended"), ("b1", "wrong"), ("b2", "wrong")] {
        lab.urscope(&format!("record -o {name} --")).arg(lab.sycl("slow.cpp")).args(["round-trip", how]).ok();
    }
    let timing = lab.urscope("diff --timing --format json --before a1 a2 --after b1 b2").ok().json();
    let upload = named(items(&timing["slower"]), "host to device")[0];
    assert_eq!(json!([upload["totals"][0]["calls"], upload["totals"][1]["calls"]]), json!([1, 101]));
    assert_eq!(items(&timing["run"]["totals"][1]["runs_ns"]).len(), 2);
    let cpu_ns = number(&lab.urscope("report b1 --format json").ok().json()["cpu_ns"]);
    assert!(cpu_ns > 0 && items(&timing["run"]["totals"][1]["steady_ns"]).contains(&json!(cpu_ns)));
    assert_has(&lab.urscope("diff --timing --before a1").exits(2).err, "--after");
    assert_eq!(lab.urscope("diff --format json a1 a2").ok().json()["equal"], true);
    let differing = lab.urscope("diff --format json a1 b1").exits(1).json();
    assert_has(&differing["divergences"][0]["sides"][1][0]["text"].to_string(), "urEnqueueUSMMemcpy");
}
