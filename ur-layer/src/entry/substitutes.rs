//! The two functions of the loader that concern the layer itself.

use crate::config::LAYER;
use crate::session::{lifecycle, start, state::STATE};
use crate::{sys::shield::guarded, ur::ERROR_UNKNOWN};
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use ur_host::foreign::{Address, invoke};

/// Starts tracing the loader that an address is in, when the program has switched the layer on.
pub static SWITCHED_ON: OnceLock<fn(Address)> = OnceLock::new();

/// The loader's own functions behind the two below.
static ENABLE_LAYER: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
static SET_CALLBACK: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// `real`, unless the layer must see the calls to this function even while it is off. Both pass on every register
/// that a later signature could use.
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
unsafe extern "C" fn enable_layer(config: u64, name: *const c_char, c: u64, d: u64, e: u64, f: u64) -> u32 {
    let real: Address = ENABLE_LAYER.load(Ordering::Acquire);
    // SAFETY: the program passes a C string or null.
    let text = if config == 0 || name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    if text == LAYER.as_bytes() {
        guarded(|| (lifecycle::switch_on(), SWITCHED_ON.get().map(|consider| consider(real))));
        return 0;
    }
    STATE.producer.layer_enabled(text);
    // SAFETY: they are the program's own arguments.
    unsafe { invoke(real, &[config, name as u64, c, d, e, f]) }.unwrap_or(ERROR_UNKNOWN)
}

unsafe extern "C" fn set_callback(config: u64, callback: Address, user_data: u64, d: u64, e: u64, f: u64) -> u32 {
    // SAFETY: they are the program's own arguments.
    let result =
        unsafe { invoke(SET_CALLBACK.load(Ordering::Acquire), &[config, callback as u64, user_data, d, e, f]) };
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
