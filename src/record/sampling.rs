//! `--host-samples`: the thread that samples the program.

use crate::output::say;
use anyhow::{Context, Result};
use std::{io, path::Path, sync::mpsc, thread};
use ur_sampler::Sampler;
use ur_trace::format::notes::Note;

/// Beside a ring of calls, the samples have one of this part of its size.
const PART_OF_RING: u64 = 4;

pub struct Sampling {
    stop: mpsc::Sender<()>,
    thread: thread::JoinHandle<io::Result<()>>,
}

/// Comes just before the program is started, on the same thread.
pub fn prepare(recording: &Path) -> Result<Sampler> {
    let sampler = Sampler::prepare();
    tracing::info!(sampling = ?sampler.sampling(), "sampling the host's threads");
    Note::Sampling(sampler.sampling())
        .append(recording)
        .with_context(|| format!("cannot write to {}", recording.display()))?;
    Ok(sampler)
}

pub fn start(sampler: Sampler, pid: u32, recording: &Path, ring: Option<u64>) -> Sampling {
    let ((stop, stopped), recording) = (mpsc::channel(), recording.to_owned());
    let ring = ring.map(|bytes| bytes / PART_OF_RING);
    Sampling { stop, thread: thread::spawn(move || sampler.run(pid, &recording, ring, &stopped)) }
}

impl Sampling {
    pub fn stop(self) {
        drop(self.stop);
        if let Ok(Err(error)) = self.thread.join() {
            say(&format!("some host samples could not be written: {error}"));
        }
    }
}
