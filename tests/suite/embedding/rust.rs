//! The Rust API gives what the command does.

use crate::support::*;
use serde_json::{Value, json};
use std::{fs, io::ErrorKind, ops::ControlFlow};
use ur_trace::format::{NOTES, VERSION};
use urscope::{Error, Recording};

#[test]
fn its_answers_are_those_of_the_command() {
    let lab = Lab::latest();
    lab.unpack("format-1");
    lab.unpack("gpu-paging");
    let folders = ["rec", "first-touch-wrong.rec", "first-touch-mended.rec"];
    for folder in folders {
        let recording = Recording::open(lab.path(folder)).unwrap();
        let said = |command| lab.urscope(&format!("{command} {folder} --format json")).ran().json();

        let mut events = Vec::new();
        recording.events(|event| {
            let fields = json!([event.kind, event.name, event.start_ns, event.end_ns]);
            let whole = event.into_json();
            assert_eq!(fields, json!([whole["kind"], whole["name"], whole["start_ns"], whole["end_ns"]]));
            events.push(whole);
            ControlFlow::<()>::Continue(())
        });
        let printed = lab.urscope(&format!("print {folder} --format jsonl")).ok().out;
        assert_eq!(events, printed.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>());
        assert_eq!(recording.events(|event| ControlFlow::Break(event.into_json())).as_ref(), events.first());

        let report = recording.report();
        assert_eq!(report.calls, events.iter().filter(|event| event["kind"] == "call").count() as u64);
        assert_eq!(report.json["breakdown"], said("report")["breakdown"]);

        let (checks, checked) = (recording.check(), said("check"));
        assert_eq!(checks.json, checked);
        assert_eq!(checks.launches.partly, checked["checked"]["partly"]);
        let rules = items(&checked["findings"]).iter().map(|finding| finding["rule"].as_str().unwrap());
        assert!(checks.findings.iter().map(|finding| finding.rule).eq(rules));
        assert!(recording.diff(&recording).unwrap().is_equal);
    }
    let [_, wrong, mended] = folders.map(|folder| Recording::open(lab.path(folder)).unwrap());
    let diff = wrong.diff(&mended).unwrap();
    let said = lab.urscope(&format!("diff {} {} --format json", folders[1], folders[2])).ran().json();
    assert_eq!((diff.is_equal, diff.json), (false, said));
}

#[test]
fn its_errors_tell_their_causes_apart() {
    let lab = Lab::latest();
    let open = || Recording::open(lab.path("rec"));
    assert!(matches!(open(), Err(Error::Io(ErrorKind::NotFound, _))));
    fs::create_dir(lab.path("rec")).unwrap();
    assert!(matches!(open(), Err(Error::NotARecording(_))));

    lab.record("", "true").ran();
    let empty = open().unwrap();
    assert!(matches!(empty.diff(&empty), Err(Error::NotComparable(_))));

    let notes = lab.path("rec").join(NOTES);
    let mut start: Value = fs::read_to_string(&notes).unwrap().lines().next().unwrap()[9..].parse().unwrap();
    start["format"] = (VERSION + 1).into();
    fs::write(notes, format!("{:08x} {start}\n", crc32fast::hash(start.to_string().as_bytes()))).unwrap();
    let Err(error @ Error::NewerFormat(version, _)) = open() else { panic!("it opened") };
    assert_eq!(version, VERSION + 1);
    assert_has(&error.to_string(), "upgrade urscope");
}
