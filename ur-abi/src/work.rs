//! Which functions give a device something to do, and which allocate its memory.

use crate::Function;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    Kernel,
    Copy,
    Fill,
    Graph,
    /// It may cause work, as mapping a buffer or a native command does, or none.
    #[default]
    Other,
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
}

impl Work {
    pub fn name(self) -> &'static str {
        ["kernel", "copy", "fill", "graph", "other"][self as usize]
    }
}

impl Space {
    pub fn name(self) -> &'static str {
        ["unknown", "host", "device", "shared", "buffer"][self as usize]
    }
}

impl Function {
    /// What it enqueues, or appends to a command buffer.
    pub fn work(&self) -> Option<Work> {
        let has = |parts: &[&str]| parts.iter().any(|part| self.name.contains(part));
        if !has(&["Enqueue", "Append", "ImageCopyExp"]) {
            return None;
        }
        Some(match () {
            _ if has(&["KernelLaunch"]) => Work::Kernel,
            _ if has(&["Fill"]) => Work::Fill,
            _ if has(&["Memcpy", "Copy", "Read", "Write"]) && !has(&["Pipe"]) => Work::Copy,
            _ if has(&["EnqueueCommandBuffer", "CommandBufferEnqueue", "EnqueueGraph"]) => Work::Graph,
            _ => Work::Other,
        })
    }

    /// Whether it submits work that a device must report.
    pub fn launches(&self) -> bool {
        self.work().is_some_and(|work| work != Work::Other) && self.handle("queue").is_some()
    }

    /// The head words whose product is the number of bytes that it copies, fills or allocates. For images it is unknown.
    pub fn size_words(&self) -> Vec<usize> {
        let region = self.param("region").map(|region| (region.offset..region.offset + 3).collect());
        let all = |names: &[&str]| names.iter().map(|name| Some(self.param(name)?.offset)).collect::<Option<Vec<_>>>();
        let named =
            [&["size"][..], &["count"], &["width", "height"], &["widthInBytes", "height"]].into_iter().find_map(all);
        named.or(region).filter(|_| !self.name.contains("Image")).unwrap_or_default()
    }

    /// The kind of memory that it allocates.
    pub fn allocates(&self) -> Option<Space> {
        match self.name.trim_start_matches("ur").trim_start_matches("Enqueue").trim_end_matches("Exp") {
            "USMHostAlloc" => Some(Space::Host),
            "USMDeviceAlloc" | "USMPitchedAlloc" => Some(Space::Device),
            "USMSharedAlloc" => Some(Space::Shared),
            "MemBufferCreate" => Some(Space::Buffer),
            _ => None,
        }
    }

    /// Whether it frees the USM in `pMem`.
    pub fn frees(&self) -> bool {
        matches!(self.name.as_str(), "urUSMFree" | "urEnqueueUSMFreeExp")
    }
}
