//! A recording made by a release opens, whole, in every later one.

use crate::support::*;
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
