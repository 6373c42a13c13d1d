//! Which kernel of some runs is which of the others, where their types have changed.

use crate::report::{Kernel, Summary};
use std::collections::BTreeMap;

/// Its type, and its label.
pub type Key<'a> = (&'a str, Option<&'a str>);

pub fn key(kernel: &Kernel) -> Key<'_> {
    (&kernel.full_name, kernel.label.as_deref())
}

/// What may outlast a change of type, surest first: its label, its line, its short name, and that without what follows
/// the function's name.
const MARKS: [fn(&Kernel) -> Option<String>; 4] = [
    |kernel| kernel.label.clone(),
    |kernel| kernel.source.as_ref().filter(|source| source.line.is_some()).map(|source| source.file_and_line()),
    |kernel| Some(kernel.row.name.clone()),
    |kernel| kernel.row.name.split([':', '<']).next().map(Into::into),
];

/// By a kernel that only the later runs have, the one that only the earlier ones have. A mark pairs two kernels only if no
/// other is left that has it.
pub fn renamed<'a>(sides: [&[&'a Summary]; 2]) -> BTreeMap<Key<'a>, Key<'a>> {
    let all = sides.map(|runs| {
        BTreeMap::from_iter(runs.iter().flat_map(|run| &run.device.kernels).map(|kernel| (key(kernel), kernel)))
    });
    let mut left = [0, 1].map(|side| {
        Vec::from_iter(all[side].values().copied().filter(|kernel| !all[1 - side].contains_key(&key(kernel))))
    });
    let mut pairs = BTreeMap::new();
    for mark in MARKS {
        let mut marked = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (side, kernels) in left.iter().enumerate() {
            for (mark, kernel) in kernels.iter().filter_map(|&kernel| Some((mark(kernel)?, kernel))) {
                marked.entry(mark).or_default()[side].push(key(kernel));
            }
        }
        let found = marked.into_values().filter(|both| both.iter().all(|side| side.len() == 1));
        pairs.extend(found.map(|[before, after]| (after[0], before[0])));
        let taken = std::collections::BTreeSet::from_iter(pairs.iter().flat_map(|(&after, &before)| [after, before]));
        left.iter_mut().for_each(|kernels| kernels.retain(|kernel| !taken.contains(&key(kernel))));
    }
    pairs
}
