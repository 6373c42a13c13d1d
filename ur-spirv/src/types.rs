//! The sizes of a module's types, the places of their members, and the gaps between those.

use super::instructions::Instruction;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{AddressingModel, Decoration, Op};
use std::ops::Range;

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
    pub gaps: Vec<Range<u32>>,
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

    /// Clang makes a class that ends in padding a packed struct, with an array of bytes in each gap. These are those
    /// arrays, if the members are laid out just so.
    fn fillers(&self, members: &[(u32, u32)]) -> Option<Vec<Range<u32>>> {
        let layouts = members.iter().map(|&(_, ty)| self.get(ty)).collect::<Option<Vec<_>>>()?;
        let widest = layouts.iter().map(|member| member.alignment).max()?;
        let filler = |at: usize| {
            let (Kind::Repeated(element), start) = (&layouts[at].kind, members[at].0) else { return None };
            let (end, alignment) =
                (start + layouts[at].size, layouts.get(at + 1).map_or(widest, |next| next.alignment));
            (self.get(*element)?.size == 1 && start.checked_next_multiple_of(alignment)? == end).then_some(start..end)
        };
        filler(members.len() - 1)?;
        Some((0..members.len()).filter_map(filler).collect())
    }

    fn of_struct(&self, id: u32, types: impl Iterator<Item = u32>) -> Option<Layout> {
        let mut all = Layout { kind: Kind::Bool, size: 0, alignment: 1, gaps: Vec::new() };
        let members = types.map(|ty| Some((all.append(self.get(ty)?, self.packed.contains(&id))?, ty)));
        all.kind = Kind::Struct(members.collect::<Option<_>>()?);
        all.align(all.alignment)?;
        if let (Kind::Struct(members), true) = (&all.kind, self.packed.contains(&id)) {
            let fillers = self.fillers(members);
            all.add_gaps(fillers.into_iter().flatten());
        }
        Some(if self.structs.contains(&id) { all } else { Layout { gaps: Vec::new(), ..all } })
    }

    /// To be given every instruction, in order. `None` for one that declares no type.
    pub fn read(&mut self, declaration: Instruction) -> Option<()> {
        let id = declaration.get(0)?;
        let layout = match declaration.op()? {
            Op::TypeBool => Layout::solid(Kind::Bool, 1),
            Op::TypeInt => Layout::solid(Kind::Int, declaration.get(1)? / 8),
            Op::TypeFloat => Layout::solid(Kind::Float, declaration.get(1)? / 8),
            Op::TypeVector => {
                let size = self
                    .get(declaration.get(1)?)?
                    .size
                    .checked_mul(declaration.get(2)?.checked_next_power_of_two()?)?;
                Layout::solid(Kind::Repeated(declaration.get(1)?), size)
            }
            Op::TypeArray => self
                .get(declaration.get(1)?)?
                .repeated(Kind::Repeated(declaration.get(1)?), *self.constants.get(&declaration.get(2)?)?),
            Op::TypeStruct => self.of_struct(id, declaration.from(1)),
            Op::TypePointer | Op::TypeForwardPointer | Op::TypeUntypedPointerKHR if self.has_wide_pointers => {
                Layout::solid(Kind::Pointer { storage: declaration.get(1)?, to: declaration.get(2) }, 8)
            }
            _ => return self.read_other(id, declaration).and(None),
        };
        self.layouts.insert(id, layout?);
        Some(())
    }

    fn read_other(&mut self, first: u32, declaration: Instruction) -> Option<()> {
        match declaration.op()? {
            Op::MemoryModel => self.has_wide_pointers = first == AddressingModel::Physical64 as u32,
            Op::Name if declaration.text(1).starts_with(b"struct.") || declaration.text(1).starts_with(b"class.") => {
                self.structs.insert(first);
            }
            Op::Decorate if declaration.get(1)? == Decoration::CPacked as u32 => _ = self.packed.insert(first),
            Op::GroupDecorate if self.packed.contains(&first) => self.packed.extend(declaration.from(1)),
            Op::Constant => _ = self.constants.insert(declaration.get(1)?, declaration.get(2)?),
            _ => {}
        }
        Some(())
    }
}
