//! What both the layer and the kernel reader need of SPIR-V: its instructions, and how its types lie in memory.
#![forbid(unsafe_code)]

mod instructions;
mod types;

pub use instructions::{Instruction, assemble, instructions, is_spirv, split_modules, words_of};
pub use spirv::{AddressingModel, Decoration, Op, StorageClass};
pub use types::{Kind, Layout, Types};
