//! `--sync`: waits after each launch, so that the one that hangs is the call in flight, and the one that faults is known.

use crate::capture::call::LiveCall;
use crate::store::Recorder;
use crate::sys::{own_work, shield::guarded};
use crate::ur::{own_calls, release::ReleaseInUse};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_abi::{Action, Function, OwnCall};
use ur_adapters::Captures;
use ur_host::foreign::load;
use ur_trace::format::notes::Note;

/// What the observers of all functions share.
pub struct Waits {
    captures: Captures,
    /// The queues whose wait has failed since the program last waited for them, each with the first error.
    failed: Mutex<Vec<(u64, u32)>>,
    any_failed: AtomicBool,
}

impl Waits {
    pub const fn new() -> Self {
        Self { captures: Captures::new(), failed: Mutex::new(Vec::new()), any_failed: AtomicBool::new(false) }
    }

    /// Returns whether it is the queue's first. A device that has faulted fails every later wait too.
    fn keep_error(&self, queue: u64, result: u32) -> bool {
        let mut failed = self.failed.lock().unwrap();
        let is_first = failed.iter().all(|&(failed, _)| failed != queue);
        failed.extend(is_first.then_some((queue, result)));
        self.any_failed.store(true, Relaxed);
        is_first
    }

    /// The error that the program will get from its next wait for the queue, or 0.
    pub fn error(&self, queue: u64) -> u32 {
        self.failed.lock().unwrap().iter().find(|failure| failure.0 == queue).map_or(0, |failure| failure.1)
    }

    /// Waits for a queue, and returns its first error, or 0. `None` if it is recording a graph.
    ///
    /// # Safety
    /// The queue is alive.
    pub unsafe fn finish(&self, queue: u64) -> Option<u32> {
        // SAFETY: as for the caller.
        let result = unsafe {
            (!self.captures.includes(queue, ReleaseInUse::entry_point(Captures::QUESTION))).then_some(())?;
            own_work::outside(|| own_calls::call(OwnCall::QueueFinish, &[queue]))?
        };
        Some(if result != 0 && self.keep_error(queue, result) { result } else { 0 })
    }

    fn take_error(&self, queue: u64) -> Option<u32> {
        let mut failed = self.any_failed.load(Relaxed).then(|| self.failed.lock().unwrap())?;
        let at = failed.iter().position(|&(failed, _)| failed == queue)?;
        Some(failed.swap_remove(at).1)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Launches,
    Waits,
    Captures(bool),
    Creates,
}

#[derive(Clone)]
pub struct SyncObserver {
    waits: &'static Waits,
    role: Role,
    /// The word of the head that has the queue, or the place for a new one.
    word: usize,
}

impl SyncObserver {
    pub fn of(function: &Function, waits: &'static Waits) -> Option<Self> {
        let effects = &function.effects;
        let is_queue = |param: &Option<_>| function.kind_of(param.as_ref()) == Some("queue");
        let (role, word) = match effects.action {
            _ if function.launches() => (Role::Launches, effects.queue.as_ref()?.offset),
            Some(Action::BeginCapture) => (Role::Captures(true), function.handle("queue")?.offset),
            Some(Action::EndCapture) => (Role::Captures(false), function.handle("queue")?.offset),
            _ if is_queue(&effects.waits) => (Role::Waits, effects.waits.as_ref()?.offset),
            _ if is_queue(&effects.creates) => (Role::Creates, effects.creates.as_ref()?.offset),
            _ => return None,
        };
        Some(Self { waits, role, word })
    }

    pub fn is_kept_in_pause(&self) -> bool {
        self.role != Role::Launches
    }

    /// Between the real call and the record of its exit. Returns the result that the program is to get.
    #[inline(never)]
    pub fn returned(&self, call: &mut LiveCall, result: u32) -> u32 {
        let (waits, word) = (self.waits, call.head[self.word]);
        match self.role {
            // An adapter may report an error only once, and then our wait has taken it from the program.
            Role::Waits => {
                return guarded(|| waits.take_error(word)).flatten().filter(|_| result == 0).unwrap_or(result);
            }
            _ if result != 0 => {}
            Role::Launches => _ = guarded(|| self.wait(call, word)),
            Role::Captures(begins) => _ = guarded(|| waits.captures.set(word, begins)),
            // SAFETY: the adapter has written it. The address may have been that of a queue that failed.
            Role::Creates => _ = guarded(|| (word != 0).then(|| waits.take_error(unsafe { load::<u64>(word) }))),
        }
        result
    }

    fn wait(&self, call: &mut LiveCall, queue: u64) -> Option<()> {
        // SAFETY: the program is still in a call that has just used the queue.
        let result = unsafe { self.waits.finish(queue) }?;
        call.returned();
        if result != 0 {
            Recorder::get()?.note(&Note::SyncFailed { origin: call.origin, result });
        }
        Some(())
    }
}
