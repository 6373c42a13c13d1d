//! What the command started.

use super::Clock;
use crate::format::notes::{Ending, Start};
use std::path::PathBuf;

#[derive(Debug, Default)]
pub struct Run {
    pub folder: PathBuf,
    pub start: Start,
    pub ending: Option<Ending>,
    pub clock: Clock,
}
