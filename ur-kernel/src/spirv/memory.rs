//! The instructions that use memory, and those that are not known, which may.

use super::built_ins;
use super::translator::{Leaf, Operands, Translator};
use crate::ir::{MemoryOperand, Op as Math, Operand, Question, Way};
use smallvec::smallvec;
use spirv::{BuiltIn, MemoryAccess, Op, OpenclStd100Op as Library};
use ur_spirv::Instruction;

/// Whether an instruction can reach memory with no pointer: through an image, a pipe, or code that is not in sight.
fn needs_no_pointer(code: u32) -> bool {
    let ranges = [
        [Op::ImageSampleImplicitLod, Op::ImageWrite],
        [Op::ImageSparseSampleImplicitLod, Op::ImageSparseDrefGather],
        [Op::ImageSparseRead; 2],
        [Op::ReadPipe, Op::ReservedWritePipe],
        [Op::ReadPipeBlockingALTERA, Op::WritePipeBlockingALTERA],
        [Op::SubgroupImageBlockReadINTEL, Op::SubgroupImageMediaBlockWriteINTEL],
        [Op::FunctionPointerCallINTEL; 2],
        [Op::AsmCallINTEL; 2],
        [Op::EnqueueKernel; 2],
        [Op::TaskSequenceCreateALTERA, Op::TaskSequenceGetALTERA],
    ];
    Op::from_u32(code).is_none() || ranges.iter().any(|&[first, last]| (first as u32..=last as u32).contains(&code))
}

