//! What makes two runs differ, and what does not.

use super::built::*;
use serde_json::{Value, json};

/// What is said of the change from `program(false)` to `program(true)`. Each is equal to itself.
fn change(program: impl Fn(&mut Built, bool)) -> String {
    let [a, b] = [false, true].map(|is_changed| {
        let mut run = Built::new();
        program(&mut run, is_changed);
        assert!(!run.compare(&run).differs());
        run
    });
    let comparison = a.compare(&b);
    assert_eq!(comparison.differs(), b.compare(&a).differs());
    let causes = comparison.divergences.into_iter().map(|divergence| divergence.cause.unwrap_or("they part".into()));
    causes.chain(comparison.uneven.into_iter().map(|thread| thread.step)).collect::<Vec<_>>().join("; ")
}

/// An out-of-order queue, and memory that a kernel is writing, with its event.
fn producing(run: &mut Built) -> (u64, u64, u64) {
    let (queue, memory) = (run.queue(false), run.allocate(64));
    (queue, memory, run.launch(queue, memory, &[]))
}

#[test]
fn a_lost_dependency_differs() {
    let said = change(|run, is_lost| {
        let (queue, memory, made) = producing(run);
        run.poll(made, false);
        run.copy(queue, [PLAIN, memory], 64, &[made][..usize::from(!is_lost)]);
    });
    assert_eq!(said, "urEnqueueUSMMemcpy: it no longer comes after step 3 (urEnqueueKernelLaunch)");
}

#[test]
fn a_dependency_that_was_dropped_because_it_had_ended_does_not() {
    let said = change(|run, has_ended| {
        let (queue, memory, made) = producing(run);
        run.thread = 1;
        run.poll(made, has_ended);
        run.thread = 0;
        run.copy(queue, [PLAIN, memory], 64, &[made][..usize::from(!has_ended)]);
    });
    assert_eq!(said, "");
}

#[test]
fn a_lost_wait_differs_even_if_it_was_the_last_call() {
    let said = change(|run, is_lost| {
        let (queue, memory, made) = producing(run);
        (!is_lost).then(|| run.wait(&[made]));
        run.copy(queue, [PLAIN, memory], 64, &[]);
    });
    assert_eq!(said, "urEnqueueUSMMemcpy: the host no longer waits for step 3 (urEnqueueKernelLaunch) before it");
    let said = change(|run, is_lost| {
        let (queue, _, made) = producing(run);
        (!is_lost).then(|| run.wait(&[made]));
        run.call("urQueueRelease", json!({"hQueue": queue}));
    });
    assert_eq!(said, "the host no longer waits for step 3 (urEnqueueKernelLaunch)");
}

#[test]
fn a_free_that_moved_before_a_wait_differs() {
    let said = change(|run, is_early| {
        let (queue, memory, _) = producing(run);
        is_early.then(|| run.free(memory));
        run.finish(queue);
        (!is_early).then(|| run.free(memory));
    });
    assert_eq!(said, "urUSMFree(size=64); urUSMFree(size=64, when=before a wait for work that uses it)");
}

#[test]
fn the_order_and_the_flags_of_a_queue_differ() {
    let flagged = |flag: &'static str| {
        change(move |run, is_set| {
            let flags = if is_set { json!(flag) } else { json!(0) };
            run.call("urQueueCreate", json!({"pProperties": {"flags": flags}, "phQueue": 0x40}));
        })
    };
    assert!(flagged("UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE").contains("OUT_OF_ORDER"));
    assert!(flagged("UR_QUEUE_FLAG_PRIORITY_HIGH").contains("PRIORITY_HIGH"));
}

#[test]
fn between_releases_only_the_order_of_a_queue_is_compared() {
    let run = |release: &str, flag: &str| {
        let mut run = Built::new();
        run.process.runtime.release = release.into();
        run.call("urQueueCreate", json!({"pProperties": {"flags": flag}, "phQueue": 0x40}));
        run
    };
    let old = run("old", "UR_QUEUE_FLAG_PRIORITY_HIGH");
    let equal = old.compare(&run("new", "UR_QUEUE_FLAG_PRIORITY_LOW"));
    assert!(!equal.differs() && equal.limits.len() == 1);
    let unordered = old.compare(&run("new", "UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE"));
    assert_eq!(unordered.divergences[0].cause.as_deref(), Some("order of urQueueCreate: in-order became out-of-order"));
}

#[test]
fn launch_properties_differ() {
    let said = change(|run, is_cooperative| {
        let (queue, mut args) = (run.queue(true), Built::launch_args(0));
        args["launchPropList"] =
            if is_cooperative { json!({"flags": "UR_KERNEL_LAUNCH_FLAG_COOPERATIVE"}) } else { Value::Null };
        run.enqueue("urEnqueueKernelLaunchWithArgsExp", queue, &[], args);
    });
    assert!(said.starts_with("launchPropList."), "{said}");
}

