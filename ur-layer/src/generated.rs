//! What `build/` generates from the schemas, and the macros that it is written in.
#![allow(non_snake_case, unused_variables, unused_unsafe, clippy::identity_op, clippy::if_same_then_else)]

use crate::capture::words::{Words, is, load, written};
use crate::capture::{self, Parameter, Signature, Triple, Wrapper};
use crate::entrance::{self, Address};
use std::{arch::naked_asm, mem::transmute, ops::Range};
use ur_abi::{Release, Schema};
use ur_trace::format::words::MAX_COUNT;

/// For one of [`ur_abi::RELEASES`].
pub struct Generated {
    schema: &'static [u8],
    /// In the order of the schema's functions.
    pub wrappers: &'static [&'static Wrapper],
    /// Finds the function that records a struct with this `stype`.
    pub link: fn(u64) -> unsafe fn(&mut Words, u64),
}

impl Generated {
    pub fn of(release: &Release) -> &'static Self {
        &RELEASES[ur_abi::RELEASES.iter().position(|known| known.name == release.name).expect("it is one of them")]
    }

    pub fn schema(&self) -> Schema {
        postcard::from_bytes(self.schema).expect("the build wrote it")
    }
}

/// A function's signature differs between releases, so its symbol is a jump that leaves every argument in place.
macro_rules! export {
    ($name:ident, $slot:literal) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "mov r11, [rip + {gate}]",
                "cmp byte ptr [r11], 0",
                "mov r11d, {slot}",
                "jne 2f",
                "jmp qword ptr [rip + {slots} + {offset}]",
                "2: jmp qword ptr [rip + {slots} + {offset} + 8]",
                ".cfi_endproc",
                slot = const $slot,
                offset = const $slot * size_of::<entrance::Slot>(),
                slots = sym entrance::SLOTS,
                gate = sym crate::pause::GATE,
            )
        }
    };
}

macro_rules! export_getter {
    ($name:ident, $index:literal) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                "mov edx, {index}",
                "mov rcx, [rsp]",
                "jmp {get_table}",
                index = const $index,
                get_table = sym entrance::posing::get_table,
            )
        }
    };
}

macro_rules! fields {
    ($name:ident, |$w:ident, $p:ident| $body:block) => {
        #[inline(always)]
        unsafe fn $name($w: &mut Words, $p: u64) {
            // SAFETY: the caller has a struct of this type at the address.
            unsafe { $body }
        }
    };
}

macro_rules! wrapper {
    ($module:ident, $slot:literal, $head:literal, $places:literal, $follows:literal, $inputs:expr, $outputs:expr,
     ($($arg:ident @ $offset:literal: $ty:ty),*), |$w:ident, $a:ident| $in:block, $out:block) => {
        mod $module {
            use super::*;

            struct This;

            // SAFETY (all blocks): the head holds this function's arguments, and the program vouches for its pointers.
            impl Signature for This {
                const SLOT: usize = $slot;
                const FOLLOWS_INPUTS: bool = $follows;
                const INPUTS: Range<usize> = $inputs;
                const OUTPUTS: Range<usize> = $outputs;
                const HEAD: usize = $head;
                const PLACES: u64 = $places;

                #[inline(always)]
                unsafe fn inputs($w: &mut Words, $a: &[u64]) {
                    unsafe { $in }
                }

                #[inline(always)]
                unsafe fn outputs($w: &mut Words, $a: &[u64]) {
                    unsafe { $out }
                }

                #[inline(always)]
                unsafe fn invoke(real: Address, head: &[u64]) -> u32 {
                    let real = unsafe { transmute::<Address, unsafe extern "C-unwind" fn($($ty),*) -> u32>(real) };
                    unsafe { real($(<$ty>::take(&head[$offset..])),*) }
                }
            }

            #[inline(always)]
            #[allow(clippy::too_many_arguments, unused_mut)]
            fn head($($arg: $ty),*) -> [u64; $head] {
                let mut head = [0; $head];
                $($arg.put(&mut head[$offset..]);)*
                head
            }

            unsafe extern "C-unwind" fn fast($($arg: $ty),*) -> u32 {
                unsafe { capture::fast::<This>(&head($($arg),*)) }
            }

            unsafe extern "C-unwind" fn general($($arg: $ty),*) -> u32 {
                unsafe { capture::general(&WRAPPER, &mut head($($arg),*)) }
            }

            pub static WRAPPER: Wrapper = Wrapper::of::<This>(fast as Address, general as Address);
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/generated.rs"));
