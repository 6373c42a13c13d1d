//! What the build generates for each signature of each function.

use super::words::Words;
use std::ops::Range;
use ur_host::foreign::Address;

/// What is generated for one signature of one function. Its *head* is its arguments as words.
pub trait Signature {
    const SLOT: usize;
    const HEAD: usize;
    /// A bit for each word of the head that only says where an output goes.
    const PLACES: u64;
    const FOLLOWS_INPUTS: bool;
    /// Its words in a thread's history.
    const INPUTS: Range<usize>;
    const OUTPUTS: Range<usize>;

    unsafe fn inputs(words: &mut Words, head: &[u64]);
    unsafe fn outputs(words: &mut Words, head: &[u64]);
    unsafe fn invoke(real: Address, head: &[u64]) -> u32;
}

/// A type that is passed by value.
pub trait Parameter {
    fn put(self, head: &mut [u64]);
    fn take(head: &[u64]) -> Self;
}

macro_rules! integer_parameters {
    ($($ty:ty),*) => {$(
        impl Parameter for $ty {
            #[inline(always)]
            fn put(self, head: &mut [u64]) {
                head[0] = self.into();
            }

            #[inline(always)]
            fn take(head: &[u64]) -> Self {
                head[0] as Self
            }
        }
    )*};
}
integer_parameters!(u8, u32, u64);

/// `ur_rect_offset_t` or `ur_rect_region_t`.
#[repr(C)]
pub struct Triple([u64; 3]);

impl Parameter for Triple {
    #[inline(always)]
    fn put(self, head: &mut [u64]) {
        head[..3].copy_from_slice(&self.0);
    }

    #[inline(always)]
    fn take(head: &[u64]) -> Self {
        Self([head[0], head[1], head[2]])
    }
}
