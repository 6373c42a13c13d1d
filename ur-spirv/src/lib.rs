//! What both the layer and the kernel reader need of SPIR-V: its instructions, how its types lie in memory, and
//! which of its lines are a library's.
#![forbid(unsafe_code)]

mod headers;
mod instructions;
mod types;

pub use headers::is_library_header;
pub use instructions::{Instruction, assemble, instructions, is_spirv, split_modules, words_of};
pub use spirv::{AddressingModel, Decoration, NonsemanticShaderDebuginfo100Op as DebugOp, Op, StorageClass};
pub use types::{Kind, Layout, Types};
