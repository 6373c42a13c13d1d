//! Which calls order work, on which back end.

use super::built::*;
use crate::check::Severity::*;
use crate::check::{Doubt, Rule::*};
use serde_json::json;

#[test]
fn a_queues_last_release_waits_only_where_its_adapter_does() {
    let cases = [("opencl", false, true), ("level_zero", true, false), ("native_cpu", true, false)];
    let held = ["cuda", "hip"].into_iter().flat_map(|backend| [(backend, true, true), (backend, false, false)]);
    for ((backend, keeps_event, races), event_goes_first) in
        cases.into_iter().chain(held).flat_map(|case| [(case, false), (case, true)])
    {
        let mut run = Built::new();
        let (first, second, memory) = (run.queue(true), run.queue(true), run.allocate(64));
        run.put_on(backend, first);
        let event = run.copy(first, [memory, PLAIN], 64, &[]);
        let mut releases = vec![("urQueueRelease", json!({"hQueue": first}))];
        if !keeps_event {
            releases.insert(usize::from(!event_goes_first), ("urEventRelease", json!({"hEvent": event})));
        }
        releases.into_iter().for_each(|(name, args)| _ = run.call(name, args));
        run.copy(second, [PLAIN + 64, memory], 64, &[]);
        assert_eq!(run.findings(), Vec::from_iter(races.then_some((Race, Error))), "{backend} {keeps_event}");
    }
}

#[test]
fn captured_work_is_judged_when_its_graph_runs_and_a_joined_queue_runs_nothing() {
    for waits in [false, true] {
        let mut run = Built::new();
        let ([origin, joined, other], memory) = ([(); 3].map(|()| run.queue(true)), run.allocate(128));
        run.call("urQueueBeginGraphCaptureExp", json!({"hQueue": origin}));
        let event = run.copy(origin, [memory, PLAIN], 64, &[]);
        run.copy(joined, [memory + 64, PLAIN], 64, &[event]);
        run.copy(other, [memory, PLAIN], 128, &[]);
        run.call("urQueueEndGraphCaptureExp", json!({"hQueue": origin, "phGraph": 0x51}));
        run.call("urGraphInstantiateGraphExp", json!({"hGraph": 0x51, "phExecGraph": 0x52}));
        assert_eq!(run.findings(), []);
        run.finish(other);
        run.enqueue("urEnqueueGraphExp", origin, &[], json!({"hGraph": 0x52}));
        waits.then(|| run.finish(origin));
        run.copy(joined, [PLAIN + 128, memory + 64], 64, &[]);
        let (findings, limits) = run.check();
        assert_eq!(findings, Vec::from_iter((!waits).then_some((Race, Error))));
        assert!(limits.iter().all(|limit| !limit.contains("graphs")), "{limits:?}");
    }
}

#[test]
fn a_host_task_may_tell_the_host_that_earlier_work_has_ended() {
    for has_task in [false, true] {
        let mut run = Built::new();
        let (queue, memory) = (run.queue(true), run.allocate(64));
        run.copy(queue, [memory, PLAIN], 64, &[]);
        has_task.then(|| run.enqueue("urEnqueueHostTaskExp", queue, &[], json!({"pfnHostTask": 0x40})));
        run.free(memory);
        assert_eq!(run.findings(), Vec::from_iter((!has_task).then_some((FreeWhilePending, Error))));
    }
}

#[test]
fn an_enqueued_free_comes_after_its_own_queue_and_its_list_alone() {
    for (is_on_same_queue, lists_event) in [(true, false), (false, true), (false, false)] {
        let mut run = Built::new();
        let (first, second, memory) = (run.queue(true), run.queue(true), run.allocate(64));
        let event = run.copy(first, [memory, PLAIN], 64, &[]);
        let (queue, after) =
            (if is_on_same_queue { first } else { second }, Vec::from_iter(lists_event.then_some(event)));
        run.enqueue("urEnqueueUSMFreeExp", queue, &after, json!({"pMem": memory}));
        let is_early = !is_on_same_queue && !lists_event;
        assert_eq!(run.findings(), Vec::from_iter(is_early.then_some((FreeWhilePending, Error))));
    }
}

#[test]
fn a_direct_free_waits_only_where_its_adapter_does() {
    for (backend, severity) in
        [("opencl", None), ("cuda", None), ("level_zero", Some(Warning)), ("native_cpu", Some(Error))]
    {
        let mut run = Built::new();
        run.process.runtime.through_sycl = false;
        run.put_on(backend, CONTEXT);
        let (queue, memory) = (run.queue(true), run.allocate(64));
        run.copy(queue, [memory, PLAIN], 64, &[]);
        run.free(memory);
        assert_eq!(run.findings(), Vec::from_iter(severity.map(|severity| (FreeWhilePending, severity))), "{backend}");
    }
}

#[test]
fn each_launch_that_runs_is_counted_once_with_what_hides_it() {
    let mut run = Built::new();
    let (queue, memory) = (run.queue(true), run.allocate(64));
    run.launch(queue, memory, &[]);
    run.call("urQueueBeginGraphCaptureExp", json!({"hQueue": queue}));
    run.launch(queue, memory, &[]);
    run.call("urQueueEndGraphCaptureExp", json!({"hQueue": queue, "phGraph": 0x51}));
    run.call("urGraphInstantiateGraphExp", json!({"hGraph": 0x51, "phExecGraph": 0x52}));
    for graph in [0x52, 0x52, 0x53] {
        run.enqueue("urEnqueueGraphExp", queue, &[], json!({"hGraph": graph}));
    }
    let (.., checked) = run.check_and_count();
    assert_eq!([checked.launches, checked.whole, checked.partly, checked.not], [4, 0, 0, 4]);
    assert_eq!(checked.doubts, [(Doubt::UnknownCode, 3), (Doubt::UnknownGraph, 1)].into());
}
