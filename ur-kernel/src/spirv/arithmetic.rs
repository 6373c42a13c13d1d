//! Counts the operations on floating-point numbers. A fused multiply and add is two, and any other function is one.

use super::module::Set;
use super::translator::Translator;
use spirv::{Op, OpenclStd100Op as Library};
use ur_spirv::{Instruction, Kind};

fn in_library(function: Library) -> u32 {
    use Library::*;
    match function {
        fma | mad => 2,
        fabs | copysign | fmin | fmax | fmin_common | fmax_common | fclamp | select | bitselect | shuffle
        | shuffle2 | nan => 0,
        vloadn | vload_half | vload_halfn | vloada_halfn => 0,
        _ => 1,
    }
}

impl Translator<'_> {
    fn lanes(&self, ty: u32) -> Option<u32> {
        self.module.types.get(ty)?.size.checked_div(self.module.scalar(ty)?.size).map(|lanes| lanes.min(16))
    }

    pub fn count_arithmetic(&mut self, op: Op, instruction: Instruction) -> Option<()> {
        let each = match op {
            Op::FAdd
            | Op::FSub
            | Op::FMul
            | Op::FDiv
            | Op::FRem
            | Op::FMod
            | Op::VectorTimesScalar
            | Op::AtomicFAddEXT => 1,
            Op::Dot => 2 * self.lanes(self.module.type_id(instruction.get(2)?)?)?,
            Op::ExtInst if self.module.sets.get(&instruction.get(2)?) == Some(&Set::Library) => {
                in_library(Library::from_u32(instruction.get(3)?)?)
            }
            _ => return None,
        };
        let ty = instruction.get(0)?;
        let size = self.module.scalar(ty).filter(|scalar| scalar.kind == Kind::Float && each > 0)?.size;
        let lanes = self.lanes(ty)?;
        self.mark_line();
        self.body.code.arithmetic(each.saturating_mul(lanes), size == 8);
        Some(())
    }
}
