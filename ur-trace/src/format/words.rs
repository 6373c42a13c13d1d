//! Arguments as a list of 64-bit words, which the schema gives meaning to.
//!
//! Inputs start with the *head*: one word per parameter, or per field of a struct passed by value. What each input
//! pointer leads to follows, in order. Outputs hold only what the output pointers lead to.
//!
//! | Type | Words |
//! |---|---|
//! | scalar, handle, address | the value |
//! | struct, array | its members, pointers replaced by what they lead to |
//! | union | the selected member, if any |
//! | pointer, list | [`NULL`]; [`CUT`] and the address; or the count plus 1, and the elements |
//! | text, bytes, query | the same, counting bytes, 8 to a word |
//! | `pNext` | [`NULL`]; [`CUT`] and the address; or the `stype` plus 1, and that struct |

pub const NULL: u64 = 0;
/// The pointer was not followed, because of a limit below.
pub const CUT: u64 = u64::MAX;
/// In the count of a text that went on for longer than [`MAX_BYTES`].
pub const SHORTENED: u64 = 1 << 62;

/// Elements in one list.
pub const MAX_COUNT: u64 = 1 << 16;
/// Bytes in one string, scalar or query result.
pub const MAX_BYTES: u64 = 1 << 20;
/// Structs in one `pNext` chain.
pub const MAX_LINKS: u32 = 16;
/// No pointer is followed once a call's inputs, or its outputs, would pass this many words.
pub const MAX_WORDS: usize = 1 << 19;
