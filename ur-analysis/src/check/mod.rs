//! Misuse by the program, breaches of the spec by the adapter, and slow patterns. Start from [`Outcome::of`].

mod adapter;
mod checker;
mod crash;
mod findings;
mod handles;
mod memory;
mod outcome;

pub use crate::rules::{Rule, Severity};
#[cfg(test)]
pub(crate) use checker::Checker;
pub use findings::{Cited, Finding};
pub use outcome::{Coverage, Outcome};
