//! Finds a module's functions, constants and variables. It passes over what it does not know.

use crate::ir::element;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{BuiltIn, Decoration, ExecutionMode, FunctionParameterAttribute, Op};
use std::ops::Range;
use ur_spirv::{Instruction, Kind, Layout, Types, instructions};

/// The decoration that has a device global's name, in the first and in the final form of its extension.
const HOST_ACCESS: [u32; 2] = [6147, 6188];
const UNDEFINED: u32 = u32::MAX;

/// A set of extended instructions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Set {
    /// OpenCL's functions.
    Library,
    /// For debuggers. The forms differ in how they give numbers, and in whether an inlined call has a column.
    Debug { has_literals: bool, has_columns: bool },
    /// Others that do nothing.
    Remarks,
}

impl Set {
    fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"OpenCL.std" => Self::Library,
            b"OpenCL.DebugInfo.100" | b"SPIRV.debug" => Self::Debug { has_literals: true, has_columns: false },
            b"NonSemantic.Shader.DebugInfo.100" => Self::Debug { has_literals: false, has_columns: false },
            b"NonSemantic.Shader.DebugInfo.200" => Self::Debug { has_literals: false, has_columns: true },
            _ => (name.starts_with(b"NonSemantic.") || name == b"DebugInfo").then_some(Self::Remarks)?,
        })
    }
}

#[derive(Default)]
pub struct Module<'a> {
    pub instructions: Vec<Instruction<'a>>,
    pub types: Types,
    /// The rest is by id. This has the position of the instruction that gives each value, type or string.
    defined: Vec<u32>,
    pub kernels: FxHashMap<&'a [u8], u32>,
    /// The positions of a function's parameters and blocks.
    pub functions: FxHashMap<u32, Range<usize>>,
    pub built_ins: FxHashMap<u32, BuiltIn>,
    pub linked_names: FxHashMap<u32, &'a [u8]>,
    pub host_names: FxHashMap<u32, &'a [u8]>,
    /// The id by which the program sets a specialization constant.
    pub specializations: FxHashMap<u32, u32>,
    /// The size that a kernel requires of a sub-group.
    pub sub_groups: FxHashMap<u32, u32>,
    pub by_value: FxHashSet<u32>,
    pub read_only: FxHashSet<u32>,
    pub sets: FxHashMap<u32, Set>,
}

impl<'a> Module<'a> {
    pub fn read(code: &'a [u8]) -> Option<Self> {
        let mut module = Self { instructions: instructions(code)?, ..Self::default() };
        // Ids need not be dense, but no compiler leaves most of them out.
        let bound = u32::from_le_bytes(*code.get(12..)?.first_chunk()?) as usize;
        module.defined = vec![UNDEFINED; Some(bound).filter(|&bound| bound <= code.len().max(1 << 16))?];
        let mut function = None;
        for position in 0..module.instructions.len() {
            if function.is_none() {
                module.types.read(module.instructions[position]);
            }
            module.take(position, &mut function);
        }
        function.is_none().then_some(module)
    }

    fn take(&mut self, position: usize, function: &mut Option<(u32, usize)>) -> Option<()> {
        let instruction = self.instructions[position];
        let defines = match instruction.op() {
            Some(Op::FunctionEnd) => {
                let (id, start) = function.take()?;
                return self.functions.insert(id, start..position).map(drop);
            }
            Some(Op::Function) => return function.replace((instruction.get(1)?, position + 1)).map(drop),
            _ if function.is_some() => self.types.get(instruction.get(0)?).and(instruction.get(1))?,
            Some(Op::String | Op::TypeVector | Op::TypeCooperativeMatrixKHR) => instruction.get(0)?,
            Some(Op::Variable | Op::UntypedVariableKHR | Op::Undef | Op::ExtInst | Op::ExtInstWithForwardRefsKHR) => {
                instruction.get(1)?
            }
            _ if (Op::ConstantTrue as u32..=Op::SpecConstantOp as u32).contains(&instruction.code) => {
                instruction.get(1)?
            }
            op => return self.declare(op?, instruction),
        };
        *self.defined.get_mut(defines as usize)? = position as u32;
        Some(())
    }

