//! Switching on, fork and exit.

use super::{state::STATE, tracing::Tracing};
use crate::capture::buffer::ThreadBuffer;
use crate::config::{self, Config};
use crate::observe::{libraries::LIBRARIES, watch};
use crate::store::{Recorder, chrome};
use crate::sys::stderr::{self, say};
use crate::sys::{fork, heap, own_work, pause, shield::with_files};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{ffi::c_void, fs, process, ptr::null_mut};
use ur_trace::format::{capture::Progress, notes::Note};

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

static FIRST_PID: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn __cxa_atexit(handler: extern "C" fn(*mut c_void), argument: *mut c_void, library: *mut c_void) -> libc::c_int;
}

/// `None` while the layer is off. It is switched on if the environment says so by now.
pub fn config() -> Option<&'static Config> {
    (STATE.config.get().is_some() || config::is_requested()).then(switch_on)
}

/// Whether the ranges of Kokkos, ITT, NVTX and ROCTx are to be recorded. It reads no variable.
pub fn wants_annotations() -> bool {
    STATE.config.get().is_some_and(|config| config.sinks.is_recorded() && !config.no_annotations)
}

pub fn switch_on() -> &'static Config {
    let config = STATE.config.get_or_init(|| {
        stderr::prepare();
        FIRST_PID.store(process::id(), Relaxed);
        // SAFETY: the heap is unlocked on both sides, and the rest only resets pointers.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(heap::unlock), Some(after_fork)) };
        fork::watch(after_fork_without_handlers);
        let (config, complaints) = Config::from_environment();
        complaints.iter().for_each(|complaint| say(complaint));
        pause::set(config.paused);
        if config.watch {
            // SAFETY: a preloaded layer starts before any thread. These handlers take their lock before the heap's.
            unsafe {
                libc::pthread_atfork(
                    Some(watch::before_fork),
                    Some(watch::after_fork_in_parent),
                    Some(watch::after_fork_in_child),
                );
                watch::start(&STATE.stacks);
            }
        }
        config
    });
    if config.sinks.is_recorded() {
        Recorder::enable(config);
    }
    config
}

unsafe extern "C" fn before_fork() {
    fork::notice();
    pause::before_fork();
    // SAFETY: the other two handlers unlock it.
    unsafe { heap::lock() };
}

unsafe extern "C" fn after_fork() {
    // SAFETY: this thread locked it.
    unsafe { heap::unlock() };
    fork::settle();
    ThreadBuffer::start_afresh();
    in_child();
}

fn after_fork_without_handlers() {
    pause::before_fork();
    // SAFETY: any other thread waits at its way into the layer.
    unsafe { heap::recover() };
    in_child();
}

fn in_child() {
    pause::after_fork();
    if let Some(devices) = Tracing::get().and_then(|tracing| tracing.devices) {
        devices.after_fork();
    }
    // SAFETY: no other thread of the child is in the layer.
    unsafe {
        STATE.start_afresh();
        Recorder::start_afresh();
    }
}

/// SYCL calls UR from destructors that may run after this one. A handler that is added now runs after them all.
extern "C" fn on_unload() {
    if STATE.config.get().is_some() {
        // SAFETY: the library is never unmapped.
        unsafe { __cxa_atexit(at_the_very_end, null_mut(), null_mut()) };
    }
}

extern "C" fn at_the_very_end(_: *mut c_void) {
    if own_work::is_allocating() {
        // The recording is as after `_exit`.
        return stderr::say_verbatim(
            "urscope: a signal handler called exit() while urscope was busy. The calls so far are in the recording, \
             and `urscope export` makes a trace of it\n",
        );
    }
    with_files(|| match Recorder::existing() {
        Some(Recorder { folder, .. }) => {
            match STATE.capture.existing().map(std::sync::Mutex::try_lock) {
                Some(Ok(mut capture)) => capture.finish(),
                // Another thread is in a launch, and all before it has been written.
                Some(Err(_)) => folder.note(&Note::Capture(Progress { is_finished: true, ..Progress::default() })),
                None => {}
            }
            Recorder::existing().inspect(|recorder| LIBRARIES.get().note_bypass(recorder));
            Recorder::existing().and_then(crate::observe::statics::note_held);
            folder.note_exit();
            folder.gather();
            chrome::finish(folder, switch_on().sinks.record);
        }
        None if STATE.is_ur_unseen() && is_the_program() => {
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
    config().is_some_and(|config| config.recording.is_none() && config.sinks.is_recorded())
        && process::id() == FIRST_PID.load(Relaxed)
        && !String::from_utf8_lossy(&parent).contains(config::LAYER)
        && children.ru_minflt == 0
}
