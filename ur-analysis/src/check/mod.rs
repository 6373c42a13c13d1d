//! Misuse by the program, breaches of the spec by the adapter, and slow patterns. Start from [`Outcome::of`].

mod adapter;
mod advice;
mod checker;
mod crash;
mod findings;
mod handles;
mod memory;
mod outcome;
mod rules;

#[cfg(test)]
pub(crate) use checker::Checker;
pub use findings::{Cited, Finding};
pub use outcome::{Coverage, Outcome};
pub use rules::{Rule, Severity};
