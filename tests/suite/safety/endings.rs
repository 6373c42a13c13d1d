//! Crashes, hangs and long runs.

use super::*;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::{fs, os::unix::process::CommandExt};

/// Every finished call is there once, and the one in flight has its inputs.
#[track_caller]
fn check_ending(calls: &[Value]) {
    let at = calls.iter().position(|call| call["end_ns"].is_null()).expect("a call is in flight");
    assert_marks(&calls[..at], 5000);
    assert_eq!((&calls[at]["name"], &calls[at]["result"]), (&"urEventWait".into(), &Value::Null));
    let made = &named(calls, "urEventCreateWithNativeHandle")[0]["args"]["phEvent"];
    assert_eq!(&calls[at]["args"]["phEventWaitList"][0], made);
}

#[test]
fn however_it_ends_the_calls_are_there() {
    let died = |signal| format!("died of {signal} inside this call:\n");
    for (lab, program) in ordeals() {
        for (how, status, says) in [
            ("segfault", 139, died("SIGSEGV")),
            ("abort", 134, died("SIGABRT")),
            ("kill", 137, died("SIGKILL")),
            ("_exit", 3, "ended inside this call:\n".into()),
            ("handled", 42, "ended inside this call:\n".into()),
            ("exec", 0, "in 2 processes".into()),
        ] {
            let said = lab.urscope("run --force -o rec --").arg(&program).args(["end", how]).exits(status).err;
            assert_has(&said, &says);
            assert_has(&said, "urEventWait(numEvents=1, phEventWaitList=[event#1]) = ?");
            check_ending(&lab.calls());
            assert!(
                items(&lab.json("rec.json")["traceEvents"])
                    .iter()
                    .any(|event| event["ph"] == "B" && event["name"] == "urEventWait")
            );
        }
    }
}

#[test]
fn signals_reach_the_program_as_they_would_untraced() {
    for (lab, program) in ordeals() {
        // Ctrl-C goes to the whole group. A job manager signals only the process that it started.
        for (how, name, group, status) in
            [("wait", "INT", "-", 130), ("interruptible", "INT", "-", 43), ("wait", "TERM", "", 143)]
        {
            let mut command = lab.urscope("run --force -o rec --");
            // SAFETY: a plain call. A shell has background jobs ignore SIGINT.
            unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
            let mut child = started(command.arg(&program).args(["end", how]).process_group(0));
            let _open = child.stdin.take();
            signal(name, format!("{group}{}", child.id()));
            let ran = Ran::from(child.wait_with_output().unwrap());
            assert_eq!(ran.code, Some(status), "{}", ran.err);
            assert_has(&ran.err, "inside this call:");
            check_ending(&lab.calls());
        }
    }
    let lab = Lab::latest();
    let dispositions = |prefix: &str| {
        lab.command("sh")
            .args(["-c", &format!("trap '' PIPE HUP; {prefix} grep -E '^Sig(Blk|Ign)' /proc/self/status")])
            .ok()
            .out
    };
    assert_eq!(dispositions(&format!("{URSCOPE} record -o signals --")), dispositions(""));
}

#[test]
fn killing_urscope_loses_nothing() {
    for (lab, program) in ordeals() {
        let mut child = started(lab.record("", &program).arg("pause"));
        child.kill().unwrap();
        child.wait().unwrap();
        await_end(&lab);
        assert_marks(&lab.calls(), 50000);
        let gaps = &lab.report()["completeness"]["gaps"];
        assert!(matches!(items(gaps), [gap] if gap.to_string().contains("no seal: urscope was killed")), "{gaps}");
    }
}

#[test]
fn export_finishes_what_the_chrome_sink_left() {
    for (lab, program) in ordeals() {
        assert_eq!(lab.preloaded(&program).env("URSCOPE_OUTPUT", "t.json").args(["end", "kill"]).ran().code, None);
        assert_eq!(lab.list(""), ["t.json.rec"]);
        check_ending(&lab.events("t.json.rec"));
        lab.urscope("export t.json.rec --format chrome -o t.json").ok();
        assert_marks(items(&lab.json("t.json")["traceEvents"]), 5000);

        let said = lab.preloaded(&program).env("URSCOPE_OUTPUT", "big trace.json").args(["count", "2000000"]).ok().err;
        assert_has(&said, "the recording is larger than 16 MiB. To write it, run: urscope export '");
        assert_has(&said, "/big trace.json.rec' --format chrome -o '");
        assert!(lab.path("big trace.json.rec").exists() && !lab.path("big trace.json").exists());
    }
}

#[test]
fn a_live_recording_shows_where_it_is_stuck() {
    for (lab, program) in ordeals() {
        let mut child = started(lab.record("", &program).args(["end", "wait"]));
        let report = lab.urscope("report rec").ok().out;
        assert_has(&report, "has been inside this call for ");
        assert_has(&report, "urEventWait(numEvents=1");

        let mut follower = lab.urscope("print rec --follow --format jsonl").stdout(Stdio::piped()).spawn().unwrap();
        let mut followed = Vec::<Value>::new();
        for line in BufReader::new(follower.stdout.take().unwrap()).lines() {
            followed.push(serde_json::from_str(&line.unwrap()).unwrap());
            if followed.last().unwrap()["end_ns"].is_null() {
                drop(child.stdin.take());
            }
        }
        assert!(follower.wait().unwrap().success() && child.wait().unwrap().success());
        check_ending(&followed);
        let finished = followed.iter().filter(|call| !call["end_ns"].is_null());
        assert!(
            finished
                .map(|call| (&call["id"], &call["args"]))
                .eq(lab.calls().iter().map(|call| (&call["id"], &call["args"])))
        );
    }
}

#[test]
fn a_ring_keeps_the_latest_calls_and_the_oldest_names() {
    for (lab, program) in ordeals() {
        lab.record("--ring 1MiB", &program).args(["ring", "1000000"]).ok();
        let process =
            fs::read_dir(lab.path("rec")).unwrap().flatten().find(|entry| entry.path().is_dir()).unwrap().path();
        let sizes = fs::read_dir(process)
            .unwrap()
            .flatten()
            .map(|file| (file.file_name() == "notes", file.metadata().unwrap().len()));
        let (notes, extents): (Vec<_>, Vec<_>) = sizes.partition(|(is_notes, _)| *is_notes);
        assert!(extents.iter().map(|(_, size)| size).sum::<u64>() <= (1 << 20) + 4096, "{extents:?}");
        // 20,000 kernels were made, which would take 3 MB of notes.
        assert!(notes[0].1 < 2 << 20, "{notes:?}");

        let marks = marks(&lab.calls());
        assert!(marks.len() > 50_000 && marks.iter().copied().eq(marks[0]..=1_000_000));
        let printed = lab.urscope("print rec --only urEnqueueKernel*").ok();
        assert_has(&printed.out, "(hQueue=queue#1, hKernel=kernel#1<plain>,");
        assert_has(&printed.out, "kernel plain <");
        assert_has(&printed.err, "kept only its latest calls");
    }
}
