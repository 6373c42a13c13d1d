//! Owns the state that the observers keep, decides what is done for each function, and sees to fork and exit.

pub mod general;
pub mod interpreter;
pub mod lifecycle;
mod plan;
pub mod start;
pub mod state;
pub mod tracing;
pub mod wrappers;
