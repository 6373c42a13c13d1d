//! Walks words as the schema's types direct. Any words are safe to walk: work is bounded by how many there are.

use super::{Group, Leaf, Visitor};
use crate::format::words::{CUT, MAX_BYTES, MAX_COUNT, NULL, SHORTENED};
use ur_abi::{Constant, Function, Ref, Schema, Struct, Type};

/// Deeper than any chain that the layer records.
const MAX_DEPTH: u32 = 64;
/// The writer remembers no more words than an op can index, and those that it never set are zero.
const REMEMBERED: usize = 1 << 12;

/// The arguments of one call.
#[derive(Debug, Clone, Copy)]
pub struct Args<'a> {
    pub schema: &'a Schema,
    pub function: &'a Function,
    pub inputs: &'a [u64],
    /// `None` unless the call succeeded.
    pub outputs: Option<&'a [u64]>,
    /// The program ended while the layer was following the input pointers, so only the head is known.
    pub torn: bool,
}

struct Walk<'a> {
    schema: &'a Schema,
    words: &'a [u64],
    at: usize,
    depth: u32,
}

impl<'a> Args<'a> {
    /// A word of the head: see [`ur_abi::Member::offset`].
    #[inline]
    pub fn word(&self, offset: usize) -> u64 {
        self.inputs.get(offset).copied().unwrap_or(0)
    }

    /// The value of a scalar parameter, or the address in a pointer.
    pub fn get(&self, name: &str) -> Option<u64> {
        Some(self.word(self.function.param(name)?.offset))
    }

    fn walk(&self, words: &'a [u64], at: usize) -> Walk<'a> {
        Walk { schema: self.schema, words, at, depth: 0 }
    }

    /// Every parameter, in order.
    pub fn visit(&self, visitor: &mut impl Visitor) {
        let mut inputs = self.walk(self.inputs, self.schema.head_len(self.function));
        let mut outputs = self.outputs.map(|words| self.walk(words, 0));
        for param in &self.function.params {
            visitor.param(param);
            let word = self.word(param.offset);
            match (&mut outputs, param.out) {
                _ if !param.ty.is_followed() => self.walk(self.inputs, param.offset).value(&param.ty, visitor),
                (Some(outputs), true) => self.pointee(outputs, &param.ty, visitor),
                (_, false) if !self.torn => self.pointee(&mut inputs, &param.ty, visitor),
                _ if word == 0 => visitor.leaf(Leaf::Null),
                (_, true) => visitor.leaf(Leaf::Unset),
                (_, false) => visitor.leaf(Leaf::Cut(Some(word))),
            }
        }
    }

    /// One parameter that is followed. Only those before it that share its words are walked too.
    pub(super) fn visit_one(&self, index: usize, visitor: &mut impl Visitor) {
        let param = &self.function.params[index];
        let mut walk = match (param.out, self.outputs) {
            (true, Some(outputs)) => self.walk(outputs, 0),
            (false, _) if !self.torn => self.walk(self.inputs, self.schema.head_len(self.function)),
            _ => return,
        };
        let before =
            self.function.params[..index].iter().filter(|earlier| earlier.out == param.out && earlier.ty.is_followed());
        before.for_each(|earlier| walk.value(&earlier.ty, &mut |_: Leaf| {}));
        self.pointee(&mut walk, &param.ty, visitor);
    }

    /// Each handle among the inputs, with its kind.
    #[inline]
    pub fn input_handles(&self, mut see: impl FnMut(&Ref, u64)) {
        let mut inputs = None;
        let mut visitor = |leaf: Leaf| {
            if let Leaf::Handle(kind, handle) = leaf {
                see(kind, handle);
            }
        };
        for param in self.function.params.iter().filter(|param| !param.out) {
            match &param.ty {
                Type::Handle(_) => visitor(Leaf::of_scalar(self.schema, &param.ty, self.word(param.offset))),
                Type::Struct(_) | Type::Array { .. } => {
                    self.walk(self.inputs, param.offset).value(&param.ty, &mut visitor)
                }
                ty if ty.is_followed() && !self.torn => {
                    let start = || self.walk(self.inputs, self.schema.head_len(self.function));
                    inputs.get_or_insert_with(start).value(ty, &mut visitor)
                }
                _ => {}
            }
        }
    }

    /// The outputs of a call that succeeded.
    pub fn visit_outputs(&self, visitor: &mut impl Visitor) {
        let Some(mut outputs) = self.outputs.map(|words| self.walk(words, 0)) else { return };
        for param in self.function.params.iter().filter(|param| param.out && param.ty.is_followed()) {
            visitor.param(param);
            self.pointee(&mut outputs, &param.ty, visitor);
        }
    }

    /// The query that a `GetInfo` function was given.
    pub fn asked(&self) -> Option<&'a Constant> {
        let query = self.function.question()?.query;
        let Type::Enum(queries) = &query.ty else { return None };
        self.schema.enums[queries.index].constant(self.word(query.offset) as u32)
    }

