//! Where a function's arguments are when it is called, by the System V convention for x86-64.

use crate::{Function, Schema, Type};

/// The most words that a function's arguments may take, in registers and on the stack together. The longest of any
/// release has 23.
pub const MAX_HEAD: usize = 48;

/// Where one word of the head comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WordSource {
    /// Of `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`.
    Integer(usize),
    /// Of `xmm0` to `xmm7`.
    Vector(usize),
    /// Of the words above the return address.
    Stack(usize),
}

impl Schema {
    /// For each word of the head, its place and how many of its bytes are set. `None` if a struct that is passed by
    /// value has anything but 64-bit numbers and handles, or the head is longer than [`MAX_HEAD`].
    pub fn places(&self, function: &Function) -> Option<Vec<(WordSource, usize)>> {
        let (mut places, mut integers, mut vectors, mut stack) = (Vec::new(), 0..6, 0..8, 0..);
        for param in &function.params {
            let (words, size) = (self.head_words(&param.ty), self.size_of(&param.ty).min(8));
            let is_word = |ty: &Type| matches!(ty, Type::U64 | Type::Address | Type::Handle(_));
            match &param.ty {
                Type::Array { .. } | Type::Union { .. } => return None,
                Type::Struct(item) if !self.structs[item.index].fields.iter().all(|field| is_word(&field.ty)) => {
                    return None;
                }
                Type::F32 => places.push((
                    vectors.next().map(WordSource::Vector).or_else(|| stack.next().map(WordSource::Stack))?,
                    size,
                )),
                _ if words <= integers.len().min(2) => {
                    places.extend(integers.by_ref().take(words).map(|at| (WordSource::Integer(at), size)))
                }
                _ => places.extend(stack.by_ref().take(words).map(|at| (WordSource::Stack(at), size))),
            }
        }
        (places.len() <= MAX_HEAD).then_some(places)
    }
}
