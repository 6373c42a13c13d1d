//! What a kernel does with its pointers. A recording of the first release has this in place of the kernel's code.

use serde::Deserialize;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Touches {
    pub pointers: Vec<Pointer>,
    /// In the order of the code.
    pub uses: Vec<Use>,
    /// Each refers only to those before it.
    pub terms: Vec<Term>,
    /// It may write through a pointer that is none of these, such as one that it has read from memory.
    pub writes_elsewhere: bool,
}

/// Where a kernel gets a pointer from.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Given {
    /// Eight bytes of an argument. The offset is 0 unless that is a struct.
    Argument { argument: u32, offset: u32 },
    /// The address of a device global, or with `held`, the pointer that is stored in it.
    Global { global: String, held: bool },
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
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

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
    /// An atomic operation whose result depends on what was there, such as a sum.
    AtomicUpdate,
}

/// One load or store. One in a loop is there twice: for the first turn, and with unknown terms for the later ones.
#[derive(Debug, Clone, PartialEq, Deserialize)]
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
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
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

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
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

impl Touches {
    /// Whether each position in it is that of something. A reader asks before it follows them.
    pub fn is_well_formed(&self) -> bool {
        let (terms, pointers) = (self.terms.len() as u32, self.pointers.len() as u32);
        let is_sound = |(term, at): (&Term, u32)| match *term {
            Term::Op(_, bits, a, b) => a.max(b) < at && (1..=64).contains(&bits),
            Term::Choice(a, b, c) => a.max(b).max(c) < at,
            Term::Id(dimension) | Term::Size(dimension) | Term::GroupSize(dimension) => dimension < 3,
            Term::Global(pointer) => pointer < pointers,
            Term::Bytes(_, _, count) => (1..=8).contains(&count),
            Term::Unknown | Term::Number(_) | Term::SubGroupSize => true,
        };
        self.terms.iter().zip(0..).all(is_sound)
            && self
                .uses
                .iter()
                .all(|used| used.at.max(used.when) < terms && used.through.iter().all(|&pointer| pointer < pointers))
    }
}
