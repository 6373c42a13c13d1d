//! Each export, in the tool that it is for.

mod analysts;
mod perfetto;
mod stacks;
mod view;
