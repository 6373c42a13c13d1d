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

pub mod foreign;
mod job;
mod libraries;

pub use job::{job, rank};
pub use libraries::*;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs, process};
use ur_trace::format::{VERSION, extent::Pair, notes::Start};

/// Reading the counter faults, and so does the fast `clock_gettime`, which reads it.
static CYCLES_FORBIDDEN: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Starts to bring in memory that is about to be written. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: it never faults, and a processor that lacks it does nothing.
    unsafe { std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) };
}

/// Whether this process may read the cycle counter, and it runs at one rate on all cores.
pub fn has_usable_cycles() -> bool {
    let mut mode = libc::PR_TSC_ENABLE;
    // SAFETY: the kernel writes one integer.
    unsafe { libc::prctl(libc::PR_GET_TSC, &mut mode) };
    CYCLES_FORBIDDEN.store(mode != libc::PR_TSC_ENABLE, Relaxed);
    // The kernel takes the counter off this list when it finds it unstable.
    let sources = fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
    mode == libc::PR_TSC_ENABLE && sources.map_or(true, |sources| sources.split_whitespace().any(|it| it == "tsc"))
}

fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both fill the struct.
    unsafe {
        match CYCLES_FORBIDDEN.load(Relaxed) {
            true => _ = libc::syscall(libc::SYS_clock_gettime, clock, &mut time),
            false => _ = libc::clock_gettime(clock, &mut time),
        }
    }
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn monotonic_ns() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC_RAW)
}

pub fn unix_ns() -> u64 {
    read_clock(libc::CLOCK_REALTIME)
}

/// The tightest of a few readings, since any one can be interrupted.
pub fn pair(uses_cycles: bool) -> Pair {
    if !uses_cycles {
        let ns = monotonic_ns();
        return Pair { ticks: ns, ns };
    }
    let reading = |_| {
        let (before, ns, after) = (cycles(), monotonic_ns(), cycles());
        (after.wrapping_sub(before), Pair { ticks: before.midpoint(after), ns })
    };
    (0..3).map(reading).min_by_key(|(width, _)| *width).expect("there are three").1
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
        ..Start::default()
    }
}

pub fn tid() -> u32 {
    // SAFETY: it cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}
