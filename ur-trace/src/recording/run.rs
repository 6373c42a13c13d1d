//! What the command started.

use super::{Clock, seal::Seal};
use crate::format::notes::{Ending, Start};
use std::path::PathBuf;

#[derive(Debug, Default)]
pub struct Run {
    pub folder: PathBuf,
    pub start: Start,
    pub ending: Option<Ending>,
    pub clock: Clock,
    pub samples: Option<std::sync::Arc<super::SampleFiles>>,
    pub seal: Option<Seal>,
    /// The command was still at work on this folder, and not on another of which it is a copy, when it was opened.
    pub is_live: bool,
}
