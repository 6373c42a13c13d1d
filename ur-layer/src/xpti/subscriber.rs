//! What XPTI calls in a subscriber. The framework loads us as one when [`environment`](crate::entrance::environment)
//! adds our path to `XPTI_SUBSCRIBERS`.

use super::{BEGIN, Callback, END, Framework, sycl};
use crate::config::Config;
use crate::entrance::{self, Address, module};
use crate::unnoticed::guarded;
use std::ffi::{CStr, c_char};

#[unsafe(no_mangle)]
unsafe extern "C" fn xptiTraceInit(_major: u32, _minor: u32, _version: *const c_char, name: *const c_char) {
    // SAFETY: it is the name of a stream.
    let name = unsafe { CStr::from_ptr(name) };
    guarded(|| {
        let (points, callback): (&[u16], Callback) = match name.to_bytes() {
            b"sycl" | b"sycl.debug" if Config::get()?.sycl => (sycl::POINTS, sycl::callback),
            b"ur.call" | b"ur.call.debug" if entrance::stream::is_wanted() => {
                (&[BEGIN, END], entrance::stream::callback)
            }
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
                Config::get().is_some_and(|config| config.sycl || config.sinks.xpti) || entrance::stream::is_wanted();
            let from_pti = || module::file_at(caller).is_some_and(|path| module::is_named(&path, "libpti"));
            if enabled || !needed || !from_pti() {
                // SAFETY: that is its signature.
                unsafe {
                    entrance::below::invoke(module::shadowed("xptiForceSetTraceEnabled", caller)?, &[enabled.into()])
                };
            }
            Some(())
        });
    }
    std::arch::naked_asm!("mov rsi, [rsp]", "jmp {}", sym from)
}
