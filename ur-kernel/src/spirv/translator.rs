//! The state of one kernel's translation, and how SPIR-V's values lie in registers.

use super::lines::Lines;
use super::module::Module;
use crate::ir::{Builder, Operand, Program};
use crate::unread::DEEPEST;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spirv::BuiltIn;
use std::rc::Rc;
use ur_spirv::Kind;

/// The parts of a larger value are not followed.
const MOST_LEAVES: usize = 256;

/// An integer or a pointer in a value. Floating-point parts have none.
#[derive(Debug, Clone, Copy)]
pub struct Leaf {
    pub offset: u32,
    pub size: u32,
    pub bits: u8,
    pub is_pointer: bool,
}

impl Leaf {
    pub fn piece(&self) -> (u32, u32) {
        (self.offset, self.size)
    }
}

/// One for each leaf of a value's type.
pub type Operands = SmallVec<[Operand; 2]>;

/// What belongs to the function that is being translated.
#[derive(Default)]
pub struct Body<'a> {
    pub code: Builder,
    pub values: FxHashMap<u32, Operands>,
    /// The pointers into built-in variables, each with its offset.
    pub built_ins: FxHashMap<u32, (BuiltIn, Operand)>,
    /// The names of values and variables in the source.
    pub names: FxHashMap<u32, &'a [u8]>,
    /// The type of each value that is a matrix.
    pub matrices: FxHashMap<u32, u32>,
}

pub struct Translator<'a> {
    pub module: &'a Module<'a>,
    pub program: Program,
    pub body: Body<'a>,
    pub lines: Lines,
    /// The ids of the functions that are called, in their order in the program.
    pub functions: Vec<u32>,
    pub positions: FxHashMap<u32, u32>,
    /// By id, a position among the program's variables.
    pub variables: FxHashMap<u32, u32>,
    leaves: FxHashMap<u32, Rc<[Leaf]>>,
    /// Counts all that was read or written, but for the current body.
    pub size: usize,
    /// Of the constants and types that are being read.
    pub depth: usize,
}

impl<'a> Translator<'a> {
    pub fn new(module: &'a Module<'a>) -> Self {
        Self {
            module,
            program: Program::default(),
            body: Body::default(),
            lines: Lines::default(),
            functions: Vec::new(),
            positions: FxHashMap::default(),
            variables: FxHashMap::default(),
            leaves: FxHashMap::default(),
            size: 0,
            depth: 0,
        }
    }

    /// `None` once the nesting is too deep, or the kernel too large.
    pub fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth, self.size) = (self.depth + 1, self.size + 1);
        let is_allowed = self.depth < DEEPEST && self.size < crate::unread::MOST_INSTRUCTIONS;
        let result = if is_allowed { read(self) } else { None };
        self.depth -= 1;
        result
    }

    fn find_leaves(&mut self, ty: u32) -> Option<Vec<Leaf>> {
        let (module, mut all) = (self.module, Vec::new());
        let layout = module.types.get(ty)?;
        let leaf = |bits: u32, is_pointer| {
            (bits <= 64).then(|| vec![Leaf { offset: 0, size: layout.size, bits: bits as u8, is_pointer }])
        };
        let count = match &layout.kind {
            Kind::Bool => return leaf(1, false),
            Kind::Int => return leaf(layout.size.saturating_mul(8), false),
            Kind::Pointer { .. } => return leaf(64, true),
            Kind::Float => 0,
            Kind::Struct(members) => members.len() as u32,
            Kind::Repeated(of) if self.leaves(*of).is_empty() => 0,
            Kind::Repeated(of) => module.lanes(ty).or(layout.size.checked_div(module.types.get(*of)?.size))?,
        };
        for index in 0..count {
            let (offset, member) = module.member(ty, index)?;
            all.extend(self.leaves(member).iter().map(|leaf| Leaf { offset: offset + leaf.offset, ..*leaf }));
            (all.len() <= MOST_LEAVES).then_some(())?;
        }
        Some(all)
    }

    pub fn leaves(&mut self, ty: u32) -> Rc<[Leaf]> {
        if let Some(leaves) = self.leaves.get(&ty) {
            return leaves.clone();
        }
        let leaves: Rc<[Leaf]> = self.deeper(|translator| translator.find_leaves(ty)).unwrap_or_default().into();
        self.leaves.entry(ty).or_insert(leaves).clone()
    }

    /// Those of a value's type.
    pub fn leaves_of(&mut self, id: u32) -> Rc<[Leaf]> {
        self.module.type_id(id).map(|ty| self.leaves(ty)).unwrap_or_default()
    }

    /// Values of which nothing is known, but that they may be the pointers among `from`.
    pub fn unknown_values(&mut self, ty: u32, from: &[Operand]) -> Operands {
        let (leaves, code) = (self.leaves(ty), &mut self.body.code);
        let wide = leaves.iter().any(|leaf| leaf.bits == 64).then(|| code.blend(64, from));
        let value = |leaf: &Leaf| {
            let value = code.blend(leaf.bits, wide.as_slice());
            if leaf.is_pointer { code.cast(value, None) } else { value }
        };
        leaves.iter().map(value).collect()
    }
}
