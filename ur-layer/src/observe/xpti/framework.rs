//! XPTI's dispatcher, `libxptifw`.

use super::layouts::{self, function_with_args};
use crate::store::Recorder;
use anyhow::Result;
use once_cell::race::OnceBox;
use std::ffi::{CStr, c_char};
use std::{mem::offset_of, path::PathBuf};
use ur_host::foreign::{Module, is_named, loaded_paths};
use ur_host::variable;

pub const BEGIN: u16 = layouts::function_with_args_begin;
pub const END: u16 = layouts::function_with_args_end;

/// `function_with_args_t`.
#[repr(C)]
pub struct FunctionCall {
    pub id: u32,
    pub name: *const c_char,
    pub args: *const (),
    pub result: *const u32,
    pub user_data: *const (),
}

const _: () = assert!(
    offset_of!(FunctionCall, id) == function_with_args::function_id.offset
        && offset_of!(FunctionCall, name) == function_with_args::function_name.offset
        && offset_of!(FunctionCall, args) == function_with_args::args_data.offset
        && offset_of!(FunctionCall, result) == function_with_args::ret_data.offset
        && offset_of!(FunctionCall, user_data) == function_with_args::user_data.offset
);

/// It takes the trace point, the parent event, the event, the instance, and the user data.
pub type Callback = unsafe extern "C" fn(u16, *const u8, *const u8, u64, *const u8);

/// Streams are 8 bits wide, but some releases read more of the register, so they are passed as 32.
pub struct Framework {
    pub library: Module,
    is_enabled: unsafe extern "C" fn(u32, u32) -> bool,
    pub unique_id: unsafe extern "C" fn() -> u64,
    pub notify: unsafe extern "C-unwind" fn(u32, u32, *const u8, *const u8, u64, *const FunctionCall) -> i32,
}

fn chosen() -> Option<PathBuf> {
    variable("XPTI_FRAMEWORK_DISPATCHER").map(PathBuf::from)
}

/// Whether the user's choice is the path of a file that is not there, as after an upgrade.
pub fn is_stale() -> bool {
    chosen().is_some_and(|path| path.components().count() > 1 && !path.is_file())
}

/// The user's choice unless it is stale, or else the copy that is loaded, or else the one that came with the
/// runtime.
pub fn dispatcher() -> PathBuf {
    let loaded = loaded_paths();
    let named = |prefix: &'static str| loaded.iter().filter(move |path| is_named(path, prefix));
    let beside = named("libsycl")
        .chain(named("libur_loader"))
        .map(|path| path.with_file_name("libxptifw.so"))
        .find(|path| path.exists());
    chosen().filter(|_| !is_stale()).or(named("libxptifw").next().cloned()).or(beside).unwrap_or("libxptifw.so".into())
}

impl Framework {
    /// It is never finalized: one `xptiFinalize` would end a stream for everyone.
    pub fn get() -> Option<&'static Self> {
        static FRAMEWORK: OnceBox<Option<Framework>> = OnceBox::new();
        // SAFETY: these are XPTI's signatures.
        let open = || -> Result<Self> {
            let library = Module::open(&dispatcher())?;
            Ok(unsafe {
                Self {
                    is_enabled: library.function("xptiCheckTraceEnabled")?,
                    unique_id: library.function("xptiGetUniqueId")?,
                    notify: library.function("xptiNotifySubscribers")?,
                    library,
                }
            })
        };
        // Threads may race here, since waiting for one another could deadlock with the dynamic linker's lock.
        let tell = |error: &_| Recorder::tell(&format!("XPTI is not used: {error}"));
        FRAMEWORK.get_or_init(|| Box::new(open().inspect_err(tell).ok())).as_ref()
    }

    pub fn stream(&self, name: &CStr) -> Option<u32> {
        // SAFETY: it takes a C string.
        Some(unsafe { self.library.call("xptiRegisterStream", &[name.as_ptr() as u64]) }.ok()? & 0xff)
    }

    pub fn has_subscribers(&self, stream: u32, point: u16) -> bool {
        // SAFETY: a plain call.
        unsafe { (self.is_enabled)(stream, point.into()) }
    }
}
