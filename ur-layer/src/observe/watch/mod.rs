//! `--watch`: records what the host's own code does to memory between a submission and the wait for it.
//!
//! After a submission the layer waits until the work has really ended, so that no device needs its memory. It then
//! *closes* that memory's pages until the program has waited too, and each access faults. Where that costs too much,
//! protection keys close them to the threads that call UR, with no wait. What has no pages of its own, or
//! cannot be closed, is watched by *stepping* the submitting thread, one instruction at a time, and by comparing it with a
//! copy. What is not watched is recorded as unseen. docs/host.md has the reasons for these choices.

mod allocations;
mod area;
mod areas;
mod arguments;
mod budget;
mod calls;
mod events;
mod keys;
mod observer;
mod obstacles;
mod overlap;
mod pages;
mod pending;
mod record;
mod state;
mod submission;
mod traps;
mod waiter;

pub use calls::{MpiUse, given_to_mpi};
pub use observer::WatchObserver;
pub use obstacles::set_mpi_tapped;
pub use state::{after_fork_in_child, after_fork_in_parent, before_fork, peek};
pub use traps::{InCall, start};
