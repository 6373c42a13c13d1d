//! One process image: its notes, and its extents by thread.

use super::{Chunk, Clock, Damage, Release, chunks, folders::read_notes, frame::Frames, release::Releases};
use crate::format::capture::Hash;
use crate::format::extent::{IN_RING, Pair, SPANS, Status, TICKS_ARE_NS};
use crate::format::notes::{Estimates, Library, Note, Object, Runtime, Source, Start};
use crate::format::spans::Origin;
use crate::format::{NOTES, PACKED, SPOOL, STATUS};
use crate::names::KernelName;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::{fs, path::Path, path::PathBuf, sync::Arc, sync::OnceLock};

#[derive(Debug, Default)]
pub struct Process {
    pub folder: PathBuf,
    pub start: Start,
    pub runtime: Runtime,
    pub release: Arc<Release>,
    pub clock: Clock,
    /// When it exited, if it did so normally.
    pub exit: Option<Pair>,
    /// When it ended in any way, if that is known.
    pub end_ns: Option<u64>,
    pub(super) latest_pair: Option<Pair>,
    /// When each pause began and ended, in `CLOCK_MONOTONIC_RAW`.
    pauses: Vec<(u64, Option<u64>)>,
    /// By number.
    pub threads: Vec<Thread>,
    pub spans: Vec<Chunk>,
    /// The long-lived objects that each address has been, oldest first.
    pub objects: FxHashMap<u64, Vec<Noted>>,
    /// See [`Note::Module`].
    pub modules: FxHashMap<u32, Hash>,
    /// How many of its launches the checks have looked inside so far, for a progress bar.
    pub searches: std::sync::atomic::AtomicU64,
    pub backends: Vec<String>,
    pub names: FxHashMap<u32, Name>,
    /// Each back end that was used, and where its device activity came from.
    pub activity: Vec<(String, String)>,
    /// By back end, what its source adds to [`Runtime::estimates`].
    pub estimates: FxHashMap<String, Estimates>,
    pub(super) sources: FxHashMap<u32, Source>,
    pub(super) stacks: FxHashMap<u32, Frames>,
    pub(super) libraries: FxHashMap<u32, Library>,
    /// By library and address.
    pub(super) symbols: FxHashMap<(u32, u64), Vec<Source>>,
    /// See [`Note::Bodies`].
    pub(super) bodies: FxHashMap<String, Source>,
    /// By the id of a stack, the position of the frame that its call is placed at.
    pub(super) places: OnceLock<FxHashMap<u32, usize>>,
    /// Why some launches have no span.
    pub unmeasured: Vec<String>,
    /// How many of its records CUPTI had no room for.
    pub dropped: u64,
    /// See [`Note::DriverDevice`].
    pub driver_devices: FxHashMap<u32, u64>,
    /// See [`Note::SyncFailed`].
    pub failed_syncs: Vec<(Origin, u32)>,
    /// It is known once a timeline has read the whole process.
    pub missing: OnceLock<Missing>,
    pub messages: Vec<String>,
    /// See [`Note::Bypass`].
    pub bypass: Option<String>,
    /// The calls whose allocations were given to such a library.
    pub lent: Vec<Origin>,
    /// The last [`Note::Fault`].
    pub fault: Option<crate::format::watch::Fault>,
    /// The first that a driver printed.
    pub driver_fault: Option<crate::format::notes::DriverFault>,
    /// See [`Note::HeldByStatics`].
    pub held_by_statics: FxHashMap<u64, bool>,
    /// See [`Note::Migrations`].
    pub has_migrations: bool,
    /// See [`Note::PageFaults`].
    page_faults: Vec<(u64, u64)>,
    /// With `--data`, the latest word on the capture.
    pub capture: Option<crate::format::capture::Progress>,
    /// With `--host-samples`, those of its run.
    pub samples: Option<Arc<super::SampleFiles>>,
    pub status: Status,
    /// It was still running when the recording was opened.
    pub is_live: bool,
}

/// What was asked for, and is not among a process's spans.
#[derive(Debug, Clone, Copy, Default)]
pub struct Missing {
    /// Launches that succeeded while a source of device activity was on. With `--device sampled`, only those of which
    /// none in the same stratum was timed.
    pub launches: u64,
    /// SYCL submitted work, and its own stream told of none.
    pub sycl: bool,
}

