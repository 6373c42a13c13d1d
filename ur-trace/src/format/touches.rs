//! What a kernel does with its pointers. A recording keeps this in place of the kernel's code.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Touches {
    pub pointers: Vec<Pointer>,
    /// In the order of the code.
    pub uses: Vec<Use>,
    /// Each refers only to those before it.
    pub terms: Vec<Term>,
    /// It may write through a pointer that is none of these, such as one that it has read from memory.
    pub writes_elsewhere: bool,
    /// It reads through these pointers alone. Not every recording says.
    pub has_every_read: Option<bool>,
}

/// Where a kernel gets a pointer from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Given {
    /// Eight bytes of an argument. The offset is 0 unless that is a struct.
    Argument { argument: u32, offset: u32 },
    /// The address of a device global, or with `held`, the pointer that is stored in it.
    Global { global: String, held: bool },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pointer {
    #[serde(flatten)]
    pub given: Given,
    /// Without this, it may be a number that is stored, or added to an address.
    pub is_certain: bool,
    /// It is stored in memory, or given to code that was not read.
    pub escapes: bool,
    /// Such as `f32`, if all its loads and stores agree.
    pub element: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
    /// An atomic operation whose result depends on what was there, such as a sum.
    AtomicUpdate,
}

impl Way {
    pub fn reads(self) -> bool {
        !matches!(self, Self::Write | Self::AtomicWrite)
    }

    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::AtomicRead)
    }

    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }
}

/// One load or store. One in a loop is there twice: for the first turn, and with unknown terms for the later ones.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Use {
    /// The positions of the pointers that its address may come from.
    pub through: Vec<u32>,
    pub way: Way,
    pub bytes: u32,
    /// The term for its address.
    pub at: u32,
    /// The term that is 1 for the work-items that get to it.
    pub when: u32,
}

/// A number that depends only on the launch and the work-item. A `u8` alone is a dimension.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    Unknown,
    Number(u64),
    /// Of an argument: its index, an offset and a count.
    Bytes(u32, u32, u32),
    /// The value of the pointer at this position, which is a [`Given::Global`].
    Global(u32),
    /// The work-item's global id.
    Id(u8),
    Size(u8),
    GroupSize(u8),
    SubGroupSize,
    /// On numbers of so many bits.
    Op(Op, u8, u32, u32),
    /// A condition, and the terms for when it is 1 and 0.
    Choice(u32, u32, u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Add,
    Sub,
    Mul,
    /// The upper half of an unsigned product.
    MulHigh,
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
    Equal,
    Less,
    SignedLess,
    /// The first number with its sign, in as many bits as the second says.
    Extend,
}

/// The number with so many of its lowest bits set.
pub fn mask(bits: u64) -> u64 {
    u64::MAX >> (64 - bits.clamp(1, 64))
}

impl Op {
    /// `None` stands for a number that is not known, or not defined.
    pub fn apply(self, bits: u8, left: Option<u64>, right: Option<u64>) -> Option<u64> {
        let (bits, all) = (u32::from(bits.clamp(1, 64)), mask(bits.into()));
        let (a, b) = match (self, left.map(|it| it & all), right.map(|it| it & all)) {
            (Self::And | Self::Mul, Some(0), _) | (Self::And | Self::Mul, _, Some(0)) => return Some(0),
            (Self::Or, a, b) if a == Some(all) || b == Some(all) => return Some(all),
            (_, a, b) => (a?, b?),
        };
        let signed = |it: u64| ((it << (64 - bits)) as i64) >> (64 - bits);
        let shift = (b < u64::from(bits)).then_some(b);
        let value = match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::MulHigh => ((u128::from(a) * u128::from(b)) >> bits) as u64,
            Self::Div => a.checked_div(b)?,
            Self::SignedDiv => signed(a).checked_div(signed(b))? as u64,
            Self::Rem => a.checked_rem(b)?,
            Self::SignedRem => signed(a).checked_rem(signed(b))? as u64,
            Self::Left => a << shift?,
            Self::Right => a >> shift?,
            Self::SignedRight => (signed(a) >> shift?) as u64,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Equal => (a == b).into(),
            Self::Less => (a < b).into(),
            Self::SignedLess => (signed(a) < signed(b)).into(),
            Self::Extend => return Some(signed(a) as u64 & mask(right?)),
        };
        Some(value & all)
    }
}

impl Touches {
    /// The uses that may go through the pointer at this position, each with its own position.
    pub fn uses_of(&self, pointer: u32) -> impl Iterator<Item = (usize, &Use)> + Clone {
        self.uses.iter().enumerate().filter(move |(_, it)| it.through.contains(&pointer))
    }

    /// The pointers that it uses or lets escape, each with its position.
    pub fn used(&self) -> impl Iterator<Item = (u32, &Pointer)> {
        (0..).zip(&self.pointers).filter(|(at, it)| it.escapes || self.uses_of(*at).next().is_some())
    }

    /// Whether each position in it is that of something. A reader asks before it follows them.
    pub fn is_well_formed(&self) -> bool {
        let (terms, pointers) = (self.terms.len() as u32, self.pointers.len() as u32);
        let is_sound = |(term, at): (&Term, u32)| match *term {
            Term::Op(_, _, a, b) => a.max(b) < at,
            Term::Choice(a, b, c) => a.max(b).max(c) < at,
            Term::Id(dimension) | Term::Size(dimension) | Term::GroupSize(dimension) => dimension < 3,
            Term::Global(pointer) => pointer < pointers,
            Term::Bytes(_, _, count) => count <= 8,
            Term::Unknown | Term::Number(_) | Term::SubGroupSize => true,
        };
        self.terms.iter().zip(0..).all(is_sound)
            && self.uses.iter().all(|it| it.at.max(it.when) < terms && it.through.iter().all(|&it| it < pointers))
    }
}
