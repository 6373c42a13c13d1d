//! What XPTI calls in a subscriber. The framework loads us as one when [`environment`](super::environment)
//! adds our path to `XPTI_SUBSCRIBERS`.

use super::stream;
use crate::observe::xpti::framework::{BEGIN, Callback, END, Framework};
use crate::observe::{stacks, xpti::sycl};
use crate::session::{lifecycle, state::STATE};
use crate::store::Recorder;
use crate::sys::{modules, own_work, shield::guarded};
use std::ffi::{CStr, c_char};
use ur_host::foreign::{Address, Record, invoke};

unsafe extern "C" fn on_sycl(point: u16, _parent: *const u8, event: *const u8, _instance: u64, user_data: *const u8) {
    if own_work::is_on() {
        return Recorder::count_lost_span();
    }
    let stack = || match STATE.config.get() {
        Some(config) if config.stacks => stacks::take(STATE.stacks.get(), None, 0),
        _ => 0,
    };
    // SAFETY: they are as XPTI passed them.
    guarded(|| unsafe {
        sycl::handle(STATE.sycl.get(), &STATE.locations, point, Record::new(event), user_data, stack)
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn xptiTraceInit(_major: u32, _minor: u32, _version: *const c_char, name: *const c_char) {
    // SAFETY: it is the name of a stream.
    let name = unsafe { CStr::from_ptr(name) };
    guarded(|| {
        let (points, callback): (&[u16], Callback) = match name.to_bytes() {
            b"sycl" | b"sycl.debug" if lifecycle::config()?.sycl => (sycl::POINTS, on_sycl),
            b"ur.call" | b"ur.call.debug" if stream::is_wanted() => (&[BEGIN, END], stream::callback),
            _ => return None,
        };
        let framework = Framework::get()?;
        let stream = framework.stream(name)?;
        // A debug stream replaces the plain one once it has a subscriber, so we join it only if another has.
        if name.to_bytes().ends_with(b".debug") && !framework.has_subscribers(stream, 0) {
            return None;
        }
        // SAFETY: that is its signature.
        let register = |&point: &u16| unsafe {
            framework.library.call("xptiRegisterCallback", &[stream.into(), point.into(), callback as usize as u64])
        };
        points.iter().try_for_each(|point| register(point).map(drop)).ok()
    });
}

#[unsafe(no_mangle)]
extern "C" fn xptiTraceFinish(_name: *const c_char) {}

/// A PTI that is subscribed but not collecting switches XPTI off for everyone.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn xptiForceSetTraceEnabled(enabled: bool) {
    extern "C" fn from(enabled: bool, caller: Address) {
        guarded(|| {
            let needed =
                lifecycle::config().is_some_and(|config| config.sycl || config.sinks.xpti) || stream::is_wanted();
            if enabled || !needed || !modules::is_in(caller, "libpti") {
                // SAFETY: that is its signature.
                unsafe { invoke(modules::shadowed("xptiForceSetTraceEnabled", caller)?, &[enabled.into()]) };
            }
            Some(())
        });
    }
    std::arch::naked_asm!("mov rsi, [rsp]", "jmp {}", sym from)
}
