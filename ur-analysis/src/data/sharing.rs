//! Which of a launch's pointers lead to one memory. Equal bytes give other results when they are given twice.

use rustc_hash::FxHashMap;
use ur_trace::format::capture::{Dispatch, Launch, Reference};

fn name(dispatch: &Dispatch, reference: &Reference) -> String {
    match dispatch.argument(reference.argument).is_some_and(|argument| argument.bytes().len() > 8) {
        true => format!("the pointer at byte {} of argument {}", reference.offset, reference.argument),
        false => format!("argument {}", reference.argument),
    }
}

fn pointers(launch: &Launch) -> impl Iterator<Item = (&Dispatch, &Reference)> {
    launch.dispatches().flat_map(|dispatch| dispatch.references.iter().map(move |reference| (dispatch, reference)))
}

/// For each pointer, the position of the first that leads to its memory.
fn firsts(launch: &Launch) -> impl Iterator<Item = usize> {
    let mut seen = FxHashMap::default();
    pointers(launch).enumerate().map(move |(at, (_, reference))| *seen.entry(reference.memory).or_insert(at))
}

/// The first two pointers that lead to one memory in one launch, and to two in the other.
pub fn difference([before, after]: [&Launch; 2]) -> Option<String> {
    let places = |launch| pointers(launch).map(|(_, reference)| (reference.argument, reference.offset));
    places(before).eq(places(after)).then_some(())?;
    let (at, (was, is)) = firsts(before).zip(firsts(after)).enumerate().find(|(_, (was, is))| was != is)?;
    let (first, how) =
        if is != at { (is, "one allocation, and were in two") } else { (was, "two allocations, and were in one") };
    let named = |at| pointers(after).nth(at).map(|(dispatch, reference)| name(dispatch, reference));
    Some(format!("{} and {} are in {how}", named(first)?, named(at)?))
}
