//! The file, line and function that the program says it is submitting from.

use crate::store::Recorder;
use crate::sys::modules;
use crate::ur::release::{Entrance, ReleaseInUse};
use once_cell::race::OnceBox;
use std::ffi::{CStr, c_char};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_host::foreign::{Address, Module, is_named, loaded_paths};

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
        let number = |number: u32| Some(number).filter(|&number| number != 0 && number != u32::MAX);
        let text = |text: *const c_char| {
            // SAFETY: as for the caller.
            let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes());
            text.filter(|text| !text.is_empty() && !text.starts_with(b"<unknown") && *text != b"unknown")
        };
        let (file, line) = (text(self.file), number(self.line));
        if file.is_none() && line.is_none() {
            return 0;
        }
        // Some releases put `queue.wait[<address>]` in place of the function.
        let function = text(self.function).filter(|function| !function.starts_with(b"queue.wait["));
        Recorder::source([file, function], [line, number(self.column)])
    }
}

type Callback = unsafe extern "C" fn(usize) -> Location;

/// SYCL's `code_location`.
#[repr(C)]
struct SyclLocation {
    file: *const c_char,
    function: *const c_char,
    line: u32,
    column: u32,
}

/// The default constructor of SYCL's `tls_code_loc_t`, or its `query`.
type Method = unsafe extern "C" fn(*mut [u64; 4]) -> *const SyclLocation;

fn sycl_methods() -> Option<[Method; 2]> {
    let sycl = Module::loaded(loaded_paths().iter().find(|path| is_named(path, "libsycl.so"))?)?;
    // SAFETY: that is their type.
    let method = |name| unsafe { sycl.function(&format!("_ZN4sycl3_V16detail14tls_code_loc_t{name}")) }.ok();
    Some([method("C1Ev")?, method("5queryEv")?])
}

/// The ways to ask the program where it is.
pub struct Locations {
    wanted: AtomicBool,
    /// What `urLoaderConfigSetCodeLocationCallback` was given.
    callback: RwLock<Option<(Callback, usize)>>,
    sycl_methods: OnceBox<Option<[Method; 2]>>,
}

impl Locations {
    pub const fn new() -> Self {
        Self { wanted: AtomicBool::new(false), callback: RwLock::new(None), sycl_methods: OnceBox::new() }
    }

    /// Whether calls are to be given their source.
    #[inline]
    pub fn are_wanted(&self) -> bool {
        self.wanted.load(Relaxed)
    }

    pub fn want(&self) {
        self.wanted.store(true, Relaxed);
    }

    /// A direct client that gives a callback has asked for source lines. SYCL always gives one, so that counts only
    /// `with_sycl`. Returns whether the callback is taken.
    ///
    /// # Safety
    /// It is null, or a `ur_code_location_callback_t`.
    pub unsafe fn set_callback(&self, callback: Address, user_data: usize, with_sycl: bool) -> bool {
        if callback.is_null() || (!with_sycl && modules::is_in(callback, "libsycl")) {
            return false;
        }
        // SAFETY: as for the caller.
        *self.callback.write().unwrap() =
            Some((unsafe { std::mem::transmute::<Address, Callback>(callback) }, user_data));
        self.want();
        true
    }

    /// SYCL gives its callback to a built-in loader without our seeing it, so we ask what that callback would ask.
    fn ask_sycl(&self) -> Option<Location> {
        let ([construct, query], mut object) = ((*self.sycl_methods.get_or_init(|| Box::new(sycl_methods())))?, [0; 4]);
        // SAFETY: the object has room. Its destructor is not run, because it would clear a location that has no file.
        let &SyclLocation { file, function, line, column } = unsafe {
            construct(&mut object);
            query(&mut object).as_ref()?
        };
        Some(Location { function, file, line, column })
    }

    /// The id of the source of the submission that this thread is making, or 0.
    pub fn current(&self) -> u32 {
        if let script @ 1.. = super::python::source() {
            return script;
        }
        let callback = *self.callback.read().unwrap();
        // SAFETY: the program vouches for its callback and its strings.
        unsafe {
            let location = match callback {
                Some((callback, user_data)) => Some(callback(user_data)),
                None if ReleaseInUse::get().is_some_and(|in_use| in_use.entrance != Entrance::Symbols) => {
                    self.ask_sycl()
                }
                None => None,
            };
            location.map_or(0, |location| location.id())
        }
    }
}
