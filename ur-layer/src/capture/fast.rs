//! The hot path. It formats nothing, locks nothing and allocates nothing, and a signal handler can re-enter it.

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
    pub(super) enter: for<'a> unsafe fn(&'a ThreadBuffer, &[u64]) -> (Option<&'a ThreadBuffer>, u64),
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

/// Writes an entry, and returns where it ends.
///
/// # Safety
/// The buffer is claimed, with room at `at`.
#[inline(always)]
unsafe fn enter<S: Signature>(buffer: &ThreadBuffer, at: *mut u8, now: u64, head: &[u64]) -> *mut u8 {
    buffer.count_call();
    // SAFETY: there is room, and the caller vouches for the head.
    unsafe {
        let at = buffer.stamp(at, ops::ENTER | slots::position(S::SLOT), now);
        let mut words = Words::begin(buffer, at, S::INPUTS);
        head[..S::HEAD].iter().for_each(|&word| words.push(word));
        if S::FOLLOWS_INPUTS {
            // If a pointer is wild, the recording already shows this call.
            buffer.commit(words.at, true);
            S::inputs(&mut words, head);
        }
        words.finish(buffer)
    }
}

/// Returns the buffer that has the entry, still claimed so that blobs can follow, and the time of entry.
unsafe fn enter_any_clock<'a, S: Signature>(buffer: &'a ThreadBuffer, head: &[u64]) -> (Option<&'a ThreadBuffer>, u64) {
    let (claimed, now) = (buffer.claim(buffer::room(S::INPUTS), true), clock::now());
    let Some((buffer, at)) = claimed else { return (None, now) };
    // SAFETY: as for the caller.
    buffer.hold(unsafe { enter::<S>(buffer, at, now, head) });
    (Some(buffer), now)
}

#[inline(always)]
unsafe fn exit<S: Signature>(buffer: &ThreadBuffer, now: u64, result: u32, head: &[u64]) {
    if result != 0 {
        let Some(buffer) = fail(buffer, S::SLOT, now, result) else { return };
        // A copy, so that the head can stay in registers when the call succeeds.
        let mut copy = [0; failure::HEAD];
        copy.iter_mut().zip(&head[..S::HEAD]).for_each(|(to, from)| *to = *from);
        return failure::report(buffer, S::SLOT, result, copy, S::PLACES);
    }
    if let Some((buffer, at)) = buffer.claim(buffer::room(S::OUTPUTS), false) {
        // SAFETY: there is room, and the call succeeded, so its outputs are set.
        unsafe {
            let at = buffer.stamp(at, ops::EXIT | slots::position(S::SLOT), now);
            let mut words = Words::begin(buffer, at, S::OUTPUTS);
            S::outputs(&mut words, head);
            buffer.release(words.finish(buffer));
        }
    }
}

/// Returns the buffer that has the exit, still claimed.
#[inline(never)]
fn fail(buffer: &ThreadBuffer, slot: usize, now: u64, result: u32) -> Option<&ThreadBuffer> {
    let (buffer, at) = buffer.claim(buffer::room(0..1), false)?;
    // SAFETY: there is room.
    unsafe {
        let at = buffer::put(buffer.stamp(at, ops::FAIL | slots::position(slot), now), result);
        buffer.commit(at, false);
        buffer.hold(at);
    }
    Some(buffer)
}

/// Ends a call that an adapter leaves by a C++ exception, which the loader then turns into a result.
pub(super) struct Unwinding(pub usize);

impl Drop for Unwinding {
    #[cold]
    fn drop(&mut self) {
        if let Some(buffer) = fail(ThreadBuffer::current(), self.0, clock::now(), ERROR_UNKNOWN) {
            buffer.release(buffer.place());
        }
    }
}

/// # Safety
/// `head` holds the arguments of a call with this signature.
#[inline(always)]
pub unsafe fn fast<S: Signature>(head: &[u64]) -> u32 {
    let buffer = ThreadBuffer::current();
    // SAFETY: as for the caller.
    unsafe {
        if let Some((buffer, at)) = buffer.claim(buffer::room(S::INPUTS), true) {
            buffer.release(enter::<S>(buffer, at, clock::cycles(), head));
        }
        let unwinding = Unwinding(S::SLOT);
        let result = S::invoke(slots::real(S::SLOT), head);
        std::mem::forget(unwinding);
        exit::<S>(buffer, clock::cycles(), result, head);
        result
    }
}
