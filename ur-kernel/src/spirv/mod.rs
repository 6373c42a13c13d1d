//! Translates a SPIR-V kernel into the IR.

mod arithmetic;
mod built_ins;
mod compute;
mod constants;
mod externals;
mod function;
mod lines;
mod memory;
mod module;
mod translator;

pub use function::translate;
pub use module::Module;
