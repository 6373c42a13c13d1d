//! How much of each function's last call a thread remembers. `build/` uses this file too.

use ur_abi::{Function, Member, Schema, Type};

/// The most words of one list that a thread remembers. More are still recorded, only less compactly.
const MAX_REMEMBERED: usize = 256;

/// How many words a value of this type takes in all but unusual calls.
fn usual(schema: &Schema, ty: &Type, nested: bool) -> usize {
    let inner = |ty| usual(schema, ty, true);
    match ty {
        Type::Struct(item) => schema.structs[item.index].fields.iter().map(|field| inner(&field.ty)).sum(),
        Type::Array { of, len } => inner(of) * len.unwrap_or(1),
        Type::Union { cases, .. } => cases.iter().map(|case| inner(&case.ty)).max().unwrap_or(0),
        Type::Pointer(of) => 1 + inner(of),
        Type::List { of, count } => 1 + inner(of) * count.max.map_or(16, |max| max as usize),
        Type::Bytes(_) if nested => 8,
        // A kernel's lambda is one such value, with all that it captures.
        Type::Bytes(_) => MAX_REMEMBERED,
        Type::Text | Type::Info { .. } => 17,
        Type::Next => 3,
        _ => 1,
    }
}

pub fn followed(function: &Function, out: bool) -> impl Iterator<Item = &Member> {
    function.params.iter().filter(move |param| param.out == out && param.ty.is_followed())
}

/// How many words of a function's inputs, or outputs, a thread remembers.
pub fn remembered(schema: &Schema, function: &Function, out: bool) -> usize {
    let head = if out { 0 } else { schema.head_len(function) };
    MAX_REMEMBERED.min(head + followed(function, out).map(|param| usual(schema, &param.ty, false)).sum::<usize>())
}
