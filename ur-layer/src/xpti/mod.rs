//! XPTI, both ways: the layer is a [`producer`] of `ur.call`, and a subscriber of the [`sycl`] stream and, where it has
//! no other entrance, of upstream's `ur.call`. Signatures and layouts are the same in every release.

pub mod producer;
pub mod subscriber;
mod sycl;

pub use sycl::{Graph, source_of_task};

use crate::config::variable;
use crate::entrance::module::{self, Module};
use crate::recorder::Recorder;
use anyhow::Result;
use std::ffi::{CStr, c_char};
use std::{path::PathBuf, sync::OnceLock};

/// `function_with_args_begin` and `function_with_args_end`.
pub const BEGIN: u16 = 28;
pub const END: u16 = 29;

/// `function_with_args_t`.
#[repr(C)]
pub struct FunctionCall {
    pub id: u32,
    pub name: *const c_char,
    pub args: *const (),
    pub result: *const u32,
    pub user_data: *const (),
}

/// It takes the trace point, the parent event, the event, the instance, and the user data.
type Callback = unsafe extern "C" fn(u16, *const u8, *const u8, u64, *const u8);

/// Streams are 8 bits wide, but some releases read more of the register, so they are passed as 32.
struct Framework {
    library: Module,
    is_enabled: unsafe extern "C" fn(u32, u32) -> bool,
    unique_id: unsafe extern "C" fn() -> u64,
    notify: unsafe extern "C-unwind" fn(u32, u32, *const u8, *const u8, u64, *const FunctionCall) -> i32,
}

/// The user's choice, or else the copy that is loaded, or else the one that came with the runtime.
pub fn dispatcher() -> PathBuf {
    let loaded = module::all();
    let named = |prefix: &'static str| loaded.iter().filter(move |path| module::is_named(path, prefix));
    let beside = named("libsycl")
        .chain(named("libur_loader"))
        .map(|path| path.with_file_name("libxptifw.so"))
        .find(|it| it.exists());
    let chosen = variable("XPTI_FRAMEWORK_DISPATCHER").map(PathBuf::from);
    chosen.or(named("libxptifw").next().cloned()).or(beside).unwrap_or("libxptifw.so".into())
}

impl Framework {
    /// It is never finalized: one `xptiFinalize` would end a stream for everyone.
    fn get() -> Option<&'static Self> {
        static FRAMEWORK: OnceLock<Option<Framework>> = OnceLock::new();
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
        // Not `get_or_init`, whose lock could deadlock with the dynamic linker's.
        if FRAMEWORK.get().is_none() {
            _ = FRAMEWORK.set(open().inspect_err(|error| Recorder::tell(&format!("XPTI is not used: {error}"))).ok());
        }
        FRAMEWORK.get()?.as_ref()
    }

    fn stream(&self, name: &CStr) -> Option<u32> {
        // SAFETY: it takes a C string.
        Some(unsafe { self.library.call("xptiRegisterStream", &[name.as_ptr() as u64]) }.ok()? & 0xff)
    }

    fn has_subscribers(&self, stream: u32, point: u16) -> bool {
        // SAFETY: a plain call.
        unsafe { (self.is_enabled)(stream, point.into()) }
    }
}
