//! urscope removes and replaces only what it wrote.

use super::*;
use std::{fs, os::unix::fs::symlink};

fn put(lab: &Lab, name: &str) {
    fs::create_dir_all(lab.path(name).parent().unwrap()).unwrap();
    fs::write(lab.path(name), "mine\n").unwrap();
}

#[track_caller]
fn assert_kept(lab: &Lab, name: &str) {
    assert_eq!(fs::read_to_string(lab.path(name)).unwrap(), "mine\n");
}

#[test]
fn force_refuses_a_folder_that_only_looks_like_a_recording() {
    let names =
        ["rank-0/model", "data.process", "a.process/notes", "a-1-2.process/notes", "schema-1.json", ".tmp1", "paused"];
    for (name, rank) in names.into_iter().flat_map(|name| [(name, None), (name, Some(("PMI_RANK", "1")))]) {
        let (lab, path) = (Lab::latest(), format!("rec/{name}"));
        put(&lab, &path);
        let said = lab.record("", "touch").arg("ran").envs(rank).exits(2).err;
        assert_has(&said, "rec exists and is not");
        assert_kept(&lab, &path);
        assert_eq!((lab.list("").len(), lab.list("rec").len()), (1, 1));
    }
}

#[test]
fn force_replaces_a_recording_and_leaves_the_users_files_in_it() {
    let lab = Lab::latest();
    let program = lab.direct("direct.cpp");
    lab.record("", &program).ok();
    ["rec/result.csv", "rec/plots/speed.png"].iter().for_each(|name| put(&lab, name));
    let (before, calls) = (lab.list("rec"), lab.calls().len());
    lab.record("", "./missing").exits(127);
    assert_eq!(lab.list("rec"), before);
    lab.record("", &program).ok();
    assert_eq!((lab.list("rec").len(), lab.calls().len()), (before.len(), calls));
    ["rec/result.csv", "rec/plots/speed.png"].iter().for_each(|name| assert_kept(&lab, name));

    let process = lab.list("rec").into_iter().find(|name| name.ends_with(".process")).unwrap();
    let inside = format!("rec/{process}/remarks.txt");
    put(&lab, &inside);
    assert_has(&lab.record("", &program).exits(2).err, &format!("urscope did not write {inside}"));
    assert_kept(&lab, &inside);
}

#[test]
fn force_refuses_a_recording_that_is_being_made() {
    let lab = Lab::latest();
    let mut before_any_call = started(lab.record("", "sh").args(["-c", "echo; read line"]));
    assert_has(&lab.record("", "true").exits(2).err, "rec is still being recorded");
    drop(before_any_call.stdin.take());
    before_any_call.wait().unwrap();

    let mut without_the_command = started(lab.record("", lab.sycl("ordeals.cpp")).args(["end", "wait"]));
    let open = without_the_command.stdin.take();
    without_the_command.kill().unwrap();
    without_the_command.wait().unwrap();
    assert_has(&lab.record("", "true").exits(2).err, "rec is still being recorded");
    drop(open);
    await_end(&lab);
    lab.record("", "true").ok();
}

#[test]
fn a_trace_takes_another_name_if_the_program_has_taken_its_own() {
    let lab = Lab::latest();
    for flags in ["", "--force"] {
        let mut command = lab.urscope(&format!("run {flags} -o bench -- sh -c"));
        let said = command.arg("$0; echo mine > bench.json").arg(lab.direct("direct.cpp")).ok().err;
        assert_has(&said, "open bench.urscope.json in");
        assert_kept(&lab, "bench.json");
        assert_eq!(lab.list(""), ["bench", "bench.json", "bench.urscope.json"]);
    }
    for (lab, program) in ordeals() {
        let mut child = started(lab.preloaded(&program).env("URSCOPE_OUTPUT", "t.json").args(["end", "wait"]));
        ["t.json", "t.json.rec/result"].iter().for_each(|name| put(&lab, name));
        drop(child.stdin.take());
        let other = format!("t-{}.json", child.id());
        assert_has(&Ran::from(child.wait_with_output().unwrap()).err, &other);
        ["t.json", "t.json.rec/result"].iter().for_each(|name| assert_kept(&lab, name));
        assert_eq!(lab.list("t.json.rec"), ["result"]);
        assert_marks(items(&lab.json(&other)["traceEvents"]), 5010);
    }
}

#[test]
fn an_export_replaces_only_an_export() {
    let lab = Lab::latest();
    lab.record("", lab.direct("direct.cpp")).ok();
    symlink("target.json", lab.path("link.json")).unwrap();
    for (flags, file) in [
        ("-o t.json", "t.json"),
        ("-o link.json", "target.json"),
        ("-o t.pftrace", "t.pftrace"),
        ("--format kineto -o ranks", "ranks/rank-0.json"),
        ("--format parquet -o tables", "tables/calls/rank=0/data.parquet"),
    ] {
        let export = || lab.urscope(&format!("export rec {flags}"));
        export().ok();
        export().ok();
        put(&lab, file);
        assert_has(&export().exits(2).err, "urscope did not write");
        assert_kept(&lab, file);
    }
}
