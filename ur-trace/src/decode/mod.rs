//! Gives a call's [`words`](crate::format::words) their types, for any number of [`Visitor`]s.

mod effects;
mod walk;

pub use walk::Args;

use ur_abi::{Enum, Ref, Schema, Type};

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

impl<'a> Leaf<'a> {
    /// The word, as a value of a type that has no parts.
    #[inline(always)]
    pub fn of_scalar(schema: &'a Schema, ty: &'a Type, word: u64) -> Self {
        match ty {
            Type::Bool => Self::Bool(word != 0),
            Type::I32 => Self::Signed((word as i32).into()),
            Type::F32 => Self::Float(f32::from_bits(word as u32)),
            Type::U8 | Type::U32 | Type::U64 => Self::Unsigned(word),
            Type::Enum(item) => Self::Enum(&schema.enums[item.index], word as u32),
            Type::Flags(item) => Self::Flags(&schema.enums[item.index], word as u32),
            _ if word == 0 => Self::Null,
            Type::Handle(kind) => Self::Handle(kind, word),
            _ => Self::Address(word),
        }
    }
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
    /// The next value is this field's, of a struct.
    fn member(&mut self, field: &ur_abi::Member) {
        self.field(&field.name);
    }
    /// The next value has this name.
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

/// Sees each leaf with its parameter.
struct ByParameter<'a, F> {
    params: std::slice::Iter<'a, ur_abi::Member>,
    param: Option<&'a ur_abi::Member>,
    see: F,
}

impl<'a, F: FnMut(&'a ur_abi::Member, Leaf)> Visitor for ByParameter<'a, F> {
    fn param(&mut self, _: &ur_abi::Member) {
        self.param = self.params.next();
    }

    fn leaf(&mut self, leaf: Leaf) {
        if let Some(param) = self.param {
            (self.see)(param, leaf);
        }
    }
}

impl<'a> Args<'a> {
    /// Each leaf, with its parameter.
    pub fn leaves(&self, see: impl FnMut(&'a ur_abi::Member, Leaf)) {
        self.visit(&mut ByParameter { params: self.function.params.iter(), param: None, see });
    }

    /// Each leaf, with its parameter and the name of its field, which is empty outside a struct.
    pub fn each(&self, see: impl FnMut(&'a ur_abi::Member, &str, Leaf)) {
        self.visit(&mut Flat { params: self.function.params.iter(), param: None, field: String::new(), see });
    }
}
