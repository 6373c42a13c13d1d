//! `urscope completions`.

use anyhow::Result;
use std::{io, io::Write, process::ExitCode};

/// Print a script that has a shell complete urscope's commands and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  source <(urscope completions bash)\n  \
    urscope completions fish > ~/.config/fish/completions/urscope.fish")]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut flags: clap::Command) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut flags, "urscope", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
