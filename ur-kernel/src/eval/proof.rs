//! Proves that no two work-items take one byte, from the forms of their addresses.
//!
//! An address is a sum of numbers with strides, as a place in a grid is. If each stride is more than all below it can add
//! up to, two equal addresses have equal numbers. If the ids follow from those, both are of one work-item.

use super::bases::{Shared, Values};
use super::footprint::{Axis, Key, axes};
use super::machine::{Root, Seen};
use crate::inputs::Word;
use crate::numbers::{Facts, Linear, Numbers, Span, Symbol, gcd};
use rustc_hash::FxHashMap;

/// With more pairs of accesses to try, nothing is proved.
const MOST_PAIRS: usize = 4_000_000;
const MOST_PROOFS: usize = 20_000;

/// A pointer that is so many bytes after another, in the same allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Alias {
    pub pointer: Word,
    pub base: Word,
    pub offset: i128,
}

/// The root that stands for all in the same memory, and the offset of this one from it.
pub fn place(root: Root, aliases: &[Alias]) -> (Root, i128) {
    let alias = aliases.iter().find(|alias| root == Root::Given(alias.pointer));
    alias.map_or((root, 0), |alias| (Root::Given(alias.base), alias.offset))
}

/// The keys that must be equal if a sum over these axes, plus something in `gap` and any multiple of `period`, is the same
/// for two work-items. The axes are sorted.
fn equal_keys(axes: &[Axis], gap: Span, period: i128) -> Vec<Key> {
    let nearest = if period > 0 { (gap.low.midpoint(gap.high) + period / 2).div_euclid(period) * period } else { 0 };
    let (mut reach, mut keys) = ((gap.low - nearest).abs().max((gap.high - nearest).abs()), Vec::new());
    for axis in axes {
        if axis.stride.abs() > reach {
            keys.push(axis.key)
        } else {
            keys.clear()
        }
        reach = reach.saturating_add(axis.stride.abs().saturating_mul(axis.span.high - axis.span.low));
    }
    if period == 0 || period > reach { keys } else { Vec::new() }
}

/// Two accesses, each by any work-item.
struct Pair<'a> {
    numbers: &'a Numbers,
    facts: [&'a Facts; 2],
    ids: &'a [Vec<Symbol>; 2],
}

