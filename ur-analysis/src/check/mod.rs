//! Misuse by the program, breaches of the spec by the adapter, and slow patterns. Start from [`Outcome::of`].

mod adapter;
mod aside;
mod blocks;
mod checked;
mod checker;
mod clash;
mod crash;
mod data;
mod findings;
mod graphs;
mod handles;
mod host;
mod host_race;
mod inside;
mod kernels;
mod memory;
mod outcome;
mod pointers;
mod race;
pub mod troubles;
mod unwritten;
mod users;
mod views;
mod work;

pub use crate::rules::{Rule, Severity, plain_name};
pub use aside::{Aside, Kept, LibraryAdvice};
pub use checked::Checked;
#[cfg(test)]
pub(crate) use checker::Checker;
pub use findings::{Access, Cited, Finding};
pub use kernels::{KernelUse, KernelUses, PointerUse};
pub use outcome::{Coverage, Outcome};
pub use ur_model::Doubt;
