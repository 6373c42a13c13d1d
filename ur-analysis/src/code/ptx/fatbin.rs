//! Takes the PTX out of NVIDIA's container for device code.

use std::{borrow::Cow, io::Read};
use ur_trace::format::code::{FATBIN, LARGEST};

const KIND_PTX: u64 = 1;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(ur_trace::args::number(bytes.get(at..at + size)?))
}

/// The first PTX in a container. Anything else is taken for PTX itself.
pub fn unpack(code: &[u8]) -> Option<Cow<'_, [u8]>> {
    if !code.starts_with(&FATBIN) {
        return Some(code.into());
    }
    let mut entry = code.get(number(code, 6, 2)? as usize..)?;
    loop {
        let (header, size) = (number(entry, 4, 4).filter(|&it| it > 0)? as usize, number(entry, 8, 8)? as usize);
        let (payload, next) = entry.get(header..)?.split_at_checked(size)?;
        if number(entry, 0, 2)? != KIND_PTX {
            entry = next;
            continue;
        }
        let (flags, full) = (number(entry, 40, 8)?, number(entry, 56, 8)?.min(4 * LARGEST));
        let (packed, mut text) = (payload.get(..number(entry, 16, 4)? as usize)?, Vec::new());
        if flags & LZ4 != 0 {
            text = lz4_flex::block::decompress(packed, (full as usize).min(255 * packed.len())).ok()?;
        } else if flags & ZSTD != 0 {
            ruzstd::decoding::StreamingDecoder::new(packed).ok()?.take(full).read_to_end(&mut text).ok()?;
        } else {
            return Some(payload.into());
        }
        return Some(text.into());
    }
}
