//! This process's part of the recording: its extents, its notes and its spans. It knows nothing of UR's calls, and is
//! handed its settings and its schema.

pub mod chrome;
mod code;
mod folder;
mod notes;
mod place;
mod ranges;
mod recorder;
mod ring;
mod spans;
mod spool;
mod strings;
mod writer;

pub use folder::{HandedSchema, hand_schema};
pub use ranges::{Begun, RangeStream};
pub use recorder::Recorder;
pub use writer::Writer;
