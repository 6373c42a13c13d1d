//! How the adapters differ, as far as timing by events goes.

use crate::{cuda, library::as_linked};
use ur_host::foreign::Address;

/// What to put before and after work whose own event does not span it.
#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    /// For OpenCL.
    Wait,
    /// For Level Zero, where an empty wait blocks the host.
    Timestamp,
}

/// Whether the program's last release of a queue waits for its work.
#[derive(Clone, Copy, PartialEq)]
pub enum LastRelease {
    Returns,
    Waits,
    /// Each event holds the queue, and the wait comes with the last reference of all.
    WaitsUnlessHeld,
}

#[derive(Clone, Copy)]
pub struct Habits {
    pub marker: Option<Marker>,
    pub last_release: LastRelease,
    /// It may gather launches into a batch, which it submits early if asked for the status of one of them.
    pub batches: bool,
    /// Our own thread may call it.
    pub is_thread_safe: bool,
}

/// `cuThreadExchangeStreamCaptureMode`, or HIP's twin of it. While a thread captures a native graph, another that asks
/// about any event spoils the capture, unless it has chosen the relaxed mode.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CaptureMode(unsafe extern "C" fn(*mut u32) -> u32);

impl CaptureMode {
    pub fn of(backend: &str) -> Option<Self> {
        let (library, function) = match backend {
            "cuda" => (cuda::FILE, "cuThreadExchangeStreamCaptureMode"),
            "hip" => ("libamdhip64.so", "hipThreadExchangeStreamCaptureMode"),
            _ => return None,
        };
        // SAFETY: that is its signature.
        Some(unsafe { std::mem::transmute::<Address, Self>(as_linked(library, function)?) })
    }

    /// For this thread.
    pub fn relax(self) {
        const RELAXED: u32 = 2;
        // SAFETY: it swaps the thread's mode with the one that it is given.
        unsafe { self.0(&mut { RELAXED }) };
    }
}

impl Habits {
    /// `is_wrapped` says that the queue was made from a native one.
    pub fn of(backend: &str, is_wrapped: bool) -> Self {
        let plain = Self { marker: None, last_release: LastRelease::Returns, batches: false, is_thread_safe: true };
        match backend {
            "opencl" => Self { marker: Some(Marker::Wait), ..plain },
            "level_zero" => {
                let drops_locks = |name| ur_host::variable(name).is_some_and(|value| value != "0");
                let switches = ["UR_L0_SINGLE_THREAD_MODE", "SYCL_PI_LEVEL_ZERO_SINGLE_THREAD_MODE"];
                let is_thread_safe = !switches.into_iter().any(drops_locks);
                Self {
                    marker: Some(Marker::Timestamp),
                    last_release: LastRelease::Waits,
                    batches: true,
                    is_thread_safe,
                }
            }
            "cuda" | "hip" if !is_wrapped => Self { last_release: LastRelease::WaitsUnlessHeld, ..plain },
            _ => plain,
        }
    }
}
