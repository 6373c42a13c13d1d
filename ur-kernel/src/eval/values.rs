//! The operations on values. They keep track of the pointer that an address is made from.

use super::bases::{Base, LOADED, NOTHING, Rank, Shared, Value, Values};
use crate::ir::{Op, Space};
use crate::numbers::{Fact, Facts, Origin, Span, Sum};

impl Values<'_> {
    /// With no base, unless it may be a pointer.
    pub fn plain(&mut self, value: Value) -> Value {
        if value.base > LOADED && self.rank(value.base) == Rank::Number { self.number(value).into() } else { value }
    }

    fn is_local(&self, value: Value) -> bool {
        matches!(self.base(value.base), Base::Local(_))
    }

    /// Whether it points into memory that is never at null.
    fn is_never_null(&self, value: Value) -> bool {
        matches!(self.base(value.base), Base::Private(_) | Base::Local(_) | Base::Constant(_))
    }

    fn moved(&mut self, pointer: Value, times: i64, by: Value) -> Value {
        let by = self.number(by);
        Value { offset: self.numbers.add(pointer.offset, times, by, 64), ..pointer }
    }

    fn add(&mut self, [left, right]: [Value; 2]) -> Value {
        match [left, right].map(|side| self.rank(side.base)) {
            [Rank::Possible, Rank::Possible] if left.base != right.base => {
                Value { base: self.either([left.base, right.base]), offset: self.numbers.unknown(64) }
            }
            [own, other] if own < other => self.moved(right, 1, left),
            _ => self.moved(left, 1, right),
        }
    }

    pub fn compute(&mut self, facts: &mut Facts, op: Op, bits: u8, sides: [Value; 2]) -> Value {
        if sides[0].base | sides[1].base == NOTHING {
            return self.numbers.compute(facts, op, bits, sides.map(|side| side.offset)).into();
        }
        if op == Op::Offset {
            self.declare(sides[0].base);
            return self.moved(sides[0], 1, sides[1]);
        }
        let [left, right] = sides.map(|side| self.plain(side));
        // A GPU's addresses in local memory may have 32 bits.
        let is_wide = bits == 64 || self.is_local(left) || self.is_local(right);
        let is_alike = left.base == right.base && !matches!(self.base(left.base), Base::Several(_));
        let offsets = [left.offset, right.offset];
        match (op, right.offset.as_exact().filter(|_| right.base == NOTHING)) {
            (Op::Add, _) if is_wide => return self.add([left, right]),
            (Op::Sub | Op::Equal, _) if is_alike => return self.numbers.compute(facts, op, bits, offsets).into(),
            (Op::Less, _) if is_alike && left.base > LOADED && is_wide => {
                return self.numbers.compute(facts, Op::SignedLess, 64, offsets).into();
            }
            (Op::Sub, _) if is_wide && right.base <= LOADED => return self.moved(left, -1, right),
            (Op::Equal, Some(0)) if self.is_never_null(left) => return Sum::exact(0).into(),
            (Op::And, Some(0xffff_ffff)) | (Op::Extend, _) if self.is_local(left) => return left,
            _ => {}
        }
        let numbers = [left, right].map(|side| self.number(side));
        let result = self.numbers.compute(facts, op, bits, numbers);
        // A pointer that is aligned, or gets low bits set, is still that pointer.
        let is_aligned = op == Op::And && numbers[1].as_exact().is_some_and(|mask| mask >> 32 != 0);
        if is_wide && right.base == NOTHING && (is_aligned || matches!(op, Op::Or | Op::Xor)) {
            let base = self.number_of(left.base);
            return Value { base: left.base, offset: self.numbers.add(result, -1, base, 64) };
        }
        if !matches!(op, Op::Equal | Op::Less | Op::SignedLess | Op::And | Op::Rem) {
            [left, right].into_iter().for_each(|side| self.loosen(side.base));
        }
        result.into()
    }

    pub fn blend(&mut self, bits: u8, from: impl IntoIterator<Item = Value>) -> Value {
        let base = self.pointers_among(from.into_iter().map(|value| value.base));
        Value { base, offset: self.numbers.unknown(bits) }
    }

    pub fn cast(&mut self, pointer: Value, space: Option<Space>) -> Value {
        match space {
            Some(Space::Local) if !self.members(pointer.base).iter().all(|&id| self.is_local(Value::at(id))) => {
                Value { base: self.id(Base::Local(Shared::Any)), offset: self.numbers.unknown(64) }
            }
            _ if pointer.base == NOTHING && pointer.offset.as_exact().is_none() => Value { base: LOADED, ..pointer },
            _ => {
                self.declare(pointer.base);
                pointer
            }
        }
    }

    pub fn is_in(&mut self, pointer: Value, space: Space) -> Value {
        let members = self.members(pointer.base);
        let mut answers =
            members.iter().filter(|&&id| id != NOTHING || members.len() == 1).map(|&id| match self.base(id) {
                Base::Private(_) => space == Space::Private,
                Base::Local(_) => space == Space::Local,
                _ => space == Space::Global,
            });
        let first = answers.next().unwrap_or_default();
        if answers.all(|answer| answer == first) { Sum::exact(first.into()) } else { self.numbers.unknown(1) }.into()
    }

    /// What a condition is, or else the facts that hold where it is 0 and where it is 1.
    pub fn decide(&mut self, facts: &mut Facts, condition: Value) -> Result<bool, [Facts; 2]> {
        let condition = self.number(condition);
        if let Some(number) = condition.as_exact() {
            return Ok(number & 1 == 1);
        }
        let condition = self.numbers.read(facts, condition, 1, false);
        let side = |value| {
            let mut side = facts.clone();
            side.assume(&self.numbers, &Fact::new(&condition, Span::at(value))).map(|()| side)
        };
        match [0, 1].map(side) {
            [Some(no), Some(yes)] => Err([no, yes]),
            [_, yes] => Ok(yes.is_some()),
        }
    }

    pub fn select(&mut self, facts: &mut Facts, condition: Value, [no, yes]: [Value; 2]) -> Value {
        if no == yes {
            return no;
        }
        match self.decide(facts, condition) {
            Ok(holds) => [no, yes][usize::from(holds)],
            Err([if_no, if_yes]) => {
                let origin = Origin { is_data: false, ..self.numbers.origin_of_sum(condition.offset) };
                self.join([(no, &if_no), (yes, &if_yes)], origin, facts)
            }
        }
    }

    /// A value that is either, each on its own path. `merged` holds on both, and `choice` is what decides between them.
    pub fn join(&mut self, sides: [(Value, &Facts); 2], choice: Origin, merged: &mut Facts) -> Value {
        if sides[0].0 == sides[1].0 {
            return sides[0].0;
        }
        let [left, right] = sides.map(|(value, _)| self.plain(value));
        let offsets = [(left.offset, sides[0].1), (right.offset, sides[1].1)];
        if left.base == right.base || left.base.max(right.base) == LOADED || left.base.min(right.base) > LOADED {
            let base = if left.base == right.base { left.base } else { self.either([left.base, right.base]) };
            return Value { base, offset: self.numbers.join(offsets, choice, merged) };
        }
        let (pointer, number) = if left.base > LOADED { (left, right) } else { (right, left) };
        match number == Value::default() {
            true => Value { base: self.either([pointer.base, NOTHING]), ..pointer },
            false => Value { base: self.either([pointer.base, LOADED]), offset: self.numbers.unknown(64) },
        }
    }
}
