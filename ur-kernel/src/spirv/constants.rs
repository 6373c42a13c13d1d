//! The values of ids. Those from outside every function are translated where they are used.

use super::module::literal;
use super::translator::{Operands, Translator};
use crate::ir::{Operand, Question, Variable};
use smallvec::smallvec;
use spirv::{BuiltIn, Op, StorageClass};
use ur_spirv::Instruction;

/// The bytes of a larger constant are taken as unknown.
const LARGEST_CONSTANT: u32 = 1 << 16;

impl Translator<'_> {
    /// It has as many operands as its type has leaves.
    pub fn value(&mut self, id: u32) -> Operands {
        let known = self.body.values.get(&id).cloned();
        let mut value = known.or_else(|| self.deeper(|translator| translator.of_module(id))).unwrap_or_default();
        value.resize(self.leaves_of(id).len(), Operand::Unknown);
        self.size += value.len() / 4;
        value
    }

    /// An integer or a pointer.
    pub fn scalar(&mut self, id: u32) -> Operand {
        self.value(id).first().copied().unwrap_or(Operand::Unknown)
    }

    /// An integer, in 64 bits.
    pub fn wide(&mut self, id: u32, is_signed: bool) -> Operand {
        let (value, bits) = (self.scalar(id), self.leaves_of(id).first().map_or(64, |leaf| leaf.bits));
        self.body.code.widen(value, bits, is_signed)
    }

    /// The built-in variable that a pointer leads into, and its offset there.
    pub fn built_in(&mut self, pointer: u32) -> Option<(BuiltIn, Operand)> {
        if self.module.definition(pointer)?.op() == Some(Op::SpecConstantOp) {
            self.value(pointer);
        }
        let whole = self.module.built_ins.get(&pointer).map(|&which| (which, Operand::Number(0)));
        whole.or(self.body.built_ins.get(&pointer).copied())
    }

    fn of_module(&mut self, id: u32) -> Option<Operands> {
        let definition = self.module.definition(id)?;
        let (ty, op) = (definition.get(0)?, definition.op()?);
        let default = match op {
            Op::ConstantNull | Op::Undef => return Some(smallvec![Operand::Number(0); self.leaves(ty).len()]),
            Op::ConstantComposite | Op::SpecConstantComposite => return self.construct(ty, definition.from(2)),
            Op::SpecConstantOp => return self.compute(Op::from_u32(definition.get(2)?)?, definition, 3),
            Op::Variable | Op::UntypedVariableKHR => return Some(smallvec![self.variable(id, definition)?]),
            Op::ConstantTrue | Op::SpecConstantTrue => 1,
            Op::ConstantFalse | Op::SpecConstantFalse => 0,
            Op::Constant | Op::SpecConstant => literal(definition.from(2)),
            _ => return None,
        };
        let bits = self.leaves(ty).first()?.bits;
        Some(smallvec![match self.module.specializations.get(&id) {
            Some(&id) => self.body.code.ask(Question::Constant { id, default }),
            None if bits == 1 => Operand::Number(default),
            None => Operand::Number(crate::ir::with_sign(default, bits) as u64),
        }])
    }

    /// A variable's type, and the id of its first value.
    pub fn contents(&self, variable: Instruction) -> (Option<u32>, Option<u32>) {
        match variable.op() {
            Some(Op::Variable) => (variable.get(0).and_then(|ty| self.module.pointee(ty)), variable.get(3)),
            _ => (variable.get(3), variable.get(4)),
        }
    }

    fn variable(&mut self, id: u32, definition: Instruction) -> Option<Operand> {
        if let Some(&position) = self.variables.get(&id) {
            return Some(Operand::Variable(position));
        }
        let (module, (ty, first)) = (self.module, self.contents(definition));
        let size = ty.and_then(|ty| module.types.get(ty)).map_or(u32::MAX, |layout| layout.size);
        let variable = match (StorageClass::from_u32(definition.get(2)?)?, module.host_names.get(&id)) {
            _ if module.built_ins.contains_key(&id) => return None,
            (_, Some(name)) => Variable::Global {
                name: String::from_utf8_lossy(name).into(),
                size: if size < u32::MAX { size } else { 0 },
            },
            (StorageClass::Workgroup, _) => Variable::Local { size },
            // The others that can change are the runtime's own, and no other work can name them.
            (storage, _) => {
                let is_fixed = storage == StorageClass::UniformConstant || module.read_only.contains(&id);
                Variable::Constant(first.filter(|_| is_fixed && size <= LARGEST_CONSTANT).and_then(|first| {
                    let mut bytes = vec![0; size as usize];
                    self.size += bytes.len() / 16;
                    self.write(first, &mut bytes).map(|()| bytes)
                }))
            }
        };
        self.program.variables.push(variable);
        Some(Operand::Variable(*self.variables.entry(id).or_insert(self.program.variables.len() as u32 - 1)))
    }

    /// Puts a constant at the start of these zeros.
    fn write(&mut self, id: u32, bytes: &mut [u8]) -> Option<()> {
        let (definition, ty) = (self.module.definition(id)?, self.module.type_id(id)?);
        if definition.op() == Some(Op::ConstantComposite) {
            return definition.from(2).zip(0..).try_for_each(|(part, index)| {
                let bytes = bytes.get_mut(self.module.member(ty, index)?.0 as usize..)?;
                self.deeper(|translator| translator.write(part, bytes))
            });
        }
        let number = if definition.op() == Some(Op::Undef) { 0 } else { self.module.number(id)? };
        let size = self.module.types.get(ty)?.size as usize;
        bytes.iter_mut().take(size).zip(number.to_le_bytes()).for_each(|(byte, value)| *byte = value);
        Some(())
    }
}
