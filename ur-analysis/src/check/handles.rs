//! The rules on handles: references, releases and contexts.

use super::findings::Findings;
use crate::count;
use crate::rules::{Rule, Severity};
use ur_model::{Context, Facts, Known};
use ur_trace::{recording::Frame, timeline::CallView};

/// A SYCL program may keep so many queues for good, as in a singleton for each device.
const MOST_KEPT_QUEUES: usize = 16;

pub fn check_inputs(known: &Known, facts: &Facts, call: &CallView, findings: &mut Findings) {
    let (effects, mut first) = (&call.declaration().effects, None::<(Context, u64)>);
    facts.inputs.iter().filter_map(|&handle| Some((handle, known.objects.get(handle)?))).for_each(
        |(handle, object)| {
            if object.references == 0 {
                let verb = if effects.releases.is_some() { "released again" } else { "used" };
                let describe = || (format!("{} is {verb} after its last release", object.name), object.history());
                // A native object's own references may keep it alive.
                return findings.fault(Rule::UseAfterRelease, Severity::of(!object.is_shared), facts.mark, describe);
            }
            // The host may wait for the events of several contexts at once.
            let Some(context) = object.context.filter(|_| effects.waits.is_none()) else { return };
            let (expected, other) = *first.get_or_insert((context, handle));
            if let Some(other) = known.objects.get(other).filter(|_| expected != context) {
                findings.fault(Rule::WrongContext, Severity::Error, facts.mark, || {
                    let (own, others) = (context.number, expected.number);
                    (
                        format!("{} of context#{own} is used with {} of context#{others}", object.name, other.name),
                        object.history(),
                    )
                });
            }
        },
    );
}

/// For a process that has exited.
pub fn check_leaks(known: &Known, findings: &mut Findings) {
    let (process, live) = (known.process, known.objects.all_live());
    let is_proved = !process.runtime.through_sycl && known.unknowns.unclassified.is_empty();
    let has_many_queues = live.iter().filter(|object| object.kind == "queue").count() > MOST_KEPT_QUEUES;
    for object in live {
        // SYCL keeps contexts, programs, kernels and events until the process ends, whatever the program does.
        let is_direct = process.stack(object.made.origin).first().is_some_and(Frame::is_the_programs);
        let is_own = !process.runtime.through_sycl
            || is_direct
            || object.kind == "mem"
            || (object.kind == "queue" && has_many_queues);
        if !is_own || findings.is_of_library(object.made) {
            findings.aside.kept.handles += 1;
            continue;
        }
        findings.fault(Rule::HandleLeak, Severity::of(is_proved), object.made, || {
            let size = object.size.map(|size| format!(", of {size} bytes,")).unwrap_or_default();
            let message =
                format!("{}{size} is never released: {} left", object.name, count(object.references, "reference"));
            (message, object.history()[1..].to_vec())
        });
    }
}
