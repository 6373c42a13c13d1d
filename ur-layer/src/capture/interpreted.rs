//! Records the calls of a build that has no generated wrappers, by walking its schema. The words are those that
//! `build/capture.rs` would have written. What is forwarded is the caller's own [`Frame`], whatever the schema says.

use super::history::{followed, remembered};
use super::signature::{Shape, Signature};
use super::words::{Link, Words};
use crate::sys::frame::Frame;
use crate::ur::{release::ReleaseInUse, slots};
use std::mem::MaybeUninit;
use ur_abi::{Count, Function, MAX_HEAD, Member, Place, Ref, Schema, Struct, Type};
use ur_host::foreign::{Address, load};
use ur_trace::format::words::MAX_COUNT;

/// How to record the calls to one function.
pub struct Recipe {
    schema: &'static Schema,
    function: &'static Function,
    shape: Shape,
    /// For each word of the head, its place and the bits of that which the caller has set.
    places: Vec<(Place, u64)>,
    /// The inputs and the outputs that are followed.
    pointers: [Vec<&'static Member>; 2],
}

impl Recipe {
    /// In the order of the schema's functions, with the length of the history that they need.
    pub fn all(schema: &'static Schema) -> (Vec<Self>, usize) {
        let mut history = 0;
        let recipe = |function: &'static Function| {
            let [inputs, outputs] = [false, true].map(|out| {
                let start = history;
                history += remembered(schema, function, out);
                (start, history)
            });
            let places = schema.places(function).expect("the importer makes any other function opaque");
            let pointers = [false, true].map(|out| followed(function, out).collect::<Vec<_>>());
            let shape = Shape {
                slot: slots::slot(&function.name).expect("each name was given a slot"),
                head: places.len(),
                places: function.params.iter().filter(|param| param.out).map(|param| 1 << param.offset).sum(),
                follows_inputs: !pointers[0].is_empty(),
                inputs,
                outputs,
            };
            let places = places.into_iter().map(|(place, size)| (place, u64::MAX >> (64 - 8 * size))).collect();
            Self { schema, function, shape, places, pointers }
        };
        (schema.functions.iter().map(recipe).collect(), history)
    }

    /// # Safety
    /// The frame is that of a call to this function.
    #[inline(always)]
    pub unsafe fn head<'a>(&self, frame: *mut Frame, room: &'a mut [MaybeUninit<u64>; MAX_HEAD]) -> &'a mut [u64] {
        // SAFETY: as for the caller, and no head is longer than the room.
        unsafe {
            for (word, &(place, bits)) in room.iter_mut().zip(&self.places) {
                word.write(*Frame::word(frame, place) & bits);
            }
            std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), self.places.len())
        }
    }

    #[inline(always)]
    unsafe fn follow(&self, out: bool, words: &mut Words, head: &[u64]) {
        for param in &self.pointers[usize::from(out)] {
            let walk = Walk { schema: self.schema, members: &self.function.params, within: Within::Head(head) };
            // SAFETY: as for the caller.
            unsafe { walk.pointee(words, &param.ty, head[param.offset]) };
        }
    }
}

/// One call. It has no frame if someone else makes it.
pub struct Interpreted<'a> {
    pub recipe: &'a Recipe,
    pub frame: *mut Frame,
    /// An observer may have changed the head.
    pub is_observed: bool,
}

// SAFETY (all blocks): the head holds this function's arguments, and the program vouches for its pointers.
impl Signature for Interpreted<'_> {
    #[inline(always)]
    fn shape(&self) -> Shape {
        self.recipe.shape
    }

    #[inline(always)]
    unsafe fn inputs(&self, words: &mut Words, head: &[u64]) {
        unsafe { self.recipe.follow(false, words, head) }
    }

    #[inline(always)]
    unsafe fn outputs(&self, words: &mut Words, head: &[u64]) {
        unsafe { self.recipe.follow(true, words, head) }
    }

    #[inline(always)]
    unsafe fn invoke(&self, real: Address, head: &[u64]) -> u32 {
        unsafe {
            for (&value, &(place, bits)) in head.iter().zip(&self.recipe.places).filter(|_| self.is_observed) {
                let word = Frame::word(self.frame, place);
                if *word & bits != value {
                    *word = value;
                }
            }
            Frame::forward(self.frame, real)
        }
    }
}

