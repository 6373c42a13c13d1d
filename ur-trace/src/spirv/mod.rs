//! What both the layer and the analyses read of SPIR-V: its instructions, and how its types lie in memory.

mod globals;
mod instructions;
mod padding;
mod types;

pub use globals::{Global, globals};
pub use instructions::{Instruction, instructions, is_spirv};
pub use padding::padding;
pub use types::{Kind, Layout, Types};
