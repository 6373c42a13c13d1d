//! urscope's own time is its own, and is not put down to the program.

use super::slow::{adds_up, part};
use crate::support::*;
use serde_json::Value;

fn own_ns(call: &Value) -> u64 {
    call["tracing_ns"].as_u64().unwrap_or(0)
}

#[test]
fn work_inside_a_call_is_left_out_of_its_time() {
    for lab in entrances().map(Lab::new) {
        // A capture reads 16 MiB inside each launch.
        lab.record("--data", lab.sycl("slow.cpp")).args(["small-work-group", "mended"]).ok();
        let (report, calls) = (adds_up(lab.report()), lab.calls());
        let launches: Vec<_> = calls.iter().filter(|call| call["name"].to_string().contains("KernelLaunch")).collect();
        let inside: u64 = launches.iter().map(|launch| own_ns(launch)).sum();
        assert!(launches.len() == 31 && launches.iter().all(|launch| (1..duration(launch)).contains(&own_ns(launch))));
        let rows = items(&report["api"][0]["functions"]);
        let row = named(rows, launches[0]["name"].as_str().unwrap())[0];
        assert_eq!(number(&row["total_ns"]), launches.iter().map(|launch| duration(launch)).sum::<u64>() - inside);
        assert!(part(&report, "tracing") - number(&report["tracing_estimated_ns"]) >= inside * 9 / 10, "{inside}");
    }
}

#[test]
fn the_first_screen_has_our_share_only_when_it_is_over_two_percent() {
    let lab = Lab::latest();
    for (flags, rule) in [("--device off", "small-work-group"), ("--stacks", "wait-per-launch"), ("--data", "none")] {
        lab.record(flags, lab.sycl("slow.cpp")).args([rule, "wrong"]).ok();
        let (report, text) = (adds_up(lab.report()), lab.urscope("report rec").ok().out);
        let (own, estimated) = (part(&report, "tracing"), number(&report["tracing_estimated_ns"]));
        assert!((1..own).contains(&estimated), "{estimated} of {own} with {flags}");
        let sentence = text.lines().take(8).find(|line| line.contains("urscope's own tracing"));
        assert_eq!(sentence.is_some(), own > number(&report["run_ns"]) / 100 * 2, "{text}");
        sentence.inspect(|line| assert_has(line, "is an estimate"));
    }
}

#[test]
fn a_recording_that_has_no_word_of_our_time_gives_it_no_share() {
    let lab = Lab::latest();
    lab.unpack("format-1");
    assert_eq!(part(&adds_up(lab.report()), "tracing"), 0);
}

#[test]
fn fewer_launches_are_not_said_to_save_our_time() {
    let lab = Lab::latest();
    lab.record("--sycl", lab.sycl("periodic.cpp")).args(["50000", "2", "0", "0"]).ok();
    let report = lab.report();
    let advice = items(&report["advice"]).iter().find(|advice| advice["rule"] == "many-launches").unwrap();
    let (gain, ours) = (number(&advice["gain_ns"]), part(&report, "tracing"));
    let programs = part(&report, "host") + part(&report, "submission");
    assert!(gain <= programs + ours / 4, "{gain} ns of {programs}, beside {ours} of ours");
}
