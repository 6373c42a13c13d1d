//! Where calls go besides the recording.

pub mod chrome;
