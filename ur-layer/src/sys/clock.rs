//! Ticks: the cycle counter where it can be trusted, and otherwise nanoseconds.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_trace::format::extent::Pair;

static USES_CYCLES: AtomicBool = AtomicBool::new(false);

/// The first choice stays. `monotonic` rules the cycle counter out.
pub fn choose(monotonic: bool) {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| USES_CYCLES.store(!monotonic && ur_host::has_usable_cycles(), Relaxed));
}

pub fn uses_cycles() -> bool {
    USES_CYCLES.load(Relaxed)
}

pub use ur_host::cycles;

#[inline]
pub fn now() -> u64 {
    if uses_cycles() { cycles() } else { ur_host::monotonic_ns() }
}

pub fn pair() -> Pair {
    ur_host::pair(uses_cycles())
}
