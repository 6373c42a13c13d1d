//! Calls from signal handlers, and from children that have run no fork handlers.

use super::*;

/// How many `urDeviceGetNativeHandle` the program made, and how many calls the recording lost.
fn run(lab: &Lab, flags: &str, place: &str) -> (u64, u64) {
    let ran = lab.record(flags, lab.direct("interrupted.cpp")).arg(place).ok();
    assert_eq!(ran.err, "");
    let (made, report) = (ran.out.trim().parse().unwrap(), lab.report());
    let lost = number(&report["completeness"]["lost_calls"]);
    assert_eq!(report["completeness"]["complete"], lost == 0, "{}", report["completeness"]);
    (made, lost)
}

fn recorded(lab: &Lab) -> u64 {
    let report = lab.report();
    items(&report["api"])
        .iter()
        .flat_map(|backend| named(items(&backend["functions"]), "urDeviceGetNativeHandle"))
        .map(|row| number(&row["calls"]))
        .sum()
}

#[test]
fn a_handler_may_call_ur_inside_another_call() {
    for lab in entrances().map(Lab::new) {
        let (made, lost) = run(&lab, "", "return");
        assert_eq!((recorded(&lab), lost), (made, 0));
    }
}

#[test]
fn a_call_that_interrupts_an_observer_is_made_and_counted() {
    for flags in ["", "--stacks --sync"] {
        let lab = Lab::latest();
        let (made, lost) = run(&lab, flags, "launch");
        assert_eq!(recorded(&lab) + lost, made);
    }
}

#[test]
fn a_handler_may_exit_inside_a_call() {
    let lab = Lab::latest();
    for _ in 0..20 {
        let (made, lost) = run(&lab, "", "exit");
        // The call that was interrupted may have begun or ended, and the program has not counted it.
        assert!(lost == 0 && (made..=made + 1).contains(&recorded(&lab)), "{made} {lost} {}", recorded(&lab));
    }
}

#[test]
fn a_child_with_no_fork_handlers_gets_its_own_stream() {
    for lab in entrances().map(Lab::new) {
        let (made, lost) = run(&lab, "", "_Fork");
        let counts: Vec<_> =
            items(&lab.report()["processes"])[1..].iter().map(|process| number(&process["calls"])).collect();
        assert_eq!((counts, recorded(&lab), lost), (vec![100; 20], made + 2000, 0));
    }
}
