//! The path of calls that need more than recording. It is one function for all signatures.

use super::{Unwinding, Wrapper, stream::Stream};
use crate::recorder::{clock, objects};
use crate::runtime::Runtime;
use crate::{entrance, unnoticed::guarded};
use std::sync::atomic::Ordering::Relaxed;
use ur_abi::Function;

/// What is done for the calls to one function.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Plan {
    pub record: bool,
    /// It returns long-lived objects.
    pub objects: bool,
}

/// A call in progress.
pub struct Call<'a> {
    pub runtime: &'static Runtime,
    pub function: &'static Function,
    pub head: &'a mut [u64],
}

impl Call<'_> {
    /// The value of a scalar parameter, or the address in a pointer.
    pub fn get(&self, name: &str) -> Option<u64> {
        Some(self.head[self.function.param(name)?.offset])
    }
}

/// # Safety
/// `head` holds the arguments of a call with the wrapper's signature.
#[inline(never)]
pub unsafe fn general(wrapper: &Wrapper, head: &mut [u64]) -> u32 {
    let (runtime, stream) = (Runtime::in_use(), Stream::current());
    let position = usize::from(super::POSITIONS[wrapper.slot].load(Relaxed));
    let plan = runtime.plans[position];
    let call = Call { runtime, function: &runtime.schema.functions[position], head };
    // SAFETY: as for the caller.
    unsafe {
        if plan.record {
            (wrapper.enter)(stream, call.head);
        }
        let unwinding = plan.record.then(|| Unwinding(wrapper.slot));
        let result = (wrapper.invoke)(entrance::real(wrapper.slot), call.head);
        std::mem::forget(unwinding);
        let end = clock::now();
        if plan.record {
            (wrapper.exit)(stream, end, result, call.head);
        }
        if plan.objects && result == 0 {
            guarded(|| objects::note(&call, end));
        }
        result
    }
}
