//! Writes and reads what `--data` captures. [`format::capture`](crate::format::capture) says what the files hold.

mod blocks;
mod launches;
mod reader;
mod writer;

pub use blocks::Blocks;
pub use launches::{Captured, Copied, Image, Reached};
pub use reader::Capture;
pub use writer::Writer;
