//! The operations in an extent. Each starts with a little-endian `u16`, and nothing is aligned.
//!
//! A call's arguments are a list of [`super::words`]. Writer and reader both remember the last list of each function's
//! inputs, and of its outputs, so only the words that changed are written. Each extent starts with all of them zero.

/// Changes one word of the list that the last entry or exit began. Bits 12 to 14 hold the number of bytes that
/// follow, less one. They are XORed into the word whose index is in the operand.
pub const SET: u16 = 0x8000;
/// A call to the function whose position in the schema is the operand. Then a `u16` of ticks since the last time.
pub const ENTER: u16 = 0x1000;
/// That function succeeded. Then a `u16` of ticks.
pub const EXIT: u16 = 0x2000;
/// That function failed. Then a `u16` of ticks, and the `u32` result.
pub const FAIL: u16 = 0x3000;
/// Then a `u64` of ticks, from which the next entry or exit counts.
pub const TIME: u16 = 0x4000;
/// Then a `u32` length and that many bytes, whose kind is the operand. Readers skip kinds that they do not know.
pub const BLOB: u16 = 0x5000;

pub const KIND: u16 = 0xf000;
pub const OPERAND: u16 = 0x0fff;

/// In bytes, of a [`blob::TABLE`].
pub const LARGEST_TABLE: u64 = 4096;

/// Kinds of blob. In a stream of calls, a blob belongs to the last entry or exit.
pub mod blob {
    /// The words of a list that are not remembered: the index of the first, as a `u64`, then the words.
    pub const MORE: u16 = 1;
    /// A [`Span`](crate::format::spans::Span).
    pub const SPAN: u16 = 2;
    /// The id of the note on the source or stack that the call came from, as a `u32`.
    pub const SOURCE: u16 = 3;
    /// What the adapter said of a failure: its own code as an `i32`, then text.
    pub const ERROR: u16 = 4;
    /// The log of a build that failed, as text.
    pub const BUILD_LOG: u16 = 5;
    /// The nanoseconds of the layer's own work inside the call, and those before or after it, each as a `u64`.
    pub const OWN_TIME: u16 = 6;
    /// What a write of eight bytes to a device global has sent, as a `u64`.
    pub const SENT_WORD: u16 = 7;
    /// With `--tables`: an address as a `u64`, then what memory held there when the call began.
    pub const TABLE: u16 = 8;
    /// The [records of ranges](crate::format::ranges).
    pub const RANGES: u16 = 32;
}
