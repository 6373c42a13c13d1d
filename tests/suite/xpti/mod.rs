//! XPTI, both ways.

mod producer;
mod sycl;

use crate::support::*;
use std::{ffi::OsStr, path::PathBuf, process::Command};

const SOME_RELEASES: &[&str] = &["2025.0", "2025.3", "2026.2"];

pub fn subscriber(lab: &Lab, source: &str) -> PathBuf {
    lab.build(source, &["-shared", "-fPIC", "-lxptifw"])
}

pub fn subscribe(mut command: Command, subscriber: impl AsRef<OsStr>) -> Command {
    command
        .env("XPTI_TRACE_ENABLE", "1")
        .env("XPTI_FRAMEWORK_DISPATCHER", "libxptifw.so")
        .env("XPTI_SUBSCRIBERS", subscriber);
    command
}
