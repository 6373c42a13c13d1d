//! Each export, in the tool that it is for.

mod analysts;
pub mod files;
mod perfetto;
mod stacks;
mod view;
