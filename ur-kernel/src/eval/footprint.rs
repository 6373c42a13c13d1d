//! The bytes that one access can take.

use crate::bytes::Bytes;
use crate::numbers::{Facts, Linear, Numbers, Span, Sum, Symbol, gcd};
use smallvec::SmallVec;

/// A number that an offset is made of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Key {
    Symbol(Symbol),
    /// That which belongs to this quotient.
    Remainder(Symbol),
}

#[derive(Debug, Clone, Copy)]
pub struct Axis {
    pub key: Key,
    pub stride: i128,
    pub span: Span,
}

/// Writes an offset as a sum of independent parts, each a stride times a number in a span, least stride first. An index
/// that is made with `/` and `%` so has one part for its row and one for its column.
pub fn axes(numbers: &Numbers, facts: &Facts, offset: &Linear) -> SmallVec<[Axis; 4]> {
    let (mut rest, mut axes) = (Linear { constant: 0, ..offset.clone() }, SmallVec::<[_; 4]>::new());
    for (symbol, quotient) in offset.terms.iter().rev().filter_map(|term| Some((term.0, numbers.quotient(term.0)?))) {
        let remainder = quotient.remainder.linear();
        let (pivot, factor) = remainder.terms[0];
        let times = rest.factor(pivot).checked_div(factor).unwrap_or(0);
        let fewer = rest.plus(times.wrapping_neg(), &remainder);
        let is_gone = |fewer: &Linear| quotient.dividend.terms.iter().all(|term| fewer.factor(term.0) == 0);
        if let Some(fewer) = fewer.filter(|fewer| times != 0 && is_gone(fewer)) {
            rest = fewer;
            axes.push(Axis {
                key: Key::Remainder(symbol),
                stride: times.into(),
                span: facts.span(numbers, &remainder),
            });
        }
    }
    axes.extend(rest.terms.iter().map(|&(symbol, factor)| Axis {
        key: Key::Symbol(symbol),
        stride: factor.into(),
        span: facts.of_symbol(numbers, symbol),
    }));
    axes.sort_by_key(|axis: &Axis| axis.stride.abs());
    axes
}

/// Those of an access at this offset, of at most this size.
pub fn footprint(numbers: &Numbers, facts: &Facts, offset: Sum, size: i128) -> Bytes {
    if offset.terms == 0 {
        return Bytes::between(offset.constant.into(), i128::from(offset.constant) + size - 1);
    }
    let Some(offset) = numbers.read_plainly(facts, offset, 64, true) else {
        return Bytes::between(i64::MIN.into(), i64::MAX.into());
    };
    let (span, axes) = (facts.span(numbers, &offset), axes(numbers, facts, &offset));
    let all = Bytes::between(span.low, span.high.max(span.low) + size - 1);
    let (mut best, mut row) = (all, Span::new(offset.constant, offset.constant + size - 1));
    for (position, &Axis { stride, span, .. }) in axes.iter().enumerate() {
        let pitch = axes[position..].iter().fold(0, |pitch, axis| gcd(pitch, axis.stride.unsigned_abs()));
        let rows = all.in_rows(row.low, row.high - row.low + 1, pitch as i128);
        best = std::cmp::min_by_key(best, rows, Bytes::count);
        row = row.plus(span.times(stride));
    }
    best
}
