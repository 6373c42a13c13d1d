//! What the layer and the command both ask of the machine: its clocks, its identity and its libraries.
//!
//! This reads the two clocks that a recording uses, and looks for a library that times devices:
//!
//! ```
//! let uses_cycles = ur_host::has_usable_cycles();
//! let (before, after) = (ur_host::pair(uses_cycles), ur_host::pair(uses_cycles));
//! assert!(after.ns >= before.ns);
//! println!("{} ticks took {} ns", after.ticks.wrapping_sub(before.ticks), after.ns - before.ns);
//!
//! match ur_host::CUPTI.candidates(&[]).iter().find(|path| path.exists()) {
//!     Some(path) => println!("CUPTI is at {}", path.display()),
//!     None => println!("{}", ur_host::CUPTI.advice),
//! }
//! ```

mod clocks;
pub mod foreign;
mod job;
mod libraries;
pub mod python;
mod stopwatch;

pub use clocks::*;
pub use job::{job, rank};
pub use libraries::*;
pub use stopwatch::Stopwatch;

use std::{env, fs, process};
use ur_trace::format::{VERSION, notes::Start};

/// Starts to bring in memory that is about to be written. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: it never faults, and a processor that lacks it does nothing.
    unsafe { std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) };
}

/// Describes this process, now.
pub fn start(uses_cycles: bool) -> Start {
    let kernel = |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default().trim().to_owned();
    Start {
        format: VERSION,
        host: kernel("hostname"),
        boot: kernel("random/boot_id"),
        pid: process::id(),
        command: env::args_os().map(|argument| argument.to_string_lossy().into()).collect(),
        ticks_are_ns: !uses_cycles,
        at: pair(uses_cycles),
        unix_ns: unix_ns(),
        rank: rank().map(|(rank, _)| rank),
        ranks: rank().and_then(|(_, ranks)| ranks),
        job: job(),
        needs_end: true,
        ..Start::default()
    }
}

pub fn tid() -> u32 {
    // SAFETY: it cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}
