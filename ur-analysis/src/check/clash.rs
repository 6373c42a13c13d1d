//! Whether two pieces of work that nothing orders take the same byte.

use super::parts::{Part, overlap};
use ur_trace::format::touches::Way;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    /// The bytes of one lie wholly before those of the other.
    Apart,
    /// They lie among one another, and none of those that were tried is taken by both.
    Interleaved,
    /// Their addresses depend on data.
    Unjudged,
    /// One takes an area from end to end, and the other uses it at addresses that are not known.
    Somewhere([Way; 2]),
    /// Both take this byte, if data lets them.
    Likely([Way; 2], u64),
    Sure([Way; 2], u64),
}

impl Verdict {
    /// It is higher for one that says more.
    pub fn rank(self) -> u8 {
        match self {
            Self::Apart => 0,
            Self::Interleaved => 1,
            Self::Unjudged => 2,
            Self::Somewhere(_) => 3,
            Self::Likely(..) => 4,
            Self::Sure(..) => 5,
        }
    }
}

/// A byte that a use of each takes, and whether they surely do.
fn common(both: [(&Part, usize); 2], budget: &mut u64) -> Option<(bool, u64)> {
    let mut bytes: Vec<_> = both.iter().flat_map(|(part, used)| part.samples(*used)).flatten().collect();
    bytes.sort_unstable();
    bytes.dedup();
    let mut likely = None;
    for byte in bytes.into_iter().filter(|&it| both[0].0.area.holds(it)) {
        *budget = budget.checked_sub(1)?;
        match both.iter().try_fold(true, |is_sure, (part, used)| Some(part.takes(*used, byte)? && is_sure)) {
            Some(true) => return Some((true, byte)),
            Some(false) => likely = likely.or(Some((false, byte))),
            None => {}
        }
    }
    likely
}

fn is_whole((part, used): (&Part, usize)) -> bool {
    let (area, last) = (part.area, part.area.size.checked_sub(1));
    last.is_some_and(|last| [0, last / 2, last].iter().all(|at| part.takes(used, area.start + at) == Some(true)))
}

fn judge_uses(both: [(&Part, usize); 2], ways: [Way; 2], budget: &mut u64) -> Verdict {
    let [a, b] = both.map(|(part, used)| part.hull(used));
    if !a.zip(b).is_some_and(|(a, b)| overlap(&a, &b)) {
        return Verdict::Apart;
    }
    let [a, b] = both.map(|(part, used)| part.samples(used).contains(&None));
    match common(both, budget) {
        Some((true, byte)) => Verdict::Sure(ways, byte),
        Some((false, byte)) => Verdict::Likely(ways, byte),
        None if *budget == 0 => Verdict::Unjudged,
        None if (a && is_whole(both[1])) || (b && is_whole(both[0])) => Verdict::Somewhere(ways),
        None if a || b => Verdict::Unjudged,
        None => Verdict::Interleaved,
    }
}

/// Both are of one area. Each byte that is tried takes one from the budget.
pub fn judge([a, b]: [&Part; 2], budget: &mut u64) -> Verdict {
    let mut verdict = Verdict::Apart;
    for (of_a, way_a) in a.uses() {
        for (of_b, way_b) in b.uses() {
            if (way_a.writes() || way_b.writes()) && !(way_a.is_atomic() && way_b.is_atomic()) {
                let new = judge_uses([(a, of_a), (b, of_b)], [way_a, way_b], budget);
                verdict = std::cmp::max_by_key(new, verdict, |it| it.rank());
            }
            if matches!(verdict, Verdict::Sure(..)) || *budget == 0 {
                return verdict;
            }
        }
    }
    verdict
}
