//! What kernels do with their pointers, read from their SPIR-V or PTX.
//!
//! A kernel is run once on symbols. That gives each load and store a formula for its address, and one for whether a
//! work-item gets to it. A [`Launch`] puts numbers into those.

mod flow;
mod kept;
mod launch;
mod machine;
mod parts;
mod ptx;
mod read;
mod spirv;
mod summary;
mod values;

pub use kept::{Kernels, digest};
pub use launch::{GUESSES, Inputs, Launch, Spot};
pub use read::read;
