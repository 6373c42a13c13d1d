//! What is known of the bytes of one variable.

use super::bases::{Base, BaseId, Value, Values};
use crate::ir::{NameId, Op};
use crate::numbers::{Facts, Sum};
use smallvec::SmallVec;
use std::ops::Range;

/// One of more than 8 bytes has zeros, or bytes of an argument or a constant.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cell {
    pub offset: u32,
    pub size: u32,
    pub value: Value,
}

impl Cell {
    fn end(&self) -> u32 {
        self.offset + self.size
    }

    /// The part of it that is among these bytes.
    fn part(self, values: &mut Values, facts: &mut Facts, bytes: &Range<u32>) -> Self {
        let offset = self.offset.max(bytes.start);
        let (size, skipped) = (self.end().min(bytes.end) - offset, offset - self.offset);
        let value = match *values.base(self.value.base) {
            _ if size == self.size || self.value == Value::default() => self.value,
            Base::Bytes { source, offset, .. } if self.value.offset == Sum::default() => {
                values.bytes(source, offset + skipped, size)
            }
            Base::Local(_) if skipped == 0 => self.value,
            _ => {
                let shift = Sum::exact(8 * u64::from(skipped)).into();
                values.compute(facts, Op::Right, 8 * self.size as u8, [self.value, shift])
            }
        };
        Self { offset, size, value }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cells {
    /// They are sorted, and do not overlap. The other bytes are unknown.
    known: Vec<Cell>,
    /// The pointers that may be among the other bytes.
    pub rest: BaseId,
    /// For one of the work-item's variables, its size and its name.
    pub declared: Option<(u32, NameId)>,
}

impl Cells {
    pub fn filled(size: u32, value: Value) -> Self {
        Self { known: Vec::from_iter((size > 0).then_some(Cell { offset: 0, size, value })), ..Self::default() }
    }

    pub fn blank(declared: Option<(u32, NameId)>, rest: BaseId) -> Self {
        Self { known: Vec::new(), rest, declared }
    }

    pub fn known(&self) -> &[Cell] {
        &self.known
    }

    pub fn knows(&self, byte: u32) -> bool {
        !self.among(&(byte..byte.saturating_add(1))).is_empty()
    }

    fn among(&self, bytes: &Range<u32>) -> Range<usize> {
        let first = self.known.partition_point(|cell| cell.end() <= bytes.start);
        first..first + self.known[first..].iter().take_while(|cell| cell.offset.max(bytes.start) < bytes.end).count()
    }

    pub fn parts(&self, values: &mut Values, facts: &mut Facts, bytes: Range<u32>) -> SmallVec<[Cell; 4]> {
        let cells = &self.known[self.among(&bytes)];
        values.numbers.spend(cells.len());
        cells.iter().map(|cell| cell.part(values, facts, &bytes)).collect()
    }

    /// The pointers that may be among these bytes.
    pub fn pointers(&self, values: &mut Values, facts: &mut Facts, bytes: Range<u32>) -> BaseId {
        let parts = self.parts(values, facts, bytes);
        values.pointers_among(parts.iter().map(|cell| cell.value.base).chain([self.rest]))
    }

    /// Up to 8 bytes.
    pub fn read(&self, values: &mut Values, facts: &mut Facts, offset: u32, size: u32) -> Value {
        let parts = self.parts(values, facts, offset..offset.saturating_add(size));
        if let [only] = parts[..]
            && only.size == size
        {
            return only.value;
        }
        if parts.iter().map(|cell| cell.size).sum::<u32>() < size {
            return values.unknown(size, self.rest);
        }
        let whole = parts.iter().fold(Sum::default(), |whole, cell| {
            values.loosen(cell.value.base);
            let number = values.number(cell.value);
            let number = values.numbers.read(facts, number, 8 * cell.size as u8, false);
            let number = values.numbers.pack(number, 64);
            values.numbers.add(whole, 1 << (8 * (cell.offset - offset)), number, 64)
        });
        whole.into()
    }

    /// Puts these cells in the place of some bytes. They lie among those, in order.
    pub fn replace(&mut self, values: &mut Values, facts: &mut Facts, bytes: Range<u32>, new: &[Cell]) {
        let old = self.among(&bytes);
        if let ([cell], [new]) = (&mut self.known[old.clone()], new)
            && (cell.offset, cell.size) == (new.offset, new.size)
        {
            return *cell = *new;
        }
        values.numbers.spend(self.known.len() / 8 + new.len());
        let cells = &self.known[old.clone()];
        let before = cells.first().filter(|cell| cell.offset < bytes.start);
        let before = before.map(|cell| cell.part(values, facts, &(0..bytes.start)));
        let after = cells.last().filter(|cell| cell.end() > bytes.end);
        let after = after.map(|cell| cell.part(values, facts, &(bytes.end..u32::MAX)));
        self.known.splice(old, before.into_iter().chain(new.iter().copied()).chain(after));
    }

    /// Some of these bytes may be written, perhaps with these pointers.
    pub fn forget(&mut self, values: &mut Values, facts: &mut Facts, bytes: Range<u32>, pointers: BaseId) {
        let old = self.pointers(values, facts, bytes.clone());
        self.rest = values.pointers_among([old, pointers]);
        self.replace(values, facts, bytes, &[]);
    }

    /// Makes one of two, each with the facts of its path. `combine` gets their values for the same bytes.
    pub fn zip(
        values: &mut Values,
        sides: [&Self; 2],
        facts: &mut [Facts; 2],
        mut combine: impl FnMut(&mut Values, &[Facts; 2], [Value; 2]) -> Value,
    ) -> Self {
        let mut cuts: Vec<_> =
            sides.iter().flat_map(|side| &side.known).flat_map(|cell| [cell.offset, cell.end()]).collect();
        values.numbers.spend(cuts.len());
        cuts.sort_unstable();
        cuts.dedup();
        let (mut known, mut lost) = (Vec::new(), sides.map(|side| side.rest).to_vec());
        for cut in cuts.windows(2) {
            match [0, 1].map(|side| sides[side].parts(values, &mut facts[side], cut[0]..cut[1]).pop()) {
                [Some(left), Some(right)] if left.size <= 8 => {
                    known.push(Cell { value: combine(values, facts, [left.value, right.value]), ..left })
                }
                [Some(left), Some(right)] if left == right => known.push(left),
                cells => lost.extend(cells.iter().flatten().filter(|cell| cell.size >= 8).map(|cell| cell.value.base)),
            }
        }
        Self { known, rest: values.pointers_among(lost), declared: sides[0].declared }
    }
}
