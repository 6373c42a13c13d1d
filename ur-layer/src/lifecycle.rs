//! Load, fork and exit.

use crate::capture::stream::Stream;
use crate::config::Config;
use crate::recorder::Recorder;
use crate::runtime::Runtime;
use crate::unnoticed::{self, guarded, say, with_files};
use crate::{chrome, entrance, pause};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{ffi::c_void, fs, process, ptr::null_mut};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

static FIRST_PID: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn __cxa_atexit(handler: extern "C" fn(*mut c_void), argument: *mut c_void, library: *mut c_void) -> libc::c_int;
}

extern "C" fn on_load() {
    guarded(|| {
        entrance::environment::prepare();
        // Read now, because libraries such as PTI overwrite `UR_ENABLE_LAYERS`.
        Config::get();
    });
}

/// Called once, when the layer is switched on.
pub fn begin() {
    unnoticed::prepare();
    FIRST_PID.store(process::id(), Relaxed);
    // SAFETY: the handlers only reset pointers.
    unsafe {
        dlmalloc::enable_alloc_after_fork();
        libc::pthread_atfork(Some(pause::before_fork), None, Some(in_child));
    }
}

extern "C" fn in_child() {
    pause::after_fork();
    crate::adapters::after_fork();
    Recorder::start_afresh();
    Stream::current().start_afresh();
}

/// SYCL calls UR from destructors that may run after this one. A handler that is added now runs after them all.
extern "C" fn on_unload() {
    if Config::is_on() {
        // SAFETY: the library is never unmapped.
        unsafe { __cxa_atexit(at_the_very_end, null_mut(), null_mut()) };
    }
}

extern "C" fn at_the_very_end(_: *mut c_void) {
    with_files(|| match Recorder::existing() {
        Some(recorder) => {
            recorder.note_exit();
            recorder.gather();
            chrome::finish(recorder);
        }
        None if Runtime::is_unseen() && is_the_program() => {
            say(&format!("no trace was written. {}", ur_trace::NO_CALLS))
        }
        None => {}
    });
}

/// Whether the user set the variables for this process, and not for a parent or for the children of a wrapper.
fn is_the_program() -> bool {
    let parent = fs::read(format!("/proc/{}/environ", std::os::unix::process::parent_id())).unwrap_or_default();
    // SAFETY: zero is a valid `rusage`, which the kernel fills.
    let children = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    Config::get().is_some_and(|config| config.recording.is_none() && config.sinks.is_recorded())
        && process::id() == FIRST_PID.load(Relaxed)
        && !String::from_utf8_lossy(&parent).contains(crate::config::LAYER)
        && children.ru_minflt == 0
}
