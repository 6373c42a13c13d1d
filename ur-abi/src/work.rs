//! The kinds of work that a device does, and of memory that it has. Spans hold them, so new ones go at the end.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    Kernel,
    Copy,
    Fill,
    Graph,
    /// It takes its turn in a queue, and has no time of its own on the device: a barrier, advice or a host task.
    #[default]
    Other,
    Prefetch,
    Map,
    Unmap,
    /// What the program's own callback gives to the driver's queue.
    Native,
}

/// Where memory is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    #[default]
    Unknown,
    Host,
    Device,
    Shared,
    Buffer,
    Image,
    Physical,
    /// Addresses that a device may use, of memory that is counted elsewhere: reserved, imported or registered.
    Borrowed,
}

impl Work {
    pub fn name(self) -> &'static str {
        ["kernel", "copy", "fill", "graph", "other", "prefetch", "map", "unmap", "native"][self as usize]
    }

    /// Whether it moves or fills memory.
    pub fn is_transfer(self) -> bool {
        matches!(self, Self::Copy | Self::Fill | Self::Prefetch | Self::Map | Self::Unmap)
    }

    /// Whether a device may find nothing to do for it, because the memory is already where it is wanted.
    pub fn may_be_empty(self) -> bool {
        matches!(self, Self::Prefetch | Self::Map | Self::Unmap | Self::Native)
    }
}

impl Space {
    pub fn name(self) -> &'static str {
        ["unknown", "host", "device", "shared", "buffer", "image", "physical", "borrowed"][self as usize]
    }

    pub fn is_usm(self) -> bool {
        matches!(self, Self::Host | Self::Device | Self::Shared)
    }
}
