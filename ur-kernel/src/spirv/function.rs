//! Translates a kernel's functions, with their blocks, branches and calls.

use super::lines::variable_name;
use super::module::{Module, Set, literal};
use super::translator::{Operands, Translator};
use crate::ir::{Exit, Label, Meeting, NO_NAME, Op as Math, Operand, Program, Question, Register, Way};
use crate::unread::{MOST_INSTRUCTIONS, Unread};
use rustc_hash::FxHashMap;
use spirv::{Op, OpenclStd100Op as Library, Scope, StorageClass};
use ur_spirv::{Instruction, Kind};

/// More than any device takes as one argument.
const LARGEST_ARGUMENT: u32 = 1 << 15;

/// These do nothing that a run could see, though some take a pointer.
const IDLE: [Op; 11] = [
    Op::Nop,
    Op::LifetimeStart,
    Op::LifetimeStop,
    Op::LoopMerge,
    Op::SelectionMerge,
    Op::LoopControlINTEL,
    Op::AssumeTrueKHR,
    Op::MemoryBarrier,
    Op::UntypedPrefetchKHR,
    Op::SubgroupBlockPrefetchINTEL,
    Op::Subgroup2DBlockPrefetchINTEL,
];

/// The blocks of one function, by their ids.
#[derive(Default)]
struct Blocks {
    labels: FxHashMap<u32, Label>,
    /// For each phi, the registers that the block before it fills.
    phis: FxHashMap<u32, Vec<Register>>,
    /// For each block, the phis that it leads to, and the values that it gives them.
    feeds: FxHashMap<u32, Vec<(u32, u32)>>,
    current: u32,
    /// How the current one ends, unless it is still open.
    exit: Exit,
    is_open: bool,
}

