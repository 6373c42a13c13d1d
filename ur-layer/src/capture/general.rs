//! The path of calls that need more than recording. It is one function for all signatures.

use super::{Unwinding, Wrapper, stream::Stream};
use crate::adapters::{self, Hook};
use crate::recorder::{clock, objects};
use crate::runtime::Runtime;
use crate::{entrance, pause, sources, stacks, unnoticed::guarded, xpti};
use ur_abi::Function;
use ur_trace::format::{ops::blob, spans::Origin};

/// What is done for the calls to one function.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Plan {
    pub record: bool,
    /// It tells of long-lived objects.
    pub objects: bool,
    pub stack: bool,
    pub xpti: bool,
    pub device: Option<Hook>,
}

impl Plan {
    /// Objects keep their names through a pause, and the sources keep track of queues and graphs.
    pub fn while_paused(self) -> Self {
        let device = self.device.filter(|hook| hook.is_kept_in_pause());
        Self { objects: self.objects, device, ..Self::default() }
    }
}

/// A call in progress.
pub struct Call<'a> {
    pub runtime: &'static Runtime,
    pub function: &'static Function,
    pub head: &'a mut [u64],
    pub origin: Origin,
    plan: Plan,
    wrapper: &'a Wrapper,
    stream: &'static Stream,
    /// When the real function returned, so that our own work after it is not counted as the call's.
    end: u64,
}

impl<'a> Call<'a> {
    #[inline(always)]
    fn new(wrapper: &'a Wrapper, head: &'a mut [u64]) -> Self {
        let (runtime, position) = (Runtime::in_use(), entrance::position(wrapper.slot));
        let (plan, function) = (runtime.plans[usize::from(position)], &runtime.schema.functions[usize::from(position)]);
        let plan = if pause::is_on() { plan.while_paused() } else { plan };
        let origin = Origin { function: position, ..Origin::default() };
        Self { runtime, function, head, origin, plan, wrapper, stream: Stream::current(), end: 0 }
    }

    /// Records the entry.
    ///
    /// # Safety
    /// `head` holds the arguments of a call with the wrapper's signature.
    #[inline(always)]
    pub unsafe fn begin(wrapper: &'a Wrapper, head: &'a mut [u64]) -> Self {
        let mut call = Self::new(wrapper, head);
        if sources::are_wanted() && (call.plan.record || call.plan.device.is_some()) {
            call.origin.source = guarded(|| sources::of_call(call.function)).unwrap_or(0);
        }
        if call.plan.stack {
            call.origin.source = guarded(|| stacks::take(call.origin.source)).unwrap_or(0);
        }
        if call.plan.record {
            // SAFETY: as for the caller.
            call.origin.ticks = unsafe { (wrapper.enter)(call.stream, call.head) };
            (call.origin.thread, call.origin.call) = call.stream.last_call().unwrap_or_default();
            if call.origin.source != 0 {
                call.stream.blob(blob::SOURCE, &[&call.origin.source.to_le_bytes()]);
            }
        } else if call.plan.device.is_some() {
            call.origin.ticks = clock::now();
        }
        call
    }

    /// A call that began earlier, and has just returned.
    ///
    /// # Safety
    /// As for [`Self::begin`].
    pub unsafe fn resume(wrapper: &'a Wrapper, head: &'a mut [u64]) -> Self {
        Self { end: clock::now(), ..Self::new(wrapper, head) }
    }

    /// Records the exit.
    #[inline(always)]
    pub fn finish(self, result: u32) {
        // SAFETY: a `Call` is made only from a head with the wrapper's signature, and the call has returned.
        unsafe {
            if self.plan.record {
                (self.wrapper.exit)(self.stream, self.end, result, self.head);
            }
            if self.plan.objects && result == 0 {
                guarded(|| objects::note(&self, self.end));
            }
        }
    }

    /// The value of a scalar parameter, or the address in a pointer.
    pub fn get(&self, name: &str) -> Option<u64> {
        Some(self.head[self.function.param(name)?.offset])
    }

    /// Calls the real function.
    #[inline]
    pub fn invoke(&mut self) -> u32 {
        // SAFETY: a `Call` is made only from a head with the wrapper's signature.
        let result = unsafe { (self.wrapper.invoke)(entrance::real(self.wrapper.slot), self.head) };
        if self.plan.record || self.plan.objects {
            self.end = clock::now();
        }
        result
    }

    /// Runs `then` with one argument changed. The recording keeps what the program passed.
    pub fn with(&mut self, name: &str, value: u64, then: &mut dyn FnMut(&mut Call) -> u32) -> u32 {
        let Some(offset) = self.function.param(name).map(|param| param.offset) else { return then(self) };
        let original = std::mem::replace(&mut self.head[offset], value);
        let result = then(self);
        self.head[offset] = original;
        result
    }
}

/// # Safety
/// `head` holds the arguments of a call with the wrapper's signature.
#[inline(never)]
pub unsafe fn general(wrapper: &Wrapper, head: &mut [u64]) -> u32 {
    // SAFETY: as for the caller.
    let mut call = unsafe { Call::begin(wrapper, head) };
    let unwinding = call.plan.record.then(|| Unwinding(wrapper.slot));
    let with_devices = |call: &mut Call| match call.plan.device {
        Some(hook) => adapters::around(hook, call),
        None => call.invoke(),
    };
    let result = if call.plan.xpti { xpti::producer::around(&mut call, with_devices) } else { with_devices(&mut call) };
    std::mem::forget(unwinding);
    call.finish(result);
    result
}
