//! Forks, threads, and calls at awkward times.

use super::*;
use std::collections::HashSet;

#[test]
fn children_of_a_busy_parent_get_their_own_streams() {
    for (lab, program) in ordeals() {
        lab.record("", &program).arg("fork").ok();
        let report = lab.report();
        let counts: Vec<_> = items(&report["processes"])[1..].iter().map(|process| number(&process["calls"])).collect();
        // SYCL asks for the size, and then for the text.
        assert_eq!((counts, &report["completeness"]["complete"]), (vec![200; 20], &true.into()));
        let calls = lab.calls();
        assert_eq!(calls.iter().map(|call| number(&call["id"])).collect::<HashSet<_>>().len(), calls.len());
    }
}

#[test]
fn a_daemon_records_on_after_the_command_has_ended() {
    for (lab, program) in ordeals() {
        lab.record("", &program).arg("daemon").ok();
        while items(&lab.report()["processes"]).len() < 2 {
            thread::sleep(Duration::from_millis(100));
        }
        await_end(&lab);
        assert_eq!(lab.report()["processes"][1]["calls"], 100_000);
    }
}

#[test]
fn a_shell_wrapper_is_seen_through() {
    for (lab, program) in ordeals() {
        let script = ["-c", "cd / && \"$0\" count 3 && \"$0\" count 4 | cat"];
        assert_eq!(lab.record("", "bash").args(script).arg(&program).ok().err, "");
        assert_eq!(marks(&lab.calls()), [1, 2, 3, 1, 2, 3, 4]);
        assert_eq!(
            lab.preloaded("bash").env("URSCOPE_OUTPUT", lab.path("out/t.json")).args(script).arg(&program).ok().err,
            ""
        );
        assert_eq!(lab.list("out").len(), 2);
    }
}

#[test]
fn thousands_of_threads_lose_no_call() {
    for (lab, program) in ordeals() {
        lab.record("", &program).arg("threads").ok();
        let calls = lab.calls();
        assert!(calls.is_sorted_by_key(|call| number(&call["start_ns"])));
        let mut marks = marks(&calls);
        marks.sort();
        assert!(marks.into_iter().eq(1..=3000 + 256 * 100));
        assert_eq!(lab.report()["processes"][0]["threads"], 1 + 3000 + 256);
    }
}

#[test]
fn calls_from_destructors_are_in_the_trace() {
    // On 2025.0 the program aborts untraced too, since SYCL has shut down by then.
    for (lab, program) in ordeals().filter(|(lab, _)| lab.runtime.release() != "2025.0") {
        lab.preloaded(&program).env("URSCOPE_OUTPUT", "t.json").arg("late").ok();
        assert_marks(items(&lab.json("t.json")["traceEvents"]), 6);
    }
}

#[test]
fn the_loader_can_start_and_stop_again_and_again() {
    for release in among(&["2025.0", "2025.3", "2026.2"]) {
        let lab = Lab::new(release);
        assert_eq!(lab.record("", lab.direct("restarts.cpp")).ok().err, "");
        let events = lab.events("rec");
        assert_eq!(["urLoaderInit", "urLoaderTearDown", "fill"].map(|name| named(&events, name).len()), [100; 3]);
    }
}

#[test]
fn the_program_may_change_directory_and_close_everything() {
    for (lab, program) in ordeals() {
        lab.preloaded(&program).env("URSCOPE_OUTPUT", "t.json").arg("restless").ok();
        assert_marks(items(&lab.json("t.json")["traceEvents"]), 50000);
    }
}
