//! The operations on sums. Each result holds every value that the operation can give on its path.

use super::facts::Facts;
use super::linear::{Fact, Linear, Span, Terms, combine, gcd};
use super::symbols::{Definition, Numbers, Origin, Quotient, Sum};
use crate::ir::{Op, mask, with_sign};

/// A quotient by more than this has no symbol of its own, since its factors would not fit.
const LARGEST_DIVISOR: i128 = 1 << 60;
const BIT: Span = Span { low: 0, high: 1 };

impl Numbers {
    pub fn compute(&mut self, facts: &mut Facts, op: Op, bits: u8, sides: [Sum; 2]) -> Sum {
        let [left, right] = sides;
        if let (Some(left), Some(right)) = (left.as_exact(), right.as_exact()) {
            let is_narrow = bits > 1 && !matches!(op, Op::Equal | Op::Less | Op::SignedLess);
            return match op.apply(bits, left, right) {
                Some(number) if is_narrow || op == Op::Extend => Sum::exact(with_sign(number, bits) as u64),
                Some(number) => Sum::exact(number & 1),
                None => self.unknown(bits),
            };
        }
        let result = match op {
            Op::Add | Op::Offset => Some(self.add(left, 1, right, bits)),
            Op::Sub => Some(self.add(left, -1, right, bits)),
            Op::Mul => self.multiply(facts, bits, sides),
            Op::Div | Op::Rem | Op::SignedDiv | Op::SignedRem => self.divide(facts, op, bits, sides),
            Op::MulHigh | Op::SignedMulHigh => self.multiply_high(facts, op == Op::SignedMulHigh, bits, sides),
            Op::Left | Op::Right | Op::SignedRight => self.shift(facts, op, bits, sides),
            Op::And | Op::Or | Op::Xor => self.bitwise(facts, op, bits, sides),
            Op::Equal => self.equal(facts, bits, sides),
            Op::Less | Op::SignedLess => self.less(facts, op == Op::SignedLess, bits, sides),
            Op::Extend => {
                let number = self.read(facts, left, bits, true);
                Some(self.pack(number, 64))
            }
        };
        result.unwrap_or_else(|| {
            let is_flag = matches!(op, Op::Equal | Op::Less | Op::SignedLess);
            let origin = self.origin_of(sides);
            self.within(if is_flag { BIT } else { Span::of_bits(bits, bits > 1) }, origin)
        })
    }

    fn origin_of(&self, [left, right]: [Sum; 2]) -> Origin {
        self.origin_of_sum(left).and(self.origin_of_sum(right))
    }

    /// `left` plus a multiple of `right`.
    pub fn add(&mut self, left: Sum, times: i64, right: Sum, bits: u8) -> Sum {
        let constant = left.constant.wrapping_add(right.constant.wrapping_mul(times));
        match (left.terms, times, right.terms, bits) {
            (terms, _, 0, 64) | (0, 1, terms, 64) => Sum { terms, constant },
            _ => {
                let add = |left: i64, right: i64| Some(left.wrapping_add(right.wrapping_mul(times)));
                let terms = combine(self.terms(left), self.terms(right), add).unwrap_or_default();
                self.pack(Linear { terms, constant: constant.into() }, bits)
            }
        }
    }

    /// Without the symbols that have only one value on this path.
    pub fn settled(&self, facts: &Facts, sum: Sum) -> Linear {
        let mut linear = self.linear(sum);
        linear.terms.retain(|&mut (symbol, factor)| {
            let only = facts.of_symbol(self, symbol).only().and_then(|only| i64::try_from(only).ok());
            let constant = only.and_then(|only| linear.constant.checked_add(i128::from(only) * i128::from(factor)));
            constant.inspect(|&constant| linear.constant = constant).is_none()
        });
        linear
    }

