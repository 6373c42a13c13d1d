//! Records how long the layer's own work took, so that no reader takes that time for the program's.

use super::buffer::ThreadBuffer;
use crate::sys::{owed, pause};
use ur_host::monotonic_ns;

/// Less than this inside a call is not worth a record of its own, and counts as time between calls.
const LEAST_INSIDE_NS: u64 = 1_000;
/// Time between calls is added up until there is this much.
const LEAST_OUTSIDE_NS: u64 = 50_000;

/// `inside` is of the call that this thread has begun last. `outside` lies before its entry or after its end.
pub fn charge(inside: u64, outside: u64) {
    if pause::is_on() {
        return;
    }
    let (inside, outside) = if inside < LEAST_INSIDE_NS { (0, inside + outside) } else { (inside, outside) };
    if owed::add(outside) >= LEAST_OUTSIDE_NS || inside > 0 {
        ThreadBuffer::write_own_time(inside);
    }
}

/// For work before the entry of a call, or after its exit.
#[inline]
pub fn between_calls<T>(work: impl FnOnce() -> T) -> T {
    let (start, outcome) = (monotonic_ns(), work());
    charge(0, monotonic_ns() - start);
    outcome
}
