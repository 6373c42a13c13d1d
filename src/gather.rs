//! `urscope gather`.

use crate::reading::mention_gaps;
use anyhow::{Context, Result};
use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};
use ur_trace::recording::{Packer, Recording};

/// Move into a recording what a killed job left on this host's own disk
#[derive(clap::Args)]
#[command(after_help = "Example:\n  srun --ntasks-per-node 1 urscope gather job.rec")]
pub struct Gather {
    /// The folder that `urscope record` made
    #[arg(value_name = "REC")]
    recording: PathBuf,
}

impl Gather {
    pub fn run(self) -> Result<ExitCode> {
        let recording = Recording::open(&self.recording)?;
        for folder in recording.processes.iter().filter_map(|process| process.folder.parent()).collect::<BTreeSet<_>>()
        {
            Packer::new(folder).finish().with_context(|| format!("cannot write to {}", folder.display()))?;
        }
        mention_gaps(&Recording::open(&self.recording)?);
        Ok(ExitCode::SUCCESS)
    }
}
