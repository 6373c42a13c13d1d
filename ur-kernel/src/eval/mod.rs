//! The evaluator. It runs a kernel for a [`Scope`] of work-items at once, and notes each access.
//!
//! For many work-items, their ids are symbols, and each access is bounded by a range with a stride. For one work-item
//! the same code computes exact numbers. Where a branch may go both ways, both paths are taken, and merged where they
//! meet. A long loop is run for a few turns, and then once for all its later ones.

mod bases;
mod cells;
mod footprint;
mod frame;
mod ids;
mod item;
mod loops;
mod machine;
mod memory;
mod path;
mod proof;
mod values;

pub use bases::Shared;
pub use ids::Scope;
pub use item::{MOST_STEPS, Request, run};
pub use machine::{Arrival, Root, Run, Seen, Stored};
pub use path::Phase;
pub use proof::{Alias, place};