    fn pointee(&self, walk: &mut Walk, ty: &Type, visitor: &mut impl Visitor) {
        let Type::Info { query, .. } = ty else { return walk.value(ty, visitor) };
        let query = &self.function.params[query.index];
        let Type::Enum(queries) = &query.ty else { return walk.value(ty, visitor) };
        let constant = self.schema.enums[queries.index].constant(self.word(query.offset) as u32);
        let Some((bytes, _)) = walk.bytes(visitor) else { return };
        match constant.and_then(|constant| constant.ty.as_ref()) {
            Some(Type::Text) => {
                let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
                visitor.leaf(Leaf::Text { bytes, shortened: false });
            }
            Some(ty) if fits(self.schema, ty, bytes.len()) => from_c(self.schema, ty, &bytes, 0, visitor),
            _ => visitor.leaf(Leaf::Bytes(&bytes)),
        }
    }
}

/// Whether a query's answer of `len` bytes holds this type. The caller's buffer may be longer than the answer.
fn fits(schema: &Schema, ty: &Type, len: usize) -> bool {
    match (ty, schema.size_of(ty)) {
        (_, 0) => false,
        (Type::Array { len: None, .. }, size) => len.is_multiple_of(size),
        (_, size) => len >= size,
    }
}

/// A value as C lays it out, which is how the answers to queries are recorded.
fn from_c(schema: &Schema, ty: &Type, bytes: &[u8], depth: u32, visitor: &mut impl Visitor) {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let part =
        |offset: usize, ty| bytes.get(offset..).and_then(|rest| rest.get(..schema.size_of(ty))).unwrap_or_default();
    match ty {
        _ if depth > MAX_DEPTH => visitor.leaf(Leaf::Cut(None)),
        Type::Array { of, .. } if matches!(**of, Type::U8) => visitor.leaf(Leaf::Bytes(bytes)),
        Type::Array { of, len } => {
            visitor.open(Group::List);
            for item in bytes.chunks_exact(schema.size_of(of).max(1)).take(len.unwrap_or(usize::MAX)) {
                from_c(schema, of, item, depth + 1, visitor);
            }
            visitor.close(Group::List);
        }
        Type::Struct(item) => {
            let fields = &schema.structs[item.index].fields;
            visitor.open(Group::Struct);
            for field in fields {
                let ty = match &field.ty {
                    Type::Union { tag, cases } => {
                        let tag = number(part(fields[tag.index].offset, &Type::U32));
                        let Some(case) = cases.iter().find(|case| u64::from(case.when) == tag) else { continue };
                        &case.ty
                    }
                    ty => ty,
                };
                visitor.member(field);
                from_c(schema, ty, part(field.offset, ty), depth + 1, visitor);
            }
            visitor.close(Group::Struct);
        }
        _ => visitor.leaf(Leaf::of_scalar(schema, ty, number(part(0, ty)))),
    }
}

