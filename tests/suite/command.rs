//! The command line: outputs, statuses and errors.

use crate::every_function::{caller, stand_in};
use crate::support::*;
use serde_json::json;
use std::fs;

fn toured() -> Lab {
    let lab = Lab::latest();
    assert!(!lab.record("", lab.sycl("tour.cpp")).ok().err.contains("urscope"));
    lab
}

#[test]
fn run_reports_and_leaves_a_trace() {
    let lab = Lab::latest();
    let ran = lab.urscope("run -o app.rec/ --").arg(lab.sycl("tour.cpp")).ok();
    assert_eq!(ran.out, "");
    for part in ["Total run time: ", "API timing, opencl", "host to device", "open app.json in https://ui.perfetto.dev"]
    {
        assert_has(&ran.err, part);
    }
    assert_eq!(lab.list(""), ["app.json", "app.rec"]);
    assert_eq!(named(items(&lab.json("app.json")["traceEvents"]), "urEnqueueUSMMemcpy").len(), 2);
    // Its one pass gives what each command gives alone.
    assert!(fs::read_to_string(lab.path("app.json")).unwrap() == lab.urscope("export app.rec -o -").ok().out);
    assert_has(&ran.err, &lab.urscope("report app.rec").ok().out);
    let checked = lab.urscope("check app.rec --format json").ok().json();
    assert_has(&ran.err, &format!("{} launches", checked["checked"]["launches"]));
}

#[test]
fn the_report_adds_up_the_calls() {
    let lab = toured();
    let (calls, report) = (lab.calls(), lab.report());
    let rows: Vec<_> = items(&report["api"]).iter().flat_map(|backend| items(&backend["functions"])).collect();
    for row in &rows {
        let calls = named(&calls, row["name"].as_str().unwrap());
        let times: Vec<_> = calls.iter().map(|call| number(&call["end_ns"]) - number(&call["start_ns"])).collect();
        let (total, errors) =
            (times.iter().sum::<u64>(), calls.iter().filter(|call| call["result"] != "UR_RESULT_SUCCESS").count());
        let got = ["calls", "total_ns", "average_ns", "min_ns", "max_ns", "errors"].map(|key| &row[key]);
        assert_eq!(
            json!(got),
            json!([times.len(), total, total / times.len() as u64, times.iter().min(), times.iter().max(), errors])
        );
    }
    assert_eq!(rows.iter().map(|row| number(&row["calls"])).sum::<u64>(), calls.len() as u64);
    let percent: f64 = items(&report["api"][0]["functions"]).iter().map(|row| row["percent"].as_f64().unwrap()).sum();
    assert!((percent - 100.0).abs() < 0.5, "{percent}");
    assert!(number(&report["run_ns"]) >= number(&calls.last().unwrap()["end_ns"]));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(now - number(&report["start_unix_ns"]) / 1_000_000_000 < 600);

    let csv = lab.urscope("report rec --format CSV").ok().out;
    assert_eq!(csv.lines().filter(|line| line.starts_with("api,")).count(), rows.len());
    assert_has(&csv, "api,opencl,urEnqueueUSMMemcpy,2,");
}

#[test]
fn print_reads_like_strace() {
    let printed = toured().urscope("print rec").ok().out;
    assert_has(
        &printed,
        "urQueueCreate(hContext=context#1, hDevice=device#1, pProperties={flags=UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE}, phQueue=queue#1) = UR_RESULT_SUCCESS <",
    );
    assert_has(
        &printed,
        "(hQueue=queue#1, hKernel=kernel#1<axpy>, workDim=1, pGlobalWorkOffset=NULL, pGlobalWorkSize=[512],",
    );
    assert_has(&printed, "index=2, size=4, value=<0000803f>}");
    assert_has(&printed, "phEventWaitList=[event#1, event#2], phEvent=event#3)");
}

#[test]
fn readers_filter_without_changing_ids() {
    let lab = toured();
    let all = lab.calls();
    let kept = |flags: &str| {
        lab.events(&format!("rec {flags}")).into_iter().filter(|event| event["kind"] == "call").collect::<Vec<_>>()
    };
    let those =
        |keep: &dyn Fn(&serde_json::Value) -> bool| all.iter().filter(|call| keep(call)).cloned().collect::<Vec<_>>();
    assert_eq!(
        kept("--only urusm* --skip *free"),
        those(&|call| call["name"].as_str().is_some_and(|name| name.starts_with("urUSM") && name != "urUSMFree"))
    );
    assert_eq!(kept("--failed"), those(&|call| call["result"] != "UR_RESULT_SUCCESS"));
    assert_eq!(kept(&format!("--from {}ns --to {}ns", all[20]["start_ns"], all[30]["start_ns"])), all[20..=30]);
    assert_has(&lab.urscope("print rec --from 2s --to 1s").exits(2).err, "--to is before --from");
}

