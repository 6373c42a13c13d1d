//! Finds a module's functions, blocks, constants and variables. It passes over what it does not know.

use super::super::{machine::element, values::Value};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{BuiltIn, Decoration, ExecutionMode, FunctionParameterAttribute, Op};
use std::ops::Range;
use ur_trace::spirv::{Instruction, Kind, Layout, Types, instructions};

/// The decoration that has a device global's name, in the first and in the final form of its extension.
const HOST_ACCESS: [u32; 2] = [6147, 6188];
/// How the names of [`Module::remarks`] start.
const REMARKS: [&str; 4] = ["NonSemantic.", "OpenCL.DebugInfo.", "DebugInfo", "SPIRV.debug"];

#[derive(Default)]
pub struct Function {
    /// Each with its type.
    pub parameters: Vec<(u32, u32)>,
    /// By label, a position in `blocks`.
    pub labels: FxHashMap<u32, usize>,
    /// Each label, with the positions of its instructions. A function of another module has none.
    pub blocks: Vec<(u32, Range<usize>)>,
}

#[derive(Default)]
pub struct Module<'a> {
    pub instructions: Vec<Instruction<'a>>,
    pub types: Types,
    pub kernels: FxHashMap<&'a [u8], u32>,
    pub functions: FxHashMap<u32, Function>,
    /// By id, the position of the instruction that gives each value.
    defined: FxHashMap<u32, usize>,
    pub built_ins: FxHashMap<u32, BuiltIn>,
    pub global_names: FxHashMap<u32, &'a [u8]>,
    /// By the id of a kernel's function, the size that it requires of a sub-group.
    pub sub_groups: FxHashMap<u32, u32>,
    pub by_value: FxHashSet<u32>,
    /// The id of OpenCL's extended instructions.
    pub library: Option<u32>,
    /// The ids of the sets whose instructions do nothing, such as those for debuggers.
    pub remarks: FxHashSet<u32>,
}

/// One call of a function.
pub struct Frame<'a> {
    pub module: &'a Module<'a>,
    pub function: &'a Function,
    /// By id.
    pub values: FxHashMap<u32, Value>,
}

impl<'a> Module<'a> {
    pub fn read(code: &'a [u8]) -> Option<Self> {
        let mut module = Self { instructions: instructions(code)?, ..Self::default() };
        let mut function = None;
        for at in 0..module.instructions.len() {
            module.types.read(module.instructions[at]);
            module.take(at, &mut function);
        }
        function.is_none().then_some(module)
    }

    fn take(&mut self, at: usize, function: &mut Option<(u32, Function)>) -> Option<()> {
        let it = self.instructions[at];
        let op = Op::from_u32(it.code);
        if let Some((_, block)) = function.as_mut().and_then(|(_, function)| function.blocks.last_mut()) {
            block.end += usize::from(!matches!(op, Some(Op::Label | Op::FunctionEnd)));
        }
        match op {
            Some(Op::EntryPoint) => _ = self.kernels.insert(it.text(2), it.get(1)?),
            Some(Op::ExecutionMode) if it.get(1)? == ExecutionMode::SubgroupSize as u32 => {
                self.sub_groups.insert(it.get(0)?, it.get(2)?);
            }
            Some(Op::ExtInstImport) if it.text(1) == b"OpenCL.std" => self.library = it.get(0),
            Some(Op::ExtInstImport) if REMARKS.iter().any(|start| it.text(1).starts_with(start.as_bytes())) => {
                self.remarks.insert(it.get(0)?);
            }
            Some(Op::Decorate | Op::DecorateString) => self.decorate(it)?,
            Some(Op::GroupDecorate) if self.by_value.contains(&it.get(0)?) => self.by_value.extend(it.from(1)),
            Some(Op::Function) => *function = Some((it.get(1)?, Function::default())),
            Some(Op::FunctionEnd) => self.functions.extend(function.take()),
            Some(Op::Label) => {
                let (_, Function { labels, blocks, .. }) = function.as_mut()?;
                labels.insert(it.get(0)?, blocks.len());
                blocks.push((it.get(0)?, at + 1..at + 1));
            }
            Some(Op::FunctionParameter) => {
                function.as_mut()?.1.parameters.push((it.get(1)?, it.get(0)?));
                self.defined.insert(it.get(1)?, at);
            }
            // Outside a function, a type's id also starts its own declaration, and its name.
            _ if function.is_some() || is_value(op) => {
                self.types.get(it.get(0)?)?;
                self.defined.insert(it.get(1)?, at);
            }
            _ => {}
        }
        Some(())
    }

