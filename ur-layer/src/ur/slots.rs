//! One slot for each name that any release has, and spare ones for those of other builds. A call passes through it
//! once, whichever entrance it took.

use once_cell::race::OnceBox;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU16, AtomicU32, Ordering};
use ur_abi::Schema;
use ur_host::foreign::Address;

// `NAMES` in sorted order, and the counts `EXPORTED` and `SPARE`.
include!(concat!(env!("OUT_DIR"), "/slots.rs"));

pub const SLOT_COUNT: usize = EXPORTED + SPARE;

static SPARE_NAMES: OnceBox<Vec<String>> = OnceBox::new();

unsafe extern "C" {
    /// Where a slot leads until its first call. The entrances define it, and the linker fills it in, because another
    /// library's constructor may call UR before ours has run.
    #[link_name = "urscope_unbound"]
    fn unbound();
}

/// All that a call needs to know of its function, in one cache line.
#[repr(C, align(32))]
pub struct Slot {
    /// Where the exported symbol jumps, and where it does during a pause.
    targets: [AtomicPtr<()>; 2],
    /// What the wrappers call.
    real: AtomicPtr<()>,
    /// In the schema of the release in use.
    position: AtomicU16,
    /// The hash of the last failure that needed no explaining.
    pub routine_failure: AtomicU32,
}

pub static SLOTS: [Slot; SLOT_COUNT] = [const {
    Slot {
        targets: [const { AtomicPtr::new(unbound as *mut ()) }; 2],
        real: AtomicPtr::new(null_mut()),
        position: AtomicU16::new(0),
        routine_failure: AtomicU32::new(0),
    }
}; SLOT_COUNT];

/// The slot of a function that the layer has a symbol for.
pub fn exported(name: &str) -> Option<usize> {
    NAMES.binary_search(&name).ok()
}

pub fn slot(name: &str) -> Option<usize> {
    exported(name).or_else(|| Some(EXPORTED + SPARE_NAMES.get()?.iter().position(|spare| spare == name)?))
}

/// Gives the spare slots to the functions that have none. The first schema keeps them.
pub fn name_spares(schema: &Schema) {
    let new = schema
        .functions
        .iter()
        .filter(|function| exported(&function.name).is_none())
        .map(|function| function.name.clone());
    SPARE_NAMES.get_or_init(|| Box::new(new.take(SPARE).collect()));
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
    _ = SLOTS[slot].real.compare_exchange(null_mut(), real.cast_mut(), Ordering::Release, Ordering::Relaxed);
}

/// Sets where the exported symbol jumps, and where it does during a pause.
pub fn lead(slot: usize, targets: [Address; 2]) {
    SLOTS[slot].targets.iter().zip(targets).for_each(|(slot, target)| slot.store(target.cast_mut(), Ordering::Release));
}

/// Leads the slot to `real`, unless it leads somewhere by now. Returns its targets.
pub fn lead_if_unbound(slot: usize, real: Address) -> [Address; 2] {
    SLOTS[slot].targets.each_ref().map(|target| {
        match target.compare_exchange(unbound as *mut (), real.cast_mut(), Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => real,
            Err(now) => now.cast_const(),
        }
    })
}
