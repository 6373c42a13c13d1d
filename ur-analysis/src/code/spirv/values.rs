//! The instructions that only compute: constants, arithmetic on integers and addresses, and parts of structs.

use super::super::machine::Machine;
use super::super::values::{Node, ONE, Root, UNKNOWN, Value, ZERO};
use super::module::{Frame, literal};
use spirv::{BuiltIn, CLOp, Op, StorageClass};
use ur_trace::format::touches::{Op as Math, Term, mask};
use ur_trace::spirv::{Instruction, Kind, Layout};

/// Of a scalar that is no float.
fn bits(ty: &Layout) -> Option<u8> {
    match ty.kind {
        Kind::Bool => Some(1),
        Kind::Int | Kind::Pointer { .. } if ty.size <= 8 => Some(8 * ty.size as u8),
        _ => None,
    }
}

/// The operation, whether its operands are swapped, and whether its result is negated.
fn math(op: Op) -> Option<(Math, bool, bool)> {
    let plain = |math| (math, false, false);
    Some(match op {
        Op::IAdd => plain(Math::Add),
        Op::ISub => plain(Math::Sub),
        Op::IMul => plain(Math::Mul),
        Op::UDiv => plain(Math::Div),
        Op::SDiv => plain(Math::SignedDiv),
        Op::UMod => plain(Math::Rem),
        Op::SRem => plain(Math::SignedRem),
        Op::ShiftLeftLogical => plain(Math::Left),
        Op::ShiftRightLogical => plain(Math::Right),
        Op::ShiftRightArithmetic => plain(Math::SignedRight),
        Op::BitwiseAnd | Op::LogicalAnd => plain(Math::And),
        Op::BitwiseOr | Op::LogicalOr => plain(Math::Or),
        Op::BitwiseXor | Op::LogicalNotEqual => plain(Math::Xor),
        Op::IEqual | Op::LogicalEqual | Op::PtrEqual => plain(Math::Equal),
        Op::INotEqual | Op::PtrNotEqual => (Math::Equal, false, true),
        Op::ULessThan => plain(Math::Less),
        Op::UGreaterThan => (Math::Less, true, false),
        Op::UGreaterThanEqual => (Math::Less, false, true),
        Op::ULessThanEqual => (Math::Less, true, true),
        Op::SLessThan => plain(Math::SignedLess),
        Op::SGreaterThan => (Math::SignedLess, true, false),
        Op::SGreaterThanEqual => (Math::SignedLess, false, true),
        Op::SLessThanEqual => (Math::SignedLess, true, true),
        _ => return None,
    })
}

/// Launches with an offset are not judged, so it is 0 here.
pub(super) fn built_in(machine: &mut Machine, which: BuiltIn) -> Value {
    let ids = [0, 1, 2].map(|it| machine.values.term(Term::Id(it)));
    let [sizes, groups] = [Term::Size, Term::GroupSize].map(|term| [0, 1, 2].map(|it| machine.values.term(term(it))));
    let grouping = [0, 1, 2].map(|it| machine.grouping(it));
    let (values, local, required) = (&mut machine.values, grouping.map(|it| it[0]), machine.sub_group);
    let [linear, in_group, group_size] = [(ids, sizes), (local, groups), ([ZERO; 3], groups)].map(|(id, size)| {
        (0..3).rfold(if id == [ZERO; 3] { ONE } else { ZERO }, |all, at| {
            let scaled = values.op(Math::Mul, 64, all, size[at]);
            values.op(Math::Add, 64, scaled, id[at])
        })
    });
    let lanes = values.term(required.map_or(Term::SubGroupSize, |size| Term::Number(size.into())));
    let vector = match which {
        BuiltIn::GlobalInvocationId => ids,
        BuiltIn::GlobalSize => sizes,
        BuiltIn::WorkgroupSize | BuiltIn::EnqueuedWorkgroupSize => groups,
        BuiltIn::LocalInvocationId => local,
        BuiltIn::WorkgroupId => grouping.map(|it| it[1]),
        BuiltIn::NumWorkgroups => grouping.map(|it| it[2]),
        BuiltIn::GlobalOffset => return ZERO,
        BuiltIn::GlobalLinearId => return linear,
        BuiltIn::LocalInvocationIndex => return in_group,
        BuiltIn::SubgroupSize | BuiltIn::SubgroupMaxSize => return lanes,
        BuiltIn::SubgroupId => return values.op(Math::Div, 64, in_group, lanes),
        BuiltIn::SubgroupLocalInvocationId => return values.op(Math::Rem, 64, in_group, lanes),
        BuiltIn::NumSubgroups | BuiltIn::NumEnqueuedSubgroups => {
            let last = values.op(Math::Sub, 64, group_size, ONE);
            let before = values.op(Math::Div, 64, last, lanes);
            return values.op(Math::Add, 64, before, ONE);
        }
        _ => return UNKNOWN,
    };
    values.join(vector.into_iter().chain([ZERO]).map(|it| (8, it)))
}

