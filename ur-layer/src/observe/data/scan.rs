//! What is kept of a block of memory, in place of its bytes.

use super::addresses::Addresses;
use ur_trace::format::capture::{BLOCK, Hash, Nans, hash};

#[derive(Clone, Default)]
pub struct Scan {
    pub hash: Hash,
    /// For each size of float, the offset of the first NaN.
    pub nans: [Option<u16>; 3],
    /// The memories that it points to.
    pub targets: Vec<u32>,
    /// Its hash with an offset in place of each pointer, if it has any.
    pub portable: Option<Hash>,
    /// The [`Addresses::epoch`] of the search, if it has words that a later allocation could make pointers.
    pub epoch: Option<u32>,
}

/// Only the NaNs that processors and libraries make count. Other bits of that shape, such as -1, are likelier integers.
macro_rules! first_nan {
    ($bytes:expr, $bits:ty, $quiet:expr, $signalling:expr) => {{
        const GROUP: usize = 64;
        let is_nan = |item: &[u8; size_of::<$bits>()]| {
            let (bits, positive) = (<$bits>::from_le_bytes(*item), <$bits>::MAX >> 1);
            (bits & positive == $quiet) | (bits == $signalling) | (bits == positive)
        };
        let mut groups = $bytes.as_chunks().0.chunks(GROUP).enumerate();
        // Without an early exit, the compiler tests many at a time.
        let group = groups.find(|(_, items)| items.iter().fold(false, |any, item| any | is_nan(item)));
        group.and_then(|(at, items)| Some(((at * GROUP + items.iter().position(is_nan)?) * size_of::<$bits>()) as u16))
    }};
}

impl Scan {
    /// In blocks that follow one another.
    pub fn first_nans(blocks: &[Self]) -> Nans {
        let nan = |size: usize, (at, block): (usize, &Self)| Some((at * BLOCK + usize::from(block.nans[size]?)) as u64);
        [0, 1, 2].map(|size| blocks.iter().enumerate().find_map(|block| nan(size, block)))
    }

    /// `step` is the alignment of the pointers to look for.
    pub fn of(bytes: &[u8], own_hash: Hash, addresses: &Addresses, step: usize, context: Option<u64>) -> Self {
        let (found, is_near) = addresses.search(bytes, step, context);
        let portable = (!found.is_empty()).then(|| {
            let mut bytes = bytes.to_vec();
            found.iter().for_each(|pointer| bytes[pointer.offset..][..8].copy_from_slice(&pointer.at.to_le_bytes()));
            hash(&bytes)
        });
        let mut seen = rustc_hash::FxHashSet::default();
        Self {
            hash: own_hash,
            nans: [
                first_nan!(bytes, u16, 0x7e00, 0x7d00),
                first_nan!(bytes, u32, 0x7fc0_0000, 0x7fa0_0000),
                first_nan!(bytes, u64, 0x7ff8 << 48, 0x7ff4 << 48),
            ],
            targets: found.iter().map(|pointer| pointer.memory).filter(|&memory| seen.insert(memory)).collect(),
            portable,
            epoch: is_near.then_some(addresses.epoch),
        }
    }
}
