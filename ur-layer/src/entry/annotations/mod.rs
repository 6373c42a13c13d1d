//! The interfaces by which programs already annotate themselves for other tools.
//!
//! Kokkos, ITT and NVTX each load the library that a variable names. Where the user has named none, the layer answers
//! with its own path. ROCTx is a library that programs link, so the layer stands before it.

mod itt;
mod kokkos;
mod nvtx;
mod roctx;

use super::own_path;
use crate::session::lifecycle;
use crate::store::Recorder;
use crate::sys::modules::is_in;
use ur_host::{foreign::Address, variable};
use ur_trace::format::notes::Note;

/// The runtimes annotate their own insides, which are not the program's, and other profilers read the same variables.
const NOT_ANSWERED: [&str; 14] = [
    "libtbb",
    "libtcm",
    "libiomp",
    "libomp",
    "libintelocl",
    "libigd",
    "libze_",
    "libumf",
    "libur_",
    "libsycl",
    "libpti",
    "libcupti",
    "libcuda.so",
    "libnvperf",
];

/// Notes why some annotations are not recorded.
fn yield_to(interface: &str, reason: &str) -> Option<Vec<u8>> {
    Recorder::get()?
        .note(&Note::Message { text: format!("{interface}'s annotations are not recorded, since {reason}") });
    None
}

/// Our own path, unless one of these variables is set.
fn offer(caller: Address, interface: &str, variables: &[&str]) -> Option<Vec<u8>> {
    (lifecycle::wants_annotations() && !NOT_ANSWERED.iter().any(|library| is_in(caller, library))).then_some(())?;
    match variables.iter().find(|name| std::env::var_os(name).is_some()) {
        Some(name) => variable(name).and_then(|_| yield_to(interface, &format!("{name} names another tool"))),
        None => Some(own_path::in_list(b';')),
    }
}

pub fn for_kokkos(caller: Address) -> Option<Vec<u8>> {
    let ours = offer(caller, "Kokkos", &["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"])?;
    match kokkos::has_tool(caller)? {
        true => yield_to("Kokkos", "the program has set callbacks of its own"),
        false => Some(ours),
    }
}

pub fn for_itt(caller: Address) -> Option<Vec<u8>> {
    offer(caller, "ITT", &["INTEL_LIBITTNOTIFY64"])
}

pub fn for_nvtx(caller: Address) -> Option<Vec<u8>> {
    offer(caller, "NVTX", &["NVTX_INJECTION64_PATH"])
}
