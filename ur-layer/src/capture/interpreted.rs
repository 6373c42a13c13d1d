//! Records the calls of a build that has no generated wrappers, by walking its schema. The words are those that
//! `build/capture.rs` would have written. What is forwarded is the caller's own [`SavedArguments`], whatever the schema says.

use super::history::{followed, remembered};
use super::signature::{Shape, Signature};
use super::words::{Link, Words};
use crate::sys::frame::SavedArguments;
use crate::ur::{release::ReleaseInUse, slots, walk, walk::Sink};
use std::mem::MaybeUninit;
use ur_abi::{Function, MAX_HEAD, Member, Schema, Type, WordSource};
use ur_host::foreign::Address;

/// How to record the calls to one function.
pub struct Recipe {
    schema: &'static Schema,
    function: &'static Function,
    shape: Shape,
    /// For each word of the head, its place and the bits of that which the caller has set.
    places: Vec<(WordSource, u64)>,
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
    pub unsafe fn head<'a>(
        &self,
        frame: *mut SavedArguments,
        room: &'a mut [MaybeUninit<u64>; MAX_HEAD],
    ) -> &'a mut [u64] {
        // SAFETY: as for the caller, and no head is longer than the room.
        unsafe {
            for (word, &(place, bits)) in room.iter_mut().zip(&self.places) {
                word.write(*SavedArguments::word(frame, place) & bits);
            }
            std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), self.places.len())
        }
    }

    #[inline(always)]
    unsafe fn follow(&self, out: bool, words: &mut Words, head: &[u64]) {
        for param in &self.pointers[usize::from(out)] {
            // SAFETY: as for the caller.
            unsafe { walk::param(self.schema, &self.function.params, param, head, words) };
        }
    }
}

/// One call. It has no frame if someone else makes it.
pub struct Interpreted<'a> {
    pub recipe: &'a Recipe,
    pub frame: *mut SavedArguments,
    /// An observer may have changed the head.
    pub is_observed: bool,
}

impl Signature for Interpreted<'_> {
    #[inline(always)]
    fn shape(&self) -> Shape {
        self.recipe.shape
    }

    #[inline(always)]
    unsafe fn inputs(&self, words: &mut Words, head: &[u64]) {
        // SAFETY: the head holds this function's arguments, and the program vouches for its pointers.
        unsafe { self.recipe.follow(false, words, head) }
    }

    #[inline(always)]
    unsafe fn outputs(&self, words: &mut Words, head: &[u64]) {
        // SAFETY: the call has succeeded, so its outputs are set.
        unsafe { self.recipe.follow(true, words, head) }
    }

    #[inline(always)]
    unsafe fn invoke(&self, real: Address, head: &[u64]) -> u32 {
        // SAFETY: the head holds the arguments of the function at `real`.
        unsafe {
            for (&value, &(place, bits)) in head.iter().zip(&self.recipe.places).filter(|_| self.is_observed) {
                let word = SavedArguments::word(self.frame, place);
                if *word & bits != value {
                    *word = value;
                }
            }
            SavedArguments::forward(self.frame, real)
        }
    }
}

pub const LINK: Link = |_| chained;

unsafe fn chained(words: &mut Words, address: u64) {
    // SAFETY: there is a struct that starts with its `stype`.
    unsafe { walk::link(&ReleaseInUse::get().expect("a call is being recorded").schema, address, words) };
}

impl Sink for Words {
    #[inline(always)]
    fn scalar(&mut self, _: &Type, word: u64) {
        self.push(word);
    }

    #[inline(always)]
    fn one(&mut self, address: u64) -> bool {
        Words::one(self, address)
    }

    #[inline(always)]
    fn list(&mut self, address: u64, count: u64, max: u64, size: u64) -> impl Iterator<Item = u64> + use<> {
        Words::list(self, address, count, max, size)
    }

    #[inline(always)]
    unsafe fn text(&mut self, address: u64) {
        // SAFETY: as for the caller.
        unsafe { Words::text(self, address) }
    }

    #[inline(always)]
    unsafe fn bytes(&mut self, address: u64, len: u64) {
        // SAFETY: as for the caller.
        unsafe { Words::bytes(self, address, len) }
    }

    #[inline(always)]
    unsafe fn next(&mut self, address: u64) {
        // SAFETY: as for the caller.
        unsafe { Words::next(self, address) }
    }
}
