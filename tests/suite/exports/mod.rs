//! Each export, in the tool that it is for.

pub mod analysts;
pub mod files;
mod page;
mod perfetto;
mod stacks;
mod view;
