//! Parallel jobs.

use crate::debugging::slow::{adds_up, part};
use crate::safety::{marks, signal};
use crate::support::*;
use serde_json::{Value, json};
use std::{fs, path::PathBuf, process::Command};

pub fn build_with_mpi(lab: &Lab, source: &str, flag: &str) -> Option<PathBuf> {
    let shown = Command::new(needs_program("mpicc.mpich")?).arg("-show").ok().out;
    let flags =
        shown.split_whitespace().filter(|flag| ["-I", "-L", "-l"].iter().any(|prefix| flag.starts_with(prefix)));
    let flags: Vec<_> =
        flags.chain(["-DMPICH_SKIP_MPICXX", flag]).chain(xtask::compile::SYCL.iter().copied()).collect();
    Some(lab.build(source, &flags))
}

fn mpiexec(lab: &Lab) -> Option<Command> {
    let mut command = lab.command(needs_program("mpiexec.mpich")?);
    command.args(["-n", "4", URSCOPE, "record", "-o", "rec", "--"]).arg(build_with_mpi(lab, "ranks.cpp", "-fplt")?);
    Some(command)
}

fn column(rows: &Value, name: &str) -> Value {
    items(rows).iter().map(|row| row[name].clone()).collect()
}

#[test]
#[ignore = "needs MPICH: cargo xtask test --all"]
fn an_mpi_job_is_one_recording_whose_report_compares_its_ranks() {
    let lab = Lab::latest();
    let Some(mut command) = mpiexec(&lab) else { return };
    assert_eq!(command.ok().err, "");
    let (job, events) = (&lab.report()["job"], lab.events("rec"));
    assert_eq!(column(&job["ranks"], "rank"), json!([0, 1, 2, 3]));
    assert_eq!(job["ranks"][1]["calls"], 0);
    let of_rank = |rank| named(&events, "known").into_iter().filter(move |span| span["rank"] == rank);
    assert_eq!([0, 1, 2, 3].map(|rank| of_rank(rank).count()), [3, 0, 300, 3]);
    let totals = [0, 1, 2, 3].map(|rank| of_rank(rank).map(duration).sum::<u64>());
    let median = totals[0].midpoint(totals[3]);
    let spread = json!({"name": "known", "min_ns": 0, "median_ns": median, "max_ns": totals[2], "slowest_rank": 2});
    assert_eq!(job["kernels"], json!([spread]));
    assert_has(&lab.urscope("report rec").ok().out, &format!("slowest is rank {}", job["slowest_rank"]));

    let ranks =
        |flags| column(&lab.urscope(&format!("report --format json {flags}")).ok().json()["job"]["ranks"], "rank");
    assert_eq!(ranks("rec --rank 0,2-3"), json!([0, 2, 3]));
    assert_has(&lab.urscope("report rec --rank 9").exits(2).err, "its ranks go from 0 to 3");
    assert_has(&command.ran().err, "already holds a recording");
    fs::remove_dir_all(lab.path("rec/rank-0")).unwrap();
    // Had rank 0 started, it would wait for the others for ever.
    assert_eq!(command.ran().err.matches("already holds a recording").count(), 4);
    assert_eq!(ranks("rec"), json!([1, 2, 3]));
    assert_eq!(named(&lab.events("rec/rank-3"), "known").len(), 3);
}

#[test]
#[ignore = "needs MPICH: cargo xtask test --all"]
fn a_job_with_a_dead_rank_still_reads() {
    let lab = Lab::latest();
    let Some(mut command) = mpiexec(&lab) else { return };
    assert_ne!(command.arg("3").ran().code, Some(0));
    assert_eq!(named(&lab.calls(), "urEnqueueKernelLaunchWithArgsExp").len(), 306);
    assert_eq!(items(&lab.report()["job"]["ranks"]).len(), 4);
}

#[test]
fn each_launchers_variable_gives_the_rank() {
    let lab = Lab::latest();
    let launchers = [
        &["PMI_RANK"][..],
        &["OMPI_COMM_WORLD_RANK"],
        &["PMIX_RANK"],
        &["PALS_RANKID"],
        &["SLURM_PROCID", "SLURM_STEP_ID"],
        &["RANK", "WORLD_SIZE"],
        &["FLUX_TASK_RANK"],
    ];
    for (rank, names) in launchers.into_iter().enumerate() {
        let values = [rank.to_string(), "7".into()];
        lab.record("", lab.direct("direct.cpp")).envs(names.iter().zip(values)).ok();
        assert_eq!(lab.events(&format!("rec --rank {rank}"))[0]["rank"], rank);
    }
    assert_eq!(items(&lab.report()["job"]["ranks"]).len(), 7);
}

