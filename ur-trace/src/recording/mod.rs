//! Opens a recording: finds its processes, their extents and their clocks. No call is decoded here.

mod chunks;
mod clock;
mod gaps;
mod pack;
mod process;
mod release;
mod stacks;
#[cfg(feature = "tools")]
mod symbols;

pub use chunks::Chunk;
pub use clock::Clock;
pub use pack::{Packer, gather};
pub use process::{Noted, Process, Thread};
pub use release::{MemoryRole, Release, Role, Subject};
pub use stacks::Frame;

use crate::format::{self, NOTES, notes::Ending, notes::Note, notes::Start};
use anyhow::{Context, Result, bail, ensure};
#[cfg(feature = "tools")]
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, atomic::AtomicU64};
use std::{fs, io::BufRead, io::BufReader, path::Path, path::PathBuf};

/// A call's id is its thread's position in the recording times this, plus its own position in the thread, from 1.
pub const CALLS_PER_THREAD: u64 = 10_000_000_000;

#[derive(Debug, Default)]
pub struct Recording {
    pub folder: PathBuf,
    /// In the order that they started.
    pub processes: Vec<Process>,
    /// What the command started, if the command made the recording.
    pub runs: Vec<Run>,
    /// The Unix time from which all other times count.
    pub start_unix_ns: u64,
    pub damage: Damage,
    /// Bytes of extents decoded so far, out of [`Self::size`].
    pub progress: AtomicU64,
}

#[derive(Debug, Default)]
pub struct Run {
    pub folder: PathBuf,
    pub start: Start,
    pub ending: Option<Ending>,
    pub clock: Clock,
}

/// What could not be read. More is found as extents are decoded.
#[derive(Debug, Default)]
pub struct Damage(Mutex<BTreeSet<String>>);

impl Damage {
    pub fn add(&self, file: &Path, what: impl std::fmt::Display) {
        self.0.lock().unwrap().insert(format!("{}: {what}", file.display()));
    }

    pub fn list(&self) -> Vec<String> {
        self.0.lock().unwrap().iter().cloned().collect()
    }
}

fn check_version(version: u8) -> Result<()> {
    let known = format::VERSION;
    ensure!(version <= known, "it has format version {version}, and this urscope reads up to {known}: upgrade urscope");
    Ok(())
}

