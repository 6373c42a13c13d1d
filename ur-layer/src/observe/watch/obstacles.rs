//! What forbids closing any page.

use crate::ur::{own_calls, release::ReleaseInUse};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use ur_abi::OwnCall;
use ur_host::foreign::{is_named, loaded_paths, loads};
use ur_trace::format::watch::Unwatched;

/// They hand memory to other processes and to network cards, and their calls are not tapped.
const COMMUNICATORS: [&str; 3] = ["libccl", "libishmem", "libnccl"];

/// The signals and the system calls have been taken over.
pub static HAS_HOOKS: AtomicBool = AtomicBool::new(false);
/// A driver that manages the protection of shared memory itself, as Intel's for GPUs does, or that has not been tried.
static HAS_OTHER_DRIVER: AtomicBool = AtomicBool::new(false);
static HAS_CUDA: AtomicBool = AtomicBool::new(false);
/// A GPU's access to a closed page is fatal, so this matters with CUDA.
static HAS_NATIVE_CODE: AtomicBool = AtomicBool::new(false);
static HAS_COMMUNICATOR: AtomicBool = AtomicBool::new(false);
static HAS_MPI: AtomicBool = AtomicBool::new(false);
static IS_MPI_TAPPED: AtomicBool = AtomicBool::new(false);
/// How many libraries had been loaded when they were last looked at.
static LOADS: AtomicU64 = AtomicU64::new(0);

pub fn set_mpi_tapped(is_tapped: bool) {
    IS_MPI_TAPPED.store(is_tapped, Relaxed);
}

pub fn see_native_handle() {
    HAS_NATIVE_CODE.store(true, Relaxed);
}

/// # Safety
/// The device is alive.
pub unsafe fn see_device(device: u64) {
    // SAFETY: as for the caller.
    let (backend, kind) = unsafe {
        (
            own_calls::backend_of_device(device),
            own_calls::query(OwnCall::DeviceGetInfo, &[device], "UR_DEVICE_INFO_TYPE"),
        )
    };
    let cpu = ReleaseInUse::get().and_then(|in_use| in_use.schema.value("UR_DEVICE_TYPE_CPU"));
    match backend.as_deref() {
        Some("cuda") => HAS_CUDA.store(true, Relaxed),
        _ if kind.zip(cpu).is_some_and(|(kind, cpu)| kind == cpu.to_le_bytes()) => {}
        _ => HAS_OTHER_DRIVER.store(true, Relaxed),
    }
}

pub fn has_gpu() -> bool {
    HAS_CUDA.load(Relaxed) || HAS_OTHER_DRIVER.load(Relaxed)
}

/// It takes the dynamic linker's lock.
pub fn first() -> Option<Unwatched> {
    let loads = loads();
    if LOADS.load(Relaxed) != loads {
        let paths = loaded_paths();
        let has = |prefixes: &[&str]| paths.iter().any(|path| prefixes.iter().any(|prefix| is_named(path, prefix)));
        HAS_COMMUNICATOR.fetch_or(has(&COMMUNICATORS), Relaxed);
        HAS_MPI.fetch_or(has(&["libmpi"]), Relaxed);
        HAS_NATIVE_CODE.fetch_or(has(&["libcudart"]), Relaxed);
        LOADS.store(loads, Relaxed);
    }
    let all = [
        (!HAS_HOOKS.load(Relaxed), Unwatched::System),
        (HAS_OTHER_DRIVER.load(Relaxed), Unwatched::Driver),
        (HAS_CUDA.load(Relaxed) && HAS_NATIVE_CODE.load(Relaxed), Unwatched::NativeCode),
        (HAS_COMMUNICATOR.load(Relaxed) || (HAS_MPI.load(Relaxed) && !IS_MPI_TAPPED.load(Relaxed)), Unwatched::Mpi),
    ];
    all.into_iter().find_map(|(stands, obstacle)| stands.then_some(obstacle))
}