impl Frame<'_> {
    pub(super) fn value(&self, machine: &mut Machine, id: u32) -> Value {
        let of_module = |machine: &mut Machine| machine.spend(1).and_then(|()| self.of_module(machine, id));
        self.values.get(&id).copied().or_else(|| machine.deeper(of_module)).unwrap_or(UNKNOWN)
    }

    pub(super) fn sized(&self, machine: &mut Machine, id: u32) -> (u32, Value) {
        (self.module.type_of(id).map_or(8, |it| it.size), self.value(machine, id))
    }

    /// With its number of bits.
    pub(super) fn integer(&self, machine: &mut Machine, id: u32) -> Option<(u8, Value)> {
        let (bits, value) = (bits(self.module.type_of(id)?)?, self.value(machine, id));
        Some((bits, machine.values.whole(value)))
    }

    /// A constant, or the address of a variable that is outside every function.
    fn of_module(&self, machine: &mut Machine, id: u32) -> Option<Value> {
        let (it, ty) = (self.module.definition(id)?, self.module.type_of(id)?);
        Some(match Op::from_u32(it.code)? {
            Op::ConstantTrue => ONE,
            Op::ConstantFalse | Op::ConstantNull => ZERO,
            Op::Constant if ty.kind == Kind::Int => machine.values.number(literal(it.from(2)) & mask(bits(ty)?.into())),
            Op::ConstantComposite if ty.size <= 256 => self.construct(machine, it, 2)?,
            Op::SpecConstantOp => self.compute(machine, Op::from_u32(it.get(2)?)?, it, 3)?,
            Op::Variable => {
                let name = self.module.global_names.get(&id).map(|it| String::from_utf8_lossy(it));
                let held = match (self.module.built_ins.get(&id), StorageClass::from_u32(it.get(2)?)) {
                    (Some(&which), _) => built_in(machine, which),
                    (_, Some(StorageClass::UniformConstant)) => it.get(3).map_or(UNKNOWN, |id| self.value(machine, id)),
                    // Names with two underscores are the runtime's own.
                    (_, Some(StorageClass::CrossWorkgroup))
                        if name.as_ref().is_some_and(|it| !it.starts_with("__")) =>
                    {
                        return Some(machine.global(&name?, false));
                    }
                    _ => return Some(machine.values.opaque([Root::Apart])),
                };
                machine.values.add(Node::Constant(held))
            }
            _ => UNKNOWN,
        })
    }

    fn construct(&self, machine: &mut Machine, it: Instruction, first: usize) -> Option<Value> {
        let ty = self.module.types.get(it.get(0)?)?;
        it.from(first).zip(0..).try_fold(UNKNOWN, |all, (id, index)| {
            let ((offset, member), piece) = (self.module.member(ty, index)?, self.sized(machine, id));
            (member.size == piece.0).then(|| machine.values.insert((ty.size, all), offset, piece))
        })
    }

    /// The offset and size of a part of a part of a value of this type.
    fn part(&self, ty: &Layout, mut path: impl Iterator<Item = u32>) -> Option<(u32, u32)> {
        let inner = |(offset, ty): (u32, _), index| {
            self.module.member(ty, index).and_then(|(more, ty)| Some((offset.checked_add(more)?, ty)))
        };
        path.try_fold((0, ty), inner).map(|(offset, ty)| (offset, ty.size))
    }

    /// `address`, moved by so many elements of a size.
    pub(super) fn step(&self, machine: &mut Machine, address: Value, index: u32, size: u32) -> Option<Value> {
        let (bits, index) = self.integer(machine, index)?;
        let index = machine.values.resize(index, [bits, 64], true);
        let by = machine.values.op_with(Math::Mul, 64, index, size.into());
        Some(machine.values.offset(address, by))
    }

    fn chain(&self, machine: &mut Machine, mut ids: impl Iterator<Item = u32>, steps_over: bool) -> Option<Value> {
        let base = ids.next()?;
        let (mut ty, mut address) = (self.module.pointee(self.module.type_of(base)?)?, self.integer(machine, base)?.1);
        if steps_over {
            address = self.step(machine, address, ids.next()?, ty.size)?;
        }
        for id in ids {
            let index = self.value(machine, id);
            let constant = machine.values.as_number(index).filter(|_| matches!(ty.kind, Kind::Struct(_)));
            let (offset, member) = self.module.member(ty, constant.unwrap_or(0) as u32)?;
            let offset = machine.values.number(offset.into());
            ty = member;
            address = match constant {
                Some(_) => machine.values.offset(address, offset),
                None => self.step(machine, address, id, ty.size)?,
            };
        }
        Some(address)
    }

    fn of_library(&self, machine: &mut Machine, it: Instruction) -> Option<Value> {
        let ((bits, a), (_, b)) = (self.integer(machine, it.get(4)?)?, self.integer(machine, it.get(5)?)?);
        let values = &mut machine.values;
        Some(match CLOp::from_u32(it.get(3)?)? {
            op @ (CLOp::u_min | CLOp::u_max) => values.least(Math::Less, bits, [a, b], op == CLOp::u_max),
            op @ (CLOp::s_min | CLOp::s_max) => values.least(Math::SignedLess, bits, [a, b], op == CLOp::s_max),
            CLOp::u_mul_hi => values.op(Math::MulHigh, bits, a, b),
            _ => return None,
        })
    }

    /// `None` for an instruction of another kind. Its operands start at `first`.
    pub(super) fn compute(&self, machine: &mut Machine, op: Op, it: Instruction, first: usize) -> Option<Value> {
        let (ty, operand) = (self.module.types.get(it.get(0)?)?, |at: usize| it.get(first + at));
        if let Some((math, swaps, negates)) = math(op) {
            let ((bits, a), (_, b)) = (self.integer(machine, operand(0)?)?, self.integer(machine, operand(1)?)?);
            let value = if swaps { machine.values.op(math, bits, b, a) } else { machine.values.op(math, bits, a, b) };
            return Some(if negates { machine.values.not(value) } else { value });
        }
        let value = match op {
            Op::UConvert | Op::SConvert | Op::ConvertPtrToU | Op::ConvertUToPtr => {
                let (from, value) = self.integer(machine, operand(0)?)?;
                machine.values.resize(value, [from, bits(ty)?], op == Op::SConvert)
            }
            Op::Not | Op::LogicalNot => {
                let (bits, value) = self.integer(machine, operand(0)?)?;
                machine.values.op_with(Math::Xor, bits, value, mask(bits.into()))
            }
            Op::SNegate => {
                let (bits, value) = self.integer(machine, operand(0)?)?;
                machine.values.op(Math::Sub, bits, ZERO, value)
            }
            Op::Bitcast | Op::CopyObject | Op::ExpectKHR | Op::PtrCastToGeneric => self.value(machine, operand(0)?),
            Op::GenericCastToPtr | Op::GenericCastToPtrExplicit => self.value(machine, operand(0)?),
            Op::PtrCastToCrossWorkgroupINTEL | Op::CrossWorkgroupCastToPtrINTEL => self.value(machine, operand(0)?),
            Op::Select => {
                let (_, condition) = self.integer(machine, operand(0)?)?;
                let pair = [operand(1)?, operand(2)?].map(|id| self.value(machine, id));
                machine.values.zip(ty.size, pair, |values, [a, b]| values.choice(condition, a, b))
            }
            Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain | Op::InBoundsPtrAccessChain => {
                let steps_over = matches!(op, Op::PtrAccessChain | Op::InBoundsPtrAccessChain);
                let (base, exact) = (self.value(machine, operand(0)?), self.chain(machine, it.from(first), steps_over));
                exact.unwrap_or_else(|| machine.values.blend([base]))
            }
            Op::CompositeConstruct => self.construct(machine, it, first)?,
            Op::CompositeExtract | Op::VectorExtractDynamic => {
                let (whole, of) = (self.value(machine, operand(0)?), self.module.type_of(operand(0)?)?);
                let (offset, size) = if op == Op::CompositeExtract {
                    self.part(of, it.from(first + 1))?
                } else {
                    let index = self.value(machine, operand(1)?);
                    self.part(of, [machine.values.as_number(index)? as u32].into_iter())?
                };
                machine.values.slice(whole, offset, size)
            }
            Op::CompositeInsert => {
                let [piece, whole] = [operand(0)?, operand(1)?].map(|id| self.value(machine, id));
                let (offset, size) = self.part(ty, it.from(first + 2))?;
                machine.values.insert((ty.size, whole), offset, (size, piece))
            }
            Op::ExtInst => self.of_library(machine, it)?,
            _ => return None,
        };
        Some(if op == Op::ConvertUToPtr { machine.as_pointer(value) } else { value })
    }
}