#[derive(Debug)]
pub struct Thread {
    pub number: u32,
    pub tid: u32,
    pub name: String,
    pub born: u64,
    /// The ids of its calls count from here.
    pub first_id: u64,
    pub chunks: Vec<Chunk>,
}

/// A long-lived object.
#[derive(Debug)]
pub struct Noted {
    pub object: Object,
    /// A position in [`Process::backends`].
    pub backend: Option<usize>,
    name: OnceLock<Arc<KernelName>>,
    labels: super::labels::Labels,
}

#[derive(Debug)]
pub struct Name {
    text: String,
    kernel: OnceLock<Arc<KernelName>>,
}

impl Name {
    pub fn kernel(&self) -> &KernelName {
        self.kernel.get_or_init(|| KernelName::new(&self.text).into())
    }
}

impl Noted {
    /// Whatever its launches were labelled.
    pub fn own_name(&self) -> Option<&KernelName> {
        self.object.name.as_ref().map(|symbol| &**self.name.get_or_init(|| KernelName::new(symbol).into()))
    }

    /// With its label, if all of its launches that have been read had the same.
    pub fn name(&self) -> Option<&KernelName> {
        self.labels.only().or_else(|| self.own_name())
    }

    /// In a launch that has this label, and the position of that among its labels.
    #[inline]
    pub fn name_under(&self, label: Option<&str>) -> Option<(u32, &KernelName)> {
        match label {
            Some(label) => Some(self.labels.under(label, self.own_name()?)),
            None => Some((0, self.name()?)),
        }
    }
}

impl Process {
    pub(super) fn open(folder: &Path, releases: &Releases, damage: &Damage) -> Result<Self> {
        let mut process = Self { folder: folder.to_owned(), ..Self::default() };
        // A second try finds one that was being gathered.
        let read_status = || {
            let file = fs::File::open(Self::status_file(folder)).ok()?;
            Some((chunks::is_mapped(&file) == Some(true), chunks::read_at(&file, 0).ok()?))
        };
        let status = read_status().or_else(read_status);
        (process.is_live, process.status) = status.unwrap_or_default();
        // Extents first: the notes of a live process then cover every call that is read.
        let mut chunks = chunks::index(folder, damage)?;
        for note in read_notes(folder, damage)? {
            process.take(note, damage);
        }
        if let Some(spool) = fs::read_link(folder.join(SPOOL)).ok().filter(|spool| !spool.exists()) {
            let (spool, host) = (spool.display(), &process.start.host);
            damage.add(folder, format!("its latest calls are still in {spool} on {host}: run `urscope gather` there"));
        } else if status.is_none() && !chunks.is_empty() && read_status().is_none() {
            damage.add(&folder.join(STATUS), "it is missing, so it is not known whether calls were lost");
        }
        process.objects.values_mut().for_each(|history| history.sort_by_key(|noted| noted.object.ticks));

        let recording = folder.parent().unwrap_or(folder);
        chunks.retain(|chunk| {
            chunk.header.thread == SPANS
                || match releases.get(recording, chunk.header.schema, damage) {
                    Some(release) if process.release.roles.is_empty() || Arc::ptr_eq(&release, &process.release) => {
                        process.release = release;
                        true
                    }
                    _ => false,
                }
        });
        if let Some(chunk) = chunks.first().filter(|_| process.start.unix_ns == 0) {
            damage.add(&folder.join(NOTES), "the description of the process is missing");
            let name = folder.file_stem().unwrap_or_default().to_string_lossy();
            process.start.pid = name.rsplit('-').nth(1).and_then(|pid| pid.parse().ok()).unwrap_or(0);
            process.start.ticks_are_ns = chunk.header.flags & TICKS_ARE_NS != 0;
        }
        for chunks in chunks.chunk_by(|a, b| a.header.thread == b.header.thread) {
            let (first, last) = (&chunks[0].header, &chunks[chunks.len() - 1].header);
            let missing = last.number - (chunks.len() as u64 - 1);
            // Threads share the numbers of the spans' extents, and one may still be making its own.
            let may_come = first.thread == SPANS && process.is_live;
            if missing > 0 && !may_come && last.flags & IN_RING == 0 && process.status.errno == 0 {
                damage.add(folder, format!("{missing} extents of thread {} are missing", last.tid));
            }
            if first.thread == SPANS {
                process.spans = chunks.to_vec();
                continue;
            }
            let name = String::from_utf8_lossy(&last.thread_name).trim_end_matches('\0').to_owned();
            let (number, tid, born) = (first.thread, first.tid, first.born);
            process.threads.push(Thread { number, tid, name, born, first_id: 0, chunks: chunks.to_vec() });
        }
        Ok(process)
    }

