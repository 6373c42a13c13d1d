//! Gives the program the answers that it would get without our profiling flag and our references to its events.

use super::Events;
use crate::adapters::Next;
use crate::capture::Call;
use crate::entrance::below;
use crate::unnoticed::guarded;
use ur_abi::{Steady, Type};

/// Changes the 32-bit answer of a query that succeeded.
fn amend(call: &Call, change: impl FnOnce(u32) -> u32) -> Option<()> {
    let answer = call.get("pPropValue").filter(|&at| at != 0 && call.get("propSize") >= Some(4))? as *mut u32;
    // SAFETY: the adapter has just written it.
    unsafe { answer.write_unaligned(change(answer.read_unaligned())) };
    Some(())
}

impl Events {
    /// All of these functions start with a handle and a query.
    pub(super) fn query(&self, call: &mut Call, next: Next) -> u32 {
        let (subject, schema) = (call.head[0], &call.runtime.schema);
        let Type::Enum(queries) = &call.function.params[1].ty else { return next(call) };
        let query = schema.enums[queries.index].constant(call.head[1] as u32).map_or("", |it| it.name.as_str());
        if matches!(query, "UR_QUEUE_INFO_REFERENCE_COUNT" | "UR_CONTEXT_INFO_REFERENCE_COUNT") {
            // In some adapters an event holds its queue and its context.
            let reason = "they were let go, so that a reference count would be as it is untraced";
            let chosen = |queue, setup: &super::Setup| subject == queue || subject == setup.context;
            guarded(|| {
                (
                    self.forget_our_last_event(chosen),
                    self.sweep(chosen, |it| it.is_ours_alone(&self.constants).then_some(reason)),
                )
            });
        }
        let result = next(call);
        match query {
            _ if result != 0 => {}
            "UR_EVENT_INFO_REFERENCE_COUNT" => _ = guarded(|| amend(call, |count| count - self.references_to(subject))),
            "UR_QUEUE_INFO_FLAGS" => {
                guarded(|| {
                    self.setup(subject)
                        .filter(|it| it.forced)
                        .and_then(|_| amend(call, |flags| flags & !self.constants.profiling_flag))
                });
            }
            _ if query.starts_with("UR_PROFILING_INFO") => {
                return guarded(|| self.refusal(call, subject)).flatten().unwrap_or(0);
            }
            _ => {}
        }
        result
    }

    fn references_to(&self, event: u64) -> u32 {
        self.queues
            .lock()
            .unwrap()
            .values()
            .flat_map(|queue| &queue.pending)
            .filter(|pending| pending.holds(event))
            .count() as u32
    }

    /// The error for an event that has times only because of us.
    fn refusal(&self, call: &Call, event: u64) -> Option<u32> {
        let constant = |name| call.runtime.schema.value(name);
        // SAFETY: the adapter has just used the event.
        let (queue, command) = unsafe {
            let queue =
                below::value::<u64>(Steady::EventGetInfo, &[event, constant("UR_EVENT_INFO_COMMAND_QUEUE")?.into()])?;
            (queue, below::value::<u32>(Steady::EventGetInfo, &[event, constant("UR_EVENT_INFO_COMMAND_TYPE")?.into()]))
        };
        // A timestamp needs no profiling flag.
        let forced = self.setup(queue)?.forced && command != constant("UR_COMMAND_TIMESTAMP_RECORDING_EXP");
        constant("UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE").filter(|_| forced)
    }
}
