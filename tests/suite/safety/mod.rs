//! No trace is lost, and no program is harmed.

mod bugs;
mod code;
mod completeness;
mod damage;
mod endings;
mod files;
mod interruptions;
mod large_values;
mod machine;
mod processes;
mod sanitizers;
mod seal;
mod signals;
mod transparency;

use crate::support::*;
use serde_json::Value;
use std::process::Command;
use std::{path::PathBuf, thread, time::Duration};

/// A lab and `ordeals.cpp`, for each entrance.
pub fn ordeals() -> impl Iterator<Item = (Lab, PathBuf)> {
    entrances().into_iter().map(Lab::new).map(|lab| {
        let program = lab.sycl("ordeals.cpp");
        (lab, program)
    })
}

/// The numbers that the program marked.
pub fn marks(events: &[Value]) -> Vec<u64> {
    let address = |call: &&Value| u64::from_str_radix(&call["args"]["pMem"].as_str().unwrap()[2..], 16).unwrap();
    named(events, "urUSMGetMemAllocInfo").iter().map(address).collect()
}

#[track_caller]
fn assert_marks(events: &[Value], last: u64) {
    let marks = marks(events);
    assert!(
        marks.iter().copied().eq(1..=last),
        "{} marks, from {:?} to {:?}",
        marks.len(),
        marks.first(),
        marks.last()
    );
}

pub fn signal(name: &str, target: impl std::fmt::Display) {
    Command::new("sh").args(["-c", &format!("kill -{name} {target}")]).ok();
}

pub fn await_end(lab: &Lab) {
    while ur_trace::Recording::open(&lab.path("rec")).unwrap().is_live() {
        thread::sleep(Duration::from_millis(50));
    }
}