impl Pair<'_> {
    fn is_fixed(&self, linear: &Linear) -> bool {
        let [left, right] = self.facts.map(|facts| facts.span(self.numbers, linear));
        left.hull(right).only().is_some()
    }

    fn is_equal(&self, equal: &[Key], key: Key) -> bool {
        equal.contains(&key)
            || match key {
                Key::Symbol(symbol) => self.is_fixed(&Linear::of(symbol)),
                Key::Remainder(symbol) => {
                    self.numbers.quotient(symbol).is_some_and(|quotient| self.is_fixed(&quotient.remainder.linear()))
                }
            }
    }

    /// Whether a symbol is an id, or is made of ids alone.
    fn is_of_ids(&self, symbol: Symbol, depth: u32) -> bool {
        let quotient = self.numbers.quotient(symbol).filter(|_| depth > 0);
        self.ids.iter().any(|ids| ids.contains(&symbol))
            || quotient
                .is_some_and(|quotient| quotient.dividend.terms.iter().all(|term| self.is_of_ids(term.0, depth - 1)))
    }

    /// The axes that two sums share, with spans that hold both, and for each sum its others.
    fn shared(&self, sums: [&Linear; 2], is_wanted: impl Fn(Key) -> bool) -> (Vec<Axis>, [Vec<Axis>; 2]) {
        let [left, right] = [0, 1].map(|side| axes(self.numbers, self.facts[side], sums[side]));
        let twin = |axis: &Axis, others: &[Axis]| {
            let twin =
                others.iter().find(|other| (other.key, other.stride) == (axis.key, axis.stride) && is_wanted(axis.key));
            twin.map(|twin| Axis { span: axis.span.hull(twin.span), ..*axis })
        };
        let alone = |own: &[Axis], others| own.iter().copied().filter(|axis| twin(axis, others).is_none()).collect();
        (left.iter().filter_map(|axis| twin(axis, &right)).collect(), [alone(&left, &right), alone(&right, &left)])
    }

    /// A quotient and its remainder give their dividend, and that may give more.
    fn complete(&self, equal: &mut Vec<Key>) {
        for &symbol in self.numbers.quotients().iter().rev().take(64) {
            let is_known = [Key::Symbol, Key::Remainder].iter().all(|key| self.is_equal(equal, key(symbol)));
            if let Some(quotient) = self.numbers.quotient(symbol).filter(|_| is_known) {
                let (mut axes, _) = self.shared([&quotient.dividend; 2], |_| true);
                axes.retain(|axis| !self.is_equal(equal, axis.key));
                equal.extend(equal_keys(&axes, Span::at(0), 0));
            }
        }
    }

    /// Whether they can take one byte only if these symbols are equal. `gap` is what else lies between their bytes.
    fn forces(&self, offsets: [&Linear; 2], gap: Span, wanted: &[&Symbol]) -> bool {
        let of_ids = |(Key::Symbol(symbol) | Key::Remainder(symbol)): Key| self.is_of_ids(symbol, 4);
        [self.shared(offsets, |_| true), self.shared(offsets, of_ids)].into_iter().any(|(shared, others)| {
            let (mut gap, mut period, widest) = (gap, 0, shared.last().map_or(0, |axis| axis.stride.abs()));
            for (axes, sign) in others.iter().zip([1, -1]) {
                for axis in axes {
                    match axis.stride.abs() > widest && axis.span.only().is_none() {
                        true => period = gcd(period, axis.stride.unsigned_abs()),
                        false => gap = gap.plus(axis.span.times(sign * axis.stride)),
                    }
                }
            }
            let mut equal = equal_keys(&shared, gap, period as i128);
            self.complete(&mut equal);
            wanted.iter().all(|&&symbol| self.is_equal(&equal, Key::Symbol(symbol)))
        }) || self.forces_in_turn(offsets, gap, wanted)
    }

    /// Whether a symbol must be equal in two sums. Either the rest spans less than its stride, as a chunk of an array
    /// does, or the rest moves only in longer strides, as a loop over a grid does.
    fn forces_one(&self, sums: &[Linear; 2], gap: Span, symbol: Symbol) -> Option<[Linear; 2]> {
        let factor = Some(sums[0].factor(symbol)).filter(|&factor| factor != 0 && factor == sums[1].factor(symbol))?;
        let [left, right] = sums.each_ref().map(|sum| sum.plus(factor.wrapping_neg(), &Linear::of(symbol)));
        let (rests, stride) = ([left?, right?], i128::from(factor).abs());
        let [own, other] = self.facts.map(|facts| facts.of_symbol(self.numbers, symbol));
        let furthest = (own.high - other.low).max(other.high - own.low).saturating_mul(stride);
        let [left, right] = [0, 1].map(|side| self.facts[side].span(self.numbers, &rests[side]));
        let apart = left.plus(right.times(-1)).plus(gap);
        let has_step = |sign| !apart.times(sign).meet(Span::new(stride, furthest)).shrunk(stride).is_empty();
        let period =
            rests.iter().flat_map(|rest| &rest.terms).fold(0, |all, term| gcd(all, term.1.unsigned_abs().into()));
        let axis = Axis { key: Key::Symbol(symbol), stride, span: own.hull(other) };
        let is_periodic = period > 0 && !equal_keys(&[axis], gap, period as i128).is_empty();
        (is_periodic || !(has_step(1) || has_step(-1))).then_some(rests)
    }

    /// [`Self::forces`], by one id after another. It makes use of what is known of parts of the sums.
    fn forces_in_turn(&self, offsets: [&Linear; 2], gap: Span, wanted: &[&Symbol]) -> bool {
        let (mut sums, mut left) = (offsets.map(|sum| Linear { constant: 0, ..sum.clone() }), self.ids.concat());
        left.retain(|&symbol| !self.is_fixed(&Linear::of(symbol)));
        while left.iter().any(|symbol| wanted.contains(&symbol)) {
            let mut forced =
                left.iter().enumerate().filter_map(|(at, &symbol)| Some((at, self.forces_one(&sums, gap, symbol)?)));
            let Some((at, rests)) = forced.next() else { return false };
            (sums, _) = (rests, left.remove(at));
        }
        true
    }
}

/// Whether atomics may order two accesses, as a flag does: one comes before an atomic write, and the other after an atomic read.
fn has_flag(last_release: Option<usize>, first_acquire: Option<usize>, [left, right]: [usize; 2]) -> bool {
    last_release
        .zip(first_acquire)
        .is_some_and(|(release, acquire)| left.min(right) < release && acquire < left.max(right))
}

