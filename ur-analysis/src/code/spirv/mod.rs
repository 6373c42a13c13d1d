//! Runs a SPIR-V kernel on symbols.

mod calls;
mod memory;
mod module;
mod values;

pub use module::Module;
