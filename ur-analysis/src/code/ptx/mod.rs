//! Runs a PTX kernel on symbols. It does not follow calls, which optimized code seldom has.

mod compute;
mod fatbin;
mod frame;
mod run;
mod text;

pub use run::{Module, text_of};
