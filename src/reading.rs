//! What the readers share: their flags, the progress bar, and what they say of gaps.

use crate::{output::say, patterns};
use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use std::sync::{atomic::Ordering::Relaxed, mpsc};
use std::{fs::File, io::Read, path::Path, path::PathBuf, thread, time::Duration};
use ur_trace::settings::{Globs, Ranks, time};
use ur_trace::{Filter, Recording, Timeline, export::text::duration};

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
        let (mut recordings, filter) = self.cut.open_all([&self.recording])?;
        Ok((recordings.remove(0), filter))
    }

    /// While its program runs, what the filter asks for may still come.
    pub fn open_to_follow(&self) -> Result<(Recording, Filter)> {
        let filter = self.cut.filter()?;
        let recording = self.cut.open(&self.recording, &filter)?;
        if !recording.is_live() {
            self.cut.ensure_matches(std::slice::from_ref(&recording), &filter)?;
        }
        Ok((recording, filter))
    }
}

impl Cut {
    /// It fails if the filter matches nothing in any of them.
    pub fn open_all<'a>(&self, folders: impl IntoIterator<Item = &'a PathBuf>) -> Result<(Vec<Recording>, Filter)> {
        let filter = self.filter()?;
        let recordings = folders.into_iter().map(|folder| self.open(folder, &filter)).collect::<Result<Vec<_>>>()?;
        self.ensure_matches(&recordings, &filter)?;
        Ok((recordings, filter))
    }

    /// By name or by time.
    pub fn keeps_only_some(&self) -> bool {
        !self.only.is_empty() || !self.skip.is_empty() || self.from.is_some() || self.to.is_some()
    }

    fn filter(&self) -> Result<Filter> {
        let from_ns = self.from.unwrap_or(0);
        ensure!(self.to.is_none_or(|to| to >= from_ns), "--to is before --from");
        let (names, ranks) = (Globs::new(&self.only, &self.skip), Ranks::join(&self.rank));
        Ok(Filter { names, from_ns, to_ns: self.to, failed: self.failed, ranks })
    }

    fn ensure_matches(&self, recordings: &[Recording], filter: &Filter) -> Result<()> {
        // Where the end of a process is not known, that of the run is not either.
        let end = |recording: &Recording| {
            recording.end_ns().filter(|_| recording.processes.iter().all(|process| process.end_ns.is_some()))
        };
        let end_ns = recordings.iter().try_fold(0, |latest, recording| Some(end(recording)?.max(latest)));
        if let Some(end_ns) = end_ns.filter(|&end_ns| end_ns < filter.from_ns) {
            bail!("--from {} matches nothing: the run ended after {}", duration(filter.from_ns), duration(end_ns));
        }
        patterns::check(recordings, filter, [&self.only, &self.skip])
    }

    fn open(&self, folder: &Path, filter: &Filter) -> Result<Recording> {
        let recording = open(folder)?;
        ensure_has_ranks(&recording, &self.rank)?;
        if let [first, rest @ ..] = &recording.earlier_ranks[..] {
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            say(&format!("left out of {}, as part of an earlier run: rank {first}{more}", folder.display()));
        }
        for process in &recording.processes {
            let (release, entrance) = (&process.runtime.release, &process.runtime.entrance);
            let verb = if filter.ranks.holds(process.rank()) { "reading" } else { "skipping" };
            tracing::info!(folder = ?process.folder, ?release, ?entrance, devices = ?process.activity, "{verb} a process");
        }
        Ok(recording)
    }
}

/// `wanted` is what `--rank` was given.
pub fn ensure_has_ranks(recording: &Recording, wanted: &[Ranks]) -> Result<()> {
    let filter = Filter { ranks: Ranks::join(wanted), ..Filter::default() };
    if !wanted.is_empty() && Timeline::new(recording, &filter).by_rank().is_empty() {
        let ranks = recording.ranks();
        let has = ranks.first().zip(ranks.last()).map(|(first, last)| format!("its ranks go from {first} to {last}"));
        bail!(
            "{} has no such rank: {}",
            recording.folder.display(),
            has.unwrap_or("it is not of a parallel job".into())
        );
    }
    Ok(())
}

fn is_program(path: &Path) -> bool {
    let mut start = [0; 2];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    is_read && [b"\x7fE", b"#!"].contains(&&start)
}

/// Says what to type, where the user has named a program in place of a recording. A name that is no file is looked for
/// in `folders`.
pub fn refuse_program(path: &Path, folders: &[PathBuf]) -> Result<()> {
    if is_program(path) || (!path.exists() && folders.iter().any(|folder| is_program(&folder.join(path)))) {
        let name = shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        bail!(
            "{name} is a program, and not a recording. A program comes after --: `urscope check -- {name}` checks it, \
             `urscope run -- {name}` reports on it, and `urscope record -o REC -- {name}` records it"
        );
    }
    Ok(())
}

pub fn open(folder: &Path) -> Result<Recording> {
    refuse_program(folder, &[]).and_then(|()| Recording::open(folder))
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
            let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta}{msg}").expect("it is valid");
            let bar = ProgressBar::new(recording.size()).with_style(style);
            while is_done.recv_timeout(Duration::from_millis(300)) == Err(mpsc::RecvTimeoutError::Timeout) {
                let searches: u64 = recording.processes.iter().map(|process| process.searches.load(Relaxed)).sum();
                if searches > 0 {
                    bar.set_message(format!(", looked inside {}", ur_analysis::count(searches, "launch")));
                }
                bar.set_position(recording.progress.load(Relaxed));
            }
            bar.finish_and_clear();
        });
        let _done = done;
        read()
    })
}
