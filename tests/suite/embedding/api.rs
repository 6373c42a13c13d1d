//! `urscope.h`, and pausing from outside.

use crate::safety::{marks, ordeals};
use crate::support::*;
use serde_json::json;

#[test]
fn a_program_runs_where_urscope_is_absent_or_off() {
    let lab = Lab::latest();
    let program = lab.sycl("annotated.cpp");
    for preload in ["", LAYER] {
        let out = lab.command(&program).env("LD_PRELOAD", preload).ok().out;
        assert!(out.starts_with("0 0 ") && out.ends_with("\n-1\n"), "{out}");
    }
    assert_eq!(lab.list(""), [""; 0]);
}

#[test]
fn ranges_ids_and_collected_events_agree_with_the_recording() {
    for lab in entrances().map(Lab::new) {
        let out = lab.record("--paused", lab.sycl("annotated.cpp")).ok().out;
        let mut lines: Vec<Vec<&str>> = out.lines().map(|line| line.split(' ').collect()).collect();
        let (head, count, n) = (lines.remove(0), lines.pop().unwrap(), |word: &str| word.parse::<u64>().unwrap());
        assert_eq!((&head[..2], n(count[0])), (&["1", "1"][..], lines.len() as u64));
        assert!(
            lines.iter().all(|line| n(head[2]) <= n(line[2]) && n(line[2]) <= n(line[3]) && n(line[3]) <= n(head[3])),
            "{out}"
        );
        let collected = |kind, column: usize| -> Vec<_> {
            lines.iter().filter(|line| line[0] == kind).map(|line| line[column]).collect()
        };
        assert_eq!(
            [collected("1", 1), collected("1", 5), collected("3", 6)],
            [["first"; 3], ["101", "102", "103"], ["16"; 3]]
        );
        assert_eq!([collected("5", 1), collected("6", 1)], [["step", "say"].repeat(3), vec!["middle"]]);

        // The kernel and the queue were made during the pause, in which `second` ran.
        let events = lab.events("rec");
        assert!(named(&events, "second").is_empty() && named(&events, "urQueueCreate").is_empty());
        for ((span, id), step) in named(&events, "first").into_iter().zip(collected("1", 4)).zip(101..) {
            let call = of_kind(&events, "call").into_iter().find(|call| call["id"] == n(id)).unwrap();
            assert_eq!(json!([span["call"], call["kernel"], call["correlation_id"]]), json!([n(id), "first", step]));
        }
        assert_has(&lab.urscope("print rec --only urEnqueueKernel*").ok().out, "queue#1");

        let by = lab.urscope("report rec --by range --format json").ok().json();
        let row = |name| items(&by["by"]["rows"]).iter().find(|row| row["name"] == name).unwrap();
        let total: u64 = named(&events, "step").into_iter().map(duration).sum();
        assert_eq!(json!([row("step")["count"], row("step")["total_ns"], row("step")["spans"]]), json!([3, total, 6]));
        assert_eq!(json!([row("worker")["count"], row("worker")["calls"]]), json!([800, 808]));
    }
}

#[test]
fn a_running_program_is_paused_and_resumed_from_outside() {
    for (lab, program) in ordeals() {
        for (flags, verb, recorded) in [("", "pause", 1..=10), ("--paused", "resume", 11..=50000)] {
            let child = started(lab.record(flags, &program).arg("pause"));
            lab.urscope(&format!("{verb} rec")).ok();
            assert!(child.wait_with_output().unwrap().status.success());
            assert!(marks(&lab.events("rec")).into_iter().eq(recorded), "{verb}");
            assert_has(&lab.urscope("report rec").ok().out, "paused");
        }
        assert_has(&lab.urscope("pause rec").exits(2).err, "nothing on this host is being recorded");
    }
}
