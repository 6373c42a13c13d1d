//! The entrance for a built-in loader that can be reached in no other way, or runs a sanitizer: the layer subscribes to
//! the `ur.call` stream of upstream's tracing layer. It is slower, and cannot make calls of its own, so it gives no
//! device activity.

use crate::capture::{fast::Steps, interpreted::Interpreted};
use crate::observe::xpti::framework::{BEGIN, FunctionCall};
use crate::session::{general, interpreter, start, tracing::Tracing, wrappers::Generated};
use crate::store::Recorder;
use crate::ur::description::Description;
use crate::ur::release::{Entrance, ReleaseInUse};
use std::{ffi::CStr, path::PathBuf, ptr::null_mut};
use ur_abi::MAX_HEAD;
use ur_host::foreign::{guarded, load};

pub fn is_wanted() -> bool {
    ReleaseInUse::get().is_some_and(|in_use| in_use.entrance == Entrance::Stream)
}

pub fn adopt(description: Description, reason: &str) {
    let in_use = ReleaseInUse::new(description, Entrance::Stream, PathBuf::new(), Box::new(|_| None));
    if start::adopt(in_use, |_| std::ptr::null()) {
        Recorder::tell(&format!(
            "{reason}, so calls are recorded through XPTI. That is slower, and gives no device times"
        ));
    }
}

unsafe fn handle(point: u16, call: &FunctionCall) -> Option<()> {
    let (in_use, tracing, mut head) = (ReleaseInUse::get()?, Tracing::get()?, [0; MAX_HEAD]);
    // SAFETY: the name is a C string, and `args` is a `ur_*_params_t`: a pointer to each argument.
    unsafe {
        let (slot, position) = in_use.locate(CStr::from_ptr(call.name).to_str().ok()?)?;
        let (schema, function) = (&in_use.schema, &in_use.schema.functions[position]);
        for (param, index) in function.params.iter().zip(0..) {
            let argument = load::<u64>(call.args as u64 + 8 * index) as *const u8;
            argument.copy_to_nonoverlapping(head[param.offset..].as_mut_ptr().cast(), schema.size_of(&param.ty));
        }
        let steps: &dyn Steps = match in_use.release {
            Some(release) => Generated::of(release).wrappers[position].steps,
            None => &Interpreted { recipe: interpreter::recipe(position), frame: null_mut(), is_observed: false },
        };
        let result = if point == BEGIN { None } else { Some(*call.result) };
        general::overhear(tracing, slot, steps, &mut head, result);
    }
    Some(())
}

pub unsafe extern "C" fn callback(point: u16, _parent: *const u8, _event: *const u8, _instance: u64, call: *const u8) {
    // This is not marked as our own work, since it is a call on its way to being recorded.
    // SAFETY: that is this stream's payload.
    guarded(|| unsafe { handle(point, call.cast::<FunctionCall>().as_ref()?) });
}
