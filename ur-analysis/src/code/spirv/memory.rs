//! The instructions that use memory, and those that are not known, which may.

use super::super::machine::{Item, Machine, State};
use super::super::values::{Node, Root, UNKNOWN, Value};
use super::module::Frame;
use super::values::built_in;
use spirv::{BuiltIn, CLOp, MemoryAccess, Op};
use ur_trace::format::touches::{self, Term, Way};
use ur_trace::spirv::{Instruction, Kind, Layout};

fn is_pointer(ty: &Layout) -> bool {
    matches!(ty.kind, Kind::Pointer { .. })
}

/// Whether an instruction can reach memory with no pointer: through an image, a pipe, or code that is not in sight.
fn needs_no_pointer(code: u32) -> bool {
    let ranges = [
        [Op::ImageSampleImplicitLod, Op::ImageWrite],
        [Op::ImageSparseSampleImplicitLod, Op::ImageSparseDrefGather],
        [Op::ImageSparseRead; 2],
        [Op::ReadPipe, Op::ReservedWritePipe],
        [Op::ReadPipeBlockingINTEL, Op::WritePipeBlockingINTEL],
        [Op::SubgroupImageBlockReadINTEL, Op::SubgroupImageMediaBlockWriteINTEL],
        [Op::FunctionPointerCallINTEL; 2],
        [Op::AsmCallINTEL; 2],
        [Op::EnqueueKernel; 2],
    ];
    ranges.iter().any(|&[first, last]| (first as u32..=last as u32).contains(&code))
}

