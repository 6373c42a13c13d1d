//! The layer's own references to events, by which it learns that work has really ended.

use crate::ur::{own_calls, release::ReleaseInUse};
use std::sync::LazyLock;
use ur_abi::OwnCall;

/// The query for an event's status, and the answers that say that it has ended.
static STATUS: LazyLock<[Option<u32>; 3]> = LazyLock::new(|| {
    let names = ["UR_EVENT_INFO_COMMAND_EXECUTION_STATUS", "UR_EVENT_STATUS_COMPLETE", "UR_EVENT_STATUS_ERROR"];
    names.map(|name| ReleaseInUse::get()?.schema.value(name))
});

/// It holds a reference. To drop it is a call to the adapter.
pub struct Held(u64);

impl Held {
    /// For the work that a queue has just been given, whose event the program may have asked for.
    ///
    /// # Safety
    /// The handles are alive.
    pub unsafe fn of(queue: u64, event: Option<u64>) -> Option<Self> {
        let mut held = event.unwrap_or(0);
        // SAFETY: as for the caller.
        let result = unsafe {
            match event {
                Some(event) => own_calls::call(OwnCall::EventRetain, &[event]),
                None => own_calls::call(OwnCall::EnqueueEventsWait, &[queue, 0, 0, &raw mut held as u64]),
            }
        };
        (result == Some(0) && held != 0).then(|| Self(held))
    }

    /// Work that has failed has ended too.
    pub fn has_ended(&self) -> bool {
        let ([query, ended @ ..], mut status) = (*STATUS, u32::MAX);
        let arguments = [self.0, query.unwrap_or(0).into(), 4, &raw mut status as u64, 0];
        // SAFETY: we hold the event, and the answer has that size.
        unsafe { own_calls::call(OwnCall::EventGetInfo, &arguments) != Some(0) || ended.contains(&Some(status)) }
    }

    pub fn wait(&self) {
        // SAFETY: we hold the event.
        unsafe { own_calls::call(OwnCall::EventWait, &[1, &raw const self.0 as u64]) };
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { own_calls::call(OwnCall::EventRelease, &[self.0]) };
    }
}
