//! A recording made by a release opens, whole, in every later one.

use crate::support::*;
use serde_json::Value;
use std::fs;

/// Each archive holds `rec`, a recording of `annotated.cpp`, and `events.jsonl`, which its release printed for it.
#[test]
fn released_recordings_give_what_they_gave() {
    for version in 1..=ur_trace::format::VERSION {
        let lab = Lab::latest();
        lab.unpack(&format!("format-{version}"));
        let (events, before) = (lab.events("rec"), fs::read_to_string(lab.path("events.jsonl")).unwrap());
        assert_eq!(events.len(), before.lines().count());
        for (event, line) in events.iter().zip(before.lines()) {
            // A later release may add fields.
            let fields: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
            assert!(fields.iter().all(|(name, value)| event[name] == *value), "{line} became {event}");
        }
    }
}

/// `rec` is of `check --host-samples -- faults wrong`, and `check.json` is what its release found in it.
#[test]
fn a_released_recording_keeps_its_code_its_stacks_and_its_samples() {
    let lab = Lab::latest();
    lab.unpack("checked-2");
    let (now, before) = (lab.urscope("check rec --format json").exits(1).json(), lab.json("check.json"));
    assert_eq!(now["checked"], before["checked"]);
    assert!(items(&before["findings"]).len() >= 2);
    for finding in items(&before["findings"]) {
        let is_alike =
            |found: &Value| ["rule", "source", "accesses"].iter().all(|field| found[field] == finding[field]);
        assert!(items(&now["findings"]).iter().any(is_alike), "{finding} is gone");
    }
    let report = lab.report();
    assert!(report["completeness"]["complete"] == true && number(&report["host_states"][0]["ns"]) > 0);
}