impl Walk<'_> {
    #[inline]
    fn peek(&self) -> u64 {
        self.words.get(self.at).copied().unwrap_or(0)
    }

    #[inline]
    fn word(&mut self) -> u64 {
        let word = self.peek();
        self.at += 1;
        word
    }

    /// How many more words can have been recorded.
    fn left(&self) -> u64 {
        self.words.len().max(REMEMBERED).saturating_sub(self.at) as u64
    }

    /// What a pointer leads to, less the 1 that tells it from null. Otherwise the visitor is told why there is nothing.
    #[inline]
    fn follow(&mut self, visitor: &mut impl Visitor) -> Option<u64> {
        match self.word() {
            NULL => visitor.leaf(Leaf::Null),
            CUT => visitor.leaf(Leaf::Cut(Some(self.word()))),
            marker => return Some(marker - 1),
        }
        None
    }

    fn give_up(&mut self, visitor: &mut impl Visitor) {
        self.at = usize::MAX / 2;
        visitor.leaf(Leaf::Cut(None));
    }

    fn bytes(&mut self, visitor: &mut impl Visitor) -> Option<(std::borrow::Cow<'_, [u8]>, bool)> {
        let marker = self.follow(visitor)?;
        let len = marker & !SHORTENED;
        if len > MAX_BYTES || len.div_ceil(8) > self.left() {
            self.give_up(visitor);
            return None;
        }
        let (len, start) = (len as usize, self.at);
        self.at += len.div_ceil(8);
        let known: &[u8] = bytemuck::cast_slice(self.words.get(start..).unwrap_or_default());
        let padded = || known.iter().copied().chain(std::iter::repeat(0)).take(len).collect();
        Some((known.get(..len).map_or_else(padded, Into::into), marker & SHORTENED != 0))
    }

    #[inline(always)]
    fn value(&mut self, ty: &Type, visitor: &mut impl Visitor) {
        match ty {
            Type::Struct(_) | Type::Array { .. } => self.compound(ty, visitor),
            _ if ty.is_followed() && self.peek() != NULL => self.compound(ty, visitor),
            _ if ty.is_followed() => _ = self.follow(visitor),
            _ => visitor.leaf(Leaf::of_scalar(self.schema, ty, self.word())),
        }
    }

    #[inline(never)]
    fn compound(&mut self, ty: &Type, visitor: &mut impl Visitor) {
        match ty {
            Type::Struct(item) => self.fields(&self.schema.structs[item.index], false, visitor),
            Type::Array { of, len } => self.list(of, len.unwrap_or(0) as u64, visitor),
            Type::Pointer(of) => {
                if self.follow(visitor).is_some() {
                    self.value(of, visitor);
                }
            }
            Type::List { of, .. } => {
                if let Some(count) = self.follow(visitor) {
                    self.list(of, count, visitor);
                }
            }
            Type::Text | Type::Bytes(_) | Type::Info { .. } => match self.bytes(visitor) {
                Some((bytes, shortened)) if matches!(ty, Type::Text) => {
                    visitor.leaf(Leaf::Text { bytes: &bytes, shortened })
                }
                Some((bytes, _)) => visitor.leaf(Leaf::Bytes(&bytes)),
                None => {}
            },
            Type::Next => {
                let Some(stype) = self.follow(visitor) else { return };
                match self.schema.linked(stype) {
                    Some(item) => self.fields(item, true, visitor),
                    None => self.give_up(visitor),
                }
            }
            _ => unreachable!("it has no parts"),
        }
    }

    fn list(&mut self, of: &Type, count: u64, visitor: &mut impl Visitor) {
        if count > MAX_COUNT || count > self.left() {
            return self.give_up(visitor);
        }
        visitor.open(Group::List);
        (0..count).for_each(|_| self.value(of, visitor));
        visitor.close(Group::List);
    }

    /// Leaves out what says nothing: a null `pNext`, and the expected `stype` of a struct that is not in a chain.
    fn fields(&mut self, item: &Struct, chained: bool, visitor: &mut impl Visitor) {
        if self.depth > MAX_DEPTH {
            return self.give_up(visitor);
        }
        self.depth += 1;
        visitor.open(Group::Struct);
        // A union's tag is the last enum before it.
        let mut tag = 0;
        for (field, position) in item.fields.iter().zip(0..) {
            let word = self.peek();
            let ty = match &field.ty {
                Type::Next if word == NULL => None,
                Type::Enum(_) if position == 0 && !chained && item.stype.map(u64::from) == Some(word) => None,
                Type::Union { cases, .. } => match cases.iter().find(|case| u64::from(case.when) == tag) {
                    Some(case) => Some(&case.ty),
                    None => continue,
                },
                ty => Some(ty),
            };
            if matches!(field.ty, Type::Enum(_)) {
                tag = word;
            }
            match ty {
                None => self.at += 1,
                Some(ty) => {
                    visitor.member(field);
                    self.value(ty, visitor);
                }
            }
        }
        visitor.close(Group::Struct);
        self.depth -= 1;
    }
}
