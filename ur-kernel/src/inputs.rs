//! What a launch gives its kernel.

/// In work-items. A dimension that is not used is 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub global: [u64; 3],
    /// `None` if the driver chooses.
    pub local: Option<[u64; 3]>,
    /// The ids do not start at 0, and are taken as unknown.
    pub has_offset: bool,
}

impl Shape {
    /// How many work-items it has, which may be more than a `u64` holds.
    pub fn items(&self) -> f64 {
        self.global.iter().map(|&size| size as f64).product()
    }
}

/// A number of up to 8 bytes that a run may ask for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Word {
    Argument {
        index: u32,
        offset: u32,
        size: u32,
    },
    /// Whether eight bytes of an argument point into an allocation.
    IsAddress {
        index: u32,
        offset: u32,
    },
    /// How much local memory the argument with this index asks for, if it is of that kind.
    LocalSize(u32),
    /// The address of a [device global](crate::Kernel::global), or with `held`, the pointer that is stored in it.
    Global {
        variable: u32,
        held: bool,
    },
    /// A specialization constant, which has its default unless the program has set it.
    Constant {
        id: u32,
        default: u64,
    },
    /// What global memory holds when the launch starts.
    Memory {
        address: u64,
        size: u32,
    },
    /// Whether the eight bytes that it holds at this address point into an allocation.
    HoldsAddress(u64),
    /// The least or the greatest of the signed numbers of one size that it holds from one address to another, in 64 bits.
    Extreme {
        first: u64,
        last: u64,
        size: u32,
        is_greatest: bool,
    },
}

impl Word {
    /// The first and the last byte of global memory that it depends on.
    pub fn memory(self) -> Option<[i128; 2]> {
        let (first, last, size) = match self {
            Self::Memory { address, size } => (address, address, size),
            Self::Extreme { first, last, size, .. } => (first, last, size),
            _ => return None,
        };
        Some([first.into(), i128::from(last) + i128::from(size) - 1])
    }
}

/// Gives each word that is known.
pub type Inputs<'a> = &'a dyn Fn(Word) -> Option<u64>;

/// What eight bytes seem to be, when nothing says so.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Look {
    /// Linux maps nothing so low.
    Number,
    /// A size or an index, or an address in the heap of a program that is linked at a fixed place.
    Either,
    Address,
}

impl Look {
    pub fn of(word: u64) -> Self {
        match (word as i64).unsigned_abs() {
            ..0x10000 => Self::Number,
            0x10000..0x1_0000_0000 => Self::Either,
            _ => Self::Address,
        }
    }
}
