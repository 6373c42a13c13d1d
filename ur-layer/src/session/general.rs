//! The path of calls that need more than recording. It is one function for all signatures.

use super::plan::{Intrusions, Plan};
use super::{state::STATE, tracing::Tracing};
use crate::capture::{call::LiveCall, failure::Failure, fast::Steps, own_time};
use crate::observe::{stacks, watch::InCall};
use crate::{sys::owed, sys::own_work, ur::slots};
use ur_host::Stopwatch;
use ur_trace::format::ops::blob;

/// # Safety
/// `head` holds the arguments of a call through the slot, which has these steps.
#[inline(never)]
pub unsafe fn call(slot: usize, steps: &dyn Steps, head: &mut [u64]) -> u32 {
    let plan = Tracing::in_use().plan(slot);
    // SAFETY: as for the caller.
    let mut call = unsafe { LiveCall::new(slot, steps, head, plan.record) };
    if own_work::is_on() {
        return unobserved(call);
    }
    if let Some(intrusions) = &plan.intrusions {
        return intruded(call, plan, intrusions);
    }
    call.begin(plan);
    let result = call.invoke(plan);
    call.finish(result, plan);
    result
}

#[cold]
#[inline(never)]
fn intruded(mut call: LiveCall, plan: &Plan, intrusions: &Intrusions) -> u32 {
    let _in_call = intrusions.watch.as_ref().map(|_| InCall::begin());
    call.begin(plan);
    intrusions.tables.iter().for_each(|tables| tables.before(&call));
    let result = match &intrusions.watch {
        Some(watch) => watch.around(&mut call, &mut |call| intrude(call, plan, intrusions)),
        None => intrude(&mut call, plan, intrusions),
    };
    intrusions.tables.iter().filter(|_| result == 0).for_each(|tables| tables.succeeded(&call));
    call.finish(result, plan);
    result
}

fn intrude(call: &mut LiveCall, plan: &Plan, Intrusions { sync, data, .. }: &Intrusions) -> u32 {
    let invoke = |call: &mut LiveCall| {
        let result = call.invoke(plan);
        sync.as_ref().map_or(result, |sync| sync.returned(call, result))
    };
    let Some(data) = data else { return invoke(call) };
    let mut watch = Stopwatch::start();
    let result = data.around(call, &mut |call| watch.pause(|| invoke(call)));
    let (inside, outside) = watch.stop(call.is_recorded);
    own_time::charge(inside, outside);
    result
}

/// For a signal handler that has interrupted our own work. The observers may be in the middle of a change.
#[cold]
#[inline(never)]
fn unobserved(mut call: LiveCall) -> u32 {
    call.forgo();
    call.invoke(&Plan::default())
}

/// Records a call that someone else makes: its entry, or with a `result` its exit.
///
/// # Safety
/// As for [`call`].
pub unsafe fn overhear(tracing: &Tracing, slot: usize, steps: &dyn Steps, head: &mut [u64], result: Option<u32>) {
    let plan = tracing.plan(slot);
    // SAFETY: as for the caller.
    let mut call = unsafe { LiveCall::new(slot, steps, head, plan.record) };
    if own_work::is_on() {
        return result.map_or_else(|| call.forgo(), drop);
    }
    let Some(result) = result else { return call.begin(plan) };
    call.returned();
    call.finish(result, plan);
}

/// Adds to a call that failed, on either path. Returns whether the failure is routine.
pub(super) fn explain(failure: &Failure) -> bool {
    let tracing = Tracing::in_use();
    let is_routine = tracing.failures.explain(failure);
    if !STATE.config.get().is_some_and(|config| config.stacks) {
        return is_routine;
    }
    // With `--stacks` every failure has one.
    let [plan, _] = &tracing.plans[usize::from(slots::position(failure.slot))];
    if plan.stack.is_none() {
        let source =
            plan.source.as_ref().filter(|_| STATE.locations.are_wanted()).map_or(0, |observer| observer.source());
        let (start, stack) =
            (ur_host::monotonic_ns(), stacks::take(STATE.stacks.get(), Some(slots::position(failure.slot)), source));
        failure.buffer.blob(blob::SOURCE, &[&stack.to_le_bytes()]);
        owed::add(ur_host::monotonic_ns() - start);
    }
    false
}
