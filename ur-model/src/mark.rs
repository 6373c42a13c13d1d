//! What the model keeps of a call.

use ur_trace::timeline::CallView;

/// Enough of a call to name it later.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Mark {
    pub id: u64,
    pub start: u64,
    /// A position in the schema.
    pub function: u16,
    /// The id of its source or stack.
    pub origin: u32,
    /// Whether the reader's filter keeps it.
    pub is_kept: bool,
}

/// What happened to an object, such as `allocated`, and in which call.
pub type History = Vec<(&'static str, Mark)>;

/// The context that an object belongs to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Context {
    /// The call that made it, which tells it from another at the same address.
    pub made_by: u64,
    /// The 2 of `context#2`.
    pub number: u32,
}

impl Mark {
    pub fn new(call: &CallView, is_kept: bool) -> Self {
        Self { id: call.id, start: call.start, function: call.function as u16, origin: call.origin, is_kept }
    }
}