impl Translator<'_> {
    /// Gives the accesses that follow the current line.
    pub fn mark_line(&mut self) {
        let line = self.lines.line(self.module);
        self.body.code.line = self.program.add_line(line);
    }

    pub fn place(&mut self, address: Operand, ty: u32, way: Way) -> Option<MemoryOperand> {
        Some(self.body.code.place(address, self.module.stored_size(ty)?, way, self.module.element(ty)))
    }

    pub fn load(&mut self, address: Operand, ty: u32, way: Way) -> Option<Operands> {
        let (place, leaves, code) = (self.place(address, ty, way)?, self.leaves(ty), &mut self.body.code);
        let values = code.load(place, leaves.iter().map(Leaf::piece));
        Some(
            values
                .into_iter()
                .zip(&*leaves)
                .map(|(value, leaf)| if leaf.is_pointer { code.cast(value, None) } else { value })
                .collect(),
        )
    }

    pub fn store(&mut self, address: Operand, id: u32, way: Way) -> Option<Operands> {
        let (place, leaves, value) =
            (self.place(address, self.module.type_id(id)?, way)?, self.leaves_of(id), self.value(id));
        self.body.code.store(place, leaves.iter().map(Leaf::piece).zip(value));
        Some(Operands::new())
    }

    /// A load or a store for each lane whose flag is set. The lanes share a value of this type.
    pub fn each_address(&mut self, [flags, addresses]: [&[Operand]; 2], size: u32, ty: u32, way: Way) {
        let (element, code) = (self.module.element(ty), &mut self.body.code);
        for (&address, flag) in addresses.iter().zip(flags.iter().copied().chain(std::iter::repeat(Operand::Unknown))) {
            code.when(flag, |code| {
                let address = code.cast(address, None);
                code.touch(code.place(address, size, way, element));
            });
        }
    }

    /// A sub-group takes a block together. Each work-item has one element of it, for each lane of its value.
    fn block(&mut self, block: u32, ty: u32, way: Way) -> Option<Operands> {
        let (block, size, element) = (self.scalar(block), self.module.scalar(ty)?.size, self.module.element(ty));
        let code = &mut self.body.code;
        let (mut index, lanes) =
            (built_ins::part(code, BuiltIn::SubgroupLocalInvocationId, 0), code.ask(Question::SubGroupSize));
        for _ in 0..self.module.lanes(ty).unwrap_or(1).min(64) {
            let address = code.index(block, index, size);
            code.touch(code.place(address, size, way, element));
            index = code.compute(Math::Add, 64, index, lanes);
        }
        Some(self.unknown_values(ty, &[]))
    }

    /// The rows of a matrix that a sub-group loads or stores together. They are put down to its first work-item.
    fn matrix(&mut self, ty: u32, [pointer, layout, stride]: [u32; 3], way: Way) -> Option<Operands> {
        let (module, declared) = (self.module, self.module.definition(ty)?);
        let (element, [rows, columns]) =
            (declared.get(1)?, [3, 4].map(|position| module.number(declared.get(position)?)));
        let (size, rows, columns) = (u64::from(module.types.get(element)?.size), rows?, columns?);
        let (count, width) = match module.number(layout)? {
            0 => (rows, columns),
            1 => (columns, rows),
            // Intel's packed layout puts as many rows side by side as fit into 4 bytes.
            2 => (rows.checked_mul(size)?.div_ceil(4), columns.checked_mul(4)? / size),
            _ => return None,
        };
        let width = u32::try_from(width.checked_mul(size)?).ok().filter(|_| count <= 256)?;
        let (start, stride, code) = (self.scalar(pointer), self.wide(stride, false), &mut self.body.code);
        let lane = built_ins::part(code, BuiltIn::SubgroupLocalInvocationId, 0);
        let is_first = code.with(Math::Equal, 64, lane, 0);
        code.when(is_first, |code| {
            (0..count).fold(start, |row, _| {
                code.touch(code.place(row, width, way, module.element(element)));
                code.index(row, stride, size as u32)
            })
        });
        Some(Operands::new())
    }

    /// A copy that a group makes together. It is put down to its first work-item.
    fn group_copy(&mut self, [to, from]: [u32; 2], size: Operand, [count, stride]: [u32; 2]) -> Option<Operands> {
        let storage = self.module.types.get(self.module.type_id(to)?)?.kind.clone();
        let is_upload = matches!(storage, ur_spirv::Kind::Pointer { storage, .. } if storage == spirv::StorageClass::Workgroup as u32);
        let (pointers, [count, stride]) =
            ([to, from].map(|id| self.scalar(id)), [count, stride].map(|id| self.wide(id, false)));
        let code = &mut self.body.code;
        let (index, bytes) =
            (code.linear(Question::LocalId, Question::GroupSize), code.compute(Math::Mul, 64, count, size));
        let (is_first, is_dense) = (code.with(Math::Equal, 64, index, 0), code.with(Math::Equal, 64, stride, 1));
        let is_sparse = code.not(is_dense);
        code.when(is_first, |code| {
            code.when(is_dense, |code| code.copy(pointers[0], pointers[1], bytes));
            code.when(is_sparse, |code| {
                let any = code.compute(Math::Rem, 64, Operand::Unknown, count);
                let near = code.compute(Math::Mul, 64, any, size);
                let far = code.compute(Math::Mul, 64, near, stride);
                let [to, from] =
                    [0, 1].map(|side| code.index(pointers[side], if is_upload == (side == 0) { near } else { far }, 1));
                code.copy(to, from, size);
            });
        });
        Some(Operands::new())
    }

    /// The functions of OpenCL's library that take pointers.
    pub fn access_in_library(&mut self, op: Library, instruction: Instruction) -> Option<Operands> {
        use Library::*;
        let (module, result) = (self.module, instruction.get(0)?);
        let (ty, first, way) = match op {
            prefetch | printf => return Some(self.unknown_values(result, &[])),
            // Each has a second result, which it stores through its last operand.
            fract | frexp | lgamma_r | modf | remquo | sincos => {
                let (address, is_whole) =
                    (self.scalar(instruction.from(4).last()?), matches!(op, frexp | lgamma_r | remquo));
                let place = match is_whole {
                    true => self.body.code.place(
                        address,
                        4 * module.lanes(result).unwrap_or(1).min(16),
                        Way::Write,
                        Some("i32"),
                    ),
                    false => self.place(address, result, Way::Write)?,
                };
                self.body.code.touch(place);
                return Some(Operands::new());
            }
            vloadn | vload_half | vload_halfn | vloada_halfn => (result, 4, Way::Read),
            vstoren | vstore_half | vstore_half_r | vstore_halfn | vstore_halfn_r | vstorea_halfn | vstorea_halfn_r => {
                (module.type_id(instruction.get(4)?)?, 5, Way::Write)
            }
            _ => return None,
        };
        let (index, base) = (self.wide(instruction.get(first)?, false), self.scalar(instruction.get(first + 1)?));
        if matches!(op, vloadn | vstoren) {
            let address = self.body.code.index(base, index, module.stored_size(ty)?);
            return if way == Way::Read {
                self.load(address, ty, way)
            } else {
                self.store(address, instruction.get(4)?, way)
            };
        }
        let (size, code) = (2 * module.lanes(ty).unwrap_or(1).min(16), &mut self.body.code);
        let is_aligned = matches!(op, vloada_halfn | vstorea_halfn | vstorea_halfn_r);
        let address = code.index(base, index, if is_aligned { size.next_power_of_two() } else { size });
        code.touch(code.place(address, size, way, Some("f16")));
        Some(Operands::new())
    }

    fn atomic(&mut self, op: Op, instruction: Instruction) -> Option<Operands> {
        let (ty, address) = (instruction.get(0)?, self.scalar(instruction.get(2)?));
        let way = if op == Op::AtomicExchange { Way::AtomicWrite } else { Way::AtomicUpdate };
        let is_conditional = matches!(op, Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak);
        match instruction.get(if is_conditional { 6 } else { 5 }) {
            Some(value) => self.store(address, value, way)?,
            None => self.place(address, ty, way).map(|place| self.body.code.touch(place)).map(|()| Operands::new())?,
        };
        Some(self.unknown_values(ty, &[]))
    }

    fn declare(&mut self, variable: Instruction) -> Option<Operands> {
        let (ty, first) = self.contents(variable);
        let name = self.body.names.get(&variable.get(1)?).map_or(crate::ir::NO_NAME, |name| {
            self.program.names.push(String::from_utf8_lossy(name).into());
            self.program.names.len() as u32 - 1
        });
        let size = ty.and_then(|ty| self.module.types.get(ty)).map_or(u32::MAX, |layout| layout.size);
        let address = self.body.code.declare(size, name);
        first.and_then(|first| self.store(address, first, Way::Write));
        Some(smallvec![address])
    }

    /// `None` for an instruction of another kind.
    pub fn access(&mut self, op: Op, instruction: Instruction) -> Option<Operands> {
        let (module, get) = (self.module, |position| instruction.get(position));
        let is_volatile = |position| get(position).is_some_and(|flags| flags & MemoryAccess::VOLATILE.bits() != 0);
        match op {
            Op::Variable | Op::UntypedVariableKHR => self.declare(instruction),
            Op::Load | Op::AtomicLoad => match self.built_in(get(2)?) {
                Some((which, start)) => {
                    let (leaves, code) = (self.leaves(get(0)?), &mut self.body.code);
                    let part = |leaf: &Leaf| {
                        let offset = code.with(Math::Add, 64, start, leaf.offset.into());
                        built_ins::load(code, which, offset)
                    };
                    Some(leaves.iter().map(part).collect())
                }
                None => {
                    let (address, is_atomic) = (self.scalar(get(2)?), op == Op::AtomicLoad || is_volatile(3));
                    self.load(address, get(0)?, if is_atomic { Way::AtomicRead } else { Way::Read })
                }
            },
            Op::Store | Op::AtomicStore => {
                let (address, is_atomic) = (self.scalar(get(0)?), op == Op::AtomicStore);
                let way = if is_atomic || is_volatile(2) { Way::AtomicWrite } else { Way::Write };
                self.store(address, get(if is_atomic { 3 } else { 1 })?, way)
            }
            Op::CopyMemory | Op::CopyMemorySized => {
                let size = match op {
                    Op::CopyMemory => {
                        Operand::Number(module.stored_size(module.pointee(module.type_id(get(0)?)?)?)?.into())
                    }
                    _ => self.wide(get(2)?, false),
                };
                let [to, from] = [get(0)?, get(1)?].map(|id| self.scalar(id));
                self.body.code.copy(to, from, size);
                Some(Operands::new())
            }
            Op::SubgroupBlockReadINTEL => self.block(get(2)?, get(0)?, Way::Read),
            Op::SubgroupBlockWriteINTEL => self.block(get(0)?, module.type_id(get(1)?)?, Way::Write),
            Op::CooperativeMatrixLoadKHR => self.matrix(get(0)?, [get(2)?, get(3)?, get(4)?], Way::Read),
            Op::CooperativeMatrixStoreKHR => {
                self.matrix(*self.body.matrices.get(&get(1)?)?, [get(0)?, get(2)?, get(3)?], Way::Write)
            }
            Op::GroupAsyncCopy => {
                let size = module.types.get(module.pointee(module.type_id(get(3)?)?)?)?.size;
                self.group_copy([get(3)?, get(4)?], Operand::Number(size.into()), [get(5)?, get(6)?])
            }
            Op::UntypedGroupAsyncCopyKHR => {
                let size = self.wide(get(5)?, false);
                self.group_copy([get(3)?, get(4)?], size, [get(6)?, get(7)?])
            }
            Op::MaskedGatherINTEL | Op::MaskedScatterINTEL => {
                let (ty, pointers, way) = match op {
                    Op::MaskedGatherINTEL => (get(0)?, 2, Way::Read),
                    _ => (module.type_id(get(0)?)?, 1, Way::Write),
                };
                let [flags, addresses] = [get(pointers + 2)?, get(pointers)?].map(|id| self.value(id));
                (!addresses.is_empty()).then_some(())?;
                self.each_address([&flags, &addresses], module.scalar(ty)?.size, ty, way);
                Some(self.unknown_values(ty, &[]))
            }
            Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT => self.atomic(op, instruction),
            _ if (Op::AtomicExchange as u32..=Op::AtomicXor as u32).contains(&instruction.code) => {
                self.atomic(op, instruction)
            }
            _ => None,
        }
    }

    /// Code that is not followed may do anything with its pointers.
    pub fn unknown(
        &mut self,
        name: impl FnOnce() -> String,
        ty: u32,
        ids: impl Iterator<Item = u32>,
        reach: Reach,
    ) -> Operands {
        let (mut handed, mut wide) = (Vec::new(), Vec::new());
        for id in ids {
            let leaves = self.leaves_of(id);
            let values = if leaves.iter().any(|leaf| leaf.bits == 64) { self.value(id) } else { continue };
            for (leaf, value) in leaves.iter().zip(values).filter(|(leaf, _)| leaf.bits == 64) {
                wide.push(value);
                if leaf.is_pointer && reach > Reach::Nothing {
                    handed.push(self.body.code.cast(value, None));
                } else if reach > Reach::Pointers {
                    handed.push(value);
                }
            }
        }
        self.size += wide.len();
        if reach == Reach::Anything || !handed.is_empty() {
            self.body.code.unknown(&name(), handed, reach == Reach::Anything);
        }
        self.unknown_values(ty, &wide)
    }

    /// For an instruction that is neither computed nor a known access. Its operands start at `first`, or later.
    pub fn unknown_instruction(&mut self, instruction: Instruction, first: usize, is_foreign: bool) -> Operands {
        let ty = instruction.get(0).filter(|&ty| self.module.types.get(ty).is_some());
        let reach = if is_foreign || needs_no_pointer(instruction.code) { Reach::Anything } else { Reach::Pointers };
        let name =
            || instruction.op().map_or_else(|| format!("instruction {}", instruction.code), |op| format!("Op{op:?}"));
        self.unknown(name, ty.unwrap_or(0), instruction.from(first.max(if ty.is_some() { 2 } else { 0 })), reach)
    }
}

/// The memory that code may use, when it is not followed.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Reach {
    Nothing,
    Pointers,
    /// Any that its operands lead to, be they pointers or integers.
    Anything,
}