/// The intact notes in `folder`.
fn read_notes(folder: &Path, damage: &Damage) -> Result<Vec<Note>> {
    let path = folder.join(NOTES);
    let file = match fs::File::open(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        file => file.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let mut notes = Vec::new();
    for (line, number) in BufReader::new(file).split(b'\n').zip(1..) {
        match Note::parse(&line?) {
            Some(note) => notes.push(note),
            None => damage.add(&path, format!("line {number} is damaged")),
        }
        if let Some(Note::Run(start) | Note::Process(start)) = notes.last() {
            check_version(start.format)?;
        }
    }
    Ok(notes)
}

/// The paths in `folder`, sorted.
fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The folders of the processes that recorded into `folder`.
fn process_folders(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let is_process = |path: &PathBuf| path.extension().is_some_and(|it| it == "process");
    Ok(entries(folder)?.into_iter().filter(is_process).collect())
}

/// The rank that `folder` is for, if it is named as that of one.
fn rank_of(folder: &Path) -> Option<u32> {
    folder.file_name()?.to_str()?.strip_prefix(format::RANK)?.parse().ok()
}

/// The ranks that have a folder in `job`, with those folders.
pub fn rank_folders(job: &Path) -> Vec<(u32, PathBuf)> {
    entries(job).unwrap_or_default().into_iter().filter_map(|path| Some((rank_of(&path)?, path))).collect()
}

impl Recording {
    /// Whether urscope made this folder, for one run or one rank.
    pub fn is_at(folder: &Path) -> bool {
        let first_note = || BufReader::new(fs::File::open(folder.join(NOTES)).ok()?).split(b'\n').next()?.ok();
        Self::has_processes(folder) || matches!(first_note().and_then(|line| Note::parse(&line)), Some(Note::Run(_)))
    }

    pub fn has_processes(folder: &Path) -> bool {
        process_folders(folder).is_ok_and(|found| !found.is_empty())
    }

    pub fn open(folder: &Path) -> Result<Self> {
        Self::read(folder).with_context(|| format!("cannot open the recording {}", folder.display()))
    }

    /// The process that has this folder, as if it were the only one.
    pub fn of_process(folder: &Path) -> Result<Self> {
        let mut recording = Self::default();
        recording.processes.push(Process::open(folder, &release::Releases::default(), &recording.damage)?);
        Ok(recording.arranged())
    }

    fn read(folder: &Path) -> Result<Self> {
        if !fs::metadata(folder)?.is_dir() {
            bail!("it is a file, and a recording is the folder that `urscope record` makes");
        }
        let (mut recording, releases) = (Self { folder: folder.to_owned(), ..Self::default() }, Default::default());
        let folders: Vec<_> =
            [folder.to_owned()].into_iter().chain(rank_folders(folder).into_iter().map(|it| it.1)).collect();
        let read = |folder: &PathBuf| {
            let mut runs = Vec::<Run>::new();
            for note in read_notes(folder, &recording.damage)? {
                match (note, runs.last_mut()) {
                    (Note::Run(start), _) => runs.push(Run { folder: folder.clone(), start, ..Run::default() }),
                    (Note::Ended(ending), Some(run)) => run.ending = Some(ending),
                    _ => {}
                }
            }
            let open = |path: &PathBuf| Process::open(path, &releases, &recording.damage);
            Ok((runs, process_folders(folder)?.iter().map(open).collect::<Result<Vec<_>>>()?))
        };
        #[cfg(feature = "tools")]
        let parts: Result<Vec<_>> = folders.par_iter().map(read).collect();
        #[cfg(not(feature = "tools"))]
        let parts: Result<Vec<_>> = folders.iter().map(read).collect();
        for (runs, processes) in parts? {
            recording.runs.extend(runs);
            recording.processes.extend(processes);
        }
        if recording.processes.is_empty() && recording.runs.is_empty() {
            bail!(recording.damage.list().pop().unwrap_or("the folder holds no recording".into()));
        }
        Ok(recording.arranged())
    }

    fn arranged(mut self) -> Self {
        clock::align(&mut self);
        self.processes.sort_by_key(Process::start_ns);
        self.number_threads();
        let endings = self
            .runs
            .iter()
            .filter_map(|run| Some(((&run.start.host, run.ending.as_ref()?.pid), run.ending.as_ref()?.at)));
        let endings: HashMap<_, _> = endings.collect();
        for process in &mut self.processes {
            let at = endings.get(&(&process.start.host, process.start.pid)).copied().or(process.exit);
            process.end_ns = at.map(|at| process.clock.at(at.ticks));
        }
        self
    }

    /// Those that ran, whether or not they made a call. It is empty unless this is a parallel job.
    pub fn ranks(&self) -> BTreeSet<u32> {
        self.starts().filter_map(|start| start.rank).collect()
    }

    fn starts(&self) -> impl Iterator<Item = &Start> + Clone {
        self.runs.iter().map(|run| &run.start).chain(self.processes.iter().map(|process| &process.start))
    }

    /// By birth, so that a live recording keeps its ids as it grows.
    fn number_threads(&mut self) {
        let threads = self.processes.iter_mut().flat_map(|process| {
            let clock = process.clock;
            process.threads.iter_mut().map(move |thread| (clock.at(thread.born), thread))
        });
        let mut threads: Vec<_> = threads.collect();
        threads.sort_by_key(|(born, _)| *born);
        for ((_, thread), position) in threads.into_iter().zip(0..) {
            thread.first_id = position * CALLS_PER_THREAD;
        }
    }

    /// The functions of its releases.
    pub fn names(&self) -> Vec<&str> {
        let functions = self.processes.iter().flat_map(|process| &process.release.schema.functions);
        functions.map(|function| function.name.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Bytes of extents, unpacked.
    pub fn size(&self) -> u64 {
        self.processes.iter().flat_map(Process::chunks).map(|chunk| chunk.header.used() as u64).sum()
    }

    /// Whether more may be added to it.
    pub fn is_live(&self) -> bool {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let is_running = |run: &Run| {
            run.ending.is_none()
                && run.start.boot == boot.trim()
                && Path::new(&format!("/proc/{}", run.start.pid)).exists()
        };
        self.processes.iter().any(|process| process.is_live) || self.runs.iter().any(is_running)
    }

    /// The present, on the recording's clock.
    pub fn now_ns(&self) -> u64 {
        (std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64).saturating_sub(self.start_unix_ns)
    }

    /// When the last process that is known to have ended did so.
    pub fn end_ns(&self) -> Option<u64> {
        let runs = self.runs.iter().filter_map(|run| Some(run.clock.at(run.ending.as_ref()?.at.ticks)));
        runs.chain(self.processes.iter().filter_map(|process| Some(process.clock.at(process.exit?.ticks)))).max()
    }
}
