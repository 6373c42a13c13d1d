//! What the layer and the command both ask of the machine: its clocks, its identity and its libraries.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs, path::PathBuf, process};
use ur_trace::format::{VERSION, extent::Pair, notes::Start};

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
        unix_ns: read_clock(libc::CLOCK_REALTIME),
    }
}

/// Where the libraries of oneAPI and CUDA are usually found, the likeliest first.
pub fn library_folders() -> Vec<PathBuf> {
    let var = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let mut folders: Vec<_> = var("LD_LIBRARY_PATH").iter().flat_map(env::split_paths).collect();
    // A program in a Python environment is in its `bin`, though perhaps as a link.
    let own = [env::args_os().next().map(PathBuf::from), env::current_exe().ok()];
    let own = own.into_iter().flatten().filter_map(|program| Some(program.parent()?.parent()?.to_owned()));
    let oneapi = var("ONEAPI_ROOT").unwrap_or("/opt/intel/oneapi".into());
    let prefixes = [
        var("VIRTUAL_ENV"),
        var("CONDA_PREFIX"),
        Some(oneapi.join("compiler/latest")),
        Some(oneapi.join("pti/latest")),
    ];
    folders.extend(own.chain(prefixes.into_iter().flatten()).map(|prefix| prefix.join("lib")));
    folders.extend(["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64"].map(PathBuf::from));
    folders.retain(|folder| folder.is_absolute() && folder.is_dir());
    folders
}
