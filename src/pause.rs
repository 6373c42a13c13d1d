//! `urscope pause` and `urscope resume`.

use crate::output::say;
use anyhow::{Context, Result, ensure};
use std::{io::Write, mem::offset_of, os::unix::fs::FileExt, path::PathBuf, process::ExitCode};
use ur_trace::format::{PAUSED, extent::Status, notes::Note, private_file};
use ur_trace::recording::{Process, Recording};

#[derive(clap::Args)]
pub struct Target {
    /// The folder that the program is being recorded into
    #[arg(value_name = "REC")]
    recording: PathBuf,
}

/// The pause that is noted holds every call that is missed, so its note comes first and that of its end last.
fn tell(process: &Process, paused: bool) -> std::io::Result<()> {
    let note = || Note::Pause { ns: ur_host::monotonic_ns(), paused }.append(&process.folder);
    let status = private_file().open(Process::status_file(&process.folder))?;
    let switch = || status.write_all_at(&[paused.into()], offset_of!(Status, paused) as u64);
    if paused { note().and_then(|()| switch()) } else { switch().and_then(|()| note()) }
}

impl Target {
    pub fn set(self, paused: bool) -> Result<ExitCode> {
        let (name, boot) = (self.recording.display(), ur_host::start(false).boot);
        let before = Recording::open(&self.recording)?;
        ensure!(before.is_live(), "nothing on this host is being recorded into {name}");
        // First for the processes that have made no call yet, and then for all that have by now.
        let folders = before
            .runs
            .iter()
            .map(|run| &*run.folder)
            .chain(before.processes.iter().filter_map(|process| process.folder.parent()));
        for folder in folders {
            let mut file = private_file()
                .create(true)
                .open(folder.join(PAUSED))
                .with_context(|| format!("cannot write to {name}"))?;
            file.write_all(if paused { b"1" } else { b"0" })?;
        }
        let recording = Recording::open(&self.recording)?;
        for process in recording.processes.iter().filter(|process| process.is_live && process.start.boot == boot) {
            tell(process, paused).with_context(|| format!("cannot reach process {}", process.start.pid))?;
        }
        if recording.processes.iter().any(|process| process.start.boot != boot && process.end_ns.is_none()) {
            say("some of its processes are on other hosts: run this on each of them too");
        }
        Ok(ExitCode::SUCCESS)
    }
}