    fn declare(&mut self, op: Op, instruction: Instruction<'a>) -> Option<()> {
        let first = instruction.get(0)?;
        match op {
            Op::EntryPoint => _ = self.kernels.insert(instruction.text(2), instruction.get(1)?),
            Op::ExecutionMode if instruction.get(1)? == ExecutionMode::SubgroupSize as u32 => {
                self.sub_groups.insert(first, instruction.get(2)?);
            }
            Op::ExtInstImport => _ = self.sets.insert(first, Set::named(instruction.text(1))?),
            Op::Decorate | Op::DecorateString => self.decorate(first, instruction)?,
            Op::GroupDecorate if self.by_value.contains(&first) => self.by_value.extend(instruction.from(1)),
            _ => {}
        }
        Some(())
    }

    fn decorate(&mut self, target: u32, instruction: Instruction<'a>) -> Option<()> {
        let (decoration, first) = (instruction.get(1)?, instruction.get(2));
        match Decoration::from_u32(decoration) {
            Some(Decoration::BuiltIn) => _ = self.built_ins.insert(target, BuiltIn::from_u32(first?)?),
            Some(Decoration::FuncParamAttr) if first? == FunctionParameterAttribute::ByVal as u32 => {
                self.by_value.insert(target);
            }
            Some(Decoration::Constant) => _ = self.read_only.insert(target),
            Some(Decoration::SpecId) => _ = self.specializations.insert(target, first?),
            Some(Decoration::LinkageAttributes) => _ = self.linked_names.insert(target, instruction.text(2)),
            _ if HOST_ACCESS.contains(&decoration) => _ = self.host_names.insert(target, instruction.text(3)),
            _ => {}
        }
        Some(())
    }

    pub fn definition(&self, id: u32) -> Option<Instruction<'a>> {
        self.instructions.get(*self.defined.get(id as usize)? as usize).copied()
    }

    /// The id of a value's type, if that has a size.
    pub fn type_id(&self, id: u32) -> Option<u32> {
        let definition = self.definition(id).filter(|definition| definition.get(1) == Some(id))?;
        definition.get(0).filter(|&ty| self.types.get(ty).is_some())
    }

    /// The value of a constant that is a plain number.
    pub fn number(&self, id: u32) -> Option<u64> {
        let definition = self.definition(id)?;
        match definition.op()? {
            Op::Constant => Some(literal(definition.from(2))),
            Op::ConstantTrue => Some(1),
            Op::ConstantFalse | Op::ConstantNull => Some(0),
            _ => None,
        }
    }

    pub fn pointee(&self, pointer: u32) -> Option<u32> {
        if let Kind::Pointer { to, .. } = self.types.get(pointer)?.kind { to } else { None }
    }

    /// How many parts a vector has. One of three takes the room of four.
    pub fn lanes(&self, ty: u32) -> Option<u32> {
        self.definition(ty).filter(|definition| definition.op() == Some(Op::TypeVector))?.get(2)
    }

    /// The offset and the type of a member or an element.
    pub fn member(&self, of: u32, index: u32) -> Option<(u32, u32)> {
        match &self.types.get(of)?.kind {
            Kind::Struct(members) => members.get(index as usize).copied(),
            Kind::Repeated(ty) => Some((self.types.get(*ty)?.size.checked_mul(index)?, *ty)),
            _ => None,
        }
    }

    /// The bytes that a load or a store of this type takes.
    pub fn stored_size(&self, ty: u32) -> Option<u32> {
        self.lanes(ty).map_or(Some(self.types.get(ty)?.size), |lanes| Some(self.member(ty, lanes)?.0))
    }

    /// The type of a vector's or an array's parts, or else the type itself.
    pub fn scalar(&self, ty: u32) -> Option<&Layout> {
        let layout = self.types.get(ty)?;
        if let Kind::Repeated(of) = layout.kind { self.types.get(of) } else { Some(layout) }
    }

    /// Such as `f32`.
    pub fn element(&self, ty: u32) -> Option<&'static str> {
        let scalar = self.scalar(ty)?;
        Some(match scalar.kind {
            Kind::Int | Kind::Float => element(scalar.kind == Kind::Float, scalar.size),
            Kind::Pointer { .. } => "pointer",
            _ => "struct",
        })
    }
}

/// A number of one or two words.
pub fn literal(words: impl Iterator<Item = u32>) -> u64 {
    words.zip([0, 32]).map(|(word, shift)| u64::from(word) << shift).sum()
}
