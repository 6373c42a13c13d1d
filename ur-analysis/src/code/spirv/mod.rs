//! Runs a SPIR-V kernel on symbols.

mod calls;
mod memory;
mod module;
#[cfg(test)]
mod tests;
mod values;

pub use module::Module;
