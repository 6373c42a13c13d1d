//! Arithmetic on integers of any width.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Add,
    /// An addition whose left side is known to be a pointer.
    Offset,
    Sub,
    Mul,
    /// The upper half of an unsigned product.
    MulHigh,
    SignedMulHigh,
    Div,
    SignedDiv,
    Rem,
    SignedRem,
    Left,
    Right,
    SignedRight,
    And,
    Or,
    Xor,
    /// Each comparison gives 0 or 1, in all 64 bits.
    Equal,
    Less,
    SignedLess,
    /// The left side with its sign, in 64 bits. The right side is not used.
    Extend,
}

/// The number with so many of its lowest bits set.
pub fn mask(bits: u8) -> u64 {
    u64::MAX >> (64 - bits.clamp(1, 64))
}

/// The lowest bits of a number, of which the highest is its sign.
pub fn with_sign(number: u64, bits: u8) -> i64 {
    let unused = 64 - bits.clamp(1, 64);
    (number << unused) as i64 >> unused
}

impl Op {
    /// `None` where the result is not defined. Above `bits`, the bits of the operands and of the result mean nothing.
    pub fn apply(self, bits: u8, left: u64, right: u64) -> Option<u64> {
        let (left, right) = (left & mask(bits), right & mask(bits));
        let [signed_left, signed_right] = [left, right].map(|side| with_sign(side, bits));
        let shift = (right < u64::from(bits)).then_some(right);
        Some(match self {
            Self::Add | Self::Offset => left.wrapping_add(right),
            Self::Sub => left.wrapping_sub(right),
            Self::Mul => left.wrapping_mul(right),
            Self::MulHigh => ((u128::from(left) * u128::from(right)) >> bits) as u64,
            Self::SignedMulHigh => ((i128::from(signed_left) * i128::from(signed_right)) >> bits) as u64,
            Self::Div => left.checked_div(right)?,
            Self::SignedDiv => signed_left.checked_div(signed_right)? as u64,
            Self::Rem => left.checked_rem(right)?,
            Self::SignedRem => signed_left.checked_rem(signed_right)? as u64,
            Self::Left => left << shift?,
            Self::Right => left >> shift?,
            Self::SignedRight => (signed_left >> shift?) as u64,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::Equal => (left == right).into(),
            Self::Less => (left < right).into(),
            Self::SignedLess => (signed_left < signed_right).into(),
            Self::Extend => signed_left as u64,
        })
    }
}
