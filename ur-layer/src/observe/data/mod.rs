//! `--data`: captures programs, and each launch's arguments, inputs and results. docs/replay.md says what it holds.
//!
//! One lock is held from the reading of a launch's inputs to that of its results, so launches take turns.

mod addresses;
mod allocations;
mod memories;
mod observer;
mod programs;
mod requests;
mod resolve;
mod roles;
mod scan;
mod sink;
mod snapshot;
mod state;
mod transfers;

pub use observer::{DataObserver, Lent};
pub use state::CaptureState;