    /// What a register's bits stand for, if that needs no new symbol.
    pub fn read_plainly(&self, facts: &Facts, sum: Sum, bits: u8, is_signed: bool) -> Option<Linear> {
        let (linear, window) = (self.settled(facts, sum), Span::of_bits(bits, is_signed));
        let turns = |span: Span| match window.holds(span) {
            true => Some(0),
            false => span.plus(Span::at(-window.low)).over(1 << bits).only(),
        };
        let turns = turns(facts.rough_span(self, &linear)).or_else(|| turns(facts.span(self, &linear)))?;
        Some(linear.shifted(-turns << bits))
    }

    /// What a register's bits stand for.
    pub fn read(&mut self, facts: &mut Facts, sum: Sum, bits: u8, is_signed: bool) -> Linear {
        let window = Span::of_bits(bits, is_signed);
        let wrapped = self.read_plainly(facts, sum, bits, is_signed).or_else(|| {
            let linear = self.settled(facts, sum).shifted(-window.low);
            Some(self.remainder(facts, &linear, 1 << bits)?.shifted(window.low))
        });
        wrapped.unwrap_or_else(|| {
            let origin = self.origin(self.terms(sum));
            Linear::of(self.symbol(window, origin))
        })
    }

    /// Rounded down. The divisor is above 0.
    fn floor(&mut self, facts: &mut Facts, dividend: &Linear, divisor: i128) -> Option<Linear> {
        let mut divisor = i64::try_from(divisor).ok().filter(|_| divisor <= LARGEST_DIVISOR)?;
        let (mut whole, terms): (Terms, Terms) = dividend.terms.iter().copied().partition(|term| term.1 % divisor == 0);
        whole.iter_mut().for_each(|term| term.1 /= divisor);
        let whole = Linear { terms: whole, constant: dividend.constant.div_euclid(divisor.into()) };
        let mut rest = Linear { terms, constant: dividend.constant.rem_euclid(divisor.into()) };
        let common = gcd(rest.stride(), divisor as u128) as i64;
        rest.terms.iter_mut().for_each(|term| term.1 /= common);
        (rest.constant, divisor) = (rest.constant / i128::from(common), divisor / common);
        if let Some(only) = facts.span(self, &rest).over(divisor.into()).only() {
            return Some(whole.shifted(only));
        }
        let symbol = match self.known_quotients.get(&(rest.clone(), divisor)) {
            Some(&symbol) => symbol,
            None => {
                let span = Facts::default().span(self, &rest).over(divisor.into());
                let remainder = rest.plus(-divisor, &Linear::of(self.next_symbol()))?;
                let remainder = Fact::new(&remainder, Span::new(0, i128::from(divisor) - 1));
                let (origin, quotient) =
                    (self.origin(&rest.terms), Quotient { dividend: rest.clone(), divisor, remainder });
                let symbol = self.define(span, origin, Definition::Quotient(quotient.into()));
                self.known_quotients.insert((rest, divisor), symbol);
                self.quotients.push(symbol);
                symbol
            }
        };
        // If this finds that the path cannot be taken, any result will do.
        facts.follow_dividend(self, symbol);
        whole.plus(1, &Linear::of(symbol))
    }

    fn remainder(&mut self, facts: &mut Facts, dividend: &Linear, divisor: i128) -> Option<Linear> {
        let quotient = self.floor(facts, dividend, divisor)?;
        dividend.plus(-(divisor as i64), &quotient)
    }

    fn product(&self, facts: &Facts, [left, right]: &[Linear; 2]) -> Span {
        let (left, right) = (facts.span(self, left), facts.span(self, right));
        left.times(right.low).hull(left.times(right.high))
    }

