//! `--host-samples`. The programs spin by their threads' own clocks, so the shares hold on a busy machine.

use crate::debugging::slow::part;
use crate::safety::signal;
use crate::support::*;
use serde_json::{Value, json};
use std::{fs, process::Command, thread::sleep, time::Duration};
use xtask::tools;

const MS: u64 = 1_000_000;
const CPP: &str = "tests/programs/busy.cpp";
const PYTHON: &str = "tests/python/busy.py";

fn row<'a>(rows: &'a Value, key: &str, name: &str) -> &'a Value {
    items(rows).iter().find(|row| row[key] == name).unwrap_or_else(|| panic!("no {name} in {rows:#}"))
}

fn state(report: &Value, name: &str) -> u64 {
    number(&row(&report["host_states"], "state", name)["ns"])
}

#[track_caller]
fn assert_near(ns: u64, ms: u64) {
    assert!(ns.abs_diff(ms * MS) <= ms * MS / 10, "{ns} ns is not within 10% of {ms} ms");
}

#[track_caller]
fn assert_function(rows: &Value, name: &str, ms: u64, line: usize) {
    let function = row(rows, "name", name);
    assert_near(number(&function["ns"]), ms);
    assert_eq!(function["source"]["line"], line, "{function:#}");
}

/// A sleep lasts until the thread has a core again, which on a busy machine is later.
#[track_caller]
fn assert_sleeps(report: &Value, name: &str, ms: u64, line: usize) {
    let function = row(&report["host_blocked"], "name", name);
    assert!((ms * MS * 9 / 10..ms * MS * 2).contains(&number(&function["ns"])), "{function:#}");
    assert_eq!(function["source"]["line"], line);
}

fn without_perf(lab: &Lab, flags: &str, mode: &str) -> Command {
    let mut command = lab.command(lab.build("no_perf.c", &[]));
    command
        .arg(URSCOPE)
        .args(flags.split(' '))
        .args(["--force", "-o", "rec", "--"])
        .arg(lab.sycl("busy.cpp"))
        .arg(mode);
    command
}

#[test]
fn run_names_the_hosts_functions_and_their_shares() {
    let lab = Lab::latest();
    fs::copy(lab.sycl("busy.cpp"), lab.path("app")).unwrap();
    let said = lab.urscope("run -o rec -- ./app split").ok().err;
    let assemble = line_in(CPP, "ASSEMBLE");
    assert_has(&said, "  Running: assemble ");
    assert_has(&said, &format!(" (busy.cpp:{assemble}), relax "));
    // The names are in the recording.
    fs::remove_file(lab.path("app")).unwrap();
    let report = lab.report();
    assert_function(&report["host_functions"], "assemble", 600, assemble);
    assert_function(&report["host_functions"], "relax", 300, assemble + 1);
    assert_sleeps(&report, "rest", 400, line_in(CPP, "REST"));
    assert_eq!(
        ["running", "blocked", "preempted"].map(|name| state(&report, name)).iter().sum::<u64>(),
        part(&report, "host")
    );
    assert_eq!(report["completeness"]["complete"], true);
    assert!(lab.calls().iter().any(|call| call["stack"].is_array()));

    let trace = lab.json("rec.json");
    let slices =
        items(&trace["traceEvents"]).iter().filter(|event| event["cat"] == "sample" && event["name"] == "relax");
    assert!(slices.map(|slice| slice["dur"].as_f64().unwrap()).sum::<f64>() > 270e3);

    let mut samples = fs::read(lab.path("rec/samples-0")).unwrap();
    let middle = samples.len() / 2;
    samples[middle] ^= 1;
    fs::write(lab.path("rec/samples-0"), samples).unwrap();
    assert_has(&lab.report()["completeness"]["gaps"].to_string(), "samples-0");

    lab.urscope("run --force --no-stacks --no-host-samples -o rec --").arg(lab.sycl("busy.cpp")).arg("none").ok();
    assert!(lab.report()["host_states"].is_null() && lab.calls().iter().all(|call| call["stack"].is_null()));
    assert!(lab.list("rec").iter().all(|name| !name.starts_with("samples")));
}

#[test]
fn a_thread_that_the_first_waits_for_has_the_time_and_a_crowd_is_oversubscribed() {
    let lab = Lab::latest();
    lab.record("--host-samples", lab.sycl("busy.cpp")).arg("worker").ok();
    assert_function(&lab.report()["host_functions"], "assemble", 500, line_in(CPP, "ASSEMBLE"));

    let cores = fs::read_to_string("/proc/self/status").unwrap();
    let core = cores.split("Cpus_allowed_list:\t").nth(1).unwrap().split(['-', ',', '\n']).next().unwrap();
    let mut command = lab.command("taskset");
    command.args(["-c", core, URSCOPE, "run", "--force", "-o", "rec", "--"]).arg(lab.sycl("busy.cpp")).arg("crowd");
    assert_has(&command.ok().err, "threads on 1 core");
    let report = lab.report();
    assert!(number(&row(&report["advice"], "rule", "oversubscribed")["gain_ns"]) > 400 * MS);
    assert!(state(&report, "preempted") > 400 * MS);
}

