//! The one supported Rust API.

mod answers;
mod error;
mod event;
mod recording;

pub use answers::{Checks, Diff, Finding, Launches, Report};
pub use error::Error;
pub use event::Event;
pub use recording::Recording;
