//! A call's arguments: decoded, as text, as JSON, and as the arguments of a kernel.

pub mod json;
mod kernel;
pub mod text;

pub use crate::decode::{Args, Group, Leaf, Visitor};
pub use kernel::{KernelArg, KernelArgs, Setting, Settings};

use ur_abi::Enum;

/// The number in up to 8 bytes, the lowest first.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

pub(crate) fn push_number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

const DIGITS: &[u8; 16] = b"0123456789abcdef";

/// `{:#x}`, which exports spend much of their time on.
pub(crate) fn push_address(out: &mut Vec<u8>, address: u64) {
    let digits: [u8; 16] = std::array::from_fn(|at| DIGITS[(address >> (60 - 4 * at)) as usize & 15]);
    out.extend_from_slice(b"0x");
    out.extend_from_slice(&digits[(address | 1).leading_zeros() as usize / 4..]);
}

pub(crate) fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(bytes.iter().flat_map(|&byte| [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]));
}

pub(crate) fn push_enum(out: &mut Vec<u8>, item: &Enum, value: u32) {
    match item.constant(value) {
        Some(constant) => out.extend_from_slice(constant.name.as_bytes()),
        None => push_address(out, value.into()),
    }
}

/// `A|B|0x40`, or `0`.
pub(crate) fn push_flags(out: &mut Vec<u8>, item: &Enum, value: u32) {
    let (mut left, start) = (value, out.len());
    for flag in item.values.iter().filter(|flag| flag.value.is_power_of_two() && value & flag.value != 0) {
        out.extend_from_slice(flag.name.as_bytes());
        out.push(b'|');
        left &= !flag.value;
    }
    match left {
        0 if out.len() == start => out.push(b'0'),
        0 => out.truncate(out.len() - 1),
        _ => push_address(out, left.into()),
    }
}

/// Ends a string that was longer than the limit.
pub(crate) const SHORTENED: &str = " [cut]";
