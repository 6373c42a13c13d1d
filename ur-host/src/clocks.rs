//! The cycle counter and the kernel's clocks.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_trace::format::extent::Pair;

/// Reading the counter faults, and so does the fast `clock_gettime`, which reads it.
static CYCLES_FORBIDDEN: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Whether this process may read the cycle counter, and it runs at one rate on all cores.
pub fn has_usable_cycles() -> bool {
    let mut mode = libc::PR_TSC_ENABLE;
    // SAFETY: the kernel writes one integer.
    unsafe { libc::prctl(libc::PR_GET_TSC, &mut mode) };
    CYCLES_FORBIDDEN.store(mode != libc::PR_TSC_ENABLE, Relaxed);
    // The kernel takes the counter off this list when it finds it unstable.
    let sources = fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
    mode == libc::PR_TSC_ENABLE && sources.map_or(true, |sources| sources.split_whitespace().any(|name| name == "tsc"))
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