    fn multiply(&mut self, facts: &mut Facts, bits: u8, sides: [Sum; 2]) -> Option<Sum> {
        for [factor, other] in [sides, [sides[1], sides[0]]] {
            if let Some(factor) = self.settled(facts, factor).as_number() {
                return Some(self.add(Sum::default(), factor as i64, other, bits));
            }
        }
        let [left, right] = sides.map(|side| self.read_plainly(facts, side, bits, true));
        let (read, origin) = ([left?, right?], self.origin_of(sides));
        let stride = read.iter().map(|side| gcd(side.stride(), side.constant.unsigned_abs()).min(1 << 64));
        let stride = stride.reduce(u128::saturating_mul).and_then(|stride| i64::try_from(stride).ok()).unwrap_or(1);
        let span = Some(self.product(facts, &read)).filter(|&span| Span::of_bits(64, true).holds(span))?;
        let multiples = self.within(span.over(stride.into()), origin);
        Some(self.add(Sum::default(), stride, multiples, bits))
    }

    fn multiply_high(&mut self, facts: &mut Facts, is_signed: bool, bits: u8, sides: [Sum; 2]) -> Option<Sum> {
        let read = sides.map(|side| self.read(facts, side, bits, is_signed));
        let span = self.product(facts, &read).over(1 << bits).meet(Span::of_bits(bits, is_signed));
        Some(self.within(span, self.origin_of(sides)))
    }

    fn divide(&mut self, facts: &mut Facts, op: Op, bits: u8, sides: [Sum; 2]) -> Option<Sum> {
        let (is_signed, is_quotient) =
            (matches!(op, Op::SignedDiv | Op::SignedRem), matches!(op, Op::Div | Op::SignedDiv));
        let [dividend, divisor] = sides.map(|side| self.read(facts, side, bits, is_signed));
        let [dividends, divisors] = [&dividend, &divisor].map(|side| facts.span(self, side));
        if let Some(divisor) = divisors.only().filter(|&divisor| divisor > 0 && dividends.low >= 0) {
            let divide = if is_quotient { Self::floor } else { Self::remainder };
            if let Some(result) = divide(self, facts, &dividend, divisor) {
                return Some(self.pack(result, bits));
            }
        }
        // Each result is between 0 and the dividend. A program that divides by 0 is not followed further.
        let (least, most) = (divisors.low.max(1), divisors.high.max(1));
        let span = match is_quotient {
            _ if divisors.low < 0 => return None,
            true => Span::new(dividends.low / least, dividends.high / least),
            false => dividends.hull(Span::at(0)).meet(Span::new(1 - most, most - 1)),
        };
        Some(self.within(span.hull(Span::at(0)), self.origin_of(sides)))
    }

    fn shift(&mut self, facts: &mut Facts, op: Op, bits: u8, sides: [Sum; 2]) -> Option<Sum> {
        let amount = self.read(facts, sides[1], bits, false);
        let amounts = Some(facts.span(self, &amount)).filter(|amounts| (0..bits.into()).contains(&amounts.high))?;
        if let (Op::Left, Some(amount)) = (op, amounts.only()) {
            return Some(self.add(Sum::default(), 1 << amount, sides[0], bits));
        }
        let number = self.read(facts, sides[0], bits, op != Op::Right);
        if let Some(shifted) = amounts.only().and_then(|amount| self.floor(facts, &number, 1 << amount)) {
            return Some(self.pack(shifted, bits));
        }
        let (numbers, apply) = (facts.span(self, &number), if op == Op::Left { Span::times } else { Span::over });
        let span = apply(numbers, 1 << amounts.low.max(0)).hull(apply(numbers, 1 << amounts.high));
        Some(self.within(span, self.origin_of(sides)))
    }

    fn logic(&mut self, op: Op, [left, right]: [Linear; 2]) -> Option<Sum> {
        let (left, right) = if left.terms.is_empty() { (right, left) } else { (left, right) };
        let is = |side: &Linear, value| Fact::new(side, Span::at(value));
        let (both, origin) = (left.plus(1, &right)?, self.origin(&left.terms).and(self.origin(&right.terms)));
        let implied = match (op, right.as_number()) {
            (Op::And, Some(0)) | (Op::Or, Some(1)) => return Some(self.pack(right, 64)),
            (Op::Xor, Some(1)) => return Some(self.pack(right.plus(-1, &left)?, 64)),
            (_, Some(_)) => return Some(self.pack(left, 64)),
            (Op::And, _) => [vec![Fact::new(&both, BIT)], vec![is(&left, 1), is(&right, 1)]],
            (Op::Or, _) => [vec![is(&left, 0), is(&right, 0)], vec![Fact::new(&both, Span::new(1, 2))]],
            _ => [Vec::new(), vec![is(&both, 1)]],
        };
        Some(self.flag(origin, implied))
    }

