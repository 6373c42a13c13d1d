//! Gives a call's [`words`](crate::format::words) their meaning, for any number of [`Visitor`]s.

mod decode;
pub mod json;
mod kernel;
pub mod text;

pub use decode::Args;
pub use kernel::{KernelArg, KernelArgs};

use ur_abi::{Enum, Ref};

/// A value that has no parts.
#[derive(Debug, Clone, Copy)]
pub enum Leaf<'a> {
    Null,
    /// An output of a call that failed or has not returned.
    Unset,
    /// A pointer that was not followed, or whose data was lost.
    Cut(Option<u64>),
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f32),
    Address(u64),
    Handle(&'a Ref, u64),
    Enum(&'a Enum, u32),
    Flags(&'a Enum, u32),
    /// Not always UTF-8.
    Text {
        bytes: &'a [u8],
        shortened: bool,
    },
    Bytes(&'a [u8]),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Group {
    Struct,
    List,
}

pub trait Visitor {
    /// The next value is this parameter's.
    fn param(&mut self, param: &ur_abi::Member) {
        self.field(&param.name);
    }
    /// The next value is this field's.
    fn field(&mut self, _name: &str) {}
    /// The same, for a name that is the traced program's text.
    fn foreign_field(&mut self, name: &str) {
        self.field(name);
    }
    fn open(&mut self, _group: Group) {}
    fn close(&mut self, _group: Group) {}
    fn leaf(&mut self, leaf: Leaf);
}

/// Sees only the leaves.
impl<F: FnMut(Leaf)> Visitor for F {
    fn leaf(&mut self, leaf: Leaf) {
        self(leaf);
    }
}

/// Sees each leaf with its parameter, and the name of the innermost field that it is in.
struct Flat<'a, F> {
    params: std::slice::Iter<'a, ur_abi::Member>,
    param: Option<&'a ur_abi::Member>,
    field: String,
    see: F,
}

impl<'a, F: FnMut(&'a ur_abi::Member, &str, Leaf)> Visitor for Flat<'a, F> {
    fn param(&mut self, _: &ur_abi::Member) {
        self.param = self.params.next();
        self.field.clear();
    }

    fn field(&mut self, name: &str) {
        self.field.replace_range(.., name);
    }

    fn leaf(&mut self, leaf: Leaf) {
        if let Some(param) = self.param {
            (self.see)(param, &self.field, leaf);
        }
    }
}

impl<'a> Args<'a> {
    /// Each leaf, with its parameter and the name of its field, which is empty outside a struct.
    pub fn each(&self, see: impl FnMut(&'a ur_abi::Member, &str, Leaf)) {
        self.visit(&mut Flat { params: self.function.params.iter(), param: None, field: String::new(), see });
    }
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
