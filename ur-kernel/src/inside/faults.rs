//! What is found inside a launch.

use crate::eval::{Root, Shared};
use crate::inputs::Word;
use crate::ir::Way;
use crate::witness::{Search, Undecided, Witness};

/// What an access goes to.
#[derive(Debug, Clone, PartialEq)]
pub enum Memory {
    /// Through this pointer. With none, its byte is an address.
    Global(Option<Word>),
    /// That which an argument asks for, or else an array of the kernel's own.
    Local {
        argument: Option<u32>,
        size: u64,
    },
    Private {
        name: Option<String>,
        size: u64,
    },
}

/// What one work-item does.
#[derive(Debug, Clone)]
pub struct Deed {
    /// `None` at a barrier.
    pub access: Option<(Memory, Way)>,
    pub witness: Witness,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FaultKind {
    OutOfBounds,
    /// Its first deed writes.
    Race {
        is_in_one_group: bool,
    },
    /// The same, with a barrier between them that orders only other memory.
    Unfenced,
    /// Both write, and it is not known whether they write the same.
    Overwrite,
    /// The first work-item comes to a barrier for the time that its byte counts, from 1. The second then is at another or at
    /// its end.
    Barrier {
        is_of_sub_group: bool,
        has_ended: bool,
    },
    Unwritten,
}

#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: FaultKind,
    pub deeds: Vec<Deed>,
}

#[derive(Debug, Clone, Default)]
pub struct Inspection {
    pub faults: Vec<Fault>,
    /// Why an access to local memory or to a variable is not judged, if one is not.
    pub loose_bounds: Option<Undecided>,
    /// Races or barriers are judged only for some of the work-items.
    pub is_sampled: bool,
}

impl Search<'_> {
    pub(super) fn deed(&self, root: Root, way: Way, witness: Witness) -> Deed {
        let (kernel, size) = (self.launch.kernel, self.launch.kernel.size_of(root, self.inputs).unwrap_or(0));
        let memory = match root {
            Root::Given(word) => Memory::Global(Some(word)),
            Root::Absolute | Root::Elsewhere => Memory::Global(None),
            Root::Local(shared) => {
                Memory::Local { argument: if let Shared::Argument(index) = shared { Some(index) } else { None }, size }
            }
            Root::Private { name, .. } => {
                Memory::Private { name: kernel.program.names.get(name as usize).cloned(), size }
            }
        };
        Deed { access: Some((memory, way)), witness }
    }
}
