//! Opens a recording: finds its processes, their extents and their clocks. No call is decoded here.

mod alignment;
mod chunks;
mod clock;
mod contents;
mod damage;
mod folders;
mod frame;
mod gaps;
mod labels;
mod modules;
mod pack;
mod places;
mod process;
mod release;
mod run;
mod sample_files;
mod seal;
mod stacks;
#[cfg(feature = "tools")]
mod symbols;

pub use chunks::Chunk;
pub use clock::Clock;
pub(crate) use contents::is_part_of_process;
pub use contents::{Contents, is_packed_module, is_process};
pub use damage::Damage;
pub use folders::{NewerFormat, first_note, process_folders, rank_folders, rank_of};
pub use frame::Frame;
pub(crate) use modules::unpack_module;
pub use pack::{Packer, gather};
pub use process::{Missing, Noted, Process, Thread};
pub use release::{MemoryRole, Release, Role, Subject};
pub use run::Run;
pub use sample_files::SampleFiles;

use crate::format::{NOTES, notes::Note, notes::Start};
use anyhow::{Context, Result, bail};
use folders::read_notes;
#[cfg(feature = "tools")]
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicU64;
use std::{fs, path::Path, path::PathBuf};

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
    /// The ranks whose folders an earlier run left in this job's. They are not read.
    pub earlier_ranks: Vec<u32>,
    /// Bytes of extents decoded so far, out of [`Self::size`].
    pub progress: AtomicU64,
}

/// For a file system that has no locks.
fn is_running_here(start: &Start) -> bool {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    start.boot == boot.trim() && Path::new(&format!("/proc/{}", start.pid)).exists()
}

impl Recording {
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
            [folder.to_owned()].into_iter().chain(rank_folders(folder).into_iter().map(|rank| rank.1)).collect();
        let read = |folder: &PathBuf| {
            let (mut runs, mut members) = (Vec::<Run>::new(), BTreeSet::new());
            // Before the notes are read, since the command holds its lock until it has written the last.
            let is_locked = fs::File::open(folder.join(NOTES)).ok().and_then(|notes| chunks::is_mapped(&notes));
            for note in read_notes(folder, &recording.damage)? {
                match (note, runs.last_mut()) {
                    (Note::Run(start), _) => {
                        let is_live = is_locked.unwrap_or_else(|| is_running_here(&start));
                        runs.push(Run { folder: folder.clone(), start, is_live, ..Run::default() })
                    }
                    (Note::Seal { parts }, Some(run)) => run.seal = Some(seal::Seal::new(folder, parts)),
                    (Note::Seal { .. }, None) => recording.damage.add(&folder.join(NOTES), "its first line is missing"),
                    (Note::Ended(ending), Some(run)) => run.ending = Some(ending),
                    (Note::Sampling(sampling), Some(run)) => {
                        run.samples = Some(SampleFiles::in_folder(folder, sampling, run.is_live).into())
                    }
                    (Note::Member { folder: name }, _) => _ = members.insert(folder.join(name)),
                    _ => {}
                }
            }
            let open = |path: &PathBuf| Process::open(path, &releases, &recording.damage);
            let mut processes = process_folders(folder)?.iter().map(open).collect::<Result<Vec<_>>>()?;
            // A launcher that was recorded may have started processes on other hosts, where nothing was sampled.
            for (process, run) in processes.iter_mut().zip(runs.last().into_iter().cycle()) {
                process.samples = run.samples.clone().filter(|_| run.start.boot == process.start.boot);
            }
            processes.iter().for_each(|process| _ = members.remove(&process.folder));
            members.iter().for_each(|lost| recording.damage.add(lost, "the folder of this process is missing"));
            if processes.iter().any(|process| process.start.is_member)
                && fs::metadata(folder.join(NOTES)).map_or(0, |file| file.len()) == 0
            {
                recording
                    .damage
                    .add(&folder.join(NOTES), "it is missing, with the list of processes and how the run ended");
            }
            Ok((runs, processes))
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
        recording.leave_out_earlier_ranks();
        let faults = |run: &Run| {
            run.seal.iter().flat_map(seal::Seal::faults).for_each(|(file, fault)| recording.damage.add(&file, fault))
        };
        #[cfg(feature = "tools")]
        recording.runs.par_iter().for_each(faults);
        #[cfg(not(feature = "tools"))]
        recording.runs.iter().for_each(faults);
        Ok(recording.arranged())
    }

    /// Where a launcher does not say how many ranks there are, `--force` cannot know which to remove.
    fn leave_out_earlier_ranks(&mut self) {
        let Some(latest) = self
            .runs
            .iter()
            .map(|run| &run.start)
            .filter(|start| start.rank.is_some())
            .max_by_key(|start| start.unix_ns)
            .cloned()
        else {
            return;
        };
        let is_earlier = |run: &mut Run| match (&run.start.job, &latest.job) {
            (Some(job), Some(latest)) => job != latest,
            _ => {
                let ended = run
                    .ending
                    .as_ref()
                    .map(|ending| run.start.unix_ns.saturating_add(ending.at.ns.saturating_sub(run.start.at.ns)));
                latest.ranks.is_none()
                    && run.start.replaced < latest.replaced
                    && ended.is_some_and(|ended_ns| ended_ns < latest.unix_ns)
            }
        };
        let earlier: HashMap<_, _> =
            self.runs.extract_if(.., is_earlier).map(|run| (run.folder, run.start.rank)).collect();
        self.processes.retain(|process| process.folder.parent().is_none_or(|folder| !earlier.contains_key(folder)));
        self.earlier_ranks = earlier.into_values().flatten().collect();
        self.earlier_ranks.sort_unstable();
    }

    fn name_kernels(&self) {
        let kernels = || self.processes.iter().flat_map(Process::kernels);
        let symbols: BTreeSet<_> = kernels().map(|(symbol, _)| symbol).collect();
        let mut names: Vec<_> = symbols.iter().map(|symbol| crate::names::KernelName::new(symbol)).collect();
        let mut unplaced: HashMap<_, _> = symbols.iter().copied().zip(&mut names).collect();
        for process in &self.processes {
            for kernel in process.objects.values().flatten().map(|noted| &noted.object) {
                if let Some(name) = kernel.name.as_deref().and_then(|symbol| unplaced.get_mut(symbol)) {
                    name.source = name.source.take().or_else(|| process.body(kernel, name));
                }
            }
        }
        crate::names::tell_apart(&mut names);
        let names: HashMap<_, _> = symbols.into_iter().zip(names.into_iter().map(std::sync::Arc::new)).collect();
        kernels().for_each(|(symbol, name)| _ = name.set(names[symbol].clone()));
    }

    fn arranged(mut self) -> Self {
        self.start_unix_ns = alignment::align(&mut self.runs, &mut self.processes);
        self.processes.sort_by_key(Process::start_ns);
        self.number_threads();
        self.name_kernels();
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
        let is_running = |run: &Run| run.is_live && run.ending.is_none();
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