#[test]
fn a_rank_is_not_padded_to_the_time_of_the_others() {
    let lab = Lab::latest();
    for rank in ["0", "1"] {
        lab.record("", lab.direct("direct.cpp")).envs([("RANK", rank), ("WORLD_SIZE", "2")]).ok();
    }
    let whole = adds_up(lab.report());
    let alone = [0, 1].map(|rank| adds_up(lab.urscope(&format!("report rec --rank {rank} --format json")).ok().json()));
    assert_eq!(json!([alone[0]["run_ns"], alone[1]["run_ns"]]), column(&whole["job"]["ranks"], "run_ns"));
    let mean = |of: &dyn Fn(&Value) -> u64| of(&alone[0]).midpoint(of(&alone[1]));
    assert!(part(&whole, "host").abs_diff(mean(&|report| part(report, "host"))) < 100, "{whole}");
    let not_running_ns = number(&whole["run_ns"]) - mean(&|report| number(&report["run_ns"]));
    assert!(number(&whole["not_running_ns"]).abs_diff(not_running_ns) < 100, "{whole}");
}

/// Runs these ranks one after another. `variables` is as a shell has them, with `#` for the rank.
fn launch(lab: &Lab, flags: &str, ranks: &[u32], variables: &str) -> Vec<Option<i32>> {
    let run = |rank: &u32| {
        let variables = variables.replace('#', &rank.to_string());
        let mut command = lab.urscope(&format!("record -o rec {flags} -- true"));
        command.envs(variables.split(' ').map(|pair| pair.split_once('=').unwrap())).ran().code
    };
    ranks.iter().map(run).collect()
}

fn ranks(lab: &Lab) -> Value {
    column(&lab.report()["job"]["ranks"], "rank")
}

#[test]
fn force_never_mixes_two_runs() {
    for [first, second] in [
        ["PALS_RANKID=# PALS_APID=a", "PALS_RANKID=# PALS_APID=b"],
        ["PALS_RANKID=#", "PALS_RANKID=#"],
        ["FLUX_TASK_RANK=# FLUX_JOB_SIZE=4", "FLUX_TASK_RANK=# FLUX_JOB_SIZE=2"],
    ] {
        let lab = Lab::latest();
        launch(&lab, "", &[0, 1, 2, 3], first);
        assert_eq!(launch(&lab, "--force", &[1, 0], second), [Some(0); 2]);
        assert_eq!(ranks(&lab), json!([0, 1]), "{second}");
    }
}

#[test]
fn all_ranks_refuse_if_any_would() {
    let lab = Lab::latest();
    launch(&lab, "", &[1], "PMIX_RANK=# PMIX_NAMESPACE=a");
    assert_eq!(launch(&lab, "", &[0, 1, 2], "PMIX_RANK=# PMIX_NAMESPACE=b"), [Some(2); 3]);
}

#[test]
fn the_innermost_launcher_gives_the_rank_and_the_size() {
    for variables in [
        "PMIX_RANK=# PMIX_NAMESPACE=prterun-1 SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1",
        "OMPI_COMM_WORLD_RANK=# OMPI_COMM_WORLD_SIZE=3 RANK=0 WORLD_SIZE=1",
        "RANK=# WORLD_SIZE=3 TORCHELASTIC_RUN_ID=none OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1",
        "FLUX_TASK_RANK=# FLUX_JOB_SIZE=3 SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1",
    ] {
        let lab = Lab::latest();
        launch(&lab, "--force", &[2, 1, 0], variables);
        assert_eq!(ranks(&lab), json!([0, 1, 2]), "{variables}");
    }
}

#[test]
fn the_workers_of_a_recorded_launcher_are_ranks() {
    let lab = Lab::latest();
    let one_after_another = "for rank in 0 1; do RANK=$rank WORLD_SIZE=2 $0; done";
    lab.record("", "sh").args(["-c", one_after_another]).arg(lab.direct("direct.cpp")).ok();
    let report = lab.report();
    assert_eq!(column(&report["job"]["ranks"], "rank"), json!([0, 1]));
    let times: u64 = items(&report["job"]["ranks"]).iter().map(|rank| number(&rank["run_ns"])).sum();
    assert!(times <= number(&report["run_ns"]), "{report}");
}

#[test]
fn live_buffers_on_a_local_disk_reach_the_recording_however_it_ends() {
    let lab = Lab::latest();
    let program = lab.sycl("ordeals.cpp");
    fs::create_dir(lab.path("local")).unwrap();
    let record = |how| {
        let mut command = lab.record("", &program);
        command.args(["end", how]).env("URSCOPE_SPOOL", lab.path("local"));
        command
    };
    let assert_gathered = || {
        assert_eq!(lab.list("local"), [""; 0]);
        assert_eq!(marks(&lab.events("rec")).len(), 5000);
        assert_eq!(lab.report()["in_flight"][0]["name"], "urEventWait");
    };
    record("segfault").exits(139);
    assert_gathered();

    // A scheduler kills the command too.
    let mut child = started(std::os::unix::process::CommandExt::process_group(&mut record("hang"), 0));
    assert_eq!(lab.list("local").len(), 1);
    signal("KILL", format!("-{}", child.id()));
    child.wait().unwrap();
    crate::safety::await_end(&lab);
    assert_eq!(marks(&lab.events("rec")).len(), 5000);
    lab.urscope("gather rec").ok();
    assert_gathered();
}
