//! The hot path. It formats nothing, locks nothing and allocates nothing.

mod general;
pub mod stream;
pub mod words;

pub use general::{Call, Plan, general};

use crate::entrance::{self, Address};
use crate::failures;
use crate::recorder::clock;
use std::ops::Range;
use stream::Stream;
use ur_trace::format::ops;
use words::Words;

/// `UR_RESULT_ERROR_UNKNOWN`, which is the same in every release.
pub const ERROR_UNKNOWN: u32 = 0x7fff_fffe;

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

/// A [`Signature`] as data.
pub struct Wrapper {
    pub slot: usize,
    /// Records the call, and does nothing else.
    pub fast: Address,
    /// Leads to [`general`].
    pub general: Address,
    enter: unsafe fn(&Stream, &[u64]) -> u64,
    exit: unsafe fn(&Stream, u64, u32, &[u64]),
    invoke: unsafe fn(Address, &[u64]) -> u32,
}

// SAFETY: the addresses are those of functions.
unsafe impl Sync for Wrapper {}

impl Wrapper {
    pub const fn of<S: Signature>(fast: Address, general: Address) -> Self {
        Self { slot: S::SLOT, fast, general, enter: enter_any_clock::<S>, exit: exit::<S>, invoke: S::invoke }
    }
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

/// Returns the time of entry.
#[inline(always)]
unsafe fn enter<S: Signature>(stream: &Stream, head: &[u64], clock: impl Fn() -> u64) -> u64 {
    let has_room = stream.reserve(stream::room(S::INPUTS), true);
    let now = clock();
    stream.count_call();
    if has_room {
        // SAFETY: there is room, and the caller vouches for the head.
        unsafe {
            let at = stream.stamp(ops::ENTER | entrance::position(S::SLOT), now);
            let mut words = stream.words(at, S::INPUTS);
            head[..S::HEAD].iter().for_each(|&word| words.push(word));
            if S::FOLLOWS_INPUTS {
                // If a pointer is wild, the recording already shows this call.
                stream.commit(words.at, true);
                S::inputs(&mut words, head);
            }
            stream.finish(words);
        }
    }
    now
}

unsafe fn enter_any_clock<S: Signature>(stream: &Stream, head: &[u64]) -> u64 {
    // SAFETY: as for the caller.
    unsafe { enter::<S>(stream, head, clock::now) }
}

#[inline(always)]
unsafe fn exit<S: Signature>(stream: &Stream, now: u64, result: u32, head: &[u64]) {
    if result != 0 {
        fail(stream, S::SLOT, now, result);
        // A copy, so that the head can stay in registers when the call succeeds.
        let mut copy = [0; failures::HEAD];
        copy.iter_mut().zip(&head[..S::HEAD]).for_each(|(to, from)| *to = *from);
        return failures::explain(stream, S::SLOT, result, copy, S::PLACES);
    }
    if stream.reserve(stream::room(S::OUTPUTS), false) {
        // SAFETY: there is room, and the call succeeded, so its outputs are set.
        unsafe {
            let at = stream.stamp(ops::EXIT | entrance::position(S::SLOT), now);
            let mut words = stream.words(at, S::OUTPUTS);
            S::outputs(&mut words, head);
            stream.finish(words);
        }
    }
}

#[inline(never)]
fn fail(stream: &Stream, slot: usize, now: u64, result: u32) {
    if stream.reserve(stream::room(0..1), false) {
        // SAFETY: there is room.
        unsafe {
            let at = stream.stamp(ops::FAIL | entrance::position(slot), now);
            stream.commit(stream::put(at, result), false);
        }
    }
}

/// Ends a call that an adapter leaves by a C++ exception, which the loader then turns into a result.
struct Unwinding(usize);

impl Drop for Unwinding {
    #[cold]
    fn drop(&mut self) {
        fail(Stream::current(), self.0, clock::now(), ERROR_UNKNOWN);
    }
}

/// # Safety
/// `head` holds the arguments of a call with this signature.
#[inline(always)]
pub unsafe fn fast<S: Signature>(head: &[u64]) -> u32 {
    let stream = Stream::current();
    // SAFETY: as for the caller.
    unsafe {
        enter::<S>(stream, head, clock::cycles);
        let unwinding = Unwinding(S::SLOT);
        let result = S::invoke(entrance::real(S::SLOT), head);
        std::mem::forget(unwinding);
        exit::<S>(stream, clock::cycles(), result, head);
        result
    }
}
