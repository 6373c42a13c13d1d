//! Misuse by the program, breaches of the spec by the adapter, and slow patterns. Start from [`Outcome::of`].

mod adapter;
mod checked;
mod checker;
mod clash;
mod crash;
mod data;
mod findings;
mod graphs;
mod handles;
mod jobs;
mod kernels;
mod memory;
mod outcome;
mod parts;
mod pointers;
mod race;
mod unwritten;
mod users;
mod work;

pub use crate::rules::{Rule, Severity};
pub use checked::{Checked, Doubt};
#[cfg(test)]
pub(crate) use checker::Checker;
pub use findings::{Cited, Finding};
pub use kernels::{KernelUse, KernelUses, PointerUse};
pub use outcome::{Coverage, Outcome};
