//! A value that is passed by its bytes, as a kernel's lambda is.

use crate::support::*;
use std::fs;

/// Records a fill with each of these patterns, and returns the bytes that the calls take before they are packed.
fn record(lab: &Lab, patterns: &[Vec<u8>]) -> u64 {
    let hex = |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let lines: Vec<_> = patterns.iter().map(hex).collect();
    fs::write(lab.path("patterns"), lines.join("\n")).unwrap();
    lab.record("--device off", lab.direct("patterns.cpp")).arg("patterns").ok();
    let calls = lab.calls();
    assert!(named(&calls, "urEnqueueUSMFill").iter().map(|call| &call["args"]["pPattern"]).eq(&lines));
    ur_trace::Recording::open(&lab.path("rec")).unwrap().size()
}

#[test]
fn every_byte_is_kept_whatever_the_size_and_whatever_has_changed() {
    let (mut dice, mut bytes) = (fastrand::Rng::with_seed(24), vec![0; 5000]);
    let sizes = (1..80).chain(1950..2060).chain([5000, 4, 4999, 768, 776, 24]);
    let patterns = sizes.cycle().take(600).map(|size| {
        for _ in 0..dice.usize(..size) >> dice.u32(..10) {
            bytes[dice.usize(..size)] = dice.u8(..);
        }
        bytes[..size].to_vec()
    });
    record(&Lab::latest(), &patterns.collect::<Vec<_>>());
}

#[test]
fn what_is_as_in_the_last_large_value_is_not_written_again() {
    let large: Vec<_> = (0..800).map(|at| at as u8).collect();
    let patterns = [large, vec![1; 8]].into_iter().cycle().take(2000).collect::<Vec<_>>();
    assert!(record(&Lab::latest(), &patterns) < 2000 * 100);
}
