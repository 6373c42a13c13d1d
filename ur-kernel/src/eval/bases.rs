//! Where values come from. An argument is read only when a run needs its number, and a pointer hardly ever is: an
//! address is kept as an offset from it. So a run holds for every launch that agrees on the words that it needed.

use crate::inputs::{Inputs, Look, Word};
use crate::ir::{Program, Variable};
use crate::numbers::{Numbers, Sum};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A position in [`Values`].
pub type BaseId = u32;

pub const NOTHING: BaseId = 0;
pub const LOADED: BaseId = 1;
/// A value that may be more pointers than this may be any.
const MOST_MEMBERS: usize = 256;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Value {
    pub base: BaseId,
    pub offset: Sum,
}

impl Value {
    pub fn at(base: BaseId) -> Self {
        Self { base, offset: Sum::default() }
    }
}

impl From<Sum> for Value {
    fn from(offset: Sum) -> Self {
        Self { base: NOTHING, offset }
    }
}

/// Bytes that never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Argument(u32),
    Constant(u32),
}

/// Memory of the work-group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shared {
    Variable(u32),
    Argument(u32),
    Any,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Base {
    /// The offset is the whole value.
    Nothing,
    /// So it is here, but it came from memory and may point anywhere.
    Loaded,
    /// Those of more than 8 bytes are found only in variables.
    Bytes {
        source: Source,
        offset: u32,
        size: u32,
    },
    Global {
        variable: u32,
        held: bool,
    },
    Constant(u32),
    /// The pointer that global memory holds at this address, such as one in a functor that Kokkos passes there.
    Held(u64),
    /// A position among the work-item's variables.
    Private(u32),
    Local(Shared),
    /// One of these, which are sorted. Among them, [`NOTHING`] stands for null.
    Several(SmallVec<[BaseId; 4]>),
}

/// How sure it is that a value is a pointer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Number,
    Possible,
    Likely,
    Certain,
}

struct Entry {
    base: Base,
    number: Option<Sum>,
    rank: Option<Rank>,
}

pub struct Values<'a> {
    pub numbers: Numbers,
    pub program: &'a Program,
    inputs: Inputs<'a>,
    /// The words that are known to be pointers before the run. They are sorted.
    pointers: &'a [Word],
    entries: Vec<Entry>,
    ids: FxHashMap<Base, BaseId>,
    /// Each word that was asked for, and whether more was needed than its [`Look`].
    pub asked: FxHashMap<Word, bool>,
    /// The address of a variable has gone where it is not followed.
    pub has_loose_variable: bool,
    /// Pairs of phases of the group that may be one, since a barrier is in a branch or a long loop.
    pub joined_phases: Vec<[u64; 2]>,
}

impl<'a> Values<'a> {
    pub fn new(program: &'a Program, inputs: Inputs<'a>, pointers: &'a [Word]) -> Self {
        let entries = [Base::Nothing, Base::Loaded].map(|base| Entry { base, number: None, rank: None });
        Self {
            numbers: Numbers::default(),
            program,
            inputs,
            pointers,
            entries: entries.into(),
            ids: FxHashMap::default(),
            asked: FxHashMap::default(),
            has_loose_variable: false,
            joined_phases: Vec::new(),
        }
    }

    pub fn base(&self, id: BaseId) -> &Base {
        &self.entries[id as usize].base
    }

    pub fn id(&mut self, base: Base) -> BaseId {
        *self.ids.entry(base).or_insert_with_key(|base| {
            self.entries.push(Entry { base: base.clone(), number: None, rank: None });
            self.entries.len() as BaseId - 1
        })
    }

    pub fn at(&mut self, base: Base) -> Value {
        Value::at(self.id(base))
    }

    pub fn ask(&mut self, word: Word) -> Option<u64> {
        self.asked.insert(word, true);
        (self.inputs)(word)
    }

    /// The word that gives a base its number.
    pub fn word(&self, id: BaseId) -> Option<Word> {
        match *self.base(id) {
            Base::Bytes { source: Source::Argument(index), offset, size: size @ ..=8 } => {
                Some(Word::Argument { index, offset, size })
            }
            Base::Global { variable, held } => Some(Word::Global { variable, held }),
            Base::Held(address) => Some(Word::Memory { address, size: 8 }),
            _ => None,
        }
    }

    /// The words that the code has used as pointers.
    pub fn declared(&self) -> impl Iterator<Item = Word> {
        let certain = self.entries.iter().zip(0..).filter(|(entry, _)| entry.rank == Some(Rank::Certain));
        certain.filter_map(|(_, id)| self.word(id))
    }

    pub fn declare(&mut self, id: BaseId) {
        if matches!(self.word(id), Some(Word::Argument { size: 8, .. } | Word::Global { .. })) {
            self.entries[id as usize].rank = Some(Rank::Certain);
        }
    }

