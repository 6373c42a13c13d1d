//! The value of a step's field, and how padding is told from data in one.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value {
    Text(CompactString),
    /// A kernel's by-value argument, and the names of those of its words that point into allocations.
    Bytes(Vec<u8>, Vec<(usize, CompactString)>),
}

/// How two values differ. The order is that of their weight.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Change {
    None,
    /// From this byte on, in what looks like the remains of an address.
    Doubtful(usize),
    Real(Option<usize>),
}

/// Whether these are the upper 32 bits of an address of the heap, a library or a stack.
pub fn is_high(half: u32) -> bool {
    (0x5500..0x8000).contains(&half)
}

/// Padding holds whatever was on the stack before, and nearly all that differs there between runs is addresses. So
/// do pointers to the host's memory. Randomisation never changes the lowest 4 bits of one.
fn is_doubtful(a: u64, b: u64) -> bool {
    let ([low_a, low_b], [high_a, high_b]) = ([a as u32, b as u32], [(a >> 32) as u32, (b >> 32) as u32]);
    let is_small = |half: u32| (half as i32).unsigned_abs() < 1 << 20;
    let is_data = |low: u32| is_small(low) || low & 0xffff == 0;
    let remains = [high_a, high_b].iter().all(|&high| is_high(high) || high == 0) && high_a | high_b != 0;
    match (is_high(high_a), is_high(high_b)) {
        _ if remains && low_a == low_b => true,
        // Where one run left part of an address, the other left something else that is no small number.
        (true, false) if low_a == low_b => !is_small(high_b),
        (false, true) if low_a == low_b => !is_small(high_a),
        (true, true) => (low_a ^ low_b) & 15 == 0 && !(is_data(low_a) && is_data(low_b)),
        // One run left an address where the other left nothing.
        _ => remains && (a == 0 || b == 0),
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks(8).map(|word| word.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte)))
}

impl Value {
    /// The words that could be the remains of an address, each with its offset.
    pub fn remains(&self) -> impl Iterator<Item = (u64, usize)> {
        let (bytes, pointers) =
            if let Self::Bytes(bytes, pointers) = self { (&bytes[..], &pointers[..]) } else { (&[][..], &[][..]) };
        let suspects = words(bytes).zip((0..).step_by(8)).filter(|(word, _)| is_high((word >> 32) as u32));
        suspects.filter(|(_, at)| pointers.binary_search_by_key(at, |pointer| pointer.0).is_err())
    }

    /// `padding` gives the bits of a word, by its offset, that are known to be padding.
    pub fn change(&self, other: &Self, padding: impl Fn(usize) -> u64) -> Change {
        let (Self::Bytes(a, pointers_a), Self::Bytes(b, pointers_b)) = (self, other) else {
            return if self == other { Change::None } else { Change::Real(None) };
        };
        if self == other {
            return Change::None;
        }
        if a.len() != b.len() {
            return Change::Real(None);
        }
        let mut doubtful = None;
        for ((x, y), at) in words(a).zip(words(b)).zip((0..).step_by(8)) {
            let name = |pointers: &'_ [(usize, CompactString)]| {
                pointers.binary_search_by_key(&at, |pointer| pointer.0).ok().map(|index| pointers[index].1.clone())
            };
            let byte = at + (x ^ y).trailing_zeros() as usize % 64 / 8;
            match (name(pointers_a), name(pointers_b)) {
                (Some(x), Some(y)) if x == y => {}
                _ if x != y && a.len() > 8 && padding(at) == !0 => doubtful = doubtful.or(Some(byte)),
                (Some(_), Some(_)) => return Change::Real(Some(at)),
                _ if x == y => {}
                (None, None) if a.len() >= 8 && is_doubtful(x, y) => doubtful = doubtful.or(Some(byte)),
                _ if (x ^ y) & !padding(at) == 0 => doubtful = doubtful.or(Some(byte)),
                // A stale address can happen to be in an allocation.
                _ if a.len() > 8 && is_high((x >> 32) as u32) && is_doubtful(x, y) && is_high((y >> 32) as u32) => {
                    doubtful = doubtful.or(Some(byte))
                }
                _ => return Change::Real(Some(byte)),
            }
        }
        doubtful.map_or(Change::None, Change::Doubtful)
    }

    /// The word that holds this byte, with what it could mean.
    pub fn around(&self, byte: Option<usize>) -> String {
        let (Self::Bytes(bytes, pointers), Some(byte)) = (self, byte) else { return self.to_string() };
        if let Some((_, name)) = pointers.iter().find(|(at, _)| *at == byte / 8 * 8) {
            return name.to_string();
        }
        let from = |width: usize| bytes.get(byte / width * width..).and_then(|rest| words(rest.get(..width)?).next());
        let narrow =
            from(4).map(|number| format!(", int {}, float {:?}", number as i32, f32::from_bits(number as u32)));
        let wide = from(8).map(|number| format!(", long {}, double {:?}", number as i64, f64::from_bits(number)));
        let word = bytes.chunks(8).nth(byte / 8).unwrap_or_default().to_vec();
        format!("{}{}{}", Self::Bytes(word, Vec::new()), narrow.unwrap_or_default(), wide.unwrap_or_default())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => out.write_str(text),
            Self::Bytes(bytes, pointers) => {
                let word = |(word, at): (&[u8], usize)| match pointers.iter().find(|pointer| pointer.0 == at) {
                    Some((_, name)) => name.to_string(),
                    None => word.iter().map(|byte| format!("{byte:02x}")).collect(),
                };
                let words: Vec<_> = bytes.chunks(8).zip((0..).step_by(8)).take(6).map(word).collect();
                write!(out, "<{}{}>", words.join(" "), if bytes.len() > 48 { " …" } else { "" })
            }
        }
    }
}

#[test]
fn padding_is_told_from_data() {
    let value = |words: [u64; 2]| Value::Bytes(words.map(u64::to_le_bytes).concat(), Vec::new());
    let change = |a, b| value([7, a]).change(&value([7, b]), |_| 0);
    // An int, a bool and nothing, each with the remains of an address after it.
    assert_eq!(change(0x7ffd_0000_0005, 0x7ffe_0000_0005), Change::Doubtful(12));
    assert_eq!(change(0x55d0_c8a1_3201, 0x5611_09f4_7201), Change::Doubtful(9));
    assert_eq!(change(0x7ffd_c8a1_3210, 0), Change::Doubtful(8));
    assert_eq!(change(0x7ffd_0000_0010, 0x7ffe_0000_0020), Change::Real(Some(8)));
    assert_eq!(change(0x55d0_c8a1_3201, 0x5611_09f4_7200), Change::Real(Some(8)));
    assert_eq!(change(0x7ffd_3f80_0000, 0x7ffe_3fc0_0000), Change::Real(Some(10)));
    assert_eq!(change(1.0_f64.to_bits(), 1.5_f64.to_bits()), Change::Real(Some(14)));
    assert_eq!(change(5, 1 << 32 | 5), Change::Real(Some(12)));
    assert_eq!(change(30_000 << 32, 40_000 << 32), Change::Real(Some(12)));
    assert_eq!(change(0x55d6_0000_0001, 0x6f69_7461_0000_0001), Change::Doubtful(12));
    assert_eq!(value([7, 5]).change(&value([7, 1 << 32 | 5]), |_| !0 << 32), Change::Doubtful(12));
}
