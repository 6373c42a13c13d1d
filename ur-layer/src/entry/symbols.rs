//! Binds the exported symbols, each at its first call, to the loader that they shadow.

use crate::config::LAYER;
use crate::session::{lifecycle, start, state::STATE};
use crate::sys::{modules, pause, shield::guarded};
use crate::ur::ERROR_UNKNOWN;
use crate::ur::release::{self, Entrance, ReleaseInUse};
use crate::ur::slots::{self, NAMES};
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicPtr, Ordering};
use ur_host::foreign::{Address, invoke};

// Where each slot leads at first.
std::arch::global_asm!(".globl urscope_unbound", ".hidden urscope_unbound", "urscope_unbound: jmp {}", sym unbound);

/// Calls [`bind`] with the slot in `r11`, then goes on to its answer with every argument in place.
#[unsafe(naked)]
unsafe extern "C" fn unbound() {
    std::arch::naked_asm!(
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "push \\register",
        ".endr",
        // No known function takes a float, but one of an unknown release may.
        "sub rsp, 128",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups [rsp + 16 * \\n], xmm\\n",
        ".endr",
        "mov edi, r11d",
        "mov rsi, [rsp + 184]",
        "call {bind}",
        "mov r11, rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups xmm\\n, [rsp + 16 * \\n]",
        ".endr",
        "add rsp, 128",
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".endr",
        "jmp r11",
        bind = sym bind,
    )
}

/// For a program that found our symbol by name, and has no loader.
extern "C" fn missing() -> u32 {
    ERROR_UNKNOWN
}

extern "C" fn bind(slot: usize, caller: Address) -> Address {
    let Some(real) = guarded(|| modules::shadowed(NAMES[slot], caller)).flatten() else { return missing as Address };
    guarded(|| consider(real));
    // Unless tracing has just begun, or has by now, the slot leads straight to the real function.
    slots::lead_if_unbound(slot, in_place_of(NAMES[slot], real))[usize::from(pause::is_on())]
}

/// Starts tracing if the layer is on, and `real` is in a loader that it knows.
fn consider(real: Address) {
    if lifecycle::config().is_none() {
        return;
    }
    if !STATE.is_ur_unseen() {
        // Another thread may still be filling the slots.
        return start::install();
    }
    let Some((loader, path)) = modules::loader_at(real).filter(|(loader, _)| !loader.built_in) else { return };
    let Some(release) = loader.release else { return start::refuse(&release::unknown(&path)) };
    let Some(shared) = modules::module_at(real) else { return };
    let (schema, loader) = (release::schema_of(release), Some(shared));
    let find = |name: &str| in_place_of(name, modules::shadowed(name, real).unwrap_or_default());
    start::adopt(ReleaseInUse { release, schema, loader, entrance: Entrance::Symbols }, find);
}

/// The loader's own functions behind the two below.
static ENABLE_LAYER: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
static SET_CALLBACK: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// `real`, unless the layer must see the calls to this function even while it is off. Both have had one signature in
/// every release.
pub fn in_place_of(name: &str, real: Address) -> Address {
    let (kept, ours) = match name {
        _ if real.is_null() => return real,
        "urLoaderConfigEnableLayer" => (&ENABLE_LAYER, enable_layer as Address),
        "urLoaderConfigSetCodeLocationCallback" => (&SET_CALLBACK, set_callback as Address),
        _ => return real,
    };
    kept.store(real.cast_mut(), Ordering::Release);
    ours
}

/// The loader does not know our name, and would refuse it.
unsafe extern "C" fn enable_layer(config: u64, name: *const c_char) -> u32 {
    let real: Address = ENABLE_LAYER.load(Ordering::Acquire);
    // SAFETY: the program passes a C string or null.
    let text = if config == 0 || name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    if text == LAYER.as_bytes() {
        guarded(|| (lifecycle::switch_on(), consider(real)));
        return 0;
    }
    STATE.producer.layer_enabled(text);
    // SAFETY: they are the program's own arguments.
    unsafe { invoke(real, &[config, name as u64]) }.unwrap_or(ERROR_UNKNOWN)
}

unsafe extern "C" fn set_callback(config: u64, callback: Address, user_data: u64) -> u32 {
    // SAFETY: they are the program's own arguments.
    let result = unsafe { invoke(SET_CALLBACK.load(Ordering::Acquire), &[config, callback as u64, user_data]) };
    if result == Some(0) {
        guarded(|| {
            let with_sycl = lifecycle::config().is_some_and(|config| config.sycl);
            // SAFETY: the loader has taken it for a callback.
            if unsafe { STATE.locations.set_callback(callback, user_data as usize, with_sycl) } {
                start::install();
            }
        });
    }
    result.unwrap_or(ERROR_UNKNOWN)
}
