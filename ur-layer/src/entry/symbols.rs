//! Binds the exported symbols, each at its first call, to the loader that they shadow.

use super::{any_build, substitutes::SWITCHED_ON, substitutes::in_place_of};
use crate::session::{lifecycle, start, state::STATE};
use crate::sys::{modules, pause, shield::guarded};
use crate::ur::release::{Entrance, ReleaseInUse};
use crate::ur::slots::{self, NAMES};
use crate::ur::{ERROR_UNKNOWN, description::Description};
use ur_host::foreign::Address;

// Where each slot leads at first.
std::arch::global_asm!(".globl urscope_unbound", ".hidden urscope_unbound", "urscope_unbound: jmp {}", sym unbound);

/// Calls [`bind`] with the slot in `r11`, then goes on to its answer with the slot and every argument in place.
#[unsafe(naked)]
unsafe extern "C" fn unbound() {
    std::arch::naked_asm!(
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r11",
        "push \\register",
        ".endr",
        // No known function takes a float, but one of an unknown release may.
        "sub rsp, 136",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups [rsp + 16 * \\n], xmm\\n",
        ".endr",
        "mov edi, r11d",
        "mov rsi, [rsp + 200]",
        "call {bind}",
        "mov r10, rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups xmm\\n, [rsp + 16 * \\n]",
        ".endr",
        "add rsp, 136",
        ".irp register, r11, rax, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".endr",
        "jmp r10",
        bind = sym bind,
    )
}

/// For a program that found our symbol by name, and has no loader.
extern "C" fn missing() -> u32 {
    ERROR_UNKNOWN
}

extern "C" fn bind(slot: usize, caller: Address) -> Address {
    let Some(real) = guarded(|| modules::shadowed(NAMES[slot], caller)).flatten() else { return missing as Address };
    _ = SWITCHED_ON.set(consider);
    guarded(|| consider(real));
    // Unless tracing has just begun, or has by now, the slot leads straight to the real function.
    slots::lead_if_unbound(slot, in_place_of(NAMES[slot], real))[usize::from(pause::is_on())]
}

/// Starts tracing if the layer is on, and `real` is in a loader.
fn consider(real: Address) {
    if lifecycle::config().is_none() {
        return;
    }
    if !STATE.is_ur_unseen() {
        // Another thread may still be filling the slots.
        return start::install();
    }
    let Some((loader, path)) = modules::loader_at(real).filter(|(loader, _)| !loader.built_in) else { return };
    let (false, Some(release)) = (any_build::meet(real, loader, &path, true), loader.release) else { return };
    let Some(shared) = modules::module_at(real) else { return };
    let find = Box::new(move |name: &str| shared.symbol(name));
    let in_use = ReleaseInUse::new(Description::of_release(release), Entrance::Symbols, path, find);
    start::adopt(in_use, |name| in_place_of(name, modules::shadowed(name, real).unwrap_or_default()));
}
