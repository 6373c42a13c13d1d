//! Binds the exported symbols, each at its first call, to the loader that they shadow.

use super::module::{self, Module};
use super::{Address, SLOTS, below};
use crate::capture::ERROR_UNKNOWN;
use crate::config::{Config, LAYER};
use crate::generated::{Generated, NAMES};
use crate::runtime::{Entrance, Runtime};
use crate::{sources, unnoticed::guarded, xpti};
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicPtr, Ordering};

/// Calls [`bind`] with the slot in `r11`, then goes on to its answer with every argument in place.
#[unsafe(naked)]
pub unsafe extern "C" fn unbound() {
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
    let Some(real) = guarded(|| module::shadowed(NAMES[slot], caller)).flatten() else { return missing as Address };
    guarded(|| consider(real));
    // Unless tracing has just begun, or has by now, the slot leads straight to the real function.
    let real = in_place_of(NAMES[slot], real).cast_mut();
    let lead = |target: &AtomicPtr<()>| {
        let before = target.compare_exchange(unbound as *mut (), real, Ordering::AcqRel, Ordering::Acquire);
        before.map_or_else(|now| now, |_| real)
    };
    SLOTS[slot].targets.each_ref().map(lead)[usize::from(crate::pause::is_on())]
}

/// Starts tracing if the layer is on, and `real` is in a loader that it knows.
fn consider(real: Address) -> Option<()> {
    if let Some(runtime) = Runtime::get() {
        // Another thread may still be filling the slots.
        runtime.install();
    }
    Config::get().filter(|_| Runtime::is_unseen())?;
    let (loader, path) = module::loader_at(real).filter(|(loader, _)| !loader.built_in)?;
    let Some(release) = loader.release else {
        Runtime::refuse(&super::unknown_release(&path));
        return None;
    };
    let shared = Module::at(real)?;
    let find = |name: &str| module::shadowed(name, real).unwrap_or_default();
    Runtime::adopt(release, Generated::of(release).schema(), Some(shared), Entrance::Symbols, find);
    Some(())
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
        guarded(|| (Config::switch_on(), consider(real)));
        return 0;
    }
    xpti::producer::layer_enabled(text);
    // SAFETY: they are the program's own arguments.
    unsafe { below::invoke(real, &[config, name as u64]) }.unwrap_or(ERROR_UNKNOWN)
}

unsafe extern "C" fn set_callback(config: u64, callback: Address, user_data: u64) -> u32 {
    // SAFETY: they are the program's own arguments.
    let result = unsafe { below::invoke(SET_CALLBACK.load(Ordering::Acquire), &[config, callback as u64, user_data]) };
    if result == Some(0) {
        guarded(|| sources::set_callback(callback, user_data as usize));
    }
    result.unwrap_or(ERROR_UNKNOWN)
}
