//! Finds which thread of one run is which of the other.

use super::run::Thread;
use std::collections::{HashMap, VecDeque};

pub type Pair<'a> = [Option<&'a Thread>; 2];

/// Threads that did the same are paired whichever began first, and the rest in order.
pub fn pair<'a>(a: &'a [Thread], b: &'a [Thread]) -> Vec<Pair<'a>> {
    let (mut pairs, mut left): (Vec<Pair>, Vec<_>) =
        (a.iter().map(|item| [Some(item), None]).collect(), b.iter().collect());
    for exact in [Some(true), Some(false), None] {
        let (key, mut waiting) =
            (|thread: &Thread| exact.map(|exact| thread.key(exact)), HashMap::<_, VecDeque<_>>::new());
        left.drain(..).for_each(|thread| waiting.entry(key(thread)).or_default().push_back(thread));
        for [ours, theirs] in pairs.iter_mut().filter(|pair| pair[1].is_none()) {
            *theirs = ours.and_then(|ours| waiting.get_mut(&key(ours))?.pop_front());
        }
        left.extend(waiting.into_values().flatten());
        left.sort_by_key(|thread| thread.number);
    }
    pairs.into_iter().chain(left.into_iter().map(|item| [None, Some(item)])).collect()
}
