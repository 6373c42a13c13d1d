//! The sizes of a module's types, the places of their members, and the gaps between those.

use super::instructions::Instruction;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

// Instructions.
pub(super) const NAME: u32 = 5;
pub(super) const MEMORY_MODEL: u32 = 14;
const TYPE_BOOL: u32 = 20;
pub(super) const TYPE_INT: u32 = 21;
pub(super) const TYPE_FLOAT: u32 = 22;
pub(super) const TYPE_VECTOR: u32 = 23;
pub(super) const TYPE_ARRAY: u32 = 28;
pub(super) const TYPE_STRUCT: u32 = 30;
pub(super) const TYPE_POINTER: u32 = 32;
const TYPE_FORWARD_POINTER: u32 = 39;
pub(super) const CONSTANT: u32 = 43;
pub(super) const DECORATE: u32 = 71;
const GROUP_DECORATE: u32 = 74;
const TYPE_UNTYPED_POINTER: u32 = 4417;

// Operands.
pub(super) const ADDRESSES_OF_64_BITS: u32 = 2;
pub(super) const PACKED: u32 = 10;

/// A type's later gaps count as data.
const MOST_GAPS: usize = 128;

/// Other types are named by their ids.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Pointer {
        storage: u32,
        to: Option<u32>,
    },
    /// A vector or an array.
    Repeated(u32),
    /// Each member's offset and type.
    Struct(Vec<(u32, u32)>),
}

#[derive(Debug, Clone)]
pub struct Layout {
    pub kind: Kind,
    pub size: u32,
    alignment: u32,
    pub(super) gaps: Vec<Range<u32>>,
}

impl Layout {
    fn solid(kind: Kind, size: u32) -> Option<Self> {
        size.is_power_of_two().then_some(Self { kind, size, alignment: size, gaps: Vec::new() })
    }

    fn add_gaps(&mut self, gaps: impl Iterator<Item = Range<u32>>) {
        self.gaps.extend(gaps.filter(|gap| !gap.is_empty()).take(MOST_GAPS - self.gaps.len()));
    }

    fn align(&mut self, alignment: u32) -> Option<()> {
        let end = self.size.checked_next_multiple_of(alignment)?;
        self.add_gaps(std::iter::once(self.size..end));
        (self.size, self.alignment) = (end, self.alignment.max(alignment));
        Some(())
    }

    /// Returns the member's offset.
    fn append(&mut self, member: &Self, is_packed: bool) -> Option<u32> {
        self.align(if is_packed { 1 } else { member.alignment })?;
        let start = self.size;
        self.size = start.checked_add(member.size)?;
        self.add_gaps(member.gaps.iter().map(|gap| start + gap.start..start + gap.end));
        Some(start)
    }

    fn repeated(&self, kind: Kind, count: u32) -> Option<Self> {
        let mut all = Self { kind, size: self.size.checked_mul(count)?, alignment: self.alignment, gaps: Vec::new() };
        let starts = (0..count).take(MOST_GAPS).map(|at| at * self.size);
        all.add_gaps(starts.flat_map(|start| self.gaps.iter().map(move |gap| start + gap.start..start + gap.end)));
        Some(all)
    }
}

/// What the instructions so far have said, by id. A module declares each id before the instructions that need it here.
#[derive(Default)]
pub struct Types {
    has_wide_pointers: bool,
    /// Types named as structs or classes. A union has the type of one member, whose gaps may be another's data.
    structs: FxHashSet<u32>,
    packed: FxHashSet<u32>,
    constants: FxHashMap<u32, u32>,
    layouts: FxHashMap<u32, Layout>,
}

impl Types {
    /// `None` for a type with no size, such as that of an image.
    pub fn get(&self, id: u32) -> Option<&Layout> {
        self.layouts.get(&id)
    }

    fn of_struct(&self, id: u32, types: impl Iterator<Item = u32>) -> Option<Layout> {
        let mut all = Layout { kind: Kind::Bool, size: 0, alignment: 1, gaps: Vec::new() };
        let members = types.map(|ty| Some((all.append(self.get(ty)?, self.packed.contains(&id))?, ty)));
        all.kind = Kind::Struct(members.collect::<Option<_>>()?);
        all.align(all.alignment)?;
        Some(if self.structs.contains(&id) { all } else { Layout { gaps: Vec::new(), ..all } })
    }

    /// To be given every instruction, in order. `None` for one that declares no type.
    pub fn read(&mut self, it: Instruction) -> Option<()> {
        let id = it.get(0)?;
        let layout = match it.code {
            TYPE_BOOL => Layout::solid(Kind::Bool, 1),
            TYPE_INT => Layout::solid(Kind::Int, it.get(1)? / 8),
            TYPE_FLOAT => Layout::solid(Kind::Float, it.get(1)? / 8),
            TYPE_VECTOR => {
                let size = self.get(it.get(1)?)?.size.checked_mul(it.get(2)?.checked_next_power_of_two()?)?;
                Layout::solid(Kind::Repeated(it.get(1)?), size)
            }
            TYPE_ARRAY => self.get(it.get(1)?)?.repeated(Kind::Repeated(it.get(1)?), *self.constants.get(&it.get(2)?)?),
            TYPE_STRUCT => self.of_struct(id, it.from(1)),
            TYPE_POINTER | TYPE_FORWARD_POINTER | TYPE_UNTYPED_POINTER if self.has_wide_pointers => {
                Layout::solid(Kind::Pointer { storage: it.get(1)?, to: it.get(2) }, 8)
            }
            _ => return self.read_other(id, it).and(None),
        };
        self.layouts.insert(id, layout?);
        Some(())
    }

    fn read_other(&mut self, first: u32, it: Instruction) -> Option<()> {
        match it.code {
            MEMORY_MODEL => self.has_wide_pointers = first == ADDRESSES_OF_64_BITS,
            NAME if it.text(1).starts_with(b"struct.") || it.text(1).starts_with(b"class.") => {
                self.structs.insert(first);
            }
            DECORATE if it.get(1)? == PACKED => _ = self.packed.insert(first),
            GROUP_DECORATE if self.packed.contains(&first) => self.packed.extend(it.from(1)),
            CONSTANT => _ = self.constants.insert(it.get(1)?, it.get(2)?),
            _ => {}
        }
        Some(())
    }
}