pub const LINK: Link = |_| chained;

unsafe fn chained(words: &mut Words, address: u64) {
    let schema = &ReleaseInUse::get().expect("a call is being recorded").schema;
    // SAFETY: there is a struct that starts with its `stype`.
    unsafe {
        let stype = load::<u32>(address);
        let known = schema.chained().find(|it| u64::from(it.0) == stype).map(|it| it.1);
        let item = known.or_else(|| schema.structs.iter().find(|it| it.name == "ur_base_desc_t"));
        fields(schema, words, item.expect("the importer requires it"), address);
    }
}

unsafe fn fields(schema: &Schema, words: &mut Words, item: &Struct, address: u64) {
    let walk = Walk { schema, members: &item.fields, within: Within::Struct(address) };
    // SAFETY: that struct is at the address.
    item.fields.iter().for_each(|field| unsafe { walk.at(words, &field.ty, address + field.offset as u64) });
}

#[derive(Clone, Copy)]
enum Within<'a> {
    Head(&'a [u64]),
    Struct(u64),
}

/// Among the members that a count or a tag can name.
struct Walk<'a> {
    schema: &'a Schema,
    members: &'a [Member],
    within: Within<'a>,
}

// SAFETY (all blocks): each address holds a value of the type that the schema gives.
impl Walk<'_> {
    unsafe fn load(&self, ty: &Type, address: u64) -> u64 {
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
            Within::Struct(start) => unsafe { self.load(&self.members[name.index].ty, start + name.offset as u64) },
        }
    }

    unsafe fn count(&self, count: &Count) -> u64 {
        let capacity = count.member.as_ref().map_or(0, |it| unsafe { self.sibling(it) });
        let written =
            count.written.as_ref().and_then(|it| match (&self.members[it.index].ty, unsafe { self.sibling(it) }) {
                (Type::Pointer(of), address @ 1..) => Some(unsafe { self.load(of, address) }),
                _ => None,
            });
        capacity.saturating_add_signed(count.plus.into()).min(written.unwrap_or(u64::MAX))
    }

    /// Records what a pointer leads to.
    unsafe fn pointee(&self, words: &mut Words, ty: &Type, pointer: u64) {
        unsafe {
            match ty {
                Type::Text => words.text(pointer),
                Type::Next => words.next(pointer),
                Type::Bytes(size) | Type::Info { size, .. } => words.bytes(pointer, self.count(size)),
                Type::Pointer(of) if words.one(pointer) => self.at(words, of, pointer),
                Type::List { of, count } => {
                    let (max, size) = (count.max.unwrap_or(MAX_COUNT), self.schema.size_of(of) as u64);
                    words.list(pointer, self.count(count), max, size).for_each(|it| self.at(words, of, it));
                }
                _ => {}
            }
        }
    }

    /// Records the value at an address.
    unsafe fn at(&self, words: &mut Words, ty: &Type, address: u64) {
        unsafe {
            match ty {
                Type::Struct(item) => fields(self.schema, words, &self.schema.structs[item.index], address),
                Type::Array { of, len } => {
                    let size = self.schema.size_of(of);
                    (0..len.unwrap_or(0)).for_each(|at| self.at(words, of, address + (at * size) as u64));
                }
                Type::Union { tag, cases } => {
                    let tag = self.sibling(tag);
                    if let Some(case) = cases.iter().find(|case| u64::from(case.when) == tag) {
                        self.at(words, &case.ty, address);
                    }
                }
                _ if ty.is_followed() => self.pointee(words, ty, load::<u64>(address)),
                _ => words.push(self.load(ty, address)),
            }
        }
    }
}