impl Frame<'_> {
    pub(super) fn item(&self, ty: &Layout, is_atomic: bool) -> Item {
        Item { size: ty.size, element: Some(self.module.element(ty)), is_atomic }
    }

    fn address(&self, machine: &mut Machine, id: u32) -> Value {
        let value = self.value(machine, id);
        machine.values.whole(value)
    }

    fn load(&self, machine: &mut Machine, state: &State, at: Value, ty: &Layout, is_atomic: bool) -> Value {
        let value = machine.load(state, at, self.item(ty, is_atomic));
        match *machine.values.node(at) {
            // Most device globals hold only a pointer to their data.
            Node::Term(Term::Global(global)) if is_pointer(ty) && !machine.globals[global as usize].1 => {
                machine.global(&machine.globals[global as usize].0.clone(), true)
            }
            _ if is_pointer(ty) => {
                let value = machine.values.whole(value);
                machine.as_pointer(value)
            }
            _ => value,
        }
    }

    fn store(&self, machine: &mut Machine, state: &mut State, at: Value, id: u32, is_atomic: bool) -> Option<()> {
        let (item, value) = (self.item(self.module.type_of(id)?, is_atomic), self.value(machine, id));
        let is_float = item.element.is_some_and(|it| it.starts_with('f'));
        machine.store(state, at, if is_float { UNKNOWN } else { value }, item);
        Some(())
    }

    /// A sub-group takes a block together, and each of its work-items one element. Those of a vector lie apart.
    fn place_in_block(&self, machine: &mut Machine, block: u32, ty: &Layout) -> Value {
        let (block, lane) = (self.address(machine, block), built_in(machine, BuiltIn::SubgroupLocalInvocationId));
        let offset = match ty.kind {
            Kind::Repeated(_) => UNKNOWN,
            _ => machine.values.op_with(touches::Op::Mul, 64, lane, ty.size.into()),
        };
        machine.values.offset(block, offset)
    }

    /// The loads and stores of vectors in OpenCL's library.
    fn access_in_library(&self, machine: &mut Machine, it: Instruction, state: &mut State) -> Option<Value> {
        let op = CLOp::from_u32(it.get(3)?)?;
        let (ty, first) = match op {
            CLOp::prefetch | CLOp::printf => return Some(UNKNOWN),
            CLOp::vloadn => (self.module.types.get(it.get(0)?)?, 4),
            CLOp::vstoren => (self.module.type_of(it.get(4)?)?, 5),
            // Each has a second result, which it stores through its last operand.
            CLOp::fract | CLOp::frexp | CLOp::lgamma_r | CLOp::modf | CLOp::remquo | CLOp::sincos => {
                let pointer = it.from(4).last()?;
                let item = self.item(self.module.pointee(self.module.type_of(pointer)?)?, false);
                let at = self.address(machine, pointer);
                machine.store(state, at, UNKNOWN, item);
                return Some(UNKNOWN);
            }
            _ => return None,
        };
        // A vector of three takes the room of four, and is stored as three. So only its first element is certain.
        let (base, (_, element)) = (self.address(machine, it.get(first + 1)?), self.module.member(ty, 0)?);
        let is_exact = ty.size != 4 * element.size || (op == CLOp::vloadn && it.get(6) == Some(4));
        let at = match self.step(machine, base, it.get(first)?, ty.size)? {
            at if is_exact => at,
            _ => machine.values.blend([base]),
        };
        match op {
            CLOp::vloadn => Some(self.load(machine, state, at, ty, false)),
            _ => self.store(machine, state, at, it.get(4)?, false).map(|()| UNKNOWN),
        }
    }

    /// A call of SYCL's device library that converts `bfloat16` to `float` or back. Each reads through its first pointer, and
    /// those for vectors write through a second.
    pub(super) fn convert_bfloat16(&self, machine: &mut Machine, it: Instruction, state: &mut State) -> Option<()> {
        let name = str::from_utf8(self.module.global_names.get(&it.get(2)?)?).ok()?;
        let (way, length) = name.strip_prefix("__devicelib_Convert")?.split_once("INTEL")?;
        let types = match way {
            "BF16ToF" => [(2, "bf16"), (4, "f32")],
            "FToBF16" => [(4, "f32"), (2, "bf16")],
            _ => return None,
        };
        let count: u8 = if length.is_empty() { 1 } else { length.strip_prefix("Vec")?.parse().ok()? };
        let [read, written] = types.map(|(size, element)| Item {
            size: size * u32::from(count),
            element: Some(element),
            is_atomic: false,
        });
        let from = self.address(machine, it.get(3)?);
        machine.load(state, from, read);
        if let Some(to) = it.get(4) {
            let to = self.address(machine, to);
            machine.store(state, to, UNKNOWN, written);
        }
        Some(())
    }

    /// `None` for an instruction of another kind.
    pub(super) fn access(&mut self, machine: &mut Machine, it: Instruction, state: &mut State) -> Option<()> {
        let (op, ty) = (Op::from_u32(it.code)?, it.get(0).and_then(|id| self.module.types.get(id)));
        let is_volatile = |at| it.get(at).is_some_and(|flags| flags & MemoryAccess::VOLATILE.bits() != 0);
        let value = match op {
            Op::Variable => {
                let held = it.get(3).map_or(UNKNOWN, |id| self.value(machine, id));
                state.declare(&mut machine.values, self.module.pointee(ty?).map_or(0, |it| it.size), held)
            }
            Op::SubgroupBlockReadINTEL => {
                let at = self.place_in_block(machine, it.get(2)?, ty?);
                self.load(machine, state, at, ty?, false)
            }
            Op::SubgroupBlockWriteINTEL => {
                let at = self.place_in_block(machine, it.get(0)?, self.module.type_of(it.get(1)?)?);
                return self.store(machine, state, at, it.get(1)?, false);
            }
            Op::Load | Op::AtomicLoad => {
                let at = self.address(machine, it.get(2)?);
                self.load(machine, state, at, ty?, op == Op::AtomicLoad || (op == Op::Load && is_volatile(3)))
            }
            Op::Store | Op::AtomicStore => {
                let (at, is_atomic) = (self.address(machine, it.get(0)?), op == Op::AtomicStore);
                let value = it.get(if is_atomic { 3 } else { 1 })?;
                return self.store(machine, state, at, value, is_atomic || (op == Op::Store && is_volatile(2)));
            }
            Op::CopyMemory | Op::CopyMemorySized => {
                let size = match op {
                    Op::CopyMemory => Some(self.module.pointee(self.module.type_of(it.get(0)?)?)?.size.into()),
                    _ => self.integer(machine, it.get(2)?).and_then(|(_, size)| machine.values.as_number(size)),
                };
                let pair = [it.get(0)?, it.get(1)?].map(|id| self.address(machine, id));
                machine.copy(state, pair, size.and_then(|it| it.try_into().ok()));
                return Some(());
            }
            Op::GroupAsyncCopy => {
                let pair = [it.get(3)?, it.get(4)?].map(|id| self.address(machine, id));
                machine.copy(state, pair, None);
                UNKNOWN
            }
            Op::ExtInst => self.access_in_library(machine, it, state)?,
            _ if (Op::AtomicExchange as u32..=Op::AtomicXor as u32).contains(&it.code)
                || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT) =>
            {
                let way = if op == Op::AtomicExchange { Way::AtomicWrite } else { Way::AtomicUpdate };
                let at = self.address(machine, it.get(2)?);
                machine.note(state, at, way, self.item(ty?, true));
                let operands: Vec<_> = it.from(5).map(|id| self.value(machine, id)).collect();
                let stored = machine.values.blend(operands);
                machine.overwrite(state, at, stored);
                machine.values.opaque([Root::Loaded])
            }
            _ => return None,
        };
        self.values.insert(it.get(1)?, value);
        Some(())
    }

    /// An instruction that is not followed may do anything with its pointers. Its operands start at `first` or later.
    pub(super) fn unknown(&mut self, machine: &mut Machine, it: Instruction, first: usize, state: &mut State) {
        let ty = it.get(0).and_then(|id| self.module.types.get(id));
        let operands = it.from(first.max(if ty.is_some() { 2 } else { 0 }));
        let mut others = Vec::new();
        if needs_no_pointer(it.code) {
            machine.note_anywhere(state, Way::Read);
        }
        for (id, &value) in operands.filter_map(|id| Some((id, self.values.get(&id)?))) {
            match self.module.type_of(id) {
                Some(ty) if is_pointer(ty) => machine.hand_over(state, value),
                // A function of another module may take addresses as integers, as ESIMD's do.
                _ if it.code == Op::FunctionCall as u32 => {
                    machine.escape_if_declared(state, value);
                    others.push(value);
                }
                _ => others.push(value),
            }
        }
        let value = match ty {
            Some(ty) if is_pointer(ty) => machine.values.opaque([Root::Loaded]),
            Some(ty) if ty.size >= 8 && !self.module.element(ty).starts_with('f') => machine.values.blend(others),
            Some(_) => UNKNOWN,
            None => return,
        };
        self.values.extend(it.get(1).map(|id| (id, value)));
    }
}
