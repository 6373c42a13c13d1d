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
use std::sync::atomic::{AtomicPtr, Ordering};

/// Of a function.
pub type Address = *const ();

/// Where each exported symbol jumps, and where it does during a pause: at first to [`symbols::unbound`].
pub static SLOTS: [[AtomicPtr<()>; 2]; SLOT_COUNT] =
    [const { [const { AtomicPtr::new(symbols::unbound as *mut ()) }; 2] }; SLOT_COUNT];

/// What the wrappers call.
static REAL: [AtomicPtr<()>; SLOT_COUNT] = [const { AtomicPtr::new(null_mut()) }; SLOT_COUNT];

pub fn slot(name: &str) -> Option<usize> {
    NAMES.binary_search(&name).ok()
}

#[inline(always)]
pub fn real(slot: usize) -> Address {
    REAL[slot].load(Ordering::Relaxed)
}

/// The first one stays.
pub fn set_real(slot: usize, real: Address) {
    let real = symbols::in_place_of(NAMES[slot], real);
    _ = REAL[slot].compare_exchange(null_mut(), real.cast_mut(), Ordering::Release, Ordering::Relaxed);
}

pub fn lead(slot: usize, targets: [Address; 2]) {
    SLOTS[slot].iter().zip(targets).for_each(|(slot, target)| slot.store(target.cast_mut(), Ordering::Release));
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
