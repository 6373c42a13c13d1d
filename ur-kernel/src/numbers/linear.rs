//! Sums of symbols, in whole numbers that never wrap.

use smallvec::SmallVec;

pub type Symbol = u32;
/// Each symbol with its factor, which is not 0. They are sorted.
pub type Terms = SmallVec<[(Symbol, i64); 4]>;

pub fn gcd(mut left: u128, mut right: u128) -> u128 {
    while right != 0 {
        (left, right) = (right, left % right);
    }
    left
}

/// Both ends are in it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Span {
    pub low: i128,
    pub high: i128,
}

impl Span {
    /// An end beyond this stands for no end at all.
    const FAR: i128 = 1 << 100;
    pub const ALL: Self = Self { low: -Self::FAR, high: Self::FAR };

    pub fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub fn at(number: i128) -> Self {
        Self::new(number, number)
    }

    pub fn at_least(low: i128) -> Self {
        Self { low, ..Self::ALL }
    }

    pub fn at_most(high: i128) -> Self {
        Self { high, ..Self::ALL }
    }

    /// All the numbers of so many bits.
    pub fn of_bits(bits: u8, is_signed: bool) -> Self {
        let low = if is_signed { -1 << (bits - 1) } else { 0 };
        Self::new(low, low + (1 << bits) - 1)
    }

    pub fn only(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn holds(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn has_low(self) -> bool {
        self.low > -Self::FAR
    }

    pub fn has_high(self) -> bool {
        self.high < Self::FAR
    }

    fn of_ends(low: Option<i128>, high: Option<i128>) -> Self {
        let near = |end: &i128| end.unsigned_abs() < Self::FAR as u128;
        Self::new(low.filter(near).unwrap_or(-Self::FAR), high.filter(near).unwrap_or(Self::FAR))
    }

    /// Applies a function that never falls, or with `falls` one that never rises.
    fn map(self, falls: bool, apply: impl Fn(i128) -> Option<i128>) -> Self {
        let (low, high) = (self.has_low().then(|| apply(self.low)), self.has_high().then(|| apply(self.high)));
        if falls { Self::of_ends(high.flatten(), low.flatten()) } else { Self::of_ends(low.flatten(), high.flatten()) }
    }

    pub fn plus(self, other: Self) -> Self {
        let low = (self.has_low() && other.has_low()).then(|| self.low + other.low);
        Self::of_ends(low, (self.has_high() && other.has_high()).then(|| self.high + other.high))
    }

    pub fn times(self, factor: i128) -> Self {
        let product = |end: i128| match (i64::try_from(end), i64::try_from(factor)) {
            (Ok(end), Ok(factor)) => Some(i128::from(end) * i128::from(factor)),
            _ => end.checked_mul(factor),
        };
        if factor == 0 { Self::at(0) } else { self.map(factor < 0, product) }
    }

    /// The quotients, rounded down. The divisor is above 0.
    pub fn over(self, divisor: i128) -> Self {
        self.map(false, |end| Some(end.div_euclid(divisor)))
    }

    /// The numbers whose product with the factor is in it.
    pub fn shrunk(self, factor: i128) -> Self {
        match factor {
            1 => self,
            _ if factor < 0 => self.times(-1).shrunk(-factor),
            _ => Self::new(self.plus(Self::at(factor - 1)).over(factor).low, self.over(factor).high),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub terms: Terms,
    pub constant: i128,
}

/// `left` plus a multiple of `right`. `add` gets the two factors of each symbol.
pub fn combine(
    left: &[(Symbol, i64)],
    right: &[(Symbol, i64)],
    add: impl Fn(i64, i64) -> Option<i64>,
) -> Option<Terms> {
    let (mut left, mut right, mut all) = (left.iter().peekable(), right.iter().peekable(), Terms::new());
    while let Some(symbol) = [left.peek(), right.peek()].into_iter().flatten().map(|term| term.0).min() {
        let [left, right] =
            [&mut left, &mut right].map(|side| side.next_if(|term| term.0 == symbol).map_or(0, |term| term.1));
        all.extend(Some((symbol, add(left, right)?)).filter(|term| term.1 != 0));
    }
    Some(all)
}

impl Linear {
    pub fn of(symbol: Symbol) -> Self {
        Self { terms: Terms::from_slice(&[(symbol, 1)]), constant: 0 }
    }

    pub fn as_number(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn factor(&self, symbol: Symbol) -> i64 {
        self.terms.iter().find(|term| term.0 == symbol).map_or(0, |term| term.1)
    }

    pub fn shifted(self, by: i128) -> Self {
        Self { constant: self.constant + by, ..self }
    }

    /// Adds a multiple of another. `None` if a factor would be too large.
    pub fn plus(&self, times: i64, other: &Self) -> Option<Self> {
        let terms = combine(&self.terms, &other.terms, |own, other| own.checked_add(other.checked_mul(times)?))?;
        Some(Self { terms, constant: self.constant.checked_add(other.constant.checked_mul(times.into())?)? })
    }

    /// The greatest number that divides all its factors.
    pub fn stride(&self) -> u128 {
        self.terms.iter().fold(0, |all, term| gcd(all, term.1.unsigned_abs().into()))
    }
}

/// That a sum of symbols is in a span. Its factors have no common divisor, and the first is positive.
#[derive(Debug, Clone, PartialEq)]
pub struct Fact {
    pub terms: Terms,
    pub span: Span,
    /// It says the opposite, of a span that has one number or none.
    pub is_hole: bool,
}

impl Fact {
    pub fn new(linear: &Linear, span: Span) -> Self {
        let sign = linear.terms.first().map_or(1, |term| term.1.signum());
        let divisor = i64::try_from(linear.stride().max(1)).map_or(1, |stride| stride * sign);
        let terms = linear.terms.iter().map(|&(symbol, factor)| (symbol, factor.wrapping_div(divisor))).collect();
        Self { terms, span: span.plus(Span::at(-linear.constant)).shrunk(divisor.into()), is_hole: false }
    }

    pub fn not_zero(linear: &Linear) -> Self {
        Self { is_hole: true, ..Self::new(linear, Span::at(0)) }
    }

    pub fn linear(&self) -> Linear {
        Linear { terms: self.terms.clone(), constant: 0 }
    }
}
