//! The pieces of memory that work can use.

use crate::mark::{History, Mark};
use crate::{memory::Allocation, objects::Buffer, words::count};
use std::fmt;
use ur_abi::Space;
use ur_kernel::Bytes;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Usm(Space),
    /// With its number.
    Buffer(u32),
    Global,
    /// All that UR did not give out.
    Plain,
}

/// An allocation, or what stands for one.
#[derive(Debug, Clone, Copy)]
pub struct Area {
    pub kind: Kind,
    pub start: u64,
    /// 0 if it is not known.
    pub size: u64,
    pub made: Option<Mark>,
}

impl From<&Allocation> for Area {
    fn from(allocation: &Allocation) -> Self {
        Self {
            kind: Kind::Usm(allocation.space),
            start: allocation.start,
            size: allocation.size,
            made: Some(allocation.made),
        }
    }
}

impl From<&Buffer> for Area {
    fn from(buffer: &Buffer) -> Self {
        Self { kind: Kind::Buffer(buffer.number), start: buffer.start, size: buffer.size, made: Some(buffer.made) }
    }
}

impl Area {
    pub const PLAIN: Self = Self { kind: Kind::Plain, start: 0, size: 0, made: None };

    /// No other in the process has it, even at the same address.
    pub fn key(&self) -> u64 {
        self.made.map_or(self.start, |made| made.id)
    }

    /// All that it may have.
    pub fn bytes(&self) -> Bytes {
        match (self.kind, i128::from(self.start)) {
            (Kind::Plain, _) => Bytes::between(0, u64::MAX.into()),
            (Kind::Global, start) => Bytes::between(start, start + i128::from(u32::MAX)),
            (_, start) => Bytes::between(start, start + i128::from(self.size.max(1)) - 1),
        }
    }

    pub fn history(&self) -> History {
        self.made.map(|made| ("allocated", made)).into_iter().collect()
    }

    /// Such as `byte 8 of buffer mem#2, of 64 bytes`.
    pub fn name_byte(&self, byte: u64) -> String {
        match self.kind {
            Kind::Plain => format!("{self} at {byte:#x}"),
            _ => format!("byte {} of {self}", byte.wrapping_sub(self.start)),
        }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let size = count(self.size, "byte");
        match self.kind {
            Kind::Usm(space) => write!(out, "the {size} of {} memory at {:#x}", space.name(), self.start),
            Kind::Buffer(number) => write!(out, "the {size} of buffer mem#{number}"),
            Kind::Global => out.write_str("a device global"),
            Kind::Plain => out.write_str("the host's memory"),
        }
    }
}
