//! The exported `urXxx` functions, which `build/` lists.
#![allow(non_snake_case)]

use crate::ur::slots::{self, SLOT_COUNT};
use std::arch::naked_asm;

/// A function's signature differs between releases, so its symbol is a jump that leaves every argument in place.
macro_rules! export {
    ($(#[$exported:meta])? $name:ident, $slot:literal) => {
        #[unsafe(naked)]
        $(#[$exported])?
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "mov r11, [rip + {gate}]",
                "cmp byte ptr [r11], 0",
                "mov r11d, {slot}",
                "jne 2f",
                "jmp qword ptr [rip + {slots} + {offset}]",
                "2: jmp qword ptr [rip + {slots} + {offset} + 8]",
                ".cfi_endproc",
                slot = const $slot,
                offset = const $slot * size_of::<slots::Slot>(),
                slots = sym slots::SLOTS,
                gate = sym crate::sys::pause::GATE,
            )
        }
    };
}

// An `export!` for each slot, and `EXPORTS`, which has them by slot.
include!(concat!(env!("OUT_DIR"), "/exports.rs"));
