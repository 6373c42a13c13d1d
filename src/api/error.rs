//! What can go wrong.

use std::io;
use ur_trace::recording::NewerFormat;

/// Why a recording cannot be opened or compared. Each message names the folder and the cause.
///
/// Damage is no error: what is intact is read, and [`Recording::gaps`](crate::Recording::gaps) tells of the rest.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused, as when there is no such folder.
    #[error("{1}")]
    Io(io::ErrorKind, String),
    /// A later urscope made it, in this version of the format.
    #[error("{1}")]
    NewerFormat(u8, String),
    /// The path holds no recording.
    #[error("{0}")]
    NotARecording(String),
    /// A recording lacks the calls, arguments or data that a comparison needs.
    #[error("{0}")]
    NotComparable(String),
}

impl Error {
    pub(super) fn of_opening(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match (error.downcast_ref::<io::Error>(), error.downcast_ref()) {
            (Some(cause), _) => Self::Io(cause.kind(), message),
            (_, Some(&NewerFormat(version))) => Self::NewerFormat(version, message),
            _ => Self::NotARecording(message),
        }
    }
}