#[test]
fn without_perf_events_the_states_come_from_the_kernels_accounting() {
    let lab = Lab::latest();
    assert_has(&without_perf(&lab, "run", "split").ok().err, "has no functions, since perf events are forbidden: ");
    let report = lab.report();
    assert!((810 * MS..1200 * MS).contains(&state(&report, "running")), "{}", report["host_states"]);
    assert!((300 * MS..600 * MS).contains(&state(&report, "blocked")), "{}", report["host_states"]);
    assert_eq!(report["host_functions"], json!([]));
    assert_eq!(report["host_blocked"][0]["name"], "rest");
}

#[test]
fn a_stuck_programs_report_says_where_each_thread_is() {
    let lab = Lab::latest();
    let mut child = started(lab.record("--host-samples", lab.sycl("busy.cpp")).arg("stuck"));
    let blocked = format!("was last seen blocked in take_again at busy.cpp:{}", line_in(CPP, "LOCK"));
    let shows_both = |text: &str| text.contains(&blocked) && text.contains("was last seen running in ");
    let text = || lab.urscope("report rec").ok().out;
    let is_shown = (0..100).any(|_| (sleep(Duration::from_millis(100)), shows_both(&text())).1);
    signal("TERM", child.id());
    child.wait().unwrap();
    assert!(is_shown && shows_both(&text()), "{}", text());
    let stacks: Vec<_> = items(&lab.report()["last_seen"]).iter().map(|thread| thread["stack"].to_string()).collect();
    assert!(stacks[0].ends_with(r#""take_again","main"]"#) && stacks.iter().any(|stack| stack.contains("assemble")));
}

#[test]
fn a_ring_bounds_the_samples() {
    let lab = Lab::latest();
    lab.record("--host-samples --ring 256K", lab.sycl("busy.cpp")).arg("long").ok();
    let files: Vec<_> =
        lab.list("rec").into_iter().filter(|name| ur_trace::format::samples::number_in(name).is_some()).collect();
    let bytes: u64 = files.iter().map(|name| fs::metadata(lab.path("rec").join(name)).unwrap().len()).sum();
    assert!(bytes <= 64 << 10 && !files.contains(&"samples-0".into()), "{bytes} in {files:?}");
    let report = lab.report();
    assert!(number(&report["host_unsampled_ns"]) > 0 && state(&report, "blocked") > 0);
}

#[test]
fn pythons_functions_and_lines_are_named() {
    let lab = Lab::latest();
    // PyTorch's is of a later version than the system's.
    for python in ["python3".into()].into_iter().chain(is_full_run().then(tools::pytorch).and_then(needs)) {
        lab.record("--host-samples", python).arg(python_script("busy.py")).ok();
        let report = lab.report();
        assert_function(&report["host_functions"], "größe", 1000, line_in(PYTHON, "SUM"));
        assert_function(&report["host_functions"], "assemble", 600, line_in(PYTHON, "SORT"));
        assert_sleeps(&report, "<module>", 300, line_in(PYTHON, "SLEEP"));
    }
}

#[test]
#[ignore = "needs MPICH: cargo xtask test --all"]
fn mpis_calls_are_shown_apart() {
    let lab = Lab::latest();
    let Some((program, mpiexec)) =
        crate::jobs::build_with_mpi(&lab, "ranks.cpp", "-fplt").zip(needs_program("mpiexec.mpich"))
    else {
        return;
    };
    lab.command(mpiexec).args(["-n", "3", URSCOPE, "record", "--host-samples", "-o", "rec", "--"]).arg(program).ok();
    let report = lab.urscope("report rec --rank 0 --format json").ok().json();
    let mpi = row(&report["host_libraries"], "library", "mpi");
    assert_eq!(row(&mpi["calls"], "name", "MPI_Barrier")["source"]["function"], "main");
    assert_eq!(row(&report["host_functions"], "name", "main")["libraries"]["mpi"], mpi["ns"]);
}

#[test]
#[ignore = "needs DuckDB and Chromium: cargo xtask test --all"]
fn the_samples_show_in_parquet_and_perfetto() {
    let lab = Lab::latest();
    lab.record("--host-samples", lab.sycl("busy.cpp")).arg("worker").ok();
    lab.urscope("export rec --format parquet -o tables").ok();
    let sql = "select sum(end_ns - start_ns)::bigint from 'tables/samples/*/*.parquet' where name = 'assemble' and state = 'running'";
    assert_near(number(&crate::exports::analysts::analyse(&lab, &["duckdb", sql])[0][0][0]), 500);
    lab.urscope("export rec -o rec.pftrace").ok();
    let sql =
        "select cast(sum(dur) > 450e6 as text) as is_long from slice where category = 'sample' and name = 'assemble'";
    let Some(answers) = lab.perfetto("rec.pftrace", &[sql]) else { return };
    assert_has(&answers[0].to_string(), "\"1\"");
}
