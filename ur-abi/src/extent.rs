//! The bytes that a call's region takes.

use crate::{Function, Ref, Region, Type};

pub struct Extent {
    /// Of its first byte, from the region's address or buffer.
    pub offset: u64,
    /// From its first byte to its last. `None` for an image.
    pub len: Option<u64>,
    /// For rows and for slices, their length and their pitch.
    pub strides: [(u64, u64); 2],
}

impl Region {
    /// `word` gives a word of the head of a call to the function.
    pub fn extent(&self, function: &Function, word: impl Fn(usize) -> u64) -> Extent {
        let triple = |param: &Ref, rest: u64| match function.params[param.index].ty {
            Type::Struct(_) => [0, 1, 2].map(|field| word(param.offset + field)),
            _ => [word(param.offset), rest, rest],
        };
        let value = |param: &Option<Ref>| param.as_ref().map(|param| word(param.offset));
        let origin = self.offset.as_ref().map_or([0; 3], |offset| triple(offset, 0));
        let Some([width, height, depth]) = function.effects.size.as_ref().map(|size| triple(size, 1)) else {
            return Extent { offset: origin[0], len: None, strides: Default::default() };
        };
        let height = value(&function.effects.rows).unwrap_or(height);
        // A pitch of 0 says that the rows have no gap between them.
        let row = value(&self.pitch).filter(|&pitch| pitch > 0).unwrap_or(width);
        let slice = value(&self.slice_pitch).filter(|&pitch| pitch > 0).unwrap_or(row.saturating_mul(height));
        let at = |[x, y, z]: [u64; 3]| x.saturating_add(y.saturating_mul(row)).saturating_add(z.saturating_mul(slice));
        let is_empty = [width, height, depth].contains(&0);
        Extent {
            offset: at(origin),
            len: Some(if is_empty { 0 } else { at([width, height - 1, depth - 1]) }),
            strides: [(width, row), (at([width, height.saturating_sub(1), 0]), slice)],
        }
    }
}
