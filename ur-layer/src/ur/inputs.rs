//! Walks the inputs of a call where they lie, as a reader walks those of a recorded one.

use super::release::ReleaseInUse;
use std::ffi::CStr;
use ur_abi::{Count, Function, Meaning, Member, Ref, Schema, Struct, Type};
use ur_host::foreign::load;
use ur_trace::args::Leaf;
use ur_trace::format::words::MAX_COUNT;

/// Of structs within structs, which a circular `pNext` would make endless.
const DEEPEST: u32 = 16;

/// Gives `see` each value, with the position of its parameter and the meaning of its innermost member.
///
/// # Safety
/// `head` holds the arguments of a call to the function that is in progress.
pub unsafe fn each(function: &Function, head: &[u64], mut see: impl FnMut(usize, Option<Meaning>, Leaf)) {
    let Some(ReleaseInUse { schema, .. }) = ReleaseInUse::get() else { return };
    for (position, param) in function.params.iter().enumerate().filter(|(_, param)| !param.out) {
        let mut walk = Walk { schema, depth: 0, see: &mut |meaning, leaf| see(position, meaning, leaf) };
        // SAFETY: the program vouches for its pointers.
        unsafe { walk.value(&param.ty, head[param.offset], param.meaning, &|name| head[name.offset]) };
    }
}

/// The first input that has this meaning, as a number.
///
/// # Safety
/// As for [`each`].
pub unsafe fn meant(function: &Function, head: &[u64], wanted: Meaning) -> Option<u64> {
    let mut found = None;
    // SAFETY: as for the caller.
    unsafe {
        each(function, head, |_, meaning, leaf| found = found.or(leaf.word().filter(|_| meaning == Some(wanted))))
    };
    found
}

/// The value of a member that a count or a tag names.
type Siblings<'a> = &'a dyn Fn(&Ref) -> u64;

struct Walk<'a> {
    schema: &'a Schema,
    depth: u32,
    see: &'a mut dyn FnMut(Option<Meaning>, Leaf),
}

unsafe fn read(schema: &Schema, ty: &Type, address: u64) -> u64 {
    // SAFETY: the address holds a value of the type.
    unsafe {
        match schema.size_of(ty) {
            1 => load::<u8>(address),
            4 => load::<u32>(address),
            _ => load::<u64>(address),
        }
    }
}

// SAFETY (all blocks): each address holds a value of the type that the schema gives.
impl Walk<'_> {
    unsafe fn value(&mut self, ty: &Type, word: u64, meaning: Option<Meaning>, siblings: Siblings) {
        let schema = self.schema;
        let count = |it: &Count| it.member.as_ref().map_or(0, siblings).saturating_add_signed(it.plus.into());
        let leaf = unsafe {
            match ty {
                Type::Handle(_) | Type::Address if word == 0 => Leaf::Null,
                _ if ty.is_followed() && word == 0 => Leaf::Null,
                Type::Handle(kind) => Leaf::Handle(kind, word),
                Type::Address => Leaf::Address(word),
                Type::Enum(item) => Leaf::Enum(&schema.enums[item.index], word as u32),
                Type::Flags(item) => Leaf::Flags(&schema.enums[item.index], word as u32),
                Type::Text => Leaf::Text { bytes: CStr::from_ptr(word as _).to_bytes(), shortened: false },
                Type::Bytes(size) | Type::Info { size, .. } => match count(size) {
                    size if crate::sys::readable::is_readable(word, size) => {
                        Leaf::Bytes(std::slice::from_raw_parts(word as _, size as usize))
                    }
                    _ => Leaf::Cut(Some(word)),
                },
                Type::Pointer(of) => return self.at(of, word, meaning, siblings),
                Type::List { of, count: len } if count(len) <= len.max.unwrap_or(MAX_COUNT) => {
                    let size = schema.size_of(of) as u64;
                    return (0..count(len)).for_each(|index| self.at(of, word + index * size, meaning, siblings));
                }
                Type::List { .. } => Leaf::Cut(Some(word)),
                Type::Next => {
                    let known = schema.chained().find(|it| u64::from(it.0) == load::<u32>(word));
                    return known.into_iter().for_each(|(_, item)| self.fields(item, word));
                }
                _ => Leaf::Unsigned(word),
            }
        };
        (self.see)(meaning, leaf);
    }

    unsafe fn at(&mut self, ty: &Type, address: u64, meaning: Option<Meaning>, siblings: Siblings) {
        let schema = self.schema;
        unsafe {
            match ty {
                Type::Struct(item) => self.fields(&schema.structs[item.index], address),
                Type::Array { of, len } => (0..len.unwrap_or(0))
                    .for_each(|index| self.at(of, address + (index * schema.size_of(of)) as u64, meaning, siblings)),
                Type::Union { tag, cases } => {
                    if let Some(case) = cases.iter().find(|case| u64::from(case.when) == siblings(tag)) {
                        self.at(&case.ty, address, meaning, siblings);
                    }
                }
                _ => self.value(ty, read(schema, ty, address), meaning, siblings),
            }
        }
    }

    unsafe fn fields(&mut self, item: &Struct, address: u64) {
        let schema = self.schema;
        let siblings = |name: &Ref| unsafe { read(schema, &item.fields[name.index].ty, address + name.offset as u64) };
        self.depth += 1;
        for Member { ty, offset, meaning, .. } in if self.depth > DEEPEST { &[] } else { &item.fields[..] } {
            unsafe { self.at(ty, address + *offset as u64, *meaning, &siblings) };
        }
        self.depth -= 1;
    }
}
