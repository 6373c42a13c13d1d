//! Takes the PTX out of NVIDIA's container for device code.

use crate::unread::{LARGEST_MODULE, Unread};
use std::{borrow::Cow, io::Read};

const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const KIND_PTX: usize = 1;
const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;

fn number(bytes: &[u8], start: usize, size: usize) -> Result<usize, Unread> {
    let bytes = bytes.get(start..start + size).ok_or(Unread::Damaged)?;
    Ok(bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
}

fn decompress(flags: usize, packed: &[u8], size: usize) -> Option<Vec<u8>> {
    if flags & LZ4 != 0 {
        return lz4_flex::block::decompress(packed, size.min(255 * packed.len())).ok();
    }
    let mut text = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(packed).ok()?.take(size as u64).read_to_end(&mut text).ok()?;
    Some(text)
}

/// The first PTX in a container. Anything else is taken for PTX itself.
pub fn unpack(code: &[u8]) -> Result<Cow<'_, str>, Unread> {
    if !code.starts_with(&MAGIC) {
        return Ok(String::from_utf8_lossy(code));
    }
    let mut entry = code.get(number(code, 6, 2)?..).ok_or(Unread::Damaged)?;
    while !entry.is_empty() {
        let (header, size) = (number(entry, 4, 4)?, number(entry, 8, 8)?);
        let parts = entry.get(header..).filter(|_| header > 0).and_then(|rest| rest.split_at_checked(size));
        let (payload, next) = parts.ok_or(Unread::Damaged)?;
        if number(entry, 0, 2)? != KIND_PTX {
            entry = next;
            continue;
        }
        let (flags, packed, size) = (number(entry, 40, 8)?, number(entry, 16, 4)?, number(entry, 56, 8)?);
        return match (flags & (LZ4 | ZSTD), size) {
            (0, _) => Ok(String::from_utf8_lossy(payload)),
            (_, ..=LARGEST_MODULE) => {
                let text = payload.get(..packed).and_then(|packed| decompress(flags, packed, size));
                Ok(text.and_then(|text| String::from_utf8(text).ok()).ok_or(Unread::Damaged)?.into())
            }
            _ => Err(Unread::TooLarge),
        };
    }
    Err(Unread::Absent)
}
