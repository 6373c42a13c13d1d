//! Finds the modules from which a process launched a kernel, and decodes as few of its calls as it can for that.

use crate::decode::Leaf;
use crate::timeline::CallView;
use crate::{Event, Filter, Recording, Timeline};
use std::collections::{BTreeMap, BTreeSet};
use ur_abi::{Action, Work};

/// A shorter stretch of calls is quicker to decode than to skip.
const WORTH_SKIPPING_NS: u64 = 50_000_000;

/// Sees each module of each kernel that the call launches, or gives to a graph.
fn modules_of(call: &CallView, mut see: impl FnMut(u32)) {
    let effects = &call.declaration().effects;
    if effects.submits == Some(Work::Kernel) || effects.action == Some(Action::Update) {
        call.args().visit(&mut |leaf: Leaf| {
            if let Leaf::Handle(kind, handle) = leaf
                && kind.name == "kernel"
                && let Some(kernel) = call.process.noted(handle, call.start)
            {
                kernel.object.code.iter().copied().for_each(&mut see);
            }
        });
    }
}

/// Of a recording of one process. If some calls cannot be read, it gives every module that has a kernel.
pub fn launched_modules(recording: &mut Recording) -> BTreeSet<u32> {
    recording.processes[0].spans.clear();
    let process = &recording.processes[0];
    // For each module with no launch so far, when its first kernel was made.
    let mut awaited = BTreeMap::<u32, u64>::new();
    for kernel in process.objects.values().flatten().map(|noted| &noted.object) {
        let made = process.clock.at(kernel.ticks);
        for &module in &kernel.code {
            awaited.entry(module).and_modify(|first| *first = made.min(*first)).or_insert(made);
        }
    }
    let mut launched: BTreeSet<_> = awaited.keys().copied().collect();
    while let Some(from_ns) = awaited.values().min().copied() {
        let filter = Filter { from_ns, ..Filter::default() };
        let read_to_the_end = Timeline::new(recording, &filter).skipping_ahead().for_each(|event| {
            let Event::Call(call) = event else { return Ok(()) };
            let before = awaited.len();
            modules_of(&call, |module| _ = awaited.remove(&module));
            let is_far = |&made: &u64| made > call.start.saturating_add(WORTH_SKIPPING_NS);
            if awaited.len() < before && awaited.values().all(is_far) { Err(()) } else { Ok(()) }
        });
        if read_to_the_end.is_ok() {
            break;
        }
    }
    if recording.damage.list().is_empty() {
        launched.retain(|module| !awaited.contains_key(module));
    }
    launched
}
