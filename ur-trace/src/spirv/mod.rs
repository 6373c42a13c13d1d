//! What the layer and the command read of SPIR-V.

mod bodies;
mod constants;
mod globals;
mod padding;

pub use bodies::bodies;
pub use constants::{changed_constants, default_constants};
pub use globals::{Global, globals};
pub use padding::padding;
pub use ur_spirv::{is_spirv, split_modules};
