//! What a recording holds, byte for byte. docs/format.md gives the overview.

pub mod capture;
pub mod code;
mod driver_fault;
pub mod extent;
mod no_code;
pub mod notes;
pub mod ops;
pub mod ranges;
pub mod samples;
pub mod seal;
pub mod spans;
pub mod touches;
pub mod watch;
pub mod words;

use std::{fs::DirBuilder, fs::OpenOptions, os::unix::fs::DirBuilderExt, os::unix::fs::OpenOptionsExt};

/// Raised only when an older reader would misread a recording. New kinds of note need no new version.
///
/// Version 1 has summaries of kernels in place of their code, and keeps all ranges as spans.
pub const VERSION: u8 = 2;

/// In the folder of a recording and of each process: checksummed lines of JSON.
pub const NOTES: &str = "notes";
/// In the folder of a process: the extents that the command has compressed.
pub const PACKED: &str = "packed";
/// In the folder of a process: a mapped [`extent::Status`], which can be updated when the disk is full.
pub const STATUS: &str = "status";
/// In the folder of a process that records to a network file system: a link to the folder, on its own host, that
/// holds its status and its raw extents until they are gathered.
pub const SPOOL: &str = "spool";
/// In the folder of a recording, once it has been paused or resumed from outside: `1` or `0`, for processes that start
/// later.
pub const PAUSED: &str = "paused";
/// With a number after it, the folder in which one rank of a job has a whole recording of its own.
pub const RANK: &str = "rank-";
/// How the name of a file or folder starts that the command has not finished with.
pub const PARTIAL: &str = ".urscope-";
/// The extension of an extent as the layer wrote it.
pub const RAW: &str = "raw";

/// Names a schema in the header of an extent.
pub fn schema_id(json: &str) -> u32 {
    crc32fast::hash(json.as_bytes())
}

/// In the folder of a recording.
pub fn schema_file(id: u32) -> String {
    format!("schema-{id:08x}.json")
}

/// Recordings and traces hold argument values, so only their owner may read them.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

pub fn private_folder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}
