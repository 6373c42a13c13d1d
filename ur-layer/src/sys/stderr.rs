//! What the layer says to the user.

use super::shield::with_pipe;
use std::{mem::MaybeUninit, sync::OnceLock};

/// Which file descriptor 2 is.
fn stderr_identity() -> Option<(u64, u64)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the kernel fills the struct when it succeeds.
    let status = unsafe { (libc::fstat(2, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}

static STDERR: OnceLock<Option<(u64, u64)>> = OnceLock::new();

/// To be called before the program can close its stderr and open a file of its own in that place.
pub fn prepare() {
    STDERR.get_or_init(stderr_identity);
    // This library has its own copy of the standard library, so the program's hook stays.
    std::panic::set_hook(Box::new(|panic| {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| write_line(&format!("a bug in urscope cost some trace data: {panic}")));
    }));
}

fn write(line: &str) {
    if STDERR.get().is_none_or(|first| *first == stderr_identity()) {
        // SAFETY: the buffer is that long. The standard library's lock could be held across a fork, so it is avoided.
        unsafe { libc::write(2, line.as_ptr().cast(), line.len()) };
    }
}

fn write_line(text: &str) {
    write(&format!("urscope: {}\n", ur_trace::args::text::printable(text)));
}

/// One line on the program's stderr.
pub fn say(text: &str) {
    with_pipe(|| write_line(text));
}

/// [`say`], for a thread that cannot allocate.
pub fn say_verbatim(line: &str) {
    with_pipe(|| write(line));
}
