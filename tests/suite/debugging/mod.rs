//! The answers to what went wrong: `check`, `diff`, and the reasons for failures.

mod cached;
mod check;
mod checked;
mod diff;
mod failures;
mod host;
pub mod inside;
mod lent;
mod limited;
mod lines;
mod own_time;
mod paging;
mod pools;
mod random_kernels;
pub mod slow;
mod stuck;
mod waiting;
pub mod wrong;
