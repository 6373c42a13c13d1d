//! Gives the program the answers that it would get without our profiling flag and our references to its events.

use super::{pending::Setup, queues::Queues};
use crate::hook::{Query, Topic};
use crate::source::Next;
use ur_abi::OwnCall;
use ur_host::foreign::guarded;

/// Changes the 32-bit answer of a query that succeeded.
fn amend(query: &Query, head: &[u64], change: impl FnOnce(u32) -> u32) {
    let answer = query.answer.of(head) as *mut u32;
    if !answer.is_null() && query.capacity.of(head) >= 4 {
        // SAFETY: the adapter has just written it.
        unsafe { answer.write_unaligned(change(answer.read_unaligned())) };
    }
}

/// In some adapters an event holds its queue and its context.
fn let_go_of(queues: &Queues, subject: u64) {
    let reason = "they were let go, so that a reference count would be as it is untraced";
    let chosen = |queue, setup: &Setup| subject == queue || subject == setup.context;
    queues.of_context(subject).into_iter().chain([subject]).for_each(|queue| queues.forget_our_last_event(queue));
    queues.settle(chosen, |pending| pending.is_ours_alone().then_some(reason));
}

/// Whether the event has times only because of us.
fn is_timed_for_us(queues: &Queues, event: u64) -> bool {
    let (adapter, constants) = (queues.adapter, &queues.adapter.constants);
    // SAFETY: the adapter has just used the event.
    unsafe {
        let Some(queue) = adapter.ask(OwnCall::EventGetInfo, &[event], constants.event_queue) else { return false };
        let command = adapter.ask(OwnCall::EventGetInfo, &[event], constants.event_command);
        // A timestamp needs no profiling flag.
        queues.is_forced(queue) && command != constants.timestamp_command
    }
}

pub fn answer(queues: &Queues, query: &Query, head: &mut [u64], next: Next) -> u32 {
    let (subject, constants) = (query.subject.of(head), &queues.adapter.constants);
    let asked = (query.topic, query.asked.of(head) as u32);
    let counts_events =
        asked == (Topic::Queue, constants.queue_references) || asked == (Topic::Context, constants.context_references);
    let is_count = counts_events || asked == (Topic::Event, constants.event_references);
    let _alone = is_count.then(|| queues.exclude_collector());
    if counts_events {
        guarded(|| let_go_of(queues, subject));
    }
    let result = next(head);
    if result != 0 {
        return result;
    }
    if asked == (Topic::Event, constants.event_references) {
        guarded(|| amend(query, head, |count| count - queues.references_to(subject)));
    } else if asked == (Topic::Queue, constants.queue_flags) && guarded(|| queues.is_forced(subject)) == Some(true) {
        amend(query, head, |flags| flags & !constants.profiling_flag);
    } else if query.topic == Topic::EventTimes && guarded(|| is_timed_for_us(queues, subject)) == Some(true) {
        return constants.no_profiling;
    }
    0
}