impl Translator<'_> {
    fn find_blocks(&mut self, instructions: &[Instruction]) -> Option<Blocks> {
        let mut blocks = Blocks::default();
        for instruction in instructions {
            if instruction.code == Op::Label as u32 {
                blocks.labels.insert(instruction.get(0)?, self.body.code.label());
            } else if instruction.code == Op::Phi as u32 {
                let (phi, count) = (instruction.get(1)?, self.leaves(instruction.get(0)?).len());
                blocks.phis.insert(phi, (0..count).map(|_| self.body.code.register()).collect());
                let sources = instruction.from(2).zip(instruction.from(3)).step_by(2);
                sources.for_each(|(value, parent)| blocks.feeds.entry(parent).or_default().push((phi, value)));
            }
        }
        Some(blocks)
    }

    /// A function that the module has is translated later.
    fn position(&mut self, function: u32) -> Option<u32> {
        let body = &self.module.instructions[self.module.functions.get(&function)?.clone()];
        body.last().filter(|last| last.code != Op::FunctionParameter as u32)?;
        Some(*self.positions.entry(function).or_insert_with(|| {
            self.functions.push(function);
            self.functions.len() as u32
        }))
    }

    fn call(&mut self, call: Instruction) -> Option<Operands> {
        let Some(function) = self.position(call.get(2)?) else { return self.call_external(call) };
        let (arguments, results) =
            (call.from(3).flat_map(|id| self.value(id)).collect(), self.leaves(call.get(0)?).len());
        Some(self.body.code.call(function, arguments, results).into())
    }

    fn exit(&mut self, blocks: &Blocks, op: Op, last: Instruction) -> Option<Exit> {
        for &(phi, value) in blocks.feeds.get(&blocks.current).into_iter().flatten() {
            let value = self.value(value).into_iter().chain(std::iter::repeat(Operand::Unknown));
            blocks.phis[&phi].iter().zip(value).for_each(|(&register, value)| self.body.code.set(register, value));
            (self.body.code.size < MOST_INSTRUCTIONS).then_some(())?;
        }
        let label = |position| blocks.labels.get(&last.get(position)?).copied();
        Some(match op {
            Op::Branch => Exit::Jump(label(0)?),
            Op::BranchConditional => Exit::Branch(self.scalar(last.get(0)?), [label(2)?, label(1)?]),
            Op::Switch => {
                let (subject, bits) = (self.scalar(last.get(0)?), self.leaves_of(last.get(0)?).first()?.bits);
                let words = usize::from(bits).div_ceil(32);
                for case in (2..last.from(0).count()).step_by(words + 1) {
                    let is_it = self.body.code.with(Math::Equal, bits, subject, literal(last.from(case).take(words)));
                    self.body.code.jump_if(is_it, label(case + words)?);
                }
                Exit::Jump(label(1)?)
            }
            Op::Return | Op::ReturnValue => Exit::Return(last.from(0).take(1).flat_map(|id| self.value(id)).collect()),
            _ => Exit::Trap,
        })
    }

    /// A struct that is passed by value comes as a pointer, and is the function's to change.
    fn parameter(&mut self, ty: u32, id: u32) -> Operands {
        let mut value: Operands = (0..self.leaves(ty).len()).map(|_| self.body.code.parameter()).collect();
        let copied = self.module.pointee(ty).filter(|_| self.module.by_value.contains(&id));
        if let (Some(layout), [pointer]) = (copied.and_then(|ty| self.module.types.get(ty)), &mut value[..]) {
            let own = self.body.code.declare(layout.size, NO_NAME);
            self.body.code.copy(own, std::mem::replace(pointer, own), Operand::Number(layout.size.into()));
        }
        value
    }

    fn extended(&mut self, instruction: Instruction) -> Option<Operands> {
        let is_library = self.module.sets.get(&instruction.get(2)?) == Some(&Set::Library);
        let op = Library::from_u32(instruction.get(3)?).filter(|_| is_library);
        let known = op.and_then(|op| {
            self.compute_in_library(op, instruction).or_else(|| self.access_in_library(op, instruction))
        });
        Some(known.unwrap_or_else(|| self.unknown_instruction(instruction, 4, op.is_none())))
    }

    fn instruction(&mut self, blocks: &mut Blocks, instruction: Instruction) -> Option<()> {
        let (op, first) = (instruction.op(), instruction.get(0));
        self.program.has_fence |= op == Some(Op::MemoryBarrier);
        let value = match op {
            _ if self.lines.see(self.module, instruction) => return Some(()),
            Some(op) if IDLE.contains(&op) => return Some(()),
            Some(Op::Label) => {
                let label = *blocks.labels.get(&first?)?;
                let exit = if blocks.current == 0 { Exit::Jump(label) } else { std::mem::take(&mut blocks.exit) };
                self.body.code.leave(exit, label);
                blocks.current = first?;
                return Some(());
            }
            Some(
                op @ (Op::Branch | Op::BranchConditional | Op::Switch | Op::Return | Op::ReturnValue | Op::Unreachable),
            ) => {
                blocks.exit = self.exit(blocks, op, instruction)?;
                blocks.is_open = false;
                return Some(());
            }
            Some(Op::FunctionParameter) => self.parameter(first?, instruction.get(1)?),
            Some(Op::Phi) => {
                let own = |&filled: &Register| {
                    let own = self.body.code.register();
                    self.body.code.set(own, Operand::Register(filled));
                    Operand::Register(own)
                };
                blocks.phis.get(&instruction.get(1)?)?.iter().map(own).collect()
            }
            _ => {
                op.and_then(|op| self.count_arithmetic(op, instruction));
                op.and_then(|op| self.compute(op, instruction, 2)).or_else(|| self.with_effects(op, instruction))?
            }
        };
        let definition = first.and_then(|ty| self.module.definition(ty));
        if definition.is_some_and(|ty| ty.op() == Some(Op::TypeCooperativeMatrixKHR)) {
            self.body.matrices.insert(instruction.get(1)?, first?);
        } else if first.is_some_and(|ty| self.module.types.get(ty).is_some()) {
            self.body.values.insert(instruction.get(1)?, value);
        }
        Some(())
    }

    fn with_effects(&mut self, op: Option<Op>, instruction: Instruction) -> Option<Operands> {
        self.mark_line();
        match (self.meeting(instruction), op) {
            (Some(meeting), Some(Op::ControlBarrier)) => {
                let semantics = self.scalar(instruction.get(2)?);
                self.body.code.barrier_with(meeting, semantics)
            }
            (meeting, _) => meeting.into_iter().for_each(|meeting| self.body.code.barrier(meeting)),
        }
        match op {
            Some(Op::FunctionCall) => self.call(instruction),
            Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR) => self.extended(instruction),
            Some(
                Op::ControlBarrier | Op::ControlBarrierArriveINTEL | Op::ControlBarrierWaitINTEL | Op::GroupWaitEvents,
            ) => Some(Operands::new()),
            _ => Some(
                op.and_then(|op| self.access(op, instruction))
                    .unwrap_or_else(|| self.unknown_instruction(instruction, 0, false)),
            ),
        }
    }

    /// For a barrier, or an instruction that work-items run together.
    fn meeting(&self, instruction: Instruction) -> Option<Meeting> {
        let is_among = |first: Op, last: Op| (first as u32..=last as u32).contains(&instruction.code);
        let (scope, needs_all) = match instruction.op()? {
            Op::ControlBarrier | Op::ControlBarrierArriveINTEL | Op::ControlBarrierWaitINTEL | Op::GroupWaitEvents => {
                (0, true)
            }
            _ if is_among(Op::GroupAll, Op::GroupSMax) || is_among(Op::GroupIMulKHR, Op::GroupLogicalXorKHR) => {
                (2, true)
            }
            _ if is_among(Op::GroupNonUniformElect, Op::GroupNonUniformQuadSwap) => (2, false),
            _ if is_among(Op::SubgroupShuffleINTEL, Op::SubgroupShuffleXorINTEL) => {
                return Some(Meeting { is_wide: false, needs_all: false });
            }
            _ => return None,
        };
        // At -O0 the scope may be a parameter. The widest orders most, and so blames least.
        Some(match self.module.number(instruction.get(scope)?) {
            Some(scope) => Meeting { is_wide: scope != Scope::Subgroup as u64, needs_all },
            None => Meeting { is_wide: true, needs_all: false },
        })
    }

    /// Notes the names that debuggers are told of a function's variables, and of the kernel's arguments.
    fn find_names(&mut self, instructions: &[Instruction]) {
        let named = instructions.iter().filter_map(|&instruction| variable_name(self.module, instruction));
        self.body.names = named.collect();
        let parameters = instructions.iter().filter(|parameter| parameter.code == Op::FunctionParameter as u32);
        for (parameter, index) in parameters
            .filter_map(|parameter| parameter.get(1))
            .zip(0..)
            .take(if self.body.names.is_empty() { 0 } else { 256 })
        {
            // Without optimization, the name is that of the variable to which it is first stored.
            let is_its_store = |store: &&Instruction| store.code == Op::Store as u32 && store.get(1) == Some(parameter);
            let variable = instructions.iter().take(2048).find(is_its_store).and_then(|store| store.get(0));
            let name = [Some(parameter), variable]
                .into_iter()
                .flatten()
                .find_map(|id| self.body.names.get(&id)?.strip_prefix(b"_arg_"));
            self.program.argument_names.extend(name.map(|name| (index, String::from_utf8_lossy(name).into())));
        }
    }

    /// Writes the entry, which takes the launch's arguments and calls the kernel's function.
    fn entry(&mut self, kernel: u32) -> Option<()> {
        let (module, function, mut arguments) = (self.module, self.position(kernel)?, Vec::new());
        let all = module.instructions[module.functions[&kernel].clone()]
            .iter()
            .take_while(|first| first.code != Op::Label as u32);
        for (parameter, index) in all.filter(|parameter| parameter.code == Op::FunctionParameter as u32).zip(0..) {
            // An image or a sampler has no size.
            let Some((ty, layout)) = parameter.get(0).and_then(|ty| Some((ty, module.types.get(ty)?))) else {
                continue;
            };
            let storage =
                if let Kind::Pointer { storage, .. } = layout.kind { StorageClass::from_u32(storage) } else { None };
            let (code, whole) = (&mut self.body.code, module.pointee(ty).and_then(|ty| module.types.get(ty)));
            let mut bytes = |size: u32| code.ask(Question::Argument { index, size: size.min(LARGEST_ARGUMENT) });
            match storage {
                Some(StorageClass::Workgroup) => arguments.push(code.ask(Question::LocalArgument(index))),
                Some(StorageClass::Function) => arguments.push(bytes(whole.map_or(u32::MAX, |whole| whole.size))),
                _ => {
                    let bytes = bytes(layout.size);
                    arguments.extend(self.load(bytes, ty, Way::Read)?);
                }
            }
        }
        self.body.code.call(function, arguments, 0);
        self.body.code.end(Exit::Return([].into()));
        Some(())
    }

    fn body(&mut self, function: u32) -> Option<()> {
        let instructions = &self.module.instructions[self.module.functions[&function].clone()];
        self.size += instructions.len();
        self.find_names(instructions);
        let mut blocks = self.find_blocks(instructions)?;
        for &instruction in instructions {
            let starts_block = instruction.code == Op::Label as u32;
            (self.size + self.body.code.size < MOST_INSTRUCTIONS && !(starts_block && blocks.is_open)).then_some(())?;
            blocks.is_open |= starts_block;
            self.instruction(&mut blocks, instruction)?;
        }
        self.body.code.end(blocks.exit);
        (!blocks.is_open).then_some(())
    }

    fn finish_body(&mut self, written: Option<()>) -> Result<(), Unread> {
        let code = std::mem::take(&mut self.body).code;
        self.size += code.size;
        written.ok_or(if self.size < MOST_INSTRUCTIONS { Unread::Damaged } else { Unread::TooLarge })?;
        self.program.functions.push(code.finish()?);
        Ok(())
    }
}

pub fn translate(module: &Module, name: &str) -> Result<Program, Unread> {
    let (&kernel, mut translator) =
        (module.kernels.get(name.as_bytes()).ok_or(Unread::Absent)?, Translator::new(module));
    let written = translator.entry(kernel);
    translator.finish_body(written)?;
    while let Some(&function) = translator.functions.get(translator.program.functions.len() - 1) {
        let written = translator.body(function);
        translator.finish_body(written)?;
    }
    Ok(Program { sub_group: module.sub_groups.get(&kernel).copied(), ..translator.program })
}
