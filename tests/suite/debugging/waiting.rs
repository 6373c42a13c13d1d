//! With `--sycl`, a thread that is stuck above UR is shown.

use crate::safety::signal;
use crate::support::*;
use serde_json::{Value, json};
use std::{thread, time::Duration};

/// The line of `waiting.cpp` that ends with this comment.
fn line(comment: &str) -> usize {
    let source = include_str!("../../programs/waiting.cpp");
    1 + source.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap()
}

/// The live report, once the main thread is in its last wait.
fn report_in_hang(lab: &Lab) -> Value {
    let look = |_| {
        thread::sleep(Duration::from_millis(200));
        Some(lab.report()).filter(|report| report["waits"][0]["duration_ns"].as_u64() > Some(200_000_000))
    };
    (0..100).find_map(look).unwrap_or_else(|| panic!("no wait shows: {}", lab.urscope("report rec").ok().out))
}

#[test]
fn the_wait_and_the_node_that_never_ran_have_their_lines() {
    for lab in entrances().map(Lab::new) {
        for (how, function, wait, node) in [
            ("queue", "queue::wait", "queue", "blocked"),
            ("event", "event::wait", "event", "blocked"),
            ("task", "queue::wait", "wait for the task", "task"),
            ("accessor", "host_accessor", "accessor", "task"),
        ] {
            let child = started(lab.record("--sycl --stacks", lab.sycl("waiting.cpp")).arg(how));
            let report = report_in_hang(&lab);
            let text = lab.urscope("report rec").ok().out;
            assert!(child.wait_with_output().unwrap().status.success());
            let waits: Vec<_> =
                items(&report["waits"]).iter().map(|wait| [&wait["function"], &wait["source"]["line"]]).collect();
            // The copy of a buffer to the device may be a node too.
            let groups = items(&report["pending_nodes"]).iter().filter(|node| node["type"] == "command_group_node");
            let nodes: Vec<_> = groups.map(|node| &node["source"]["line"]).collect();
            // A host task that is stuck has begun to run.
            let never_ran = Vec::from_iter((node == "blocked").then(|| line(node)));
            assert_eq!(json!([waits, nodes]), json!([[[function, line(wait)]], never_ran]), "{text}");
            if function != "host_accessor" {
                assert_eq!(report["waits"][0]["awaited"]["line"], line(node), "{text}");
            }
            assert_has(&text, &format!("has been inside {function} at waiting.cpp:{}", line(wait)));

            let report = lab.report();
            assert_eq!(json!([report["waits"], report["pending_nodes"]]), json!([[], []]));
        }
    }
}

#[test]
fn the_wait_is_still_there_after_a_kill() {
    let lab = Lab::latest();
    let mut child = started(lab.record("--sycl", lab.sycl("waiting.cpp")).arg("queue"));
    let _open = child.stdin.take();
    signal("KILL", &report_in_hang(&lab)["processes"][0]["pid"]);
    assert_eq!(child.wait().unwrap().code(), Some(137));
    assert_has(
        &lab.urscope("report rec").ok().out,
        &format!("had been inside queue::wait at waiting.cpp:{}", line("queue")),
    );
    let events = lab.events("rec");
    let open = of_kind(&events, "wait").into_iter().find(|wait| wait["end_ns"].is_null()).unwrap();
    assert_eq!(json!([open["function"], open["source"]["line"]]), json!(["queue::wait", line("queue")]));
}
