//! This process's folder in the recording.

use super::{notes::Notes, place::Destination, ring::Ring, spool};
use crate::config::Config;
use crate::sys::{clock, mapping::Mapping, pause, shield::with_files, stderr::say};
use anyhow::{Context, Result};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::sync::{Mutex, OnceLock};
use std::{fs, io, io::Write, mem::ManuallyDrop, path::PathBuf};
use ur_trace::format::notes::{self, Note};
use ur_trace::format::{self, extent::Status};

/// What the recording is to say of the release in use.
pub struct HandedSchema {
    pub json: &'static str,
    /// It is called when the schema is first needed.
    pub describe: fn() -> notes::Runtime,
}

static SCHEMA: OnceLock<HandedSchema> = OnceLock::new();

/// The first one stays.
pub fn hand_schema(schema: HandedSchema) {
    _ = SCHEMA.set(schema);
}

pub struct ProcessFolder {
    pub place: Destination,
    pub path: PathBuf,
    /// Holds the files that are mapped. It is `path`, unless that is on the network.
    pub(super) live: PathBuf,
    status: Mapping,
    pub(super) threads: AtomicU32,
    pub(super) span_extents: AtomicU64,
    schema: OnceLock<u32>,
    pub(super) ring: Option<Mutex<Ring>>,
    notes: Mutex<Notes>,
    complained: AtomicBool,
    /// The trace is written, and the folder may be gone.
    closed: AtomicBool,
}

impl ProcessFolder {
    pub(super) fn open(config: &Config) -> Result<Self> {
        clock::choose(config.monotonic_clock);
        let start = notes::Start { is_member: true, ..ur_host::start(clock::uses_cycles()) };
        let place = Destination::claim(config)?;
        // An `exec` keeps the pid, so the time tells its images apart.
        let host = start.host.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let name = format!("{host}-{}-{}.process", start.pid, start.unix_ns);
        let folder = place.recording.join(&name);
        let cannot = || format!("cannot write to {}", place.recording.display());
        format::private_folder().create(&folder).with_context(cannot)?;
        Note::Member { folder: name }.append(&place.recording).with_context(cannot)?;
        Note::Process(start).append(&folder).with_context(cannot)?;
        let live = spool::choose(&folder, config);
        let status = Mapping::create(&live.join(format::STATUS), size_of::<Status>()).with_context(cannot)?;
        // A child that has run no fork handlers tests the byte before it can know that it is a child.
        let gate = ManuallyDrop::new(Mapping::heritable(&live.join(format::STATUS)).with_context(cannot)?);
        let paused = fs::read(place.recording.join(format::PAUSED)).map_or(pause::is_on(), |told| told == b"1");
        if paused {
            Note::Pause { ns: 0, paused }.append(&folder).with_context(cannot)?;
        }
        // SAFETY: it is never dropped.
        unsafe { pause::move_to(gate.start().add(std::mem::offset_of!(Status, paused)), paused) };
        Ok(Self {
            status,
            place,
            path: folder,
            live,
            threads: AtomicU32::new(0),
            span_extents: AtomicU64::new(0),
            schema: OnceLock::new(),
            ring: config.ring.map(|size| Mutex::new(Ring::new(size))),
            notes: Mutex::default(),
            complained: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        })
    }

    /// Puts the release's schema in the recording, once. Spans can come before the release is known, and get 0.
    pub fn schema(&self) -> u32 {
        let Some(handed) = SCHEMA.get() else { return 0 };
        *self.schema.get_or_init(|| {
            let id = format::schema_id(handed.json);
            let (path, partial) = (self.place.recording.join(format::schema_file(id)), self.path.join("schema"));
            // The ranks of a job share one copy.
            let in_job = self
                .place
                .recording
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(format::RANK.as_bytes()));
            let shared = in_job.then(|| self.place.recording.with_file_name(format::schema_file(id)));
            if let Some(shared) = &shared {
                _ = fs::hard_link(shared, &path);
            }
            let write = || {
                format::private_file().create(true).open(&partial)?.write_all(handed.json.as_bytes())?;
                fs::rename(&partial, &path)
            };
            // A reader of this version has the same schema built in, so the calls are still worth recording.
            if !path.exists() && write().is_err() {
                _ = fs::remove_file(&partial);
            }
            if let Some(shared) = &shared {
                _ = fs::hard_link(&path, shared);
            }
            self.note(&Note::Runtime((handed.describe)()));
            id
        })
    }

    pub fn note(&self, note: &Note) {
        with_files(|| {
            self.notes
                .lock()
                .unwrap()
                .append(&self.path, note, self.ring.is_some())
                .inspect_err(|error| self.complain(error))
        });
    }

    pub fn note_exit(&self) {
        self.note(&Note::Exit(clock::pair()));
    }

    /// At the exit, moves the spool's files into the recording, unless the command is on this host to do that.
    pub fn gather(&self) {
        let is_packed_here = || {
            let notes = fs::read_to_string(self.place.recording.join(format::NOTES)).unwrap_or_default();
            notes.contains(&ur_host::start(false).boot)
        };
        if self.live != self.path && !is_packed_here() {
            self.close();
            _ = ur_trace::recording::gather(&self.path).inspect_err(|error| self.complain(error));
        }
    }

    pub fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    fn status(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of a field of the mapped `Status`, which is only ever used atomically.
        unsafe { AtomicU64::from_ptr(self.status.start().add(offset).cast()) }
    }

    pub fn count_lost(&self, calls: u64) {
        self.status(std::mem::offset_of!(Status, lost_calls)).fetch_add(calls, Relaxed);
    }

    pub(super) fn count_lost_span(&self) {
        self.status(std::mem::offset_of!(Status, lost_spans)).fetch_add(1, Relaxed);
    }

    pub(super) fn complain(&self, error: &io::Error) {
        self.status(std::mem::offset_of!(Status, errno)).store(error.raw_os_error().unwrap_or(0) as u64, Relaxed);
        if !self.complained.swap(true, Relaxed) {
            say(&format!(
                "cannot write to {}: {error}. Calls are lost until that changes",
                self.place.recording.display()
            ));
        }
    }
}
