//! What is, and what is not, a mistake.

use super::built::*;
use crate::check::Rule::*;
use crate::check::Severity::*;
use serde_json::json;
use std::sync::Arc;
use ur_trace::recording::Release;

#[test]
fn the_end_of_an_import_does_not_release_the_context() {
    let mut run = Built::new();
    run.call("urUSMImportExp", json!({"hContext": CONTEXT, "pMem": PLAIN, "size": 64}));
    run.call("urUSMReleaseExp", json!({"hContext": CONTEXT, "pMem": PLAIN}));
    let (queue, memory) = (run.queue(true), run.allocate(128));
    run.copy(queue, [memory, PLAIN], 128, &[]);
    assert_eq!(run.findings(), []);
    run.call("urContextRelease", json!({"hContext": CONTEXT}));
    run.queue(true);
    assert_eq!(run.findings(), [(UseAfterRelease, Error)]);
}

#[test]
fn closing_shared_physical_memory_releases_it() {
    let mut run = Built::new();
    (run.process.exit, run.process.runtime.through_sycl) = (Some(Default::default()), false);
    run.call("urIPCOpenPhysMemHandleExp", json!({"hContext": CONTEXT, "phPhysMem": 0x50}));
    assert_eq!(run.findings(), [(HandleLeak, Error); 2]);
    run.call("urIPCClosePhysMemHandleExp", json!({"hContext": CONTEXT, "hPhysMem": 0x50}));
    run.call("urContextRelease", json!({"hContext": CONTEXT}));
    assert_eq!(run.findings(), []);
}

#[test]
fn other_kinds_of_pointer_beside_or_over_usm_are_no_mistake() {
    let kinds = [
        ("urVirtualMemReserve", json!({"size": 4096}), "ppStart"),
        ("urIPCOpenMemHandleExp", json!({}), "ppMem"),
        ("urMemoryExportAllocExportableMemoryExp", json!({"size": 4096}), "ppMem"),
    ];
    for ((name, mut args, output), is_reused) in
        kinds.into_iter().flat_map(|kind| [(kind.clone(), false), (kind, true)])
    {
        let mut run = Built::new();
        let (queue, usm) = (run.queue(true), run.allocate(1020));
        let address = if is_reused { usm } else { usm + 1024 };
        is_reused.then(|| run.free(usm));
        args[output] = address.into();
        run.call(name, args);
        run.launch(queue, address, &[]);
        run.copy(queue, [PLAIN, address + 8], 2048, &[]);
        assert_eq!(run.findings(), [], "{name}");
    }
}

#[test]
fn the_heap_may_lie_just_past_an_allocation() {
    let mut run = Built::new();
    let (queue, usm) = (run.queue(true), run.allocate(1024));
    run.launch(queue, usm + 1024, &[]);
    run.launch(queue, usm + 1028, &[]);
    assert_eq!(run.findings(), [(OutOfBounds, Error)]);
    run.launch(queue, usm + 1040, &[]);
    run.enqueue("urEnqueueUSMFill", queue, &[], json!({"pMem": usm + 1040, "size": 64}));
    assert_eq!(run.findings(), [(OutOfBounds, Error)]);
}

#[test]
fn a_freed_address_that_the_heap_may_have_reused_is_only_a_warning() {
    let mut run = Built::new();
    let (queue, freed, live) = (run.queue(true), run.allocate(1024), run.allocate(1024));
    run.free(freed);
    run.launch(queue, freed, &[]);
    run.copy(queue, [live, freed], 8, &[]);
    run.copy(queue, [live, PLAIN], 8, &[]);
    run.copy(queue, [live, freed], 8, &[]);
    run.launch(queue, PLAIN, &[]);
    run.launch(queue, freed, &[]);
    assert_eq!(run.findings(), [(UseAfterFree, Error), (UseAfterFree, Warning), (UseAfterFree, Warning)]);
}

#[test]
fn a_free_waits_for_a_direct_client_but_not_for_sycl() {
    let mut run = Built::new();
    let (queue, memory) = (run.queue(false), run.allocate(64));
    let event = run.launch(queue, memory, &[]);
    run.poll(event, false);
    run.free(memory);
    assert_eq!(run.findings(), [(FreeWhilePending, Error)]);
    run.process.runtime.through_sycl = false;
    assert_eq!(run.findings(), []);
}

