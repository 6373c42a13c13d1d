//! The wrappers that `build/` generates from the schemas, and the macros that they are written in.
#![allow(unused_variables, unused_unsafe, clippy::identity_op, clippy::if_same_then_else)]

use crate::capture::fast::{self, Steps};
use crate::capture::signature::{Parameter, Shape, Signature, Triple};
use crate::capture::words::written;
use crate::capture::words::{Link, Words};
use crate::sys::processor::is;
use crate::ur::description;
use std::mem::transmute;
use ur_abi::Release;
use ur_host::foreign::{Address, load};
use ur_trace::format::words::MAX_COUNT;

/// For one signature of one function.
pub struct Wrapper {
    /// Records the call, and does nothing else.
    pub fast: Address,
    /// Leads to the general path.
    pub general: Address,
    pub steps: &'static dyn Steps,
}

// SAFETY: the addresses are those of functions, and the steps have no state.
unsafe impl Sync for Wrapper {}

/// For one of [`ur_abi::RELEASES`].
pub struct Generated {
    /// In the order of the schema's functions.
    pub wrappers: &'static [&'static Wrapper],
    pub link: Link,
}

impl Generated {
    pub fn of(release: &Release) -> &'static Self {
        &RELEASES[description::number(release)]
    }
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

            impl Signature for This {
                #[inline(always)]
                fn shape(&self) -> Shape {
                    let (inputs, outputs) = ($inputs, $outputs);
                    Shape { slot: $slot, head: $head, places: $places, follows_inputs: $follows, inputs, outputs }
                }

                #[inline(always)]
                unsafe fn inputs(&self, $w: &mut Words, $a: &[u64]) {
                    // SAFETY: the head holds this function's arguments, and the program vouches for its pointers.
                    unsafe { $in }
                }

                #[inline(always)]
                unsafe fn outputs(&self, $w: &mut Words, $a: &[u64]) {
                    // SAFETY: the call has succeeded, so its outputs are set.
                    unsafe { $out }
                }

                #[inline(always)]
                unsafe fn invoke(&self, real: Address, head: &[u64]) -> u32 {
                    // SAFETY: the schema gives the real function this signature.
                    let real = unsafe { transmute::<Address, unsafe extern "C-unwind" fn($($ty),*) -> u32>(real) };
                    // SAFETY: these are the arguments that the program passed.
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
                // SAFETY: the head is made from this signature's arguments.
                unsafe { fast::fast(&This, &head($($arg),*)) }
            }

            unsafe extern "C-unwind" fn general($($arg: $ty),*) -> u32 {
                // SAFETY: the head is made from this signature's arguments.
                unsafe { crate::session::general::call($slot, &This, &mut head($($arg),*)) }
            }

            pub static WRAPPER: Wrapper = Wrapper { fast: fast as Address, general: general as Address, steps: &This };
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/wrappers.rs"));
