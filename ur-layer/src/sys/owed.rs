//! The time of the layer's own work on this thread that is not in the recording yet.

use std::cell::Cell;

thread_local! {
    static NS: Cell<u64> = const { Cell::new(0) };
}

/// Returns all that is owed now.
pub fn add(ns: u64) -> u64 {
    NS.set(NS.get() + ns);
    NS.get()
}

pub fn take() -> u64 {
    NS.take()
}
