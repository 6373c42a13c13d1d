//! Whether two pieces of work that nothing orders take the same byte.

use ur_kernel::{Answer, Bytes, Way};
use ur_model::{Part, Span};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    /// It is proved that no byte is taken by both, unless they only read it or use it atomically.
    Apart,
    /// Their addresses depend on data, or the search for a common byte has ended without an answer.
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
            Self::Unjudged => 1,
            Self::Somewhere(_) => 2,
            Self::Likely(..) => 3,
            Self::Sure(..) => 4,
        }
    }
}

type Side<'p, 'a> = (&'p Part<'a>, Span<'p>);

/// If it takes this byte: whether it surely does.
fn takes((part, span): Side, byte: i128, budget: &mut u64) -> Option<bool> {
    Some(part.find(&span, Some(Bytes::between(byte, byte)), budget).witness()?.is_sure)
}

fn is_whole(side: Side, budget: &mut u64) -> bool {
    let Bytes { first, last, .. } = side.0.area.bytes();
    side.0.area.size > 0
        && [first, first.midpoint(last), last].iter().all(|&byte| takes(side, byte, budget) == Some(true))
}

/// Asks each side in turn for a byte within the bounds of the other, and then the other whether it takes that.
fn common(both: [Side; 2], first: i128, budget: &mut u64) -> Answer<(bool, i128)> {
    let last = both[0].1.bytes.last.min(both[1].1.bytes.last);
    for from in [first, first.midpoint(last), last] {
        for [(part, span), other] in [both, [both[1], both[0]]] {
            let Some(wanted) = other.1.bytes.within(from, last) else { continue };
            match part.find(&span, Some(wanted), budget) {
                Answer::No if from == first => return Answer::No,
                Answer::Yes(witness) => {
                    if let Some(is_sure) = takes(other, witness.byte, budget) {
                        return Answer::Yes((is_sure && witness.is_sure, witness.byte));
                    }
                }
                _ => {}
            }
        }
    }
    Answer::Unknown(ur_kernel::Undecided::Budget)
}

fn judge_spans(both: [Side; 2], budget: &mut u64) -> Verdict {
    let ([(_, left), (_, right)], ways) = (both, both.map(|(_, span)| span.way));
    let Some(first) = left.bytes.first_common(&right.bytes, left.bytes.first) else { return Verdict::Apart };
    match [left.is_open, right.is_open].iter().position(|&is_open| is_open) {
        Some(open) if is_whole(both[1 - open], budget) => Verdict::Somewhere(ways),
        Some(_) => Verdict::Unjudged,
        None => match common(both, first, budget) {
            Answer::Yes((true, byte)) => Verdict::Sure(ways, byte as u64),
            Answer::Yes((false, byte)) => Verdict::Likely(ways, byte as u64),
            Answer::No => Verdict::Apart,
            Answer::Unknown(_) => Verdict::Unjudged,
        },
    }
}

/// Both are of one area. The searches take their steps from the budget.
pub fn judge([earlier, later]: [&Part; 2], budget: &mut u64) -> Verdict {
    let mut verdict = Verdict::Apart;
    for old in earlier.spans_inside() {
        for new in later.spans_inside() {
            if (old.way.writes() || new.way.writes()) && !(old.way.is_atomic() && new.way.is_atomic()) {
                let own = judge_spans([(earlier, old), (later, new)], budget);
                verdict = std::cmp::max_by_key(own, verdict, |verdict| verdict.rank());
            }
            if matches!(verdict, Verdict::Sure(..)) {
                return verdict;
            }
        }
    }
    verdict
}
