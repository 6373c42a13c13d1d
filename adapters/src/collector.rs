//! The one thread of ours in the program. It records finished work as time goes by, so that a kill or a hang loses little.

use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{ffi::c_void, fs, io, process, ptr::null_mut, thread, time::Duration};
use ur_host::foreign::guarded;

/// Some records take two rounds.
const PERIOD: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct Collector {
    /// The process that has the thread. The child of a fork has none, and may have inherited `round` locked.
    pid: AtomicU32,
    stopped: AtomicBool,
    round: Mutex<()>,
}

impl Collector {
    /// Does nothing the second time.
    pub fn start(&'static self, work: impl Fn() + Send + 'static) -> io::Result<()> {
        if self.pid.compare_exchange(0, process::id(), Relaxed, Relaxed).is_err() {
            return Ok(());
        }
        let run = move || {
            while !is_last_thread() {
                thread::sleep(PERIOD);
                let _round = self.hold();
                if self.stopped.load(Relaxed) {
                    return;
                }
                guarded(&work);
            }
        };
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: each set is filled before it is read. The thread inherits the mask, so it never takes a signal.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
            let spawned = spawn(Box::new(run));
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
            spawned.inspect_err(|_| self.stopped.store(true, Relaxed))
        }
    }

    /// Waits for the round in progress, and keeps the next from starting.
    pub fn hold(&self) -> Option<MutexGuard<'_, ()>> {
        (self.pid.load(Relaxed) == process::id()).then(|| self.round.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Once this has returned, there is no more work.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
        drop(self.hold());
    }
}

/// Rust's own way to start a thread takes a block from `malloc`, and at first keeps the only pointer to it in the
/// layer's heap. LeakSanitizer does not look there, and would fail a program that exits soon after.
fn spawn(work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    extern "C" fn run(work: *mut c_void) -> *mut c_void {
        // SAFETY: the name has fewer than 16 bytes, and the box was leaked for this thread.
        unsafe {
            libc::pthread_setname_np(libc::pthread_self(), c"urscope".as_ptr());
            guarded(*Box::from_raw(work.cast::<Box<dyn FnOnce() + Send>>()));
        }
        null_mut()
    }
    let mut thread = 0;
    // SAFETY: plain calls. The default stack has room for the program's thread-local variables, whatever their size.
    let error = unsafe {
        match libc::pthread_create(&mut thread, std::ptr::null(), run, Box::into_raw(Box::new(work)).cast()) {
            0 => libc::pthread_detach(thread),
            error => error,
        }
    };
    if error == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(error)) }
}

/// A process lives until its last thread ends. This opens no descriptor, whose number the program could be counting on.
fn is_last_thread() -> bool {
    // The folder has two links, and one for each thread. A main thread that has ended still counts, and has no `exe`.
    fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == 4)
        && fs::read_link("/proc/self/exe").is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}
