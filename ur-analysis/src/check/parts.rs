//! The bytes that one pointer of a piece of work reaches.

use crate::code::{GUESSES, Launch};
use crate::count;
use crate::model::{Allocation, Buffer, History, Mark, Strides, Through};
use smallvec::{SmallVec, smallvec};
use std::{fmt, ops::RangeInclusive, rc::Rc};
use ur_abi::Space;
use ur_trace::format::touches::Way;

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
    fn from(it: &Allocation) -> Self {
        Self { kind: Kind::Usm(it.space), start: it.start, size: it.size, made: Some(it.made) }
    }
}

impl From<&Buffer> for Area {
    fn from(it: &Buffer) -> Self {
        Self { kind: Kind::Buffer(it.number), start: it.start, size: it.size, made: Some(it.made) }
    }
}

impl Area {
    pub const PLAIN: Self = Self { kind: Kind::Plain, start: 0, size: 0, made: None };

    /// No other in the process has it, even at the same address.
    pub fn key(&self) -> u64 {
        self.made.map_or(self.start, |it| it.id)
    }

    pub fn holds(&self, byte: u64) -> bool {
        self.size == 0 || byte.wrapping_sub(self.start) < self.size
    }

    pub fn history(&self) -> History {
        self.made.map(|it| ("allocated", it)).into_iter().collect()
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

#[derive(Clone)]
pub enum Reach<'a> {
    /// A copy's or a fill's.
    Rows(Way, RangeInclusive<u64>, Strides),
    /// That of the kernel's pointer at this position.
    Code(Rc<Launch<'a>>, u32),
    /// That of a kernel whose code is not known.
    Unknown(Way),
}

#[derive(Clone)]
pub struct Part<'a> {
    pub area: Area,
    /// `None` for a device global that a kernel uses.
    pub through: Option<Through<'a>>,
    pub reach: Reach<'a>,
    /// A hash of its reach.
    pub id: u64,
}

impl Part<'_> {
    /// Such as ` through argument 0`. It is empty for a copy.
    pub fn through_text(&self) -> String {
        self.through.filter(|it| it.argument().is_some()).map(|it| format!(" through {it}")).unwrap_or_default()
    }

    /// Its loads and stores, each with the number that the other methods take.
    pub fn uses(&self) -> SmallVec<[(usize, Way); 8]> {
        match &self.reach {
            Reach::Rows(way, ..) | Reach::Unknown(way) => smallvec![(0, *way)],
            Reach::Code(launch, pointer) => launch.touches.uses_of(*pointer).map(|(at, it)| (at, it.way)).collect(),
        }
    }

    pub fn has(&self, is_wanted: impl Fn(Way) -> bool) -> bool {
        self.uses().iter().any(|&(_, way)| is_wanted(way))
    }

    /// Some bytes that a use may take, with its first and last if its addresses rise or fall with the ids. `None`
    /// stands for one that depends on data.
    pub fn samples(&self, used: usize) -> SmallVec<[Option<u64>; 8]> {
        match &self.reach {
            Reach::Rows(_, bytes, _) => smallvec![Some(*bytes.start()), Some(*bytes.end())],
            Reach::Code(launch, _) => launch.spots(0, used).iter().map(|it| it.address).collect(),
            Reach::Unknown(_) => smallvec![None],
        }
    }

    /// What its samples span.
    pub fn hull(&self, used: usize) -> Option<RangeInclusive<u64>> {
        let width = match &self.reach {
            Reach::Code(launch, _) => launch.touches.uses[used].bytes.saturating_sub(1).into(),
            _ => 0,
        };
        let spans =
            self.samples(used).into_iter().map(|it| it.map_or(0..=u64::MAX, |at| at..=at.saturating_add(width)));
        spans.reduce(join)
    }

    /// If a use is found to take this byte: whether it surely does.
    pub fn takes(&self, used: usize, byte: u64) -> Option<bool> {
        match &self.reach {
            Reach::Rows(_, bytes, strides) => {
                (bytes.contains(&byte) && strides.take(byte - bytes.start())).then_some(true)
            }
            Reach::Code(launch, _) => {
                { GUESSES }.try_fold(true, |is_sure, guess| Some(launch.find(guess, used, byte)?.is_sure && is_sure))
            }
            Reach::Unknown(_) => None,
        }
    }
}

/// The least range that holds both.
pub fn join(a: RangeInclusive<u64>, b: RangeInclusive<u64>) -> RangeInclusive<u64> {
    *a.start().min(b.start())..=*a.end().max(b.end())
}

pub fn overlap(a: &RangeInclusive<u64>, b: &RangeInclusive<u64>) -> bool {
    a.start() <= b.end() && b.start() <= a.end()
}
