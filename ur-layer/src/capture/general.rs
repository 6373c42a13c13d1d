//! The path of calls that need more than recording. It is one function for all signatures.

use super::{Unwinding, Wrapper, stream::Stream};
use crate::adapters::{self, Hook};
use crate::recorder::{clock, objects};
use crate::runtime::Runtime;
use crate::{entrance, unnoticed::guarded};
use std::sync::atomic::Ordering::Relaxed;
use ur_abi::Function;
use ur_trace::format::spans::Origin;

/// What is done for the calls to one function.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Plan {
    pub record: bool,
    /// It returns long-lived objects.
    pub objects: bool,
    pub device: Option<Hook>,
}

/// A call in progress.
pub struct Call<'a> {
    pub runtime: &'static Runtime,
    pub function: &'static Function,
    pub head: &'a mut [u64],
    pub origin: Origin,
    wrapper: &'a Wrapper,
    /// When the real function returned, so that our own work after it is not counted as the call's.
    end: u64,
}

impl Call<'_> {
    /// The value of a scalar parameter, or the address in a pointer.
    pub fn get(&self, name: &str) -> Option<u64> {
        Some(self.head[self.function.param(name)?.offset])
    }

    /// Calls the real function.
    #[inline]
    pub fn invoke(&mut self) -> u32 {
        // SAFETY: a `Call` is made only from a head with the wrapper's signature.
        let result = unsafe { (self.wrapper.invoke)(entrance::real(self.wrapper.slot), self.head) };
        self.end = clock::now();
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
    let (runtime, stream) = (Runtime::in_use(), Stream::current());
    let position = super::POSITIONS[wrapper.slot].load(Relaxed);
    let (plan, function) = (runtime.plans[usize::from(position)], &runtime.schema.functions[usize::from(position)]);
    // SAFETY: as for the caller.
    let ticks = if plan.record { unsafe { (wrapper.enter)(stream, head) } } else { clock::now() };
    let (thread, number) = stream.last_call().filter(|_| plan.record).unwrap_or_default();
    let origin = Origin { thread, call: number, ticks, function: position, source: 0 };
    let mut call = Call { runtime, function, head, origin, wrapper, end: ticks };

    let unwinding = plan.record.then(|| Unwinding(wrapper.slot));
    let result = match plan.device {
        Some(hook) => adapters::around(hook, &mut call),
        None => call.invoke(),
    };
    std::mem::forget(unwinding);

    // SAFETY: as for the caller.
    unsafe {
        if plan.record {
            (wrapper.exit)(stream, call.end, result, call.head);
        }
        if plan.objects && result == 0 {
            guarded(|| objects::note(&call, call.end));
        }
    }
    result
}