    pub fn rank(&mut self, id: BaseId) -> Rank {
        if let Some(rank) = self.entries[id as usize].rank {
            return rank;
        }
        let rank = match (self.base(id), self.word(id)) {
            (_, Some(word)) if self.pointers.binary_search(&word).is_ok() => Rank::Certain,
            (_, Some(word @ (Word::Argument { size: 8, .. } | Word::Global { held: true, .. }))) => {
                self.asked.entry(word).or_insert(false);
                match ((self.inputs)(word).map(Look::of), word) {
                    (None, _) => Rank::Possible,
                    (Some(Look::Number), _) => Rank::Number,
                    (Some(Look::Either), Word::Argument { index, offset, .. })
                        if self.ask(Word::IsAddress { index, offset }) != Some(1) =>
                    {
                        Rank::Number
                    }
                    _ => Rank::Likely,
                }
            }
            (Base::Nothing | Base::Bytes { .. }, _) => Rank::Number,
            (Base::Loaded, _) => Rank::Possible,
            (Base::Held(_), _) => Rank::Likely,
            (Base::Several(_), _) => {
                self.members(id).into_iter().map(|id| self.rank(id)).fold(Rank::Possible, Ord::max)
            }
            _ => Rank::Certain,
        };
        *self.entries[id as usize].rank.insert(rank)
    }

    pub fn members(&self, id: BaseId) -> SmallVec<[BaseId; 4]> {
        if let Base::Several(members) = self.base(id) { members.clone() } else { smallvec![id] }
    }

    /// The base of a value that has one of these.
    pub fn either(&mut self, ids: impl IntoIterator<Item = BaseId>) -> BaseId {
        let mut members: SmallVec<[BaseId; 4]> = ids.into_iter().flat_map(|id| self.members(id)).collect();
        self.numbers.spend(members.len());
        members.sort_unstable();
        members.dedup();
        match members[..] {
            [] => NOTHING,
            [only] => only,
            [NOTHING, LOADED] => LOADED,
            _ if members.len() > MOST_MEMBERS => {
                self.has_loose_variable = true;
                LOADED
            }
            _ => self.id(Base::Several(members)),
        }
    }

    /// The base of a value that is any of the pointers among these, or [`NOTHING`].
    pub fn pointers_among(&mut self, ids: impl IntoIterator<Item = BaseId>) -> BaseId {
        let mut all = SmallVec::<[BaseId; 4]>::new();
        for id in ids {
            match *self.base(id) {
                Base::Bytes { source: source @ Source::Argument(_), offset, size: size @ 9.. } => {
                    let starts = (offset.next_multiple_of(8)..offset + size - 7).step_by(8);
                    all.extend(starts.map(|offset| self.id(Base::Bytes { source, offset, size: 8 })));
                }
                _ => all.push(id),
            }
        }
        all.retain(|id| self.rank(*id) > Rank::Number);
        self.either(all)
    }

    /// So many of a source's bytes.
    pub fn bytes(&mut self, source: Source, offset: u32, size: u32) -> Value {
        let (Source::Constant(variable), ..=8) = (source, size) else {
            return self.at(Base::Bytes { source, offset, size });
        };
        let bytes = match &self.program.variables[variable as usize] {
            Variable::Constant(Some(bytes)) => bytes.get(offset as usize..).and_then(|rest| rest.get(..size as usize)),
            _ => None,
        };
        match bytes {
            Some(bytes) => Sum::exact(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))).into(),
            None => self.unknown(size, NOTHING),
        }
    }

    /// What was loaded, where that is not known. If it is one of the run's pointers, it is among these.
    pub fn unknown(&mut self, size: u32, pointers: BaseId) -> Value {
        let base = if size < 8 { NOTHING } else { pointers.max(LOADED) };
        Value { base, offset: self.numbers.unknown(8 * size.clamp(1, 8) as u8) }
    }

    /// The number that a base stands for. The work-item's and the group's memory get made-up addresses.
    pub fn number_of(&mut self, id: BaseId) -> Sum {
        if let Some(number) = self.entries[id as usize].number {
            return number;
        }
        let made_up = Sum::exact(0x70 << 56 | u64::from(id) << 32);
        let number = match (self.base(id), self.word(id)) {
            (Base::Nothing | Base::Loaded, _) => Sum::default(),
            (Base::Private(_) | Base::Constant(_) | Base::Local(Shared::Variable(_) | Shared::Argument(_)), _) => {
                made_up
            }
            (_, Some(word)) => {
                let bits = if let Word::Argument { size, .. } = word { 8 * size.max(1) as u8 } else { 64 };
                let known = self.ask(word).map(|number| Sum::exact(crate::ir::with_sign(number, bits) as u64));
                known.unwrap_or_else(|| self.numbers.unknown(bits))
            }
            _ => return self.numbers.unknown(64),
        };
        *self.entries[id as usize].number.insert(number)
    }

    pub fn number(&mut self, value: Value) -> Sum {
        if value.base <= LOADED {
            return value.offset;
        }
        let base = self.number_of(value.base);
        self.numbers.add(value.offset, 1, base, 64)
    }

    /// Says that these pointers may turn up where they are not followed.
    pub fn loosen(&mut self, id: BaseId) {
        self.has_loose_variable |= self.members(id).iter().any(|&id| matches!(self.base(id), Base::Private(_)));
    }
}
