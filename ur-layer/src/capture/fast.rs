//! The hot path. It formats nothing, locks nothing and allocates nothing.

use super::buffer::{self, ThreadBuffer};
use super::{failure, signature::Signature, words::Words};
use crate::sys::clock;
use crate::ur::{ERROR_UNKNOWN, slots};
use ur_host::foreign::Address;
use ur_trace::format::ops;

/// A [`Signature`] as data.
pub struct Wrapper {
    pub slot: usize,
    /// Records the call, and does nothing else.
    pub fast: Address,
    /// Leads to the general path.
    pub general: Address,
    pub(super) enter: unsafe fn(&ThreadBuffer, &[u64]) -> u64,
    pub(super) exit: unsafe fn(&ThreadBuffer, u64, u32, &[u64]),
    pub(super) invoke: unsafe fn(Address, &[u64]) -> u32,
}

// SAFETY: the addresses are those of functions.
unsafe impl Sync for Wrapper {}

impl Wrapper {
    pub const fn of<S: Signature>(fast: Address, general: Address) -> Self {
        Self { slot: S::SLOT, fast, general, enter: enter_any_clock::<S>, exit: exit::<S>, invoke: S::invoke }
    }
}

/// Returns the time of entry.
#[inline(always)]
unsafe fn enter<S: Signature>(buffer: &ThreadBuffer, head: &[u64], clock: impl Fn() -> u64) -> u64 {
    let has_room = buffer.reserve(buffer::room(S::INPUTS), true);
    let now = clock();
    buffer.count_call();
    if has_room {
        // SAFETY: there is room, and the caller vouches for the head.
        unsafe {
            let at = buffer.stamp(ops::ENTER | slots::position(S::SLOT), now);
            let mut words = Words::begin(buffer, at, S::INPUTS);
            head[..S::HEAD].iter().for_each(|&word| words.push(word));
            if S::FOLLOWS_INPUTS {
                // If a pointer is wild, the recording already shows this call.
                buffer.commit(words.at, true);
                S::inputs(&mut words, head);
            }
            words.finish(buffer);
        }
    }
    now
}

unsafe fn enter_any_clock<S: Signature>(buffer: &ThreadBuffer, head: &[u64]) -> u64 {
    // SAFETY: as for the caller.
    unsafe { enter::<S>(buffer, head, clock::now) }
}

#[inline(always)]
unsafe fn exit<S: Signature>(buffer: &ThreadBuffer, now: u64, result: u32, head: &[u64]) {
    if result != 0 {
        fail(buffer, S::SLOT, now, result);
        // A copy, so that the head can stay in registers when the call succeeds.
        let mut copy = [0; failure::HEAD];
        copy.iter_mut().zip(&head[..S::HEAD]).for_each(|(to, from)| *to = *from);
        return failure::report(buffer, S::SLOT, result, copy, S::PLACES);
    }
    if buffer.reserve(buffer::room(S::OUTPUTS), false) {
        // SAFETY: there is room, and the call succeeded, so its outputs are set.
        unsafe {
            let at = buffer.stamp(ops::EXIT | slots::position(S::SLOT), now);
            let mut words = Words::begin(buffer, at, S::OUTPUTS);
            S::outputs(&mut words, head);
            words.finish(buffer);
        }
    }
}

#[inline(never)]
fn fail(buffer: &ThreadBuffer, slot: usize, now: u64, result: u32) {
    if buffer.reserve(buffer::room(0..1), false) {
        // SAFETY: there is room.
        unsafe {
            let at = buffer.stamp(ops::FAIL | slots::position(slot), now);
            buffer.commit(buffer::put(at, result), false);
        }
    }
}

/// Ends a call that an adapter leaves by a C++ exception, which the loader then turns into a result.
pub(super) struct Unwinding(pub usize);

impl Drop for Unwinding {
    #[cold]
    fn drop(&mut self) {
        fail(ThreadBuffer::current(), self.0, clock::now(), ERROR_UNKNOWN);
    }
}

/// # Safety
/// `head` holds the arguments of a call with this signature.
#[inline(always)]
pub unsafe fn fast<S: Signature>(head: &[u64]) -> u32 {
    let buffer = ThreadBuffer::current();
    // SAFETY: as for the caller.
    unsafe {
        enter::<S>(buffer, head, clock::cycles);
        let unwinding = Unwinding(S::SLOT);
        let result = S::invoke(slots::real(S::SLOT), head);
        std::mem::forget(unwinding);
        exit::<S>(buffer, clock::cycles(), result, head);
        result
    }
}
