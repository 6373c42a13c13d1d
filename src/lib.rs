#![doc = include_str!("../docs/rust.md")]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

// The command does not use this. It shows no type of another crate of ours, so those may change freely.
mod api;

pub use api::{Checks, Diff, Error, Event, Finding, Launches, Recording, Report};