#[test]
fn a_filter_that_matches_nothing_is_an_error_with_the_nearest_names() {
    let lab = toured();
    let readers = [
        "print rec",
        "print -f rec",
        "report rec",
        "check rec",
        "export rec -o out",
        "view rec",
        "diff rec rec",
        "diff --timing rec rec",
    ];
    for reader in readers {
        assert_has(&lab.urscope(&format!("{reader} --only apxy")).exits(2).err, "The nearest names are axpy, ");
    }
    for (flags, cause) in [
        ("--only axpy,urEnqeue*", "\"urEnqeue*\" matches nothing in rec. The nearest names are urEnqueue"),
        ("--only urSamplerCreate", "matches nothing"),
        ("--only axpy --skip *", "leaves nothing"),
        ("--from 1h", "the run ended after"),
    ] {
        assert_has(&lab.urscope(&format!("check rec {flags}")).exits(2).err, cause);
    }
    assert_has(&lab.urscope("diff rec rec --only urDeviceGetInfo").exits(2).err, "keeps nothing that can be compared");
    // One list may name the functions of several releases, and a pattern that skips nothing hides nothing.
    assert_eq!(
        lab.urscope("print rec --only urEnqueueKernelLaunch,urEnqueueKernelLaunchWithArgsExp,copy*").ok().err,
        ""
    );
    assert_has(&lab.urscope("report rec --skip apxy").ok().err, "The nearest names are axpy, ");
}

#[test]
fn a_program_in_place_of_a_recording_gets_the_command_to_type() {
    let lab = Lab::latest();
    fs::write(lab.path("app"), "#!/bin/sh").unwrap();
    for command in ["check ./app", "check ./app --size 8", "report ./app", "replay ./app", "diff ./app ./app"] {
        assert_has(&lab.urscope(command).exits(2).err, "`urscope check -- ./app`");
    }
    assert_has(&lab.urscope("check sh script.sh").exits(2).err, "`urscope check -- sh`");
}

#[test]
fn the_status_is_the_programs() {
    let lab = Lab::latest();
    lab.record("", "sh").args(["-c", "exit 7"]).exits(7);
    lab.record("", "sh").args(["-c", "kill -TERM $$"]).exits(143);
    assert_has(&lab.urscope("record -o new -- ./missing").exits(127).err, "cannot run ./missing");
    assert_has(&lab.urscope("run -o new -- /").exits(126).err, "cannot run /");
    assert_eq!(lab.list(""), ["rec"]);
}

#[test]
fn nothing_is_overwritten_unasked() {
    let lab = toured();
    let before = lab.calls();
    assert_has(&lab.urscope("record -o rec -- true").exits(2).err, "rec already holds a recording");
    lab.urscope("record --force -o rec -- ./missing").exits(127);
    assert_eq!(lab.calls(), before);

    fs::create_dir(lab.path("mine")).unwrap();
    fs::write(lab.path("mine/notes"), "my notes").unwrap();
    assert_has(&lab.urscope("record --force -o mine -- true").exits(2).err, "mine exists and is not a recording");
    fs::write(lab.path("app.json"), "{}").unwrap();
    assert_has(&lab.urscope("run -o app.rec -- true").exits(2).err, "app.json already exists");
}

#[test]
fn a_program_without_ur_calls_gets_reasons_and_no_trace() {
    let lab = Lab::latest();
    assert_has(&lab.urscope("run -o rec -- true").ok().err, "made no UR call. It may have");
    assert_has(&lab.urscope("export rec -o t.json").exits(2).err, "made no UR call");
    assert_has(&lab.preloaded("true").ok().err, "made no UR call");
    assert_eq!(lab.list(""), ["rec"]);
}

#[test]
fn what_is_no_recording_gets_a_clear_error() {
    let lab = Lab::latest();
    fs::write(lab.path("trace.json"), "{}").unwrap();
    fs::create_dir(lab.path("empty")).unwrap();
    for (name, cause) in [("missing", "No such file"), ("trace.json", "it is a file"), ("empty", "holds no recording")]
    {
        let ran = lab.urscope(&format!("report {name}")).exits(2);
        assert_has(&ran.err, &format!("cannot open the recording {name}: "));
        assert_has(&ran.err, cause);
    }
}

