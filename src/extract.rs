//! `urscope extract`.

use crate::{output::say, replay::RuntimeFlags};
use anyhow::{Context, Result};
use std::{path::PathBuf, process::ExitCode};
use ur_trace::Recording;

/// Write one launch of a capture as a small recording, with a C++ program that runs it without urscope
#[derive(clap::Args)]
#[command(after_help = "It may run the launches before that one, to make its inputs again.\n\n\
    Example:\n  urscope extract app.rec --call 87 -o reproducer")]
pub struct Extract {
    /// The folder that `urscope record --data` made
    #[arg(value_name = "REC")]
    recording: PathBuf,
    /// The launch, as `replay`, `check`, `diff` and `print` number it
    #[arg(long, value_name = "ID", value_parser = call)]
    call: u64,
    /// The folder to create
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

fn call(text: &str) -> Result<u64> {
    text.trim().trim_start_matches('#').parse().ok().context("it is not the id of a call, such as 87")
}

impl Extract {
    pub fn run(self) -> Result<ExitCode> {
        let (recording, folder) = (Recording::open(&self.recording)?, self.output.components().collect::<PathBuf>());
        let kernel = ur_replay::extract(&recording, self.call, &folder, &self.runtime.options(&recording)?)?;
        say(&format!(
            "wrote launch #{} of {kernel} to {}. Its README says how to build and run it",
            self.call,
            folder.display()
        ));
        Ok(ExitCode::SUCCESS)
    }
}
