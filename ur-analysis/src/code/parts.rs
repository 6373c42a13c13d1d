//! Takes values apart by their bytes, and puts them together, as a kernel does with structs.

use super::values::{Node, Value, Values, ZERO};
use ur_trace::format::touches::{Op, Term, mask};

impl Values {
    /// So many bytes of a value, from an offset.
    pub fn slice(&mut self, value: Value, offset: u32, size: u32) -> Value {
        let end = offset.saturating_add(size);
        match self.node(value).clone() {
            Node::Term(Term::Bytes(argument, start, count)) if end <= count => {
                self.term(Term::Bytes(argument, start + offset, size))
            }
            Node::Parts(parts) => {
                let (mut start, mut kept) = (0_u32, Vec::new());
                self.work += parts.len() / 8;
                for &(count, part) in parts.iter() {
                    let (from, to) = (start.max(offset), start.saturating_add(count).min(end));
                    if from < to {
                        let is_whole = to - from == count;
                        kept.push((to - from, if is_whole { part } else { self.slice(part, from - start, to - from) }));
                    }
                    start = start.saturating_add(count);
                }
                if end <= start { self.join(kept) } else { self.blend([value]) }
            }
            _ if value == ZERO || (offset, size) == (0, 8) => value,
            Node::Term(_) if end <= 8 => {
                let shifted = if offset == 0 { value } else { self.op_with(Op::Right, 64, value, 8 * offset as u64) };
                self.op_with(Op::And, 8 * size as u8, shifted, mask(8 * size as u64))
            }
            _ if size < 8 => self.opaque([]),
            _ => self.blend([value]),
        }
    }

    /// The value that is these pieces in a row, each with its size.
    pub fn join(&mut self, pieces: impl IntoIterator<Item = (u32, Value)>) -> Value {
        let mut parts = Vec::<(u32, Value)>::new();
        for piece in pieces.into_iter().filter(|it| it.0 > 0) {
            match self.node(piece.1).clone() {
                Node::Parts(inner) => parts.extend(inner.iter()),
                Node::Term(Term::Bytes(argument, offset, count)) if count == piece.0 => {
                    // Neighbours in one argument become one piece again.
                    let joins = |&mut (size, last): &mut (u32, Value)| {
                        *self.node(last) == Node::Term(Term::Bytes(argument, offset.wrapping_sub(size), size))
                    };
                    let before = parts.pop_if(joins).map_or(0, |it| it.0);
                    parts.push((before + count, self.term(Term::Bytes(argument, offset - before, before + count))));
                }
                _ => parts.push(piece),
            }
        }
        self.work += parts.len();
        match parts[..] {
            [(_, only)] => only,
            _ => self.add(Node::Parts(parts.into())),
        }
    }

    /// A value of up to 8 bytes as one number, if it is in pieces.
    pub fn whole(&mut self, value: Value) -> Value {
        let Node::Parts(parts) = self.node(value).clone() else { return value };
        parts.iter().rfold(ZERO, |all, &(size, part)| {
            let shifted = self.op_with(Op::Left, 64, all, 8 * u64::from(size));
            self.op(Op::Or, 64, shifted, part)
        })
    }

    /// `value`, which has `total` bytes, with a piece put in at an offset.
    pub fn insert(&mut self, (total, value): (u32, Value), offset: u32, piece: (u32, Value)) -> Value {
        let Some(end) = offset.checked_add(piece.0).filter(|&end| end <= total) else {
            return self.blend([value, piece.1]);
        };
        let mut part =
            |from: u32, to: u32| (to - from, if from < to { self.slice(value, from, to - from) } else { ZERO });
        let pieces = [part(0, offset), piece, part(end, total)];
        self.join(pieces)
    }

    /// Makes one value of two that have `size` bytes. `combine` gets each pair of their pieces that differ.
    pub fn zip(
        &mut self,
        size: u32,
        pair: [Value; 2],
        mut combine: impl FnMut(&mut Self, [Value; 2]) -> Value,
    ) -> Value {
        if pair[0] == pair[1] {
            return pair[0];
        }
        let mut cuts = vec![0, size];
        for value in pair {
            let Node::Parts(parts) = self.node(value) else { continue };
            cuts.extend(parts.iter().scan(0_u32, |end, it| {
                *end = end.saturating_add(it.0);
                Some(size.min(*end))
            }));
        }
        cuts.sort_unstable();
        cuts.dedup();
        let piece = |cut: &[u32]| {
            let count = cut[1] - cut[0];
            match if count == size { pair } else { pair.map(|it| self.slice(it, cut[0], count)) } {
                [a, b] if a == b => (count, a),
                pair if count > 8 => (count, self.blend(pair)),
                pair => (count, combine(self, pair)),
            }
        };
        let pieces: Vec<_> = cuts.windows(2).map(piece).collect();
        self.join(pieces)
    }
}
