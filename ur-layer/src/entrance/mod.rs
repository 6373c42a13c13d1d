//! How calls reach the layer. The first two ways end at one slot, so a call is recorded once whichever it took.
//!
//! A program that links the shared loader calls our exported [`symbols`]. A loader that is built into `libsycl`
//! exports none, so there the layer is [`posing`] as the only adapter, which it arranges through the [`environment`].
//! That needs a shared loader to forward to. Without one, the layer listens to upstream's [`stream`].

pub mod below;
pub mod environment;
pub mod module;
pub mod posing;
pub mod stream;
mod symbols;

use crate::generated::{NAMES, SLOT_COUNT};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU16, AtomicU32, Ordering};

/// Of a function.
pub type Address = *const ();

/// All that a call needs to know of its function, in one cache line.
#[repr(C, align(32))]
pub struct Slot {
    /// Where the exported symbol jumps, and where it does during a pause: at first to [`symbols::unbound`].
    targets: [AtomicPtr<()>; 2],
    /// What the wrappers call.
    real: AtomicPtr<()>,
    /// In the schema of the release in use.
    position: AtomicU16,
    /// For [`crate::failures`].
    pub routine_failure: AtomicU32,
}

pub static SLOTS: [Slot; SLOT_COUNT] = [const {
    Slot {
        targets: [const { AtomicPtr::new(symbols::unbound as *mut ()) }; 2],
        real: AtomicPtr::new(null_mut()),
        position: AtomicU16::new(0),
        routine_failure: AtomicU32::new(0),
    }
}; SLOT_COUNT];

pub fn slot(name: &str) -> Option<usize> {
    NAMES.binary_search(&name).ok()
}

#[inline(always)]
pub fn real(slot: usize) -> Address {
    SLOTS[slot].real.load(Ordering::Relaxed)
}

#[inline(always)]
pub fn position(slot: usize) -> u16 {
    SLOTS[slot].position.load(Ordering::Relaxed)
}

/// The first `real` stays.
pub fn connect(slot: usize, position: u16, real: Address) {
    SLOTS[slot].position.store(position, Ordering::Relaxed);
    let real = symbols::in_place_of(NAMES[slot], real);
    _ = SLOTS[slot].real.compare_exchange(null_mut(), real.cast_mut(), Ordering::Release, Ordering::Relaxed);
}

pub fn lead(slot: usize, targets: [Address; 2]) {
    SLOTS[slot].targets.iter().zip(targets).for_each(|(slot, target)| slot.store(target.cast_mut(), Ordering::Release));
}

fn unknown_release(path: &std::path::Path) -> String {
    let (first, last) = (&ur_abi::RELEASES[0], &ur_abi::RELEASES[ur_abi::RELEASES.len() - 1]);
    format!(
        "{} is a release of UR that urscope cannot decode (it knows {} to {})",
        path.display(),
        first.name,
        last.name
    )
}