#[test]
fn specialization_constants_differ() {
    let program = |run: &mut Built, value: Option<u64>| {
        run.call("urProgramCreateWithIL", json!({"phProgram": PROGRAM}));
        if let Some(value) = value {
            let constants = json!([{"id": 3, "size": 8, "pValue": value}]);
            run.call("urProgramSetSpecializationConstants", json!({"hProgram": PROGRAM, "pSpecConstants": constants}));
        }
        run.call("urKernelCreate", json!({"hProgram": PROGRAM, "phKernel": KERNEL}));
        let queue = run.queue(true);
        run.launch(queue, 0, &[]);
    };
    let said = change(|run, is_other| program(run, Some(if is_other { 9 } else { 7 })));
    assert!(said.starts_with("constant3 of") && said.contains("int 7") && said.contains("int 9"), "{said}");
    let said = change(|run, is_set| program(run, is_set.then_some(7)));
    assert!(said.starts_with("constant3 of urEnqueueKernelLaunch: nothing became"), "{said}");
}

/// Of two nodes, the second of which may come after the first.
fn graph(run: &mut Built, is_chained: bool) -> u64 {
    let graph = run.handle();
    run.call("urCommandBufferCreateExp", json!({"phCommandBuffer": graph}));
    for point in 0..2 {
        let mut node = Built::launch_args(0);
        (node["hCommandBuffer"], node["phCommand"]) = (graph.into(), (graph + 1 + point).into());
        node["pSyncPoint"] = point.into();
        node["pSyncPointWaitList"] = if point == 1 && is_chained { json!([0]) } else { Value::Null };
        run.call("urCommandBufferAppendKernelLaunchWithArgsExp", node);
    }
    graph
}

#[test]
fn the_edges_and_updates_of_a_graph_differ() {
    assert!(change(|run, is_lost| _ = graph(run, !is_lost)).ends_with("nodes [1] became nodes []"));
    let update = |run: &mut Built, node: u64, pointer: usize, size: u64| {
        let (memory, graph) = ([run.allocate(64), run.allocate(64)], graph(run, true));
        let pointers = json!([{"argIndex": 0, "pNewPointerArg": memory[pointer]}]);
        let updates = json!([{"hCommand": graph + node, "pNewPointerArgList": pointers, "pNewGlobalWorkSize": [size]}]);
        run.call(
            "urCommandBufferUpdateKernelLaunchExp",
            json!({"hCommandBuffer": graph, "pUpdateKernelLaunch": updates}),
        );
    };
    assert!(change(|run, differs| update(run, 1, differs.into(), 8)).ends_with("alloc#1 became alloc#2"));
    assert!(
        change(|run, differs| update(run, 1 + u64::from(differs), 0, 8)).ends_with("became node 2 of command_buffer#1")
    );
    assert!(change(|run, differs| update(run, 1, 0, 8 + u64::from(differs))).ends_with("8 became 9"));
}

#[test]
fn an_order_between_threads_is_counted_as_not_compared() {
    let mut run = Built::new();
    let (queue, memory, made) = producing(&mut run);
    run.thread = 1;
    run.copy(queue, [PLAIN, memory], 64, &[made]);
    assert!(run.compare(&run).limits.first().unwrap().starts_with("for 1 step, the order after another thread's"));
}

/// A copy that waits for a host task, which waits for a kernel. Meanwhile the program submits a fill.
fn with_host_task(run: &mut Built, is_slow: bool, size: u64) {
    let (queue, memory, made) = producing(run);
    let fill = |run: &mut Built| run.enqueue("urEnqueueUSMFill", queue, &[], json!({"pMem": PLAIN, "size": 8}));
    is_slow.then(|| fill(run));
    run.thread = 1;
    run.wait(&[made]);
    run.thread = is_slow.into();
    run.copy(queue, [PLAIN, memory], size, &[]);
    run.thread = 0;
    (!is_slow).then(|| fill(run));
    run.finish(queue);
}

#[test]
fn work_after_a_host_task_may_come_late_and_from_another_thread() {
    assert_eq!(change(|run, is_slow| with_host_task(run, is_slow, 64)), "");
    let said = change(|run, is_slow| with_host_task(run, is_slow, if is_slow { 32 } else { 64 }));
    assert_eq!(said, "size of urEnqueueUSMMemcpy: 64 became 32");
}

#[test]
fn swapped_work_differs_where_one_comes_after_the_other() {
    for (in_order, waits) in [(true, false), (false, true)] {
        let said = change(|run, is_swapped| {
            let (queue, memory) = (run.queue(in_order), run.allocate(64));
            for is_copy in [is_swapped, !is_swapped] {
                let done =
                    if is_copy { run.copy(queue, [PLAIN, memory], 64, &[]) } else { run.launch(queue, memory, &[]) };
                waits.then(|| run.wait(&[done]));
            }
            run.thread = 1;
            run.free(0);
        });
        assert_ne!(said, "");
    }
}