    /// The lowest bits of a register.
    fn lowest(&mut self, facts: &mut Facts, sum: Sum, count: u32, bits: u8) -> Sum {
        match count {
            0 => Sum::default(),
            _ if count >= bits.into() => sum,
            _ => {
                let lowest = self.read(facts, sum, count as u8, false);
                self.pack(lowest, bits)
            }
        }
    }

    fn bitwise(&mut self, facts: &mut Facts, op: Op, bits: u8, sides: [Sum; 2]) -> Option<Sum> {
        if bits == 1 {
            let sides = sides.map(|side| self.read(facts, side, 1, false));
            return self.logic(op, sides);
        }
        let [left, right] = if sides[0].terms == 0 { [sides[1], sides[0]] } else { sides };
        match (op, right.as_exact().map(|number| number & mask(bits))) {
            (Op::And, Some(0)) => return Some(Sum::default()),
            (Op::Xor, Some(ones)) if ones == mask(bits) => return Some(self.add(right, -1, left, bits)),
            (Op::And, Some(run)) if run.count_ones() + run.leading_zeros() + run.trailing_zeros() == 64 => {
                let [high, low] =
                    [64 - run.leading_zeros(), run.trailing_zeros()].map(|count| self.lowest(facts, left, count, bits));
                return Some(self.add(high, -1, low, bits));
            }
            _ => {}
        }
        let plain = [left, right].map(|side| self.read_plainly(facts, side, bits, false));
        let highs = plain.each_ref().map(|side| side.as_ref().map_or(i128::MAX, |side| facts.span(self, side).high));
        if let ([Some(left), Some(right)], ..=1) = (plain, highs[0].max(highs[1])) {
            return self.logic(op, [left, right]);
        }
        let (large, small, high) = if highs[0] < highs[1] { (right, left, highs[0]) } else { (left, right, highs[1]) };
        let (width, origin) = (128 - high.max(0).leading_zeros(), self.origin_of(sides));
        (width < bits.into()).then_some(())?;
        if op == Op::And {
            return Some(self.within(Span::new(0, high.max(0)), origin));
        }
        // Only the lowest bits of the larger change.
        let low = self.lowest(facts, large, width, bits);
        let changed = if low == Sum::default() { small } else { self.within(Span::new(0, (1 << width) - 1), origin) };
        let upper = self.add(large, -1, low, bits);
        Some(self.add(upper, 1, changed, bits))
    }

    /// The flag that is 1 where all these facts hold. Where it is 0, the others do.
    fn test(&mut self, facts: &Facts, origin: Origin, all: Vec<Fact>, otherwise: Vec<Fact>) -> Sum {
        let mut is_sure = true;
        for fact in &all {
            let known = facts.span(self, &fact.linear());
            if known.meet(fact.span).is_empty() {
                return Sum::exact(0);
            }
            is_sure &= fact.span.holds(known);
        }
        if is_sure { Sum::exact(1) } else { self.flag(origin, [otherwise, all]) }
    }

    fn equal(&mut self, facts: &mut Facts, bits: u8, sides: [Sum; 2]) -> Option<Sum> {
        let difference = self.add(sides[0], -1, sides[1], bits.max(2));
        let mut difference = self.settled(facts, difference);
        if !Span::new(1 - (1 << bits), (1 << bits) - 1).holds(facts.span(self, &difference)) {
            let [left, right] = sides.map(|side| self.read(facts, side, bits, bits > 1));
            difference = left.plus(-1, &right)?;
        }
        let (zero, origin) = (Fact::new(&difference, Span::at(0)), self.origin_of(sides));
        Some(self.test(facts, origin, vec![zero], vec![Fact::not_zero(&difference)]))
    }