    fn take(&mut self, note: Note, damage: &Damage) {
        match note {
            Note::Process(start) => self.start = start,
            Note::Runtime(runtime) => self.runtime = runtime,
            Note::Exit(at) => self.exit = Some(at),
            Note::Name { id, text } => _ = self.names.insert(id, Name { text, kernel: OnceLock::new() }),
            Note::Activity { backend, source, estimates } => {
                self.estimates.insert(backend.clone(), estimates);
                self.activity.push((backend, source));
            }
            Note::Source { id, source } => _ = self.sources.insert(id, source),
            Note::Stack { id, stack } => _ = self.stacks.insert(id, Frames::new(stack)),
            Note::Library { id, library } => _ = self.libraries.insert(id, library),
            Note::Symbols { frames } => self.symbols.extend(frames),
            Note::Bodies { kernels } => self.bodies.extend(kernels),
            Note::Clock(pair) => self.latest_pair = Some(pair),
            Note::Pause { ns, paused } => match (self.pauses.last_mut().filter(|(_, end)| end.is_none()), paused) {
                (Some((_, end)), false) => *end = Some(ns),
                (None, true) => self.pauses.push((ns, None)),
                _ => {}
            },
            Note::Unmeasured { reason } => self.unmeasured.push(reason),
            Note::Dropped { records } => self.dropped = self.dropped.saturating_add(records),
            Note::DriverDevice { number, handle } => _ = self.driver_devices.insert(number, handle),
            Note::Bypass { library } => self.bypass = Some(library),
            Note::Lent { allocation } => self.lent.push(allocation),
            Note::Fault(fault) => self.fault = Some(fault),
            Note::DriverFault(fault) => _ = self.driver_fault.get_or_insert(fault),
            Note::HeldByStatics { allocations } => self.held_by_statics.extend(allocations),
            Note::Migrations => self.has_migrations = true,
            Note::PageFaults { ns, total } => self.page_faults.push((ns, total)),
            Note::Capture(progress) => self.capture = Some(progress),
            Note::Message { text } => self.messages.push(text),
            Note::Object(object) => self.add_object(object),
            Note::Module { number, hash } => _ = self.modules.insert(number, hash),
            Note::Packed { bytes } => {
                let path = self.folder.join(PACKED);
                let len = fs::metadata(&path).map_or(0, |file| file.len());
                if len < bytes {
                    damage.add(&path, format!("it has {len} of its {bytes} bytes"));
                }
            }
            Note::SyncFailed { origin, result } => self.failed_syncs.push((origin, result)),
            Note::Run(_)
            | Note::Sampling(_)
            | Note::Ended(_)
            | Note::Seal { .. }
            | Note::Member { .. }
            | Note::Unknown => {}
        }
    }

    /// Takes a [`Note::Object`].
    pub fn add_object(&mut self, object: Object) {
        let backend = object.backend.as_ref().map(|name| {
            self.backends.iter().position(|known| known == name).unwrap_or_else(|| {
                self.backends.push(name.clone());
                self.backends.len() - 1
            })
        });
        let history = self.objects.entry(object.handle).or_default();
        // An object is noted again when more is learnt about it.
        if history.last().is_some_and(|noted| noted.object.number == object.number && noted.object.kind == object.kind)
        {
            history.pop();
        }
        history.push(Noted { object, backend, name: OnceLock::new(), labels: Default::default() });
    }

