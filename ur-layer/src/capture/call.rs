//! A call that needs more than recording, and the trait by which features take part in it.

use super::buffer::ThreadBuffer;
use super::fast::{Steps, Unwinding};
use crate::sys::{clock, fork, own_work};
use crate::{store::Recorder, ur::slots};
use ur_trace::format::{ops::blob, spans::Origin};

/// Takes part in the calls to one function. Each is made once, with what it needs to know of that function.
/// A panic must not leave a method, and `errno` must be as it was. [`guarded`](crate::sys::shield::guarded) sees to both,
/// and makes it safe for `before` and `succeeded` to take locks.
pub trait Observer {
    /// Whether `around` may take locks, before and after `next`.
    const LOCKS_AROUND: bool = true;

    /// Before the entry is recorded. It may give the call its source.
    #[inline(always)]
    fn before(&self, _call: &mut LiveCall) {}

    /// Makes the call, by `next`. Any argument that it changes in `head` it must put back.
    #[inline(always)]
    fn around(&self, _origin: &Origin, head: &mut [u64], mut next: impl FnMut(&mut [u64]) -> u32) -> u32 {
        next(head)
    }

    /// After the exit of a call that succeeded is recorded.
    #[inline(always)]
    fn succeeded(&self, _call: &LiveCall) {}
}

/// An observer that a function may not have. It is boxed so that a function's whole plan fits a cache line.
impl<O: Observer> Observer for Option<Box<O>> {
    #[inline(always)]
    fn before(&self, call: &mut LiveCall) {
        if let Some(observer) = self {
            observer.before(call);
        }
    }

    #[inline(always)]
    fn around(&self, origin: &Origin, head: &mut [u64], mut next: impl FnMut(&mut [u64]) -> u32) -> u32 {
        match self {
            Some(observer) if O::LOCKS_AROUND => {
                let _ours = own_work::begin();
                observer.around(
                    origin,
                    head,
                    #[inline(always)]
                    |head| {
                        let _theirs = own_work::pause();
                        next(head)
                    },
                )
            }
            Some(observer) => observer.around(origin, head, next),
            None => next(head),
        }
    }

    #[inline(always)]
    fn succeeded(&self, call: &LiveCall) {
        if let Some(observer) = self {
            observer.succeeded(call);
        }
    }
}

/// A call in progress.
pub struct LiveCall<'a> {
    /// Its arguments, as words.
    pub head: &'a mut [u64],
    pub origin: Origin,
    pub is_recorded: bool,
    slot: usize,
    steps: &'a dyn Steps,
    buffer: &'static ThreadBuffer,
    /// When the real function returned, so that our own work after it is not counted as the call's.
    end: u64,
}

impl<'a> LiveCall<'a> {
    /// # Safety
    /// `head` holds the arguments of a call through the slot, which has these steps.
    #[inline(always)]
    pub unsafe fn new(slot: usize, steps: &'a dyn Steps, head: &'a mut [u64], is_recorded: bool) -> Self {
        let origin = Origin { function: slots::position(slot), ..Origin::default() };
        Self { head, origin, is_recorded, slot, steps, buffer: ThreadBuffer::current(), end: 0 }
    }

    /// Records the entry.
    #[inline(always)]
    pub fn begin(&mut self, observer: &impl Observer) {
        observer.before(self);
        if !self.is_recorded {
            // A call that is recorded notices by having no extent.
            return fork::notice();
        }
        // SAFETY: the head is one for these steps.
        let (claimed, now) = unsafe { self.steps.enter(self.buffer, self.head) };
        self.origin.ticks = now;
        if let Some(buffer) = claimed {
            (self.origin.thread, self.origin.call) = buffer.last_call().unwrap_or_default();
            if self.origin.source != 0 {
                buffer.blob(blob::SOURCE, &[&self.origin.source.to_le_bytes()]);
            }
            buffer.release(buffer.place());
        }
    }

    /// In place of [`Self::begin`], for a call that cannot be recorded.
    pub fn forgo(&mut self) {
        if std::mem::take(&mut self.is_recorded) {
            Recorder::count_lost_call();
        }
    }

    /// Calls the real function.
    #[inline(always)]
    pub fn invoke(&mut self, observer: &impl Observer) -> u32 {
        let (slot, steps, is_recorded, end) = (self.slot, self.steps, self.is_recorded, &mut self.end);
        let unwinding = is_recorded.then(|| Unwinding(slot));
        let result = observer.around(
            &self.origin,
            self.head,
            #[inline(always)]
            |head| {
                // SAFETY: the head is one for these steps.
                let result = unsafe { steps.call(slots::real(slot), head) };
                if is_recorded {
                    *end = clock::now();
                }
                result
            },
        );
        std::mem::forget(unwinding);
        result
    }

    /// In place of [`Self::invoke`], for a call that someone else has just made.
    pub fn returned(&mut self) {
        self.end = clock::now();
    }

    /// In ticks, once it has returned.
    pub fn end(&self) -> u64 {
        if self.is_recorded { self.end } else { clock::now() }
    }

    /// Records the exit.
    #[inline(always)]
    pub fn finish(self, result: u32, observer: &impl Observer) {
        if self.is_recorded {
            // SAFETY: the head is one for these steps, and the call has returned.
            unsafe { self.steps.exit(self.buffer, self.end, result, self.head) };
        }
        if result == 0 {
            observer.succeeded(&self);
        }
    }
}
