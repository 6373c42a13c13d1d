//! The one walk over the arguments of a call in progress, as the schema directs. A [`Sink`] decides which pointers are
//! followed. `build/capture.rs` unrolls the same walk for the releases that are known.

use ur_abi::{Count, Member, Ref, Schema, Struct, Type};
use ur_host::foreign::load;
use ur_trace::format::words::MAX_COUNT;

/// Takes the values that a walk meets. Any address that it is given may be null.
pub trait Sink {
    /// The values that follow are this field's.
    #[inline(always)]
    fn field(&mut self, _field: &Member) {}

    fn scalar(&mut self, ty: &Type, word: u64);

    /// Whether to follow a pointer to one value.
    fn one(&mut self, address: u64) -> bool;

    /// The addresses of the items to follow, of `count` that each have `size` bytes. A list of more than `max` is wrong.
    fn list(&mut self, address: u64, count: u64, max: u64, size: u64) -> impl Iterator<Item = u64> + use<Self>;

    /// # Safety
    /// The address has a C string.
    unsafe fn text(&mut self, address: u64);

    /// # Safety
    /// The address has `len` bytes.
    unsafe fn bytes(&mut self, address: u64, len: u64);

    /// To follow the `pNext`, it calls [`link`].
    ///
    /// # Safety
    /// The address has a struct that starts with `stype` and `pNext`.
    unsafe fn next(&mut self, address: u64);
}

/// Walks one of `params`.
///
/// # Safety
/// `head` holds the arguments of a call that takes them, and that is in progress. An output has been written.
#[inline(always)]
pub unsafe fn param(schema: &Schema, params: &[Member], param: &Member, head: &[u64], sink: &mut impl Sink) {
    let walk = Walk { schema, members: params, within: Within::Head(head) };
    // SAFETY: the program vouches for its pointers.
    unsafe { walk.value(sink, &param.ty, head[param.offset]) }
}

/// Walks a struct that follows a `pNext`.
///
/// # Safety
/// As for [`Sink::next`], and the address is not null.
pub unsafe fn link(schema: &Schema, address: u64, sink: &mut impl Sink) {
    // SAFETY: as for the caller, whose `stype` says which struct this is.
    unsafe { fields(schema, schema.linked(load::<u32>(address)).expect("the importer requires it"), address, sink) }
}

unsafe fn fields(schema: &Schema, item: &Struct, address: u64, sink: &mut impl Sink) {
    let walk = Walk { schema, members: &item.fields, within: Within::Struct(address) };
    for field in &item.fields {
        sink.field(field);
        // SAFETY: that struct is at the address.
        unsafe { walk.at(sink, &field.ty, address + field.offset as u64) };
    }
}

#[derive(Clone, Copy)]
enum Within<'a> {
    Head(&'a [u64]),
    Struct(u64),
}

/// Among the members that a count or a tag can name. Each of its methods needs the values there to be readable, and so
/// any address that it is given.
struct Walk<'a> {
    schema: &'a Schema,
    members: &'a [Member],
    within: Within<'a>,
}

impl Walk<'_> {
    unsafe fn load(&self, ty: &Type, address: u64) -> u64 {
        // SAFETY: the address holds a value of that size.
        unsafe {
            match self.schema.size_of(ty) {
                1 => load::<u8>(address),
                4 => load::<u32>(address),
                _ => load::<u64>(address),
            }
        }
    }

    unsafe fn sibling(&self, name: &Ref) -> u64 {
        match self.within {
            Within::Head(head) => head[name.offset],
            // SAFETY: it is a field of the struct that is there.
            Within::Struct(start) => unsafe { self.load(&self.members[name.index].ty, start + name.offset as u64) },
        }
    }

    unsafe fn count(&self, count: &Count) -> u64 {
        // SAFETY: both are among the members, and the callee has stored a count wherever it was told to.
        unsafe {
            let capacity = count.member.as_ref().map_or(0, |name| self.sibling(name));
            let written =
                count.written.as_ref().and_then(|name| match (&self.members[name.index].ty, self.sibling(name)) {
                    (Type::Pointer(of), address @ 1..) => Some(self.load(of, address)),
                    _ => None,
                });
            capacity.saturating_add_signed(count.plus.into()).min(written.unwrap_or(u64::MAX))
        }
    }

    /// Walks a scalar, or what a pointer leads to.
    unsafe fn value(&self, sink: &mut impl Sink, ty: &Type, word: u64) {
        // SAFETY: a pointer leads to what its type says.
        unsafe {
            match ty {
                Type::Text => sink.text(word),
                Type::Next => sink.next(word),
                Type::Bytes(size) | Type::Info { size, .. } => sink.bytes(word, self.count(size)),
                Type::Pointer(of) => {
                    if sink.one(word) {
                        self.at(sink, of, word);
                    }
                }
                Type::List { of, count } => {
                    let (max, size) = (count.max.unwrap_or(MAX_COUNT), self.schema.size_of(of) as u64);
                    sink.list(word, self.count(count), max, size).for_each(|item| self.at(sink, of, item));
                }
                _ => sink.scalar(ty, word),
            }
        }
    }

    /// Walks the value at an address.
    unsafe fn at(&self, sink: &mut impl Sink, ty: &Type, address: u64) {
        // SAFETY: the address holds a value of the type, and so each of its parts.
        unsafe {
            match ty {
                Type::Struct(item) => fields(self.schema, &self.schema.structs[item.index], address, sink),
                Type::Array { of, len } => {
                    let size = self.schema.size_of(of);
                    (0..len.unwrap_or(0)).for_each(|index| self.at(sink, of, address + (index * size) as u64));
                }
                Type::Union { tag, cases } => {
                    let tag = self.sibling(tag);
                    if let Some(case) = cases.iter().find(|case| u64::from(case.when) == tag) {
                        self.at(sink, &case.ty, address);
                    }
                }
                _ if ty.is_followed() => self.value(sink, ty, load::<u64>(address)),
                _ => sink.scalar(ty, self.load(ty, address)),
            }
        }
    }
}
