//! `urscope extract`.

use crate::{output::say, partial::Partial, reading, replay::RuntimeFlags};
use anyhow::{Context, Result, ensure};
use std::{fs, path::PathBuf, process::ExitCode};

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
        let (recording, folder) = (reading::open(&self.recording)?, self.output.components().collect::<PathBuf>());
        let is_free = folder.symlink_metadata().is_err()
            || fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_free, "{} exists and is not an empty folder: choose another name with -o", folder.display());
        let cannot = || format!("cannot write to {}", folder.display());
        let partial = Partial::folder(&folder).with_context(cannot)?;
        let extracted = ur_replay::extract(&recording, self.call, partial.path(), &self.runtime.options(&recording)?)?;
        let kernel = extracted.with_context(cannot)?;
        partial.finish().with_context(cannot)?;
        say(&format!(
            "wrote launch #{} of {kernel} to {}. Its README says how to build and run it",
            self.call,
            folder.display()
        ));
        Ok(ExitCode::SUCCESS)
    }
}
