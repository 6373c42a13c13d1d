//! `URSCOPE_SINK=xpti`: the `ur.call` stream, and `ur.adapter.cuda.call`.

use super::{BEGIN, END, Framework, FunctionCall};
use crate::capture::Call;
use crate::config::variable;
use crate::recorder::Recorder;
use crate::runtime::Runtime;
use crate::unnoticed::guarded;
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{ptr::null, sync::OnceLock};

pub struct Stream {
    framework: &'static Framework,
    id: u32,
}

impl Stream {
    fn open(name: &CStr) -> Option<Self> {
        let framework = Framework::get()?;
        let version = Runtime::in_use().schema.enumeration("ur_api_version_t")?.values.last()?.value;
        let (major, minor) = (u64::from(version >> 16), u64::from(version & 0xffff));
        let text = CString::new(format!("{major}.{minor}")).ok()?;
        // SAFETY: these are XPTI's signatures. The second call has the subscribers register.
        unsafe {
            framework.library.call("xptiFrameworkInitialize", &[]).ok()?;
            let id = framework.stream(name)?;
            framework
                .library
                .call("xptiInitialize", &[name.as_ptr() as u64, major, minor, text.as_ptr() as u64])
                .ok()?;
            Some(Self { framework, id })
        }
    }

    #[inline]
    pub fn notify(&self, point: u16, instance: u64, call: &FunctionCall) {
        // SAFETY: XPTI accepts null events.
        unsafe { (self.framework.notify)(self.id, point.into(), null(), null(), instance, call) };
    }
}

/// For CUPTI's callbacks.
pub fn cuda() -> Option<Stream> {
    Stream::open(c"ur.adapter.cuda.call")
}

struct Producer {
    calls: Stream,
    /// By function.
    names: Vec<CString>,
}

static UPSTREAM_IS_ON: AtomicBool = AtomicBool::new(false);

/// To be told of each layer that is enabled. Upstream's emits the same stream, and a call must come only once.
pub fn layer_enabled(name: &[u8]) {
    UPSTREAM_IS_ON.fetch_or(name == b"UR_LAYER_TRACING", Relaxed);
}

fn start(runtime: &Runtime) -> Option<Producer> {
    // SYCL then enables the layer, which we cannot see it do in a built-in loader.
    if runtime.entrance == crate::runtime::Entrance::Adapter && variable("UR_LOG_TRACING").is_some() {
        UPSTREAM_IS_ON.store(true, Relaxed);
    }
    if variable("XPTI_SUBSCRIBERS").is_none() {
        Recorder::tell("the xpti sink has no subscriber: set XPTI_SUBSCRIBERS to one");
    }
    let calls = Stream::open(c"ur.call")?;
    Some(Producer {
        calls,
        names: runtime.release.functions.iter().filter_map(|name| CString::new(*name).ok()).collect(),
    })
}

/// More than any function has.
const MAX_PARAMS: usize = 24;

/// Makes the call between a begin and an end.
#[inline]
pub fn around(call: &mut Call, invoke: impl FnOnce(&mut Call) -> u32) -> u32 {
    static PRODUCER: OnceLock<Option<Producer>> = OnceLock::new();
    if PRODUCER.get().is_none() {
        _ = PRODUCER.set(guarded(|| start(call.runtime)).flatten());
    }
    let Some(Some(Producer { calls, names })) = PRODUCER.get() else { return invoke(call) };
    if UPSTREAM_IS_ON.load(Relaxed) || !calls.framework.has_subscribers(calls.id, 0) {
        return invoke(call);
    }
    // A `ur_*_params_t` is a pointer to each argument, and the head holds them all in their C layout.
    let mut params = [null::<u64>(); MAX_PARAMS];
    let head = call.head.as_mut_ptr();
    params
        .iter_mut()
        .zip(&call.function.params)
        .for_each(|(pointer, param)| *pointer = head.wrapping_add(param.offset));
    let name = names[usize::from(call.origin.function)].as_ptr();
    let payload =
        FunctionCall { id: call.function.id, name, args: params.as_ptr().cast(), result: null(), user_data: null() };
    // SAFETY: a plain call.
    let instance = unsafe { (calls.framework.unique_id)() };
    calls.notify(BEGIN, instance, &payload);
    let result = invoke(call);
    calls.notify(END, instance, &FunctionCall { result: &result, ..payload });
    result
}