    fn decorate(&mut self, it: Instruction<'a>) -> Option<()> {
        let (target, decoration, first) = (it.get(0)?, it.get(1)?, it.get(2)?);
        match Decoration::from_u32(decoration) {
            Some(Decoration::BuiltIn) => _ = self.built_ins.insert(target, BuiltIn::from_u32(first)?),
            Some(Decoration::FuncParamAttr) if first == FunctionParameterAttribute::ByVal as u32 => {
                self.by_value.insert(target);
            }
            Some(Decoration::LinkageAttributes) => _ = self.global_names.entry(target).or_insert(it.text(2)),
            _ if HOST_ACCESS.contains(&decoration) => _ = self.global_names.insert(target, it.text(3)),
            _ => {}
        }
        Some(())
    }

    pub fn definition(&self, id: u32) -> Option<Instruction<'a>> {
        Some(self.instructions[*self.defined.get(&id)?])
    }

    pub fn type_of(&self, id: u32) -> Option<&Layout> {
        self.types.get(self.definition(id)?.get(0)?)
    }

    pub fn pointee(&self, pointer: &Layout) -> Option<&Layout> {
        let Kind::Pointer { to, .. } = pointer.kind else { return None };
        self.types.get(to?)
    }

    /// The offset and type of a member or an element.
    pub fn member(&self, of: &Layout, index: u32) -> Option<(u32, &Layout)> {
        match &of.kind {
            Kind::Struct(members) => members.get(index as usize).and_then(|&(at, ty)| Some((at, self.types.get(ty)?))),
            Kind::Repeated(ty) => self.types.get(*ty).and_then(|it| Some((it.size.checked_mul(index)?, it))),
            _ => None,
        }
    }

    /// Such as `f32`. That of a vector is that of its parts.
    pub fn element(&self, ty: &Layout) -> &'static str {
        let ty = if let Kind::Repeated(of) = ty.kind { self.types.get(of).unwrap_or(ty) } else { ty };
        match ty.kind {
            Kind::Int | Kind::Float => element(ty.kind == Kind::Float, ty.size),
            Kind::Pointer { .. } => "pointer",
            _ => "struct",
        }
    }

    /// Each way out of a block that ends with this instruction: for a switch the number of a case, and a label.
    pub fn targets(&self, last: Instruction) -> Option<Vec<(Option<u64>, u32)>> {
        Some(match Op::from_u32(last.code)? {
            Op::Branch => vec![(None, last.get(0)?)],
            Op::BranchConditional => vec![(None, last.get(1)?), (None, last.get(2)?)],
            Op::Switch => {
                let (words, cases) =
                    (self.type_of(last.get(0)?)?.size.div_ceil(4) as usize, Vec::from_iter(last.from(2)));
                let case = |case: &[u32]| (Some(literal(case[..words].iter().copied())), case[words]);
                cases.chunks_exact(words + 1).map(case).chain([(None, last.get(1)?)]).collect()
            }
            Op::Return | Op::ReturnValue | Op::Unreachable | Op::Kill => Vec::new(),
            _ => return None,
        })
    }
}

fn is_value(op: Option<Op>) -> bool {
    let constants = Op::ConstantTrue as u32..=Op::SpecConstantOp as u32;
    op.is_some_and(|op| matches!(op, Op::Variable | Op::Undef) || constants.contains(&(op as u32)))
}

/// A number of one or two words.
pub fn literal(words: impl Iterator<Item = u32>) -> u64 {
    words.zip([0, 32]).map(|(word, shift)| u64::from(word) << shift).sum()
}
