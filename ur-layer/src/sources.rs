//! The file, line and function that a call comes from.

use crate::entrance::{Address, module};
use crate::foreign::Record;
use crate::recorder::Recorder;
use crate::runtime::Runtime;
use crate::{config::Config, xpti};
use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{OnceLock, RwLock};
use ur_abi::Function;
use ur_trace::format::notes::Source;

/// `ur_code_location_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Location {
    pub function: *const c_char,
    pub file: *const c_char,
    pub line: u32,
    pub column: u32,
}

impl Location {
    /// Of its note, or 0 if it says nothing. An `NDEBUG` build has no file names, and some calls have no location.
    ///
    /// # Safety
    /// Its strings are C strings or null.
    pub unsafe fn id(self) -> u32 {
        let number = |number: u32| Some(number).filter(|&it| it != 0 && it != u32::MAX);
        // SAFETY: as for the caller.
        let text = |text| {
            Some(unsafe { Record::c_text(text) })
                .filter(|it| !it.is_empty() && !it.starts_with("<unknown") && it != "unknown")
        };
        let (file, line) = (text(self.file), number(self.line));
        if file.is_none() && line.is_none() {
            return 0;
        }
        // Some releases put `queue.wait[<address>]` in place of the function.
        let function = text(self.function).filter(|function| !function.starts_with("queue.wait["));
        Recorder::source(Source {
            file: file.map(Into::into),
            line,
            column: number(self.column),
            function: function.map(Into::into),
        })
    }
}

type Callback = unsafe extern "C" fn(usize) -> Location;

/// What `urLoaderConfigSetCodeLocationCallback` was given.
static CALLBACK: RwLock<Option<(Callback, usize)>> = RwLock::new(None);
static WANTED: AtomicBool = AtomicBool::new(false);

/// Whether calls are to be given their source.
#[inline]
pub fn are_wanted() -> bool {
    WANTED.load(Relaxed)
}

pub fn want() {
    WANTED.store(true, Relaxed);
}

/// A direct client that gives a callback has asked for source lines. SYCL always gives one.
pub fn set_callback(callback: Address, user_data: usize) {
    let from_sycl = module::file_at(callback).is_some_and(|path| module::is_named(&path, "libsycl"));
    if !callback.is_null() && (!from_sycl || Config::get().is_some_and(|config| config.sycl)) {
        // SAFETY: that is its type.
        *CALLBACK.write().unwrap() = Some((unsafe { std::mem::transmute::<Address, Callback>(callback) }, user_data));
        want();
        Runtime::get().inspect(|runtime| runtime.install());
    }
}

/// SYCL gives its callback to a built-in loader without our seeing it, so we ask what that callback would ask.
unsafe fn from_sycl() -> Option<Location> {
    type Method = unsafe extern "C" fn(*mut [u64; 4]) -> *const u8;
    static METHODS: OnceLock<Option<[Method; 2]>> = OnceLock::new();
    if METHODS.get().is_none() {
        let sycl = module::all()
            .into_iter()
            .find(|path| module::is_named(path, "libsycl.so"))
            .and_then(|path| module::Module::loaded(&path));
        // SAFETY: they are the default constructor and `query` of `tls_code_loc_t`.
        let method =
            |name| unsafe { sycl.as_ref()?.function(&format!("_ZN4sycl3_V16detail14tls_code_loc_t{name}")) }.ok();
        _ = METHODS.set(method("C1Ev").zip(method("5queryEv")).map(Into::into));
    }
    let ([construct, query], mut object) = ((*METHODS.get()?)?, [0; 4]);
    // SAFETY: the object has room, and the answer is a `code_location`. The destructor is not run, because it would
    // clear a location that has no file.
    unsafe {
        construct(&mut object);
        let location = Record::new(query(&mut object))?;
        Some(Location {
            file: location.at(0),
            function: location.at(8),
            line: location.at(16),
            column: location.at(20),
        })
    }
}

/// Of the submission that this thread is making, or 0.
pub fn asked() -> u32 {
    let callback = *CALLBACK.read().unwrap();
    // SAFETY: the program vouches for its callback and its strings.
    unsafe {
        let location = match callback {
            Some((callback, user_data)) => Some(callback(user_data)),
            None if Runtime::get().is_some_and(|it| it.entrance != crate::runtime::Entrance::Symbols) => from_sycl(),
            None => None,
        };
        location.map_or(0, |location| location.id())
    }
}

/// Of a call that this thread is making, or 0. SYCL may run an earlier submission's task during a later one.
pub fn of_call(function: &Function) -> u32 {
    Some(xpti::source_of_task(function)).filter(|&source| source != 0).unwrap_or_else(asked)
}
