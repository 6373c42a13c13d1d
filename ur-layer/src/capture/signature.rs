//! How the calls to one function are recorded and made.

use super::words::Words;
use ur_host::foreign::Address;

#[derive(Clone, Copy)]
pub struct Shape {
    pub slot: usize,
    /// The length of its *head*, which is its arguments as words.
    pub head: usize,
    /// A bit for each word of the head that only says where an output goes.
    pub places: u64,
    pub follows_inputs: bool,
    /// Where its words start and end in a thread's history.
    pub inputs: (usize, usize),
    pub outputs: (usize, usize),
}

/// The build generates one for each signature of each function in a release, and its shape is then a constant.
pub trait Signature {
    fn shape(&self) -> Shape;
    unsafe fn inputs(&self, words: &mut Words, head: &[u64]);
    unsafe fn outputs(&self, words: &mut Words, head: &[u64]);
    unsafe fn invoke(&self, real: Address, head: &[u64]) -> u32;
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
