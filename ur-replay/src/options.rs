//! What the user can set of a replay.

use crate::protocol::Wanted;
use anyhow::Result;
use std::{process::Command, time::Duration};
use ur_trace::settings::{Globs, Ranks};

/// Gives the command of a process that calls [`serve`](crate::serve) with this choice of device.
pub type Starter = Box<dyn Fn(&Wanted) -> Result<Command>>;

pub struct Options {
    pub worker: Starter,
    /// The largest relative error that is close. Without one, it goes by the type.
    pub tolerance: Option<f64>,
    /// For one run of a kernel. Without one, it goes by the time that the launch took when it was captured.
    pub timeout: Option<Duration>,
    /// How many timed runs each launch gets.
    pub repeat: u32,
    /// The kernels that get a verdict.
    pub names: Globs,
    pub ranks: Ranks,
}

impl Options {
    pub fn new(worker: impl Fn(&Wanted) -> Result<Command> + 'static) -> Self {
        Self {
            worker: Box::new(worker),
            tolerance: None,
            timeout: None,
            repeat: 0,
            names: Globs::default(),
            ranks: Ranks::default(),
        }
    }
}
