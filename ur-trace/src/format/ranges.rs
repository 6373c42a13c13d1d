//! The program's ranges, as each thread writes them, in extents of spans that have the flag
//! [`OF_RANGES`](super::extent::OF_RANGES). Such an extent is one [blob](super::ops::blob::RANGES), which grows.
//!
//! Each record starts with two little-endian `u16`s. The first is one of these kinds and an operand, as for
//! [`ops`](super::ops). The second is the ticks since the last time, unless its kind says otherwise.

use serde::Serialize;

/// Puts a name in the slot that is the operand. In place of ticks it has the name's length, and then a [`Tag`] and the name.
/// A correlation id has its eight bytes for a name.
pub const NAME: u16 = 0x1000;
/// In place of ticks it has nothing, and then a `u64` of ticks from which the next record counts.
pub const TIME: u16 = 0x2000;
/// The beginning of what has the name in the slot that is the operand.
pub const BEGIN: u16 = 0x3000;
/// The end of one that began in this extent, and nests. The operand says how many later ones of those are still open.
pub const END: u16 = 0x4000;
/// The end of one that began in an earlier extent. The operand is its name's slot, and its start follows as a `u64`.
pub const WHOLE: u16 = 0x5000;
/// The end of a [`Kind::Detached`] one, of any thread. Its start follows as a `u64`.
pub const STOP: u16 = 0x6000;

/// How many names an extent has at a time.
pub const SLOTS: usize = 256;
/// In characters. A longer name is cut.
pub const MAX_NAME: usize = 1024;

/// The interface by which the program gave a range.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Annotator {
    #[default]
    Urscope,
    Kokkos,
    Itt,
    Nvtx,
    Roctx,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It nests with the others of its thread.
    Range,
    Mark,
    Correlation,
    /// It names the kernels that are launched in it.
    Kernel,
    /// It may overlap others, and end on any thread.
    Detached,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tag(pub u8);

impl Annotator {
    const ALL: [Self; 5] = [Self::Urscope, Self::Kokkos, Self::Itt, Self::Nvtx, Self::Roctx];

    /// As in JSON.
    pub fn name(self) -> &'static str {
        ["urscope", "kokkos", "itt", "nvtx", "roctx"][self as usize]
    }

    pub const fn tag(self, kind: Kind) -> Tag {
        Tag((self as u8) << 4 | kind as u8)
    }
}

impl Tag {
    /// Whether it has an end on its own thread.
    pub fn nests(self) -> bool {
        ![Kind::Mark as u8, Kind::Detached as u8].contains(&(self.0 & 15))
    }

    /// `None` for one that came later than this reader.
    pub fn parts(self) -> Option<(Annotator, Kind)> {
        let kinds = [Kind::Range, Kind::Mark, Kind::Correlation, Kind::Kernel, Kind::Detached];
        Some((*Annotator::ALL.get(usize::from(self.0 >> 4))?, *kinds.get(usize::from(self.0 & 15))?))
    }
}
