//! What the readers share: their flags, the progress bar, and what they say of gaps.

use crate::output::say;
use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use std::sync::{atomic::Ordering::Relaxed, mpsc};
use std::{path::Path, path::PathBuf, thread, time::Duration};
use ur_trace::settings::{Globs, Ranks, time};
use ur_trace::{Filter, Recording, Timeline};

#[derive(clap::Args)]
pub struct Reading {
    /// The folder that `urscope record` made
    #[arg(value_name = "REC")]
    pub recording: PathBuf,
    #[command(flatten)]
    cut: Cut,
}

/// The flags that leave part of a recording out.
#[derive(clap::Args)]
pub struct Cut {
    /// Keep only the functions and kernels that match, such as 'urEnqueue*,urUSM*'
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Leave out the functions and kernels that match
    #[arg(long, value_name = "GLOB")]
    skip: Vec<String>,
    /// Start this long after the recording's start, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<u64>,
    /// Stop this long after the recording's start
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<u64>,
    /// Keep only these ranks of a job, such as 3 or 0,4-7
    #[arg(long, value_name = "RANKS", value_parser = Ranks::parse)]
    rank: Vec<Ranks>,
    /// Keep only the calls that returned an error
    #[arg(long)]
    failed: bool,
}

impl Reading {
    pub fn open(&self) -> Result<(Recording, Filter)> {
        self.cut.open(&self.recording)
    }
}

impl Cut {
    pub fn open(&self, folder: &Path) -> Result<(Recording, Filter)> {
        let from_ns = self.from.unwrap_or(0);
        ensure!(self.to.is_none_or(|to| to >= from_ns), "--to is before --from");
        let (recording, names, ranks) =
            (Recording::open(folder)?, Globs::new(&self.only, &self.skip), Ranks::join(&self.rank));
        let filter = Filter { names, from_ns, to_ns: self.to, failed: self.failed, ranks };
        if !self.rank.is_empty() && Timeline::new(&recording, &filter).by_rank().is_empty() {
            let ranks = recording.ranks();
            let has =
                ranks.first().zip(ranks.last()).map(|(first, last)| format!("its ranks go from {first} to {last}"));
            bail!("{} has no such rank: {}", folder.display(), has.unwrap_or("it is not of a parallel job".into()));
        }
        if let [first, rest @ ..] = &recording.earlier_ranks[..] {
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            say(&format!("left out of {}, as part of an earlier run: rank {first}{more}", folder.display()));
        }
        for it in &recording.processes {
            let (release, entrance, is_kept) =
                (&it.runtime.release, &it.runtime.entrance, filter.ranks.holds(it.rank()));
            let verb = if is_kept { "reading" } else { "skipping" };
            tracing::info!(folder = ?it.folder, ?release, ?entrance, devices = ?it.activity, "{verb} a process");
        }
        if recording.size() > 0 {
            for pattern in
                filter.names.unmatched(&recording.names()).iter().filter(|it| it.to_lowercase().starts_with("ur"))
            {
                say(&format!("{pattern:?} matches nothing in this recording"));
            }
        }
        Ok((recording, filter))
    }
}

/// Says what the recording lacks. Damage is found while reading, so this comes after.
pub fn mention_gaps(recording: &Recording) {
    recording.gaps().iter().for_each(|gap| say(gap));
}

/// Shows a bar on a terminal while `read` goes through the recording, if that takes long.
pub fn with_progress<T>(recording: &Recording, read: impl FnOnce() -> T) -> T {
    let (done, is_done) = mpsc::channel::<()>();
    recording.progress.store(0, Relaxed);
    thread::scope(|scope| {
        scope.spawn(move || {
            let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta}").expect("it is valid");
            let bar = ProgressBar::new(recording.size()).with_style(style);
            while is_done.recv_timeout(Duration::from_millis(300)) == Err(mpsc::RecvTimeoutError::Timeout) {
                bar.set_position(recording.progress.load(Relaxed));
            }
            bar.finish_and_clear();
        });
        let _done = done;
        read()
    })
}
