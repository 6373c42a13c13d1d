//! `record --data`, and what reads a capture.

mod capturing;
mod extract;
mod replay;
mod rules;

use crate::support::*;
use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use xtask::compile::{GPU_RELEASE, for_spirv};

const SOURCE: &str = "tests/programs/captured.cpp";
/// The launches of its case `kinds`.
const KINDS: &str = "three_kinds, in_struct, in_memory, sub_buffer, local_memory, constant, globals, globals, graph of node, graph of node";

/// A lab whose `rec` is a capture of one of its cases.
fn captured(flags: &str, case: &str) -> Lab {
    let lab = Lab::new(GPU_RELEASE);
    capture(&lab, flags, case).ran();
    lab
}

fn capture(lab: &Lab, flags: &str, case: &str) -> Command {
    let mut command = lab.record(&format!("--data {flags}"), for_spirv(SOURCE, "-O2").unwrap());
    command.args(case.split(' '));
    command
}

/// Such as `shift identical, scale different`. Checks the exit status too.
#[track_caller]
fn verdicts(replay: &mut Command) -> (String, Vec<Value>) {
    let ran = replay.args(["--format", "json"]).ran();
    let launches = items(&ran.json()["launches"]).to_vec();
    let text =
        |launch: &Value| format!("{} {}", launch["kernel"].as_str().unwrap(), launch["verdict"].as_str().unwrap());
    let all = launches.iter().map(text).collect::<Vec<_>>().join(", ");
    assert_eq!(ran.code, Some(i32::from(all.contains("different") || all.contains("not-run"))), "{all}");
    (all, launches)
}

fn all_identical(kernels: &str) -> String {
    format!("{} identical", kernels.replace(',', " identical,"))
}

fn file_of_process(lab: &Lab, name: &str) -> PathBuf {
    ur_trace::recording::process_folders(&lab.path("rec")).unwrap()[0].join(name)
}
