//! The entrance for a built-in loader that has no shared one beside it: the layer subscribes to the `ur.call` stream
//! of upstream's tracing layer. It is slower, and cannot make calls of its own, so it gives no device activity.

use crate::capture::{self, words::load};
use crate::generated::Generated;
use crate::recorder::Recorder;
use crate::runtime::{Entrance, Runtime};
use crate::unnoticed::guarded;
use crate::xpti::{BEGIN, FunctionCall};
use std::{path::Path, sync::OnceLock};
use ur_abi::Release;

/// Each function's position in the schema, by its `ur_function_t`.
static POSITIONS: OnceLock<Vec<Option<usize>>> = OnceLock::new();

pub fn is_wanted() -> bool {
    POSITIONS.get().is_some()
}

pub fn adopt(release: &'static Release, outer: &Path) {
    let (schema, mut positions) = (Generated::of(release).schema(), Vec::new());
    for (position, function) in schema.functions.iter().enumerate() {
        positions.resize(positions.len().max(function.id as usize + 1), None);
        positions[function.id as usize] = Some(position);
    }
    if Runtime::get().is_none() && POSITIONS.set(positions).is_ok() {
        Runtime::adopt(release, schema, None, Entrance::Stream, |_| std::ptr::null());
        let (outer, loader) = (outer.display(), ur_abi::SHARED_LOADER);
        Recorder::tell(&format!(
            "{outer} has no {loader} of its release beside it, so calls are recorded through XPTI. That is slower, and gives no device times"
        ));
    }
}

unsafe fn handle(point: u16, call: &FunctionCall) -> Option<()> {
    let (runtime, position) = (Runtime::get()?, (*POSITIONS.get()?.get(call.id as usize)?)?);
    let (schema, mut head) = (&runtime.schema, [0; 32]);
    // SAFETY: `args` is a `ur_*_params_t`: a pointer to each argument.
    unsafe {
        for (param, index) in schema.functions[position].params.iter().zip(0..) {
            let argument = load::<u64>(call.args as u64 + 8 * index) as *const u8;
            argument.copy_to_nonoverlapping(head[param.offset..].as_mut_ptr().cast(), schema.size_of(&param.ty));
        }
        let wrapper = runtime.generated.wrappers[position];
        match point {
            BEGIN => _ = capture::Call::begin(wrapper, &mut head),
            _ => capture::Call::resume(wrapper, &mut head).finish(*call.result),
        }
    }
    Some(())
}

pub unsafe extern "C" fn callback(point: u16, _parent: *const u8, _event: *const u8, _instance: u64, call: *const u8) {
    // SAFETY: that is this stream's payload.
    guarded(|| unsafe { handle(point, call.cast::<FunctionCall>().as_ref()?) });
}
