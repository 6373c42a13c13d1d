//! The parts of a kernel.

use super::op::Op;
use std::sync::Arc;

pub type Register = u32;
/// A position among the blocks of a function.
pub type Label = u32;
/// A position in [`Program::lines`], or [`NO_LINE`].
pub type LineId = u32;

/// A position in [`Program::names`], or [`NO_NAME`].
pub type NameId = u32;

pub const NO_LINE: LineId = u32::MAX;
pub const NO_NAME: NameId = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operand {
    Register(Register),
    Number(u64),
    /// The address of one of [`Program::variables`].
    Variable(u32),
    Unknown,
}

/// What a work-item can ask of its launch. A `u8` is a dimension.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Question {
    GlobalId(u8),
    LocalId(u8),
    GroupId(u8),
    GlobalSize(u8),
    GroupSize(u8),
    Groups(u8),
    GlobalOffset(u8),
    SubGroupSize,
    /// The address of the work-item's own copy of an argument's bytes.
    Argument {
        index: u32,
        size: u32,
    },
    /// The address of the local memory that an argument asks for.
    LocalArgument(u32),
    /// A specialization constant.
    Constant {
        id: u32,
        default: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Space {
    Global,
    /// The memory of a work-group.
    Local,
    Private,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Way {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
    /// An atomic operation whose result depends on what was there, such as a sum.
    AtomicUpdate,
}

impl Way {
    pub fn reads(self) -> bool {
        !matches!(self, Self::Write | Self::AtomicWrite)
    }

    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::AtomicRead)
    }

    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }
}

/// These are SPIR-V's bits.
pub const LOCAL_FENCE: u64 = 0x100;
pub const GLOBAL_FENCE: u64 = 0x200;

/// Who meets at a barrier, or in an algorithm that work-items run together.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Meeting {
    /// They are of a whole group, and not of one sub-group.
    pub is_wide: bool,
    /// All of those must come.
    pub needs_all: bool,
}

/// Where a load or a store goes.
#[derive(Debug, Clone, Copy)]
pub struct MemoryOperand {
    pub address: Operand,
    /// In bytes.
    pub size: Operand,
    pub way: Way,
    /// Such as `f32`.
    pub element: Option<&'static str>,
    pub line: LineId,
}

/// An integer or a pointer among the bytes that are loaded or stored.
#[derive(Debug, Clone, Copy)]
pub struct Piece<T> {
    pub offset: u32,
    /// At most 8.
    pub size: u32,
    pub value: T,
}

#[derive(Debug, Clone)]
pub enum Instruction {
    Move {
        to: Register,
        from: Operand,
    },
    Compute {
        to: Register,
        op: Op,
        bits: u8,
        sides: [Operand; 2],
    },
    /// Takes the side whose position the condition is.
    Select {
        to: Register,
        condition: Operand,
        sides: [Operand; 2],
    },
    Ask {
        to: Register,
        question: Question,
    },
    /// A value that is not known, and that may be any of the pointers among `from`.
    Blend {
        to: Register,
        bits: u8,
        from: Box<[Operand]>,
    },
    /// Says that a value is a pointer, and perhaps into which space.
    Cast {
        to: Register,
        from: Operand,
        space: Option<Space>,
    },
    IsIn {
        to: Register,
        pointer: Operand,
        space: Space,
    },
    /// Makes a variable that lives until the function returns, and gives its address.
    Declare {
        to: Register,
        size: u32,
        name: NameId,
    },
    Load {
        place: MemoryOperand,
        pieces: Box<[Piece<Register>]>,
    },
    Store {
        place: MemoryOperand,
        pieces: Box<[Piece<Operand>]>,
    },
    Copy {
        to: MemoryOperand,
        from: MemoryOperand,
    },
    Call {
        function: u32,
        arguments: Box<[Operand]>,
        results: Box<[Register]>,
        line: LineId,
    },
    /// Work-items wait for one another here, which orders their accesses.
    Barrier {
        meeting: Meeting,
        /// Has [`LOCAL_FENCE`] and [`GLOBAL_FENCE`] for the memory whose accesses it orders.
        fences: Operand,
        line: LineId,
    },
    /// So many operations on floating-point numbers. Their values are not followed.
    Arithmetic {
        count: u32,
        is_double: bool,
        line: LineId,
    },
    /// It may do anything with the pointers among its operands. One that is boundless needs no pointer to reach memory.
    Unknown {
        name: Arc<str>,
        operands: Box<[Operand]>,
        is_boundless: bool,
    },
}

#[derive(Debug, Clone, Default)]
pub enum Exit {
    Jump(Label),
    /// Goes to the label whose position the condition is.
    Branch(Operand, [Label; 2]),
    Return(Box<[Operand]>),
    /// The program ends, as at a failed assertion.
    #[default]
    Trap,
}

#[derive(Debug, Clone, Default)]
pub struct Block {
    pub instructions: Vec<Instruction>,
    pub exit: Exit,
    /// If a loop starts here, the label after its last block.
    pub loop_end: Option<Label>,
    /// A bit for each [carried](Function::carried) register whose value may still be used from here on.
    pub live: Box<[u64]>,
}

#[derive(Debug, Clone, Default)]
pub struct Function {
    pub parameters: Vec<Register>,
    /// The first is the entry. An edge goes back only to the start of a loop, and the blocks of a loop lie together.
    pub blocks: Vec<Block>,
    pub registers: u32,
    /// So many of the first registers may differ between two paths that are under way. The others are set only once.
    pub carried: u32,
}

