//! One process image: its notes, and its extents by thread.

use super::{Chunk, Clock, Damage, Release, chunks, read_notes, release::Releases};
use crate::format::extent::{IN_RING, Pair, SPANS, Status, TICKS_ARE_NS};
use crate::format::notes::{Note, Object, Runtime, Source, Start};
use crate::format::{NOTES, PACKED, STATUS};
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
    /// By number.
    pub threads: Vec<Thread>,
    pub spans: Vec<Chunk>,
    /// The long-lived objects that each address has been, oldest first.
    pub objects: FxHashMap<u64, Vec<Noted>>,
    pub backends: Vec<String>,
    pub names: FxHashMap<u32, Name>,
    /// Each back end that was used, and where its device activity came from.
    pub activity: Vec<(String, String)>,
    pub sources: FxHashMap<u32, Source>,
    /// Why some launches have no span.
    pub unmeasured: Vec<String>,
    pub messages: Vec<String>,
    pub status: Status,
    /// It was still running when the recording was opened.
    pub is_live: bool,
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
    name: OnceLock<KernelName>,
}

#[derive(Debug)]
pub struct Name {
    text: String,
    kernel: OnceLock<KernelName>,
}

impl Name {
    pub fn kernel(&self) -> &KernelName {
        self.kernel.get_or_init(|| KernelName::new(&self.text))
    }
}

impl Noted {
    pub fn name(&self) -> Option<&KernelName> {
        self.object.name.as_ref().map(|symbol| self.name.get_or_init(|| KernelName::new(symbol)))
    }
}

impl Process {
    pub(super) fn open(folder: &Path, releases: &mut Releases, damage: &Damage) -> Result<Self> {
        let mut process = Self { folder: folder.to_owned(), ..Self::default() };
        if let Ok(status) = fs::File::open(folder.join(STATUS)) {
            process.is_live = chunks::is_mapped(&status) == Some(true);
            process.status = chunks::read_at(&status, 0).unwrap_or_default();
        }
        // Extents first: the notes of a live process then cover every call that is read.
        let mut chunks = chunks::index(folder, damage)?;
        for note in read_notes(folder, damage)? {
            process.take(note, damage);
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
            if missing > 0 && last.flags & IN_RING == 0 && process.status.errno == 0 {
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
            Note::Activity { backend, source } => self.activity.push((backend, source)),
            Note::Source { id, source } => _ = self.sources.insert(id, source),
            Note::Unmeasured { reason } => self.unmeasured.push(reason),
            Note::Message { text } => self.messages.push(text),
            Note::Object(object) => {
                let backend = object.backend.as_ref().map(|name| {
                    self.backends.iter().position(|known| known == name).unwrap_or_else(|| {
                        self.backends.push(name.clone());
                        self.backends.len() - 1
                    })
                });
                let history = self.objects.entry(object.handle).or_default();
                // An object is noted again when more is learnt about it.
                if history.last().is_some_and(|it| it.object.number == object.number && it.object.kind == object.kind) {
                    history.pop();
                }
                history.push(Noted { object, backend, name: OnceLock::new() });
            }
            Note::Packed { bytes } => {
                let path = self.folder.join(PACKED);
                let len = fs::metadata(&path).map_or(0, |it| it.len());
                if len < bytes {
                    damage.add(&path, format!("it has {len} of its {bytes} bytes"));
                }
            }
            Note::Run(_) | Note::Ended(_) | Note::Unknown => {}
        }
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