    /// The symbol of each kernel, with the place for its name. A string that is mangled is that of a kernel from outside UR.
    pub(super) fn kernels(&self) -> impl Iterator<Item = (&str, &OnceLock<Arc<KernelName>>)> {
        let noted = self.objects.values().flatten().filter(|noted| noted.object.kind == "kernel");
        let outside = self.names.values().filter(|name| name.text.starts_with("_Z") && !name.text.starts_with("_ZTS"));
        let noted = noted.filter_map(|noted| Some((noted.object.name.as_deref()?, &noted.name)));
        noted.chain(outside.map(|name| (&*name.text, &name.kernel)))
    }

    /// As the reports have it, if the process has noted that kernel.
    pub fn kernel_name(&self, symbol: &str) -> KernelName {
        let noted = self.kernels().find(|(noted, _)| *noted == symbol).and_then(|(_, name)| name.get());
        noted.map_or_else(|| KernelName::new(symbol), |name| KernelName::clone(name))
    }

    pub fn status_file(folder: &Path) -> PathBuf {
        Some(folder.join(SPOOL).join(STATUS)).filter(|path| path.exists()).unwrap_or(folder.join(STATUS))
    }

    /// Whether the process of this folder is still running.
    pub fn is_live_in(folder: &Path) -> bool {
        fs::File::open(Self::status_file(folder)).is_ok_and(|file| chunks::is_mapped(&file) == Some(true))
    }

    /// A process that is in no job counts as rank 0.
    pub fn rank(&self) -> u32 {
        self.start.rank.unwrap_or(0)
    }

    /// When each pause began and ended. The last may never have.
    pub fn pauses(&self) -> impl Iterator<Item = (u64, u64)> {
        self.pauses.iter().map(|&(from, to)| (self.clock.at_ns(from), to.map_or(u64::MAX, |to| self.clock.at_ns(to))))
    }

    /// How many page faults that may be on shared USM the host is known to have taken by then.
    pub fn page_faults_by(&self, ns: u64) -> u64 {
        self.page_faults.iter().rfind(|(at, _)| self.clock.at_ns(*at) <= ns).map_or(0, |(_, total)| *total)
    }

    pub fn is_paused_at(&self, ns: u64) -> bool {
        let before = &self.pauses[..self.pauses.partition_point(|&(from, _)| self.clock.at_ns(from) <= ns)];
        before.last().is_some_and(|(_, to)| to.is_none_or(|to| ns < self.clock.at_ns(to)))
    }

    /// From this time on, its ring holds every call. A ring reuses first the extents that were filled first.
    pub fn ring_horizon(&self) -> u64 {
        let filled =
            self.threads.iter().filter_map(|thread| Some(self.clock.at(thread.chunks.get(1)?.header.earliest)));
        if self.ring_has_turned() { filled.min().unwrap_or(u64::MAX) } else { 0 }
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.threads.iter().flat_map(|thread| &thread.chunks).chain(&self.spans)
    }

    pub fn thread(&self, number: u32) -> Option<&Thread> {
        self.threads.binary_search_by_key(&number, |thread| thread.number).ok().map(|at| &self.threads[at])
    }

    /// The string with this id.
    pub fn text(&self, id: u32) -> &str {
        self.names.get(&id).map_or("unknown", |name| &name.text)
    }

    pub fn start_ns(&self) -> u64 {
        self.clock.at(self.start.at.ticks)
    }

    /// Whether its ring has overwritten any calls.
    pub fn ring_has_turned(&self) -> bool {
        let lacks_some =
            |(thread, number): (&Thread, u32)| thread.number != number || thread.chunks[0].header.number > 0;
        self.runtime.ring.is_some() && self.threads.iter().zip(0..).any(lacks_some)
    }

    /// The program's name, without its folder.
    pub fn name(&self) -> &str {
        self.start.command.first().and_then(|path| path.rsplit('/').next()).unwrap_or("program")
    }

    /// The long-lived object that was at `handle` at this time.
    #[inline]
    pub fn noted(&self, handle: u64, ns: u64) -> Option<&Noted> {
        let history = self.objects.get(&handle)?;
        history[..history.partition_point(|noted| self.clock.at(noted.object.ticks) <= ns)].last()
    }
}