    fn less(&mut self, facts: &mut Facts, is_signed: bool, bits: u8, sides: [Sum; 2]) -> Option<Sum> {
        let origin = self.origin_of(sides);
        let order = |[left, right]: [&Linear; 2]| {
            let difference = left.plus(-1, right)?;
            Some([Span::at_most(-1), Span::at_least(0)].map(|span| Fact::new(&difference, span)))
        };
        let plain = sides.map(|side| self.read_plainly(facts, side, bits, is_signed));
        // A compiler tests `0 <= x && x < n` with one unsigned comparison.
        if !is_signed
            && let Some(either) = plain.iter().position(Option::is_none)
            && let [Some(left), Some(right)] = &sides.map(|side| self.read_plainly(facts, side, bits, true))
            && facts.span(self, [right, left][either]).low >= 0
        {
            let [below, rest] = order([left, right])?;
            let positive = Fact::new([left, right][either], Span::at_least(0));
            let is_inside =
                self.test(facts, origin, vec![positive, if either == 0 { below } else { rest }], Vec::new());
            return Some(if either == 0 { is_inside } else { self.add(Sum::exact(1), -1, is_inside, 64) });
        }
        let [left, right] = match plain {
            [Some(left), Some(right)] => [left, right],
            _ => sides.map(|side| self.read(facts, side, bits, is_signed)),
        };
        let [below, rest] = order([&left, &right])?;
        Some(self.test(facts, origin, vec![below], vec![rest]))
    }

    /// A sum that has the values of both, each on its own path. `merged` holds on both, and learns its bounds.
    pub fn join(&mut self, sides: [(Sum, &Facts); 2], origin: Origin, merged: &mut Facts) -> Sum {
        let [(left, _), (right, _)] = sides;
        if left == right {
            return left;
        }
        let origin = origin.and(self.origin_of([left, right]));
        let all = sides.map(|(sum, _)| self.linear(sum));
        let spans = [0, 1].map(|side| sides[side].1.span(self, &all[side]));
        if let Some(fixed) = spans.iter().position(|span| span.only().is_some() && BIT.holds(spans[0].hull(spans[1]))) {
            // The value that only one path can give implies all that is known on that path.
            let (other, value) = (1 - fixed, 1 - spans[fixed].low);
            let mut implied = [Vec::new(), Vec::new()];
            implied[value as usize] = sides[other].1.beyond(merged);
            implied[value as usize].push(Fact::new(&all[other], Span::at(value)));
            if spans[other] == Span::at(value) {
                implied[1 - value as usize] = sides[fixed].1.beyond(merged);
            }
            return self.flag(origin, implied);
        }
        let shared: Terms = all[0].terms.iter().copied().filter(|term| all[1].terms.contains(term)).collect();
        let rests = all.map(|mut side| {
            side.terms.retain(|term| !shared.contains(term));
            side
        });
        let start = rests[0].constant;
        let stride = gcd(gcd(rests[0].stride(), rests[1].stride()), start.abs_diff(rests[1].constant));
        let rest = sides[0].1.span(self, &rests[0]).hull(sides[1].1.span(self, &rests[1]));
        let steps = rest.plus(Span::at(-start)).shrunk(stride as i128);
        let Some(stride) = i64::try_from(stride).ok().filter(|_| !steps.is_empty()) else { return self.unknown(64) };
        let mut joined = Linear { terms: shared, constant: start };
        joined.terms.push((self.symbol(steps, origin), stride));
        if joined.terms.len() > 1 {
            merged.assume(self, &Fact::new(&joined, spans[0].hull(spans[1])));
        }
        self.pack(joined, 64)
    }
}
