//! The entrance for a built-in loader that has no shared one beside it, or runs a sanitizer: the layer subscribes to
//! the `ur.call` stream of upstream's tracing layer. It is slower, and cannot make calls of its own, so it gives no
//! device activity.

use crate::observe::xpti::framework::{BEGIN, FunctionCall};
use crate::session::{general, start, tracing::Tracing, wrappers::Generated};
use crate::store::Recorder;
use crate::ur::release::{self, Entrance, ReleaseInUse};
use std::sync::OnceLock;
use ur_abi::Release;
use ur_host::foreign::{guarded, load};

/// Each function's position in the schema, by its `ur_function_t`.
static POSITIONS: OnceLock<Vec<Option<usize>>> = OnceLock::new();

pub fn is_wanted() -> bool {
    POSITIONS.get().is_some()
}

pub fn adopt(release: &'static Release, reason: &str) {
    let (schema, mut positions) = (release::schema_of(release), Vec::new());
    for (position, function) in schema.functions.iter().enumerate() {
        positions.resize(positions.len().max(function.id as usize + 1), None);
        positions[function.id as usize] = Some(position);
    }
    if ReleaseInUse::get().is_none() && POSITIONS.set(positions).is_ok() {
        start::adopt(ReleaseInUse { release, schema, loader: None, entrance: Entrance::Stream }, |_| std::ptr::null());
        Recorder::tell(&format!(
            "{reason}, so calls are recorded through XPTI. That is slower, and gives no device times"
        ));
    }
}

unsafe fn handle(point: u16, call: &FunctionCall) -> Option<()> {
    let (in_use, position) = (ReleaseInUse::get()?, (*POSITIONS.get()?.get(call.id as usize)?)?);
    let (schema, mut head) = (&in_use.schema, [0; 32]);
    // SAFETY: `args` is a `ur_*_params_t`: a pointer to each argument.
    unsafe {
        for (param, index) in schema.functions[position].params.iter().zip(0..) {
            let argument = load::<u64>(call.args as u64 + 8 * index) as *const u8;
            argument.copy_to_nonoverlapping(head[param.offset..].as_mut_ptr().cast(), schema.size_of(&param.ty));
        }
        let wrapper = Generated::of(in_use.release).wrappers[position];
        let result = if point == BEGIN { None } else { Some(*call.result) };
        general::overhear(Tracing::get()?, wrapper, &mut head, result);
    }
    Some(())
}

pub unsafe extern "C" fn callback(point: u16, _parent: *const u8, _event: *const u8, _instance: u64, call: *const u8) {
    // This is not marked as our own work, since it is a call on its way to being recorded.
    // SAFETY: that is this stream's payload.
    guarded(|| unsafe { handle(point, call.cast::<FunctionCall>().as_ref()?) });
}
