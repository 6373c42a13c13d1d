//! The hot path. It formats nothing, locks nothing and allocates nothing, and a signal handler can re-enter it.

use super::buffer::{self, ThreadBuffer};
use super::{failure, signature::Signature, words::Words};
use crate::sys::clock;
use crate::ur::{ERROR_UNKNOWN, slots};
use ur_host::foreign::Address;
use ur_trace::format::ops;

/// The steps of a call, for the general path, which serves every [`Signature`].
///
/// # Safety
/// Each takes the head of a call with that signature.
pub trait Steps {
    /// Returns the buffer that has the entry, still claimed so that blobs can follow, and the time of entry.
    unsafe fn enter<'a>(&self, buffer: &'a ThreadBuffer, head: &[u64]) -> (Option<&'a ThreadBuffer>, u64);
    unsafe fn call(&self, real: Address, head: &[u64]) -> u32;
    unsafe fn exit(&self, buffer: &ThreadBuffer, now: u64, result: u32, head: &[u64]);
}

impl<S: Signature> Steps for S {
    unsafe fn enter<'a>(&self, buffer: &'a ThreadBuffer, head: &[u64]) -> (Option<&'a ThreadBuffer>, u64) {
        let (claimed, now) = (buffer.claim(buffer::room(self.shape().inputs), true), clock::now());
        let Some((buffer, at)) = claimed else { return (None, now) };
        // SAFETY: the claim has room for the inputs, and the caller vouches for the head.
        buffer.hold(unsafe { enter(self, buffer, at, now, head) });
        (Some(buffer), now)
    }

    unsafe fn call(&self, real: Address, head: &[u64]) -> u32 {
        // SAFETY: as for the caller.
        unsafe { self.invoke(real, head) }
    }

    unsafe fn exit(&self, buffer: &ThreadBuffer, now: u64, result: u32, head: &[u64]) {
        // SAFETY: as for the caller.
        unsafe { exit(self, buffer, now, result, head) }
    }
}

/// Writes an entry, and returns where it ends.
///
/// # Safety
/// The buffer is claimed, with room at `at`.
#[inline(always)]
unsafe fn enter(signature: &impl Signature, buffer: &ThreadBuffer, at: *mut u8, now: u64, head: &[u64]) -> *mut u8 {
    let shape = signature.shape();
    buffer.count_call();
    // SAFETY: there is room, and the caller vouches for the head.
    unsafe {
        let at = buffer.stamp(at, ops::ENTER | slots::position(shape.slot), now);
        let mut words = Words::begin(buffer, at, shape.inputs);
        words.head(&head[..shape.head]);
        if shape.follows_inputs {
            // If a pointer is wild, the recording already shows this call.
            buffer.commit(words.at, true);
            signature.inputs(&mut words, head);
        }
        words.finish(buffer)
    }
}

#[inline(always)]
unsafe fn exit(signature: &impl Signature, buffer: &ThreadBuffer, now: u64, result: u32, head: &[u64]) {
    let shape = signature.shape();
    if result != 0 {
        let Some(buffer) = fail(buffer, shape.slot, now, result) else { return };
        // A copy, so that the head can stay in registers when the call succeeds.
        let mut copy = [0; failure::HEAD];
        copy.iter_mut().zip(&head[..shape.head]).for_each(|(to, from)| *to = *from);
        return failure::report(buffer, shape.slot, result, copy, shape.places);
    }
    if let Some((buffer, at)) = buffer.claim(buffer::room(shape.outputs), false) {
        // SAFETY: there is room, and the call succeeded, so its outputs are set.
        unsafe {
            let at = buffer.stamp(at, ops::EXIT | slots::position(shape.slot), now);
            let mut words = Words::begin(buffer, at, shape.outputs);
            signature.outputs(&mut words, head);
            buffer.release(words.finish(buffer));
        }
    }
}

/// Returns the buffer that has the exit, still claimed.
#[inline(never)]
fn fail(buffer: &ThreadBuffer, slot: usize, now: u64, result: u32) -> Option<&ThreadBuffer> {
    let (buffer, at) = buffer.claim(buffer::room((0, 1)), false)?;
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
pub unsafe fn fast(signature: &impl Signature, head: &[u64]) -> u32 {
    let (buffer, shape) = (ThreadBuffer::current(), signature.shape());
    // SAFETY: as for the caller.
    unsafe {
        if let Some((buffer, at)) = buffer.claim(buffer::room(shape.inputs), true) {
            buffer.release(enter(signature, buffer, at, clock::cycles(), head));
        }
        let unwinding = Unwinding(shape.slot);
        let result = signature.invoke(slots::real(shape.slot), head);
        std::mem::forget(unwinding);
        exit(signature, buffer, clock::cycles(), result, head);
        result
    }
}
