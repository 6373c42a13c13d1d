//! Reads the numbers that a run asks of global memory.

use ur_kernel::{Word, ir::with_sign};
use ur_trace::{args::number, timeline::Table};

/// The least and the greatest of the signed numbers of one size in some bytes.
pub fn extremes(bytes: &[u8], size: u32) -> Option<[i64; 2]> {
    let all = bytes.chunks_exact(size as usize).map(|bytes| [with_sign(number(bytes), 8 * size as u8); 2]);
    all.reduce(widest)
}

pub fn widest([low, high]: [i64; 2], [lower, higher]: [i64; 2]) -> [i64; 2] {
    [low.min(lower), high.max(higher)]
}

/// A word of memory, from all the bytes that it depends on.
pub fn answer(word: Word, bytes: &[u8]) -> Option<u64> {
    match word {
        Word::Extreme { size, is_greatest, .. } => Some(extremes(bytes, size)?[usize::from(is_greatest)] as u64),
        _ => Some(number(bytes)),
    }
}

/// The same, if a table has all those bytes.
pub fn read(table: &Table, word: Word) -> Option<u64> {
    let [first, last] = word.memory()?.map(|byte| usize::try_from(byte - i128::from(table.address)).ok());
    answer(word, table.bytes.get(first?..=last?)?)
}
