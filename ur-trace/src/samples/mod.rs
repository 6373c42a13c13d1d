//! Reads a process's [host samples](crate::format::samples), and says whose code each of their stacks is in.

mod reader;
mod shown;
mod stacks;
mod view;

pub use reader::{Moment, SampleReader, keep_symbols};
pub use shown::{Sample, for_each};
pub use stacks::Stacks;
pub use view::{Api, StackView};
