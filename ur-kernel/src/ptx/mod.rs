//! Translates a PTX kernel into the IR.

mod compute;
mod fatbin;
mod function;
mod memory;
mod module;
mod statements;
mod translator;
mod types;

pub use fatbin::unpack;
pub use function::translate;
pub use module::Module;
