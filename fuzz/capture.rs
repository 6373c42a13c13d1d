//! Any lines, with right checksums, as the steps of a capture, through `check` and `diff`. Seed it with real steps,
//! without their checksums.
#![no_main]

use std::{fs, sync::LazyLock};
use ur_analysis::{check::Outcome, data::DataComparison};
use ur_trace::format::capture::{BLOCKS, Progress, STEPS};
use ur_trace::format::notes::Note;
use ur_trace::{Filter, Recording};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let process = folder.path().join("host-1-1.process");
    fs::create_dir(&process).unwrap();
    Note::Capture(Progress::default()).append(&process).unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let process = FOLDER.path().join("host-1-1.process");
    let steps: String = text.lines().map(|line| format!("{:08x} {line}\n", crc32fast::hash(line.as_bytes()))).collect();
    fs::write(process.join(STEPS), steps).unwrap();
    fs::write(process.join(BLOCKS), text).unwrap();
    let (recording, filter) = (Recording::open(FOLDER.path()).unwrap(), Filter::default());
    Outcome::of(&recording, &filter, &[]);
    if let Ok(Some(comparison)) = DataComparison::of([&recording, &recording], &filter) {
        assert!(!comparison.differs());
    }
});
