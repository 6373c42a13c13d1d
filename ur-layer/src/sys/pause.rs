//! Whether recording is paused. Every exported symbol tests one byte, which is in the process's mapped status file once
//! there is one. So another process can pause this one with no thread or signal of ours.

use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

/// The byte while there is no status file.
static OWN: AtomicU8 = AtomicU8::new(0);
pub static GATE: AtomicPtr<u8> = AtomicPtr::new(OWN.as_ptr());

fn byte() -> &'static AtomicU8 {
    // SAFETY: it is `OWN`, or in a mapping that is never removed.
    unsafe { AtomicU8::from_ptr(GATE.load(Relaxed)) }
}

#[inline]
pub fn is_on() -> bool {
    byte().load(Relaxed) != 0
}

pub fn set(paused: bool) {
    byte().store(paused.into(), Relaxed);
}

/// # Safety
/// The byte stays mapped for the life of the process, and in its children.
pub unsafe fn move_to(place: *mut u8, paused: bool) {
    // SAFETY: as for the caller.
    unsafe { place.write_volatile(paused.into()) };
    GATE.store(place, Relaxed);
}

/// The child of a fork has no status file, and starts as its parent was.
pub fn before_fork() {
    OWN.store(byte().load(Relaxed), Relaxed);
}

pub fn after_fork() {
    GATE.store(OWN.as_ptr(), Relaxed);
}
