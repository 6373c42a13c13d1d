//! Lets go of our events in time, so that queues, contexts and adapters end as they do untraced.

use super::habits::LastRelease;
use super::queues::{ORPHANS, Queues};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use ur_abi::OwnCall;

/// By context, the program's references beyond the first.
#[derive(Default)]
pub struct Contexts(Mutex<FxHashMap<u64, u32>>);

impl Contexts {
    pub fn retain(&self, context: u64) {
        *self.0.lock().unwrap().entry(context).or_default() += 1;
    }

    /// Before the call. An event must not outlive its context.
    pub fn release(&self, queues: &Queues, context: u64) {
        let mut spare = self.0.lock().unwrap();
        if let Some(count) = spare.remove(&context) {
            return spare.extend((count > 1).then_some((context, count - 1)));
        }
        drop(spare);
        let _alone = queues.exclude_collector();
        let reason = "they had not finished when their context was released";
        queues.settle(|_, setup| setup.context == context, |_| Some(reason));
    }
}

/// Before the call. `is_capturing` says whether a wait would spoil a graph.
pub fn release_queue(queues: &Queues, handle: u64, is_capturing: impl FnOnce() -> bool) -> Option<()> {
    let last_release = queues.with(handle, |queue| {
        queue.references -= 1;
        (queue.references == 0).then_some(queue.setup.habits.last_release)
    })??;
    let (_alone, adapter) = (queues.exclude_collector(), queues.adapter);
    queues.forget_our_last_event(handle);
    let (mut unfinished, mut ours_alone) = (0, 0);
    queues.sweep(handle, |pending, _| {
        let is_done = pending.record();
        unfinished += u32::from(!is_done);
        ours_alone += u32::from(!is_done && last_release == LastRelease::WaitsUnlessHeld && pending.is_ours_alone());
        is_done
    });
    // SAFETY: the program's reference lasts until its call goes on.
    let references = || unsafe { adapter.ask(OwnCall::QueueGetInfo, &[handle], adapter.constants.queue_references) };
    let would_wait = match last_release {
        _ if unfinished == 0 => false,
        LastRelease::Returns => false,
        LastRelease::Waits => true,
        LastRelease::WaitsUnlessHeld => references() == Some(1 + ours_alone),
    };
    // The wait is only brought forward, so that the events are read, and gone, while the queue is there.
    if would_wait && !is_capturing() {
        // SAFETY: as above.
        unsafe { adapter.host.call(OwnCall::QueueFinish, &[handle]) };
        queues.sweep(handle, |pending, _| pending.record());
    }
    queues.remove(handle);
    queues.harvest(ORPHANS, 0);
    Some(())
}

/// Before the call. With no back end, every adapter ends.
pub fn end_adapter(queues: &Queues, backend: Option<&str>) {
    let reason = "they had not finished when their adapter was released";
    queues.settle(|_, setup| backend.is_none_or(|name| name == &*setup.backend), |_| Some(reason));
}
