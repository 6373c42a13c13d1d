//! This process's folder in the recording.

pub mod clock;
mod mapping;
mod notes;
pub mod objects;
mod place;
mod spans;
mod spool;
pub mod writer;

use crate::config::Config;
use crate::pause;
use crate::runtime::Runtime;
use crate::unnoticed::{say, with_files};
use anyhow::{Context, Result};
use mapping::Mapping;
pub use place::Place;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*};
use std::sync::{Mutex, OnceLock};
use std::{fs, io, io::Write, path::PathBuf, ptr::null_mut};
use ur_trace::format::{self, extent::Status, notes::Note};

pub struct Recorder {
    pub place: Place,
    pub folder: PathBuf,
    /// Holds the files that are mapped. It is `folder`, unless that is on the network.
    live: PathBuf,
    status: Mapping,
    threads: AtomicU32,
    schema: OnceLock<u32>,
    ring: Option<Mutex<writer::Ring>>,
    objects: Mutex<objects::Table>,
    spans: Mutex<spans::Spans>,
    strings: Mutex<spans::Strings>,
    pub graph: Mutex<crate::xpti::Graph>,
    pub stacks: Mutex<crate::stacks::Known>,
    source_ids: AtomicU32,
    notes: Mutex<notes::Notes>,
    complained: AtomicBool,
    /// The trace is written, and the folder may be gone.
    closed: AtomicBool,
}

/// The child of a fork starts with none, since a thread that it did not inherit may hold the parent's locks.
static CURRENT: AtomicPtr<OnceLock<Option<Recorder>>> = AtomicPtr::new(null_mut());

fn current() -> &'static OnceLock<Option<Recorder>> {
    if CURRENT.load(Acquire).is_null() {
        _ = CURRENT.compare_exchange(null_mut(), Box::into_raw(Box::default()), AcqRel, Acquire);
    }
    // SAFETY: it is never freed.
    unsafe { &*CURRENT.load(Acquire) }
}

impl Recorder {
    /// Made at the first use. `None` if nothing is to be recorded, or can be.
    pub fn get() -> Option<&'static Self> {
        let open = || Self::open().inspect_err(|error| say(&format!("nothing is recorded: {error:#}"))).ok();
        current()
            .get_or_init(|| Config::switch_on().sinks.is_recorded().then(|| with_files(open))??)
            .as_ref()
            .filter(|recorder| !recorder.closed.load(Relaxed))
    }

    pub fn existing() -> Option<&'static Self> {
        current().get()?.as_ref()
    }

    pub fn start_afresh() {
        CURRENT.store(null_mut(), Release);
    }

    fn open() -> Result<Self> {
        let config = Config::switch_on();
        clock::choose(config);
        let start = ur_host::start(clock::uses_cycles());
        let place = Place::claim(config)?;
        // An `exec` keeps the pid, so the time tells its images apart.
        let host = start.host.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let folder = place.recording.join(format!("{host}-{}-{}.process", start.pid, start.unix_ns));
        let cannot = || format!("cannot write to {}", place.recording.display());
        format::private_folder().create(&folder).with_context(cannot)?;
        Note::Process(start).append(&folder).with_context(cannot)?;
        let live = spool::choose(&folder, config);
        let status = Mapping::create(&live.join(format::STATUS), size_of::<Status>()).with_context(cannot)?;
        let paused = fs::read(place.recording.join(format::PAUSED)).map_or(pause::is_on(), |told| told == b"1");
        if paused {
            Note::Pause { ns: 0, paused }.append(&folder).with_context(cannot)?;
        }
        // SAFETY: a recorder is never dropped.
        unsafe { pause::move_to(status.start().add(std::mem::offset_of!(Status, paused)), paused) };
        Ok(Self {
            status,
            place,
            folder,
            live,
            threads: AtomicU32::new(0),
            schema: OnceLock::new(),
            ring: config.ring.map(|size| Mutex::new(writer::Ring::new(size))),
            objects: Mutex::default(),
            spans: Mutex::default(),
            strings: Mutex::default(),
            graph: Mutex::default(),
            stacks: Mutex::default(),
            source_ids: AtomicU32::new(0),
            notes: Mutex::default(),
            complained: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        })
    }

    /// Puts the release's schema in the recording, once. Spans can come before the release is known, and get 0.
    fn schema(&self) -> u32 {
        let Some(runtime) = Runtime::get() else { return 0 };
        *self.schema.get_or_init(|| {
            let id = format::schema_id(runtime.release.json);
            let (path, partial) = (self.place.recording.join(format::schema_file(id)), self.folder.join("schema"));
            // The ranks of a job share one copy.
            let in_job = self
                .place
                .recording
                .file_name()
                .is_some_and(|it| it.as_encoded_bytes().starts_with(format::RANK.as_bytes()));
            let shared = in_job.then(|| self.place.recording.with_file_name(format::schema_file(id)));
            shared.as_ref().inspect(|shared| _ = fs::hard_link(shared, &path));
            let write = || {
                format::private_file().create(true).open(&partial)?.write_all(runtime.release.json.as_bytes())?;
                fs::rename(&partial, &path)
            };
            // A reader of this version has the same schema built in, so the calls are still worth recording.
            if !path.exists() && write().is_err() {
                _ = fs::remove_file(&partial);
            }
            shared.inspect(|shared| _ = fs::hard_link(&path, shared));
            self.note(&Note::Runtime(runtime.describe(Config::switch_on())));
            id
        })
    }

    pub fn note(&self, note: &Note) {
        with_files(|| {
            self.notes
                .lock()
                .unwrap()
                .append(&self.folder, note, self.ring.is_some())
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
        if self.live != self.folder && !is_packed_here() {
            self.close();
            _ = ur_trace::recording::gather(&self.folder).inspect_err(|error| self.complain(error));
        }
    }

    pub fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    /// Says something to the user, and keeps it in the recording.
    pub fn tell(text: &str) {
        say(text);
        if let Some(recorder) = Self::get() {
            recorder.note(&Note::Message { text: text.into() });
        }
    }

    fn status(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of a field of the mapped `Status`, which is only ever used atomically.
        unsafe { AtomicU64::from_ptr(self.status.start().add(offset).cast()) }
    }

    pub fn count_lost(&self, calls: u64) {
        self.status(std::mem::offset_of!(Status, lost_calls)).fetch_add(calls, Relaxed);
    }

    fn complain(&self, error: &io::Error) {
        self.status(std::mem::offset_of!(Status, errno)).store(error.raw_os_error().unwrap_or(0) as u64, Relaxed);
        if !self.complained.swap(true, Relaxed) {
            say(&format!(
                "cannot write to {}: {error}. Calls are lost until that changes",
                self.place.recording.display()
            ));
        }
    }
}
