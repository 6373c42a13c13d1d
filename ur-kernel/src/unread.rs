//! The limits of what is read, and why a kernel may not be.

/// Of a module, and of the PTX that is packed in one.
pub const LARGEST_MODULE: usize = 256 << 20;
/// Of a kernel and all that it calls, in the IR. Registers and blocks count too.
pub const MOST_INSTRUCTIONS: usize = 4_000_000;
/// Of calls, of loops, and of types or constants inside one another.
pub const DEEPEST: usize = 96;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Unread {
    #[error("the module has no SPIR-V or PTX for it")]
    Absent,
    #[error("its code is damaged, or in a form that urscope does not know")]
    Damaged,
    #[error("its code is too large")]
    TooLarge,
    #[error("its calls or loops lie too deep")]
    TooDeep,
    #[error("it takes too many steps to follow")]
    TooLong,
}