/// The pairs of roots whose accesses may race. `ids` are the symbols of the places in a group, and those of the groups.
pub fn unproved(values: &Values, seen: &[Seen], aliases: &[Alias], ids: &[Vec<Symbol>; 2]) -> Vec<[Root; 2]> {
    let (numbers, mut leaders) = (&values.numbers, FxHashMap::<u64, u64>::default());
    let leader = |leaders: &FxHashMap<u64, u64>, phase| {
        std::iter::successors(Some(phase), |phase| leaders.get(phase).copied()).last()
    };
    for phases in &values.joined_phases {
        let [new, old] = phases.map(|phase| leader(&leaders, phase));
        leaders.extend(new.zip(old).filter(|(new, old)| new != old));
    }
    let release = seen.iter().rposition(|seen| seen.way.is_atomic() && seen.way.writes());
    let acquire = seen.iter().position(|seen| seen.way.is_atomic() && seen.way.reads());
    let is_guarded =
        |seen: &Seen| seen.form.iter().flat_map(|form| form.2.all()).any(|fact| numbers.origin(&fact.terms).is_data);
    // What an atomic returns can choose one work-item or group, as a counter finds the last to finish.
    let is_elected = |seen: &Seen, order: usize| acquire.is_some_and(|acquire| acquire < order) && is_guarded(seen);
    // An atomic orders an access only if its result can decide on that, or on another turn of a loop that waits.
    let wait = seen.iter().position(|seen| seen.way.is_atomic() && seen.way.reads() && is_guarded(seen));
    let heeded = |later: &Seen| if later.is_open || is_guarded(later) { acquire } else { wait };
    let is_shared = |(_, seen): &(usize, &Seen)| !matches!(seen.root, Root::Elsewhere | Root::Private { .. });
    let mut all: Vec<_> = seen
        .iter()
        .enumerate()
        .filter(is_shared)
        .map(|(order, seen)| (place(seen.root, aliases), order, seen))
        .collect();
    all.sort_by_key(|&((memory, _), ..)| memory);
    let (mut found, mut pairs, mut proofs) = (Vec::new(), 0, 0);
    for alike in all.chunk_by(|left, right| left.0.0 == right.0.0) {
        for &((memory, own_shift), own_order, own) in alike.iter().filter(|(.., seen)| seen.way.writes()) {
            let mut may_race = |&&((_, shift), order, other): &&((Root, i128), usize, &Seen)| {
                let is_local = matches!(memory, Root::Local(_));
                let is_harmless = own.stored.is_some()
                    && own.stored == other.stored
                    && own.bytes == other.bytes
                    && own.is_exact
                    && !own.way.reads();
                let is_tried = is_harmless
                    || (other.way.writes() && order < own_order)
                    || (own.way.is_atomic() && other.way.is_atomic());
                pairs += 1;
                if is_tried
                    || own.bytes.shifted(own_shift - shift).first_common(&other.bytes, other.bytes.first).is_none()
                {
                    return pairs > MOST_PAIRS;
                }
                let is_apart = leader(&leaders, own.phase.of_memory(is_local))
                    != leader(&leaders, other.phase.of_memory(is_local));
                let wanted: Vec<_> =
                    ids[0].iter().filter(|_| !is_apart).chain(ids[1].iter().filter(|_| !is_local)).collect();
                if wanted.is_empty()
                    || (is_elected(own, own_order) && is_elected(other, order))
                    || (own_order != order
                        && has_flag(release, heeded(&seen[own_order.max(order)]), [own_order, order]))
                {
                    return false;
                }
                proofs += 1;
                let prove = || {
                    let [left, right] = [own.form.as_deref().filter(|_| proofs < MOST_PROOFS)?, other.form.as_deref()?];
                    let [own, other] =
                        [left, right].map(|(offset, _, facts)| numbers.read_plainly(facts, *offset, 64, true));
                    let ((own, other), pair) = (own.zip(other)?, Pair { numbers, facts: [&left.2, &right.2], ids });
                    let gap = Span::new(1 - right.1, left.1 - 1)
                        .plus(Span::at(own.constant + own_shift - other.constant - shift));
                    Some(memory != Root::Local(Shared::Any) && pair.forces([&own, &other], gap, &wanted))
                };
                prove() != Some(true)
            };
            let racy = alike.iter().find(|other| !found.contains(&[own.root, other.2.root]) && may_race(other));
            found.extend(racy.map(|other| [own.root, other.2.root]));
        }
    }
    found
}
