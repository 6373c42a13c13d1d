//! The variables that tell a work-item where it is.

use crate::ir::{Builder, Op, Operand, Question};
use spirv::BuiltIn;

/// One of the three numbers of a built-in variable, or its only one.
pub fn part(code: &mut Builder, which: BuiltIn, dimension: u8) -> Operand {
    let in_group = |code: &mut Builder| {
        let [x, y, z] = [0, 1, 2].map(|dimension| code.ask(Question::GroupSize(dimension)));
        let plane = code.compute(Op::Mul, 64, x, y);
        (code.compute(Op::Mul, 64, plane, z), code.ask(Question::SubGroupSize))
    };
    match which {
        BuiltIn::GlobalInvocationId => code.ask(Question::GlobalId(dimension)),
        BuiltIn::GlobalSize => code.ask(Question::GlobalSize(dimension)),
        BuiltIn::WorkgroupSize | BuiltIn::EnqueuedWorkgroupSize => code.ask(Question::GroupSize(dimension)),
        BuiltIn::LocalInvocationId => code.ask(Question::LocalId(dimension)),
        BuiltIn::WorkgroupId => code.ask(Question::GroupId(dimension)),
        BuiltIn::NumWorkgroups => code.ask(Question::Groups(dimension)),
        BuiltIn::GlobalOffset => code.ask(Question::GlobalOffset(dimension)),
        BuiltIn::GlobalLinearId => {
            let [id, first] =
                [Question::GlobalId, Question::GlobalOffset].map(|id| code.linear(id, Question::GlobalSize));
            code.compute(Op::Sub, 64, id, first)
        }
        BuiltIn::LocalInvocationIndex => code.linear(Question::LocalId, Question::GroupSize),
        BuiltIn::SubgroupMaxSize => code.ask(Question::SubGroupSize),
        BuiltIn::SubgroupId => code.in_sub_groups(Op::Div),
        BuiltIn::SubgroupLocalInvocationId => code.in_sub_groups(Op::Rem),
        // The last sub-group of a group may be smaller.
        BuiltIn::SubgroupSize => {
            let ((items, lanes), id) = (in_group(code), code.in_sub_groups(Op::Div));
            let before = code.compute(Op::Mul, 64, id, lanes);
            let left = code.compute(Op::Sub, 64, items, before);
            let is_last = code.compute(Op::SignedLess, 64, left, lanes);
            code.select(is_last, left, lanes)
        }
        BuiltIn::NumSubgroups | BuiltIn::NumEnqueuedSubgroups => {
            let (items, lanes) = in_group(code);
            let last = code.with(Op::Sub, 64, items, 1);
            let before = code.compute(Op::Div, 64, last, lanes);
            code.with(Op::Add, 64, before, 1)
        }
        _ => code.blend(64, &[]),
    }
}

/// What is loaded from an offset in a built-in variable.
pub fn load(code: &mut Builder, which: BuiltIn, offset: Operand) -> Operand {
    if let Operand::Number(offset) = offset {
        return part(code, which, (offset / 8).min(2) as u8);
    }
    (1..3).fold(part(code, which, 0), |earlier, dimension| {
        let (is_it, part) = (code.with(Op::Equal, 64, offset, 8 * u64::from(dimension)), part(code, which, dimension));
        code.select(is_it, part, earlier)
    })
}
