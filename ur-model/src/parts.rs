//! The bytes of one area that a piece of work reaches through one pointer.

use crate::access::{Strides, Through};
use crate::{area::Area, block::Block};
use std::{ops::Range, rc::Rc};
use ur_kernel::{Answer, Bytes, Launch, Undecided, Use, Way, Witness, Word};

#[derive(Clone)]
pub enum Reach<'a> {
    /// A copy's or a fill's, from its first byte to its last.
    Rows(Way, Bytes, Strides),
    /// These of a launch's uses, whose pointer has this address.
    Code(Rc<Launch<'a>>, Range<usize>, u64),
    /// That of a kernel whose code is not known.
    Unknown(Way),
}

#[derive(Clone)]
pub struct Part<'a> {
    pub area: Area,
    /// The start and the size of what it must stay in, if that is less than its area: a sub-buffer, a device global or a
    /// live block.
    pub piece: Option<(u64, u64)>,
    /// For a kernel, the block of a pool that its pointer stands for.
    pub block: Option<Rc<Block>>,
    /// `None` for a device global that a kernel uses, and for a pointer that it reads from memory.
    pub through: Option<Through<'a>>,
    pub reach: Reach<'a>,
    /// A hash of its reach.
    pub id: u64,
}

/// Some of a part's loads or stores.
#[derive(Debug, Clone, Copy)]
pub struct Span<'p> {
    pub way: Way,
    /// As addresses. It takes no others, and need not take them all.
    pub bytes: Bytes,
    /// Which of them it takes depends on data.
    pub is_open: bool,
    pub used: Option<&'p Use>,
}

impl<'a> Part<'a> {
    /// Such as ` through argument 0`. It is empty for a copy.
    pub fn through_text(&self) -> String {
        let through = self.through.filter(|through| through.argument().is_some());
        through.map(|through| format!(" through {through}")).unwrap_or_default()
    }

    /// The first and the last byte that it may take, if those are known.
    pub fn limits(&self) -> Option<[i128; 2]> {
        let (start, size) = self.piece.unwrap_or((self.area.start, self.area.size));
        (size > 0).then(|| [start.into(), i128::from(start) + i128::from(size) - 1])
    }

    /// The word of its launch that gives its pointer, and that pointer.
    pub fn pointer(&self) -> Option<(Option<Word>, u64)> {
        let Reach::Code(launch, uses, address) = &self.reach else { return None };
        Some((launch.bounds.uses[uses.start].pointer, *address))
    }

    /// Their bytes may lie outside the area.
    pub fn spans(&self) -> impl Iterator<Item = Span<'_>> + Clone {
        let (own, uses, pointer) = match self.reach {
            Reach::Rows(way, bytes, _) => (Some(Span { way, bytes, is_open: false, used: None }), &[][..], 0),
            Reach::Unknown(way) => {
                (Some(Span { way, bytes: self.area.bytes(), is_open: true, used: None }), &[][..], 0)
            }
            Reach::Code(ref launch, ref uses, pointer) => (None, &launch.bounds.uses[uses.clone()], pointer),
        };
        own.into_iter().chain(uses.iter().map(move |used| Span {
            way: used.way,
            bytes: used.bytes.shifted(pointer.into()),
            is_open: used.is_open,
            used: Some(used),
        }))
    }

    /// The same, with only the bytes of the area.
    pub fn spans_inside(&self) -> impl Iterator<Item = Span<'_>> + Clone {
        let area = self.area.bytes();
        self.spans().filter_map(move |span| Some(Span { bytes: span.bytes.within(area.first, area.last)?, ..span }))
    }

    pub fn has(&self, is_wanted: impl Fn(Way) -> bool) -> bool {
        self.spans().any(|span| is_wanted(span.way))
    }

    /// If some work-item is found to use it: whether it surely does.
    pub fn happens(&self, budget: &mut u64) -> Option<bool> {
        self.spans().filter_map(|span| Some(self.find(&span, None, budget).witness()?.is_sure)).max()
    }

    /// Whether a span takes one of these bytes, or with none, whether it happens at all. A search takes its steps from
    /// the budget. A copy's witness has no work-item.
    pub fn find(&self, span: &Span, wanted: Option<Bytes>, budget: &mut u64) -> Answer<Witness> {
        match (&self.reach, span.used) {
            (Reach::Code(launch, _, pointer), Some(used)) => {
                let pointer = i128::from(*pointer);
                let found = launch.find(used, wanted.map(|wanted| wanted.shifted(-pointer)), budget);
                found.map(|witness| Witness { byte: witness.byte + pointer, ..witness })
            }
            (Reach::Rows(_, bytes, strides), _) => match bytes.first_common(&wanted.unwrap_or(*bytes), bytes.first) {
                Some(byte)
                    if wanted.is_none_or(|wanted| wanted.holds(byte)) && strides.take((byte - bytes.first) as u64) =>
                {
                    Answer::Yes(Witness { byte, is_sure: true, ..Witness::default() })
                }
                Some(_) => Answer::Unknown(Undecided::Budget),
                None => Answer::No,
            },
            _ => Answer::Unknown(Undecided::Data),
        }
    }
}
