//! Which launches the calls alone prove to have ended.

use super::built::*;
use crate::unfinished::Watch;
use serde_json::json;
use ur_trace::Filter;

fn unfinished(run: &Built) -> usize {
    let filter = Filter::default();
    let mut watch = Watch::new(&run.process, &filter);
    run.for_each(|call| watch.call(call));
    watch.finish().len()
}

#[test]
fn only_a_wait_that_has_succeeded_is_proof() {
    let mut run = Built::new();
    let queue = run.queue(true);
    let events = [(); 3].map(|()| run.launch(queue, 0, &[]));
    run.call("urQueueGetNativeHandle", json!({"hQueue": queue}));
    run.call("urEventSetCallback", json!({"hEvent": events[2]}));
    run.call("urQueueFinish", json!({"hQueue": queue})).result = Some(1);
    let stuck = run.call("urQueueFinish", json!({"hQueue": queue}));
    (stuck.end, stuck.result) = (None, None);
    assert_eq!(unfinished(&run), 3);
    run.poll(events[1], true);
    assert_eq!(unfinished(&run), 1);
    run.finish(queue);
    assert_eq!(unfinished(&run), 0);
}

#[test]
fn a_queue_from_before_a_ring_is_followed_too() {
    let mut run = Built::new();
    (0..3000).for_each(|_| _ = run.launch(0x40, 0, &[]));
    assert_eq!(unfinished(&run), 3000);
    run.finish(0x40);
    run.launch(0x40, 0, &[]);
    assert_eq!(unfinished(&run), 1);
}

#[test]
fn with_sync_a_launch_that_returned_has_ended() {
    let mut run = Built::new();
    run.process.runtime.sync = true;
    let (queue, mut stuck) = (run.queue(false), Built::launch_args(0));
    run.launch(queue, 0, &[]);
    stuck["hQueue"] = queue.into();
    let stuck = run.call("urEnqueueKernelLaunchWithArgsExp", stuck);
    (stuck.end, stuck.result) = (None, None);
    assert_eq!(unfinished(&run), 1);
}
