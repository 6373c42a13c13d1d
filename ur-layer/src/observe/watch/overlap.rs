//! Keeps the layer's own waits from hiding a race.
//!
//! Work has ended before the thread that gave it goes on. So SYCL's threads for host tasks, and its queries for an event's
//! status, would learn of that at once, and the reader would take the work as waited for. They are made to learn it only
//! when they would have.

use super::budget::{CLOSING, TO_CLOSE, unstepped_ns};
use super::state;
use crate::sys::fork;
use std::{thread, time::Duration};

/// A program that asks more often is waiting by that means.
const MOST_DENIALS: u8 = 8;
/// Python takes about so long from a launch to its next statement, on a busy machine.
const LEAST_DENIED_NS: u64 = 5_000_000;
/// For a thread that is stepped meanwhile.
const MOST_NAPS: usize = 32;

/// Holds up a wait for another thread's tasks. Returns whether it has.
pub fn linger(tasks: &[u64]) -> bool {
    let until = state::quietly(|watch| {
        let of_another = |&id: &u64| watch.pending.get_mut(id).filter(|task| task.thread != fork::tid())?.overlap;
        tasks.iter().filter_map(of_another).map(|(since, ns)| since + ns).max()
    });
    let left = || until?.checked_sub(unstepped_ns()).filter(|_| TO_CLOSE.is_left());
    let nap = |ns| CLOSING.timing(|| thread::sleep(Duration::from_nanos(ns)));
    std::iter::from_fn(left).take(MOST_NAPS).map(nap).count() > 0
}

/// Whether to say that the work of this event is still running.
pub fn denies_end(handle: u64) -> bool {
    state::quietly(|watch| {
        let last = watch.pending.behind(handle).pop()?;
        let task = watch.pending.get_mut(last).filter(|task| task.denials < MOST_DENIALS)?;
        task.overlap.filter(|&(since, ns)| unstepped_ns() < since + ns.max(LEAST_DENIED_NS))?;
        task.denials += 1;
        Some(())
    })
    .is_some()
}
