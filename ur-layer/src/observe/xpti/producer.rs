//! `URSCOPE_SINK=xpti`: the `ur.call` stream, and `ur.adapter.cuda.call`.

use super::framework::{BEGIN, END, Framework, FunctionCall};
use crate::capture::call::Observer;
use crate::store::Recorder;
use crate::sys::shield::guarded;
use crate::ur::release::{Entrance, ReleaseInUse, api_version};
use once_cell::race::OnceBox;
use std::ffi::{CStr, CString};
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_abi::{Function, MAX_HEAD};
use ur_adapters::{DriverCall, DriverStream};
use ur_host::variable;
use ur_trace::format::spans::Origin;

struct XptiStream {
    framework: &'static Framework,
    id: u32,
}

impl XptiStream {
    fn open(name: &CStr) -> Option<Self> {
        let framework = Framework::get()?;
        let version = api_version(&ReleaseInUse::get()?.schema)?;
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
    fn notify(&self, point: u16, instance: u64, call: &FunctionCall) {
        // SAFETY: XPTI accepts null events.
        unsafe { (self.framework.notify)(self.id, point.into(), null(), null(), instance, call) };
    }
}

/// For CUPTI's callbacks.
pub fn cuda() -> Option<DriverStream> {
    let stream = XptiStream::open(c"ur.adapter.cuda.call")?;
    Some(Box::new(move |&DriverCall { id, name, args, result, context, instance }| {
        let call = FunctionCall { id, name, args, result: result.unwrap_or(null()), user_data: context };
        stream.notify(if result.is_none() { BEGIN } else { END }, instance, &call);
    }))
}

pub struct Producer {
    /// It is opened at the first call.
    calls: OnceBox<Option<XptiStream>>,
    upstream_is_on: AtomicBool,
}

impl Producer {
    pub const fn new() -> Self {
        Self { calls: OnceBox::new(), upstream_is_on: AtomicBool::new(false) }
    }

    /// To be told of each layer that is enabled. Upstream's emits the same stream, and a call must come only once.
    pub fn layer_enabled(&self, name: &[u8]) {
        self.upstream_is_on.fetch_or(name == b"UR_LAYER_TRACING", Relaxed);
    }

    fn open(&self) -> Option<XptiStream> {
        // SYCL then enables the layer, which we cannot see it do in a built-in loader.
        if matches!(ReleaseInUse::get()?.entrance, Entrance::Adapter | Entrance::Detour)
            && variable("UR_LOG_TRACING").is_some()
        {
            self.upstream_is_on.store(true, Relaxed);
        }
        if variable("XPTI_SUBSCRIBERS").is_none() {
            Recorder::tell("the xpti sink has no subscriber: set XPTI_SUBSCRIBERS to one");
        }
        XptiStream::open(c"ur.call")
    }

    /// `None` while calls are not to be sent.
    fn stream(&self) -> Option<&XptiStream> {
        let calls = self.calls.get_or_init(|| Box::new(guarded(|| self.open()).flatten())).as_ref()?;
        (!self.upstream_is_on.load(Relaxed) && calls.framework.has_subscribers(calls.id, 0)).then_some(calls)
    }
}

/// Makes each call between a begin and an end.
pub struct XptiObserver {
    producer: &'static Producer,
    function: &'static Function,
    name: CString,
}

impl XptiObserver {
    /// Upstream's stream has none of the loader's own functions. A subscriber would read the arguments of an opaque one.
    pub fn of(function: &'static Function, producer: &'static Producer) -> Option<Self> {
        let name = CString::new(function.name.as_str()).ok()?;
        (ur_abi::is_adapter_function(&function.name) && !function.opaque).then_some(Self { producer, function, name })
    }
}

impl Observer for XptiObserver {
    /// Subscribers may call UR.
    const LOCKS_AROUND: bool = false;

    #[inline]
    fn around(&self, _: &Origin, head: &mut [u64], mut next: impl FnMut(&mut [u64]) -> u32) -> u32 {
        let Some(calls) = self.producer.stream() else { return next(head) };
        // A `ur_*_params_t` is a pointer to each argument, and the head holds them all in their C layout.
        let (mut params, first) = ([null::<u64>(); MAX_HEAD], head.as_mut_ptr());
        for (pointer, param) in params.iter_mut().zip(&self.function.params) {
            *pointer = first.wrapping_add(param.offset);
        }
        let (id, name, args) = (self.function.id, self.name.as_ptr(), params.as_ptr().cast());
        let payload = FunctionCall { id, name, args, result: null(), user_data: null() };
        // SAFETY: a plain call.
        let instance = unsafe { (calls.framework.unique_id)() };
        calls.notify(BEGIN, instance, &payload);
        let result = next(head);
        calls.notify(END, instance, &FunctionCall { result: &result, ..payload });
        result
    }
}