#[test]
fn doctor_finds_each_release_and_its_device() {
    for release in releases() {
        let lab = Lab::new(release);
        let found = lab.urscope("doctor").ok().out;
        let loader = found.lines().find(|line| line.starts_with("UR ")).unwrap();
        assert!(loader.ends_with(&format!(": {release}")), "{found}");
        assert_has(&found, "(Intel(R) OpenCL)");
    }
    let bare = Lab::latest().urscope("doctor").env_remove("OCL_ICD_FILENAMES").ok().out;
    assert!(bare.contains("pip install intel-opencl-rt") || bare.contains("  Device"), "{bare}");
}

#[test]
fn layer_path_names_the_library() {
    let lab = Lab::latest();
    // LD_PRELOAD cannot name a file in this cache.
    let path = lab
        .urscope("layer-path")
        .env("XDG_CACHE_HOME", lab.path("my cache"))
        .env("XDG_RUNTIME_DIR", lab.path(""))
        .ok()
        .out;
    assert!(path.ends_with("/liburscope.so\n") && !path.contains(' '), "{path}");
    assert!(fs::read(path.trim()).unwrap() == fs::read(LAYER).unwrap());
}

#[test]
#[ignore = "is slow: cargo xtask test --all"]
fn bench_runs_every_workload_under_every_peer() {
    for release in ["2025.0", "2026.2"] {
        let lab = Lab::new(release);
        let ran = lab
            .urscope("bench --calls 2000 --launches 2000 --format json")
            .env("XDG_CACHE_HOME", lab.path("cache"))
            .ok();
        let results: serde_json::Value = serde_json::from_str(&ran.out).unwrap();
        assert_eq!((ran.err.as_str(), items(&results["workloads"]).len()), ("", 6));
        for workload in items(&results["workloads"]) {
            assert!(workload["floor_ns"].as_f64() > Some(0.0));
            let ways: Vec<_> = items(&workload["ways"])
                .iter()
                .filter(|way| way["ns"].as_f64() > Some(0.0))
                .map(|way| &way["way"])
                .collect();
            for way in ["untraced", "urscope", "UR_LAYER_TRACING, empty subscriber", "sycl-trace's collector"] {
                assert!(ways.contains(&&json!(way)), "{workload}");
            }
        }
    }
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let lab = Lab::latest();
    let help = lab.urscope("--help").ok().out;
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let names: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    let script = lab.urscope("completions bash").ok().out
        + "COMP_WORDS=(urscope '') COMP_CWORD=1; _urscope urscope '' urscope; echo ${COMPREPLY[@]}";
    std::fs::write(lab.path("complete.sh"), script).unwrap();
    let offered = lab.command("bash").arg("complete.sh").ok().out;
    assert!(names.contains(&"layer-path"));
    for name in names.into_iter().filter(|name| !["", "help"].contains(name)) {
        assert_has(&lab.urscope(&format!("{name} --help")).ok().out, "\nExample");
        assert!(offered.split_whitespace().any(|word| word == name), "{offered}");
    }
}

#[test]
fn verbose_says_what_was_chosen_and_changes_no_result() {
    let lab = Lab::latest();
    assert_has(&lab.record("-v", lab.sycl("tour.cpp")).ok().err, "liburscope.so");
    let (quiet, verbose) = (lab.urscope("report rec").ok(), lab.urscope("-v report rec").ok());
    assert_eq!((quiet.err.as_str(), quiet.out), ("", verbose.out));
    assert_has(&verbose.err, &format!("release=\"{}\"", lab.runtime.release()));
}

/// The CPU device has no physical memory, nor images without bindings.
#[test]
fn the_memory_table_has_physical_memory_and_images() {
    let lab = Lab::latest();
    stand_in(&lab, &ur_abi::RELEASES.last().unwrap().schema(), "");
    let main = "int main() {
        void *h = 64, *physical = 128, *start = 1 << 20;
        ur_exp_image_mem_native_handle_t image = 192;
        ur_image_format_t format = {UR_IMAGE_CHANNEL_ORDER_RG, UR_IMAGE_CHANNEL_TYPE_UNORM_INT16};
        ur_image_desc_t volume = {UR_STRUCTURE_TYPE_IMAGE_DESC, 0, UR_MEM_TYPE_IMAGE3D, 10, 5, 3, 99};
        urVirtualMemReserve(h, 0, 1 << 20, &start);
        urPhysicalMemCreate(h, h, 8192, 0, &physical);
        urPhysicalMemRetain(physical);
        urPhysicalMemRelease(physical);
        urBindlessImagesImageAllocateExp(h, h, &format, &volume, &image);
        urBindlessImagesImageFreeExp(h, h, image);
    }";
    lab.record("--device off", caller(&lab, main)).ok();
    let held = |peak: u64, last: u64| json!({"allocations": 1, "peak_bytes": peak, "final_bytes": last});
    assert_eq!(lab.report()["memory"], json!({"image": held(600, 0), "physical": held(8192, 8192)}));
}