/// A variable outside every function.
#[derive(Debug, Clone, PartialEq)]
pub enum Variable {
    /// A device global, with the name that the host knows it by. Its size is 0 if it is not known.
    Global {
        name: String,
        size: u32,
    },
    Local {
        size: u32,
    },
    /// With its bytes, if they are known.
    Constant(Option<Vec<u8>>),
}

/// A line of the program's own source.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Line {
    pub file: Arc<str>,
    pub line: u32,
}

impl Line {
    /// `None` for a line in a library's headers, or for none at all.
    pub fn of_program(file: &Arc<str>, line: u32) -> Option<Self> {
        (line > 0 && !ur_spirv::is_library_header(file)).then(|| Self { file: file.clone(), line })
    }
}

/// One kernel, with all that it calls.
#[derive(Debug, Clone, Default)]
pub struct Program {
    /// The first is the entry, and has no parameters.
    pub functions: Vec<Function>,
    pub variables: Vec<Variable>,
    pub lines: Vec<Line>,
    /// Those of variables in the source.
    pub names: Vec<String>,
    /// Each with its index.
    pub argument_names: Vec<(u32, String)>,
    /// The size that it requires of a sub-group.
    pub sub_group: Option<u32>,
    /// It has no global id, and makes one from the id of its group and its place there.
    pub composes_ids: bool,
    /// It has a fence apart from its barriers, so each of those is taken to order all memory.
    pub has_fence: bool,
}

impl Program {
    pub fn has_local_variables(&self) -> bool {
        self.variables.iter().any(|variable| matches!(variable, Variable::Local { .. }))
    }

    pub fn meets_in_sub_groups(&self) -> bool {
        let mut all = self.functions.iter().flat_map(|function| &function.blocks).flat_map(|block| &block.instructions);
        all.any(|instruction| {
            matches!(instruction, Instruction::Barrier { meeting: Meeting { is_wide: false, .. }, .. })
        })
    }

    pub fn argument_name(&self, index: u32) -> Option<&str> {
        self.argument_names.iter().find(|named| named.0 == index).map(|named| named.1.as_str())
    }

    pub fn add_line(&mut self, line: Option<Line>) -> LineId {
        let Some(line) = line else { return NO_LINE };
        if self.lines.last() != Some(&line) {
            self.lines.push(line);
        }
        self.lines.len() as LineId - 1
    }
}

impl Instruction {
    pub(super) fn visit_inputs(&mut self, mut visit: impl FnMut(&mut Operand)) {
        match self {
            Self::Move { from, .. } | Self::Cast { from, .. } | Self::IsIn { pointer: from, .. } => visit(from),
            Self::Compute { sides, .. } => sides.iter_mut().for_each(visit),
            Self::Select { condition, sides, .. } => sides.iter_mut().chain([condition]).for_each(visit),
            Self::Blend { from: all, .. } | Self::Call { arguments: all, .. } | Self::Unknown { operands: all, .. } => {
                all.iter_mut().for_each(visit)
            }
            Self::Load { place, .. } => [&mut place.address, &mut place.size].into_iter().for_each(visit),
            Self::Store { place, pieces } => {
                let values = pieces.iter_mut().map(|piece| &mut piece.value);
                values.chain([&mut place.address, &mut place.size]).for_each(visit)
            }
            Self::Copy { to, from } => {
                [&mut to.address, &mut to.size, &mut from.address, &mut from.size].into_iter().for_each(visit)
            }
            Self::Barrier { fences, .. } => visit(fences),
            Self::Ask { .. } | Self::Declare { .. } | Self::Arithmetic { .. } => {}
        }
    }

    pub(super) fn visit_outputs(&mut self, mut visit: impl FnMut(&mut Register)) {
        match self {
            Self::Move { to, .. }
            | Self::Compute { to, .. }
            | Self::Select { to, .. }
            | Self::Ask { to, .. }
            | Self::Blend { to, .. }
            | Self::Cast { to, .. }
            | Self::IsIn { to, .. }
            | Self::Declare { to, .. } => visit(to),
            Self::Load { pieces, .. } => pieces.iter_mut().for_each(|piece| visit(&mut piece.value)),
            Self::Call { results, .. } => results.iter_mut().for_each(visit),
            Self::Store { .. } | Self::Copy { .. } | Self::Barrier { .. } | Self::Unknown { .. } => {}
            Self::Arithmetic { .. } => {}
        }
    }

    /// Whether it does nothing but set its register.
    pub(super) fn is_pure(&self) -> bool {
        !matches!(
            self,
            Self::Load { .. }
                | Self::Store { .. }
                | Self::Copy { .. }
                | Self::Call { .. }
                | Self::Barrier { .. }
                | Self::Unknown { .. }
                | Self::Arithmetic { .. }
        )
    }
}

impl Exit {
    pub(super) fn inputs(&mut self) -> &mut [Operand] {
        match self {
            Self::Branch(condition, _) => std::slice::from_mut(condition),
            Self::Return(results) => results,
            Self::Jump(_) | Self::Trap => &mut [],
        }
    }

    pub(super) fn targets(&mut self) -> &mut [Label] {
        match self {
            Self::Jump(label) => std::slice::from_mut(label),
            Self::Branch(_, labels) => labels,
            Self::Return(_) | Self::Trap => &mut [],
        }
    }
}