#[test]
fn a_graph_uses_the_memory_of_its_nodes_as_they_were_last_updated() {
    let mut run = Built::new();
    let (queue, old, new, graph) = (run.queue(true), run.allocate(64), run.allocate(64), run.handle());
    run.call("urCommandBufferCreateExp", json!({"hContext": CONTEXT, "phCommandBuffer": graph}));
    let mut node = Built::launch_args(old);
    (node["hCommandBuffer"], node["phCommand"]) = (graph.into(), 0x77.into());
    run.call("urCommandBufferAppendKernelLaunchWithArgsExp", node);
    let update = json!({"hCommand": 0x77, "pNewPointerArgList": [{"argIndex": 0, "pNewPointerArg": new}]});
    run.call("urCommandBufferUpdateKernelLaunchExp", json!({"hCommandBuffer": graph, "pUpdateKernelLaunch": [update]}));
    run.free(old);
    run.enqueue("urEnqueueCommandBufferExp", queue, &[], json!({"hCommandBuffer": graph}));
    assert_eq!(run.findings(), []);
    run.free(new);
    run.enqueue("urEnqueueCommandBufferExp", queue, &[], json!({"hCommandBuffer": graph}));
    assert_eq!(run.findings(), [(FreeWhilePending, Error), (UseAfterFree, Error)]);
}

#[test]
fn the_host_may_wait_for_two_contexts_but_a_queue_may_not() {
    let mut run = Built::new();
    let (ours, other, theirs) = (run.queue(true), run.handle(), run.handle());
    run.call("urContextCreate", json!({"phContext": other}));
    run.call("urQueueCreate", json!({"hContext": other, "phQueue": theirs}));
    let events = [run.launch(ours, 0, &[]), run.launch(theirs, 0, &[])];
    run.wait(&events);
    assert_eq!(run.findings(), []);
    run.launch(ours, 0, &events);
    assert_eq!(run.findings(), [(WrongContext, Error)]);
}

#[test]
fn a_reusable_event_keeps_its_references_and_takes_the_latest_work() {
    let mut run = Built::new();
    let (queue, memory, event) = (run.queue(false), run.allocate(64), run.handle());
    run.call("urEventCreateExp", json!({"hContext": CONTEXT, "phEvent": event}));
    run.call("urEventRetain", json!({"hEvent": event}));
    for _ in 0..2 {
        run.launch(queue, memory, &[]);
        run.call("urEnqueueEventsWaitWithBarrierExt", json!({"hQueue": queue, "phEvent": event}));
    }
    run.call("urEventRelease", json!({"hEvent": event}));
    run.wait(&[event]);
    run.free(memory);
    run.call("urEventRelease", json!({"hEvent": event}));
    assert_eq!(run.findings(), []);
    run.wait(&[event]);
    assert_eq!(run.findings(), [(UseAfterRelease, Error)]);
}

#[test]
fn an_address_may_be_freed_during_the_call_that_returns_it_again() {
    let mut run = Built::new();
    let (queue, memory) = (run.queue(false), run.allocate(64));
    let old = run.launch(queue, memory, &[]);
    run.wait(&[old]);
    run.thread = 1;
    run.free(memory);
    run.thread = 0;
    run.allocate_at(memory, 64);
    run.overlap();
    run.thread = 1;
    run.call("urEventRelease", json!({"hEvent": old}));
    run.thread = 0;
    let mut launch = Built::launch_args(memory);
    (launch["hQueue"], launch["phEvent"]) = (queue.into(), old.into());
    run.call("urEnqueueKernelLaunchWithArgsExp", launch);
    run.overlap();
    run.wait(&[old]);
    run.free(memory);
    assert_eq!(run.findings(), []);
}

#[test]
fn what_is_not_understood_is_counted_and_shown() {
    let mut run = Built::new();
    let mut schema = run.process.release.schema.clone();
    schema.functions.iter_mut().find(|function| function.name == "urQueueFlush").unwrap().effects.classified = false;
    (run.process.release, run.process.exit) = (Arc::new(Release::new(schema)), Some(Default::default()));
    run.process.runtime.through_sycl = false;
    let (queue, memory) = (run.queue(true), run.allocate(64));
    run.call("urQueueGetNativeHandle", json!({"hQueue": queue}));
    run.launch(queue, memory, &[]);
    run.free(memory);
    run.allocate(64);
    run.call("urQueueFlush", json!({"hQueue": queue}));
    let (findings, limits) = run.check();
    assert_eq!(findings, [(UsmLeak, Warning), (HandleLeak, Warning), (HandleLeak, Warning), (HandleLeak, Warning)]);
    assert!(
        limits[0].ends_with("do: urQueueFlush") && limits[1].starts_with("the order of 1 submission"),
        "{limits:?}"
    );
}
