//! What a launch of a kernel does to memory, from its SPIR-V or PTX and its arguments. It knows nothing of UR or of
//! recordings.
//!
//! A [`Module`] gives each [`Kernel`] in one [IR](ir). [`Launches`] bounds the bytes that a launch can take, which proves
//! two things apart, and a [`Search`] gives a work-item that takes one, or that makes a [`Fault`].
#![forbid(unsafe_code)]

mod bounds;
mod bytes;
mod eval;
mod inputs;
mod inside;
pub mod ir;
mod kernel;
mod launch;
mod module;
mod numbers;
mod profile;
mod ptx;
mod spirv;
#[cfg(test)]
mod tests;
mod unread;
mod witness;

pub use bounds::{Bounds, Use};
pub use bytes::Bytes;
pub use eval::Alias;
pub use inputs::{Inputs, Shape, Word};
pub use inside::{Deed, Fault, FaultKind, Inspection, Memory};
pub use ir::{Line, Way};
pub use kernel::{Given, Kernel, Pointer};
pub use launch::{Launch, Launches};
pub use module::Module;
pub use profile::{Profile, Site, Target};
pub use unread::Unread;
pub use witness::{Answer, Search, Undecided, Witness};
