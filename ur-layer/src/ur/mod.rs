//! UR as the layer finds it: a slot for each function, the release in use, and our own calls to its adapters.

pub mod description;
pub mod inputs;
pub mod own_calls;
pub mod release;
pub mod slots;
pub mod walk;

/// `UR_RESULT_ERROR_UNKNOWN`, which is the same in every release.
pub const ERROR_UNKNOWN: u32 = 0x7fff_fffe;
