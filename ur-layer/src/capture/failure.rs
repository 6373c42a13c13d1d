//! Hands a call that failed to whoever can add to its record.

use super::buffer::ThreadBuffer;
use crate::{sys::shield::guarded, ur::slots};
use rustc_hash::FxBuildHasher;
use std::{hash::BuildHasher, sync::OnceLock, sync::atomic::Ordering::Relaxed};

/// How many of a call's first words are looked at. No build function has more.
pub const HEAD: usize = 8;

/// A call whose exit has just been written.
pub struct Failure<'a> {
    pub buffer: &'a ThreadBuffer,
    pub slot: usize,
    pub result: u32,
    pub head: [u64; HEAD],
}

/// Adds blobs to the exit. It returns whether the failure is routine, so that the same one needs no more work.
pub static EXPLAIN: OnceLock<fn(&Failure) -> bool> = OnceLock::new();

/// Ends the claim on the buffer. `places` has a bit for each word of the head that only says where an output goes.
#[cold]
#[inline(never)]
pub fn report(buffer: &ThreadBuffer, slot: usize, result: u32, head: [u64; HEAD], places: u64) {
    // SYCL asks at every launch whether some features are supported. Once the adapter has said no to a question, and
    // has had nothing to add, the same question and answer need no more work.
    let routine = &slots::SLOTS[slot].routine_failure;
    let question: [u64; HEAD] = std::array::from_fn(|at| if places >> at & 1 == 0 { head[at] } else { 0 });
    let this = FxBuildHasher.hash_one((question, result)) as u32;
    if routine.load(Relaxed) != this
        && let Some(explain) = EXPLAIN.get()
        && guarded(|| explain(&Failure { buffer, slot, result, head })) == Some(true)
    {
        routine.store(this, Relaxed);
    }
    buffer.release(buffer.place());
}
