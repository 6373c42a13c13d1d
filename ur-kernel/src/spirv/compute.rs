//! The instructions that only compute: arithmetic, casts, addresses, and the parts of vectors and structs.

use super::translator::{Operands, Translator};
use crate::ir::{Builder, Op as Math, Operand, Space};
use smallvec::smallvec;
use spirv::{Op, OpenclStd100Op as Library, StorageClass};
use std::ops::Range;
use ur_spirv::{Instruction, Kind};

/// The operation, whether its sides are swapped, and whether its result is negated.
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

/// One lane of a function of OpenCL's library on integers.
fn in_library(code: &mut Builder, op: Library, bits: u8, [first, second, third]: [Operand; 3]) -> Option<Operand> {
    let less =
        if matches!(op, Library::s_min | Library::s_max | Library::s_clamp) { Math::SignedLess } else { Math::Less };
    Some(match op {
        Library::s_min | Library::u_min => code.extreme(less, bits, [first, second], true),
        Library::s_max | Library::u_max => code.extreme(less, bits, [first, second], false),
        Library::s_clamp | Library::u_clamp => {
            let raised = code.extreme(less, bits, [first, second], false);
            code.extreme(less, bits, [raised, third], true)
        }
        Library::s_abs => code.absolute(bits, first),
        Library::u_sub_sat => {
            let larger = code.extreme(less, bits, [first, second], false);
            code.compute(Math::Sub, bits, larger, second)
        }
        Library::u_mul_hi => code.compute(Math::MulHigh, bits, first, second),
        Library::s_mul_hi => code.compute(Math::SignedMulHigh, bits, first, second),
        Library::s_mul24 | Library::u_mul24 => code.compute(Math::Mul, bits, first, second),
        Library::s_mad24 | Library::u_mad24 => {
            let product = code.compute(Math::Mul, bits, first, second);
            code.compute(Math::Add, bits, product, third)
        }
        _ => return None,
    })
}

impl Translator<'_> {
    /// Applies a function to each lane of up to three operands. It gets the width of the first.
    fn each_lane(
        &mut self,
        ty: u32,
        ids: impl Iterator<Item = u32>,
        mut apply: impl FnMut(&mut Builder, u8, [Operand; 3]) -> Option<Operand>,
    ) -> Option<Operands> {
        let ids: Vec<_> = ids.take(3).collect();
        let (count, bits) = (self.leaves(ty).len(), self.leaves_of(*ids.first()?).first()?.bits);
        let values: Vec<_> = ids.into_iter().map(|id| self.value(id)).collect();
        let of_lane = |lane: usize| {
            let operand = |side: usize| values.get(side).and_then(|value| value.get(lane).or(value.first()).copied());
            apply(&mut self.body.code, bits, [0, 1, 2].map(|side| operand(side).unwrap_or(Operand::Unknown)))
        };
        (count > 0).then(|| (0..count).map(of_lane).collect())?
    }

    /// The positions of the leaves of a part of a value.
    fn part(&mut self, whole: u32, mut indices: impl Iterator<Item = u32>) -> Option<Range<usize>> {
        let (offset, ty) = indices.try_fold((0_u32, whole), |(offset, ty), index| {
            self.module.member(ty, index).and_then(|(more, ty)| Some((offset.checked_add(more)?, ty)))
        })?;
        let (all, count) = (self.leaves(whole), self.leaves(ty).len());
        let first = all.partition_point(|leaf| leaf.offset < offset);
        (first + count <= all.len()).then_some(first..first + count)
    }

    pub fn construct(&mut self, ty: u32, parts: impl Iterator<Item = u32>) -> Option<Operands> {
        let count = Some(self.leaves(ty).len()).filter(|&count| count > 0)?;
        let all: Operands = parts.take(1 << 10).flat_map(|part| self.value(part)).take(count + 1).collect();
        (all.len() == count).then_some(all)
    }

    /// The offset that these indices lead to in a type.
    fn offset(&mut self, mut ty: Option<u32>, indices: impl Iterator<Item = u32>, mut offset: Operand) -> Operand {
        for index in indices {
            let index = self.wide(index, true);
            let member = match (ty.and_then(|ty| Some((ty, &self.module.types.get(ty)?.kind))), index) {
                (Some((of, Kind::Struct(_))), Operand::Number(index)) => {
                    self.module.member(of, index as u32).map(|(start, ty)| (Operand::Number(start.into()), ty))
                }
                (Some((of, Kind::Repeated(_))), _) => self
                    .module
                    .member(of, 1)
                    .map(|(size, ty)| (self.body.code.with(Math::Mul, 64, index, size.into()), ty)),
                _ => None,
            };
            ty = member.map(|(_, ty)| ty);
            offset = match (offset, member.map_or(Operand::Unknown, |(more, _)| more)) {
                (Operand::Number(0), only) | (only, Operand::Number(0)) => only,
                (offset, more) => self.body.code.compute(Math::Add, 64, offset, more),
            };
        }
        offset
    }

    fn chain(&mut self, op: Op, result: u32, mut operands: impl Iterator<Item = u32>) -> Option<Operands> {
        let is_typed = (Op::AccessChain as u32..=Op::InBoundsPtrAccessChain as u32).contains(&(op as u32));
        let given = if is_typed { None } else { operands.next() };
        let base = operands.next()?;
        let ty = given.or_else(|| self.module.pointee(self.module.type_id(base)?));
        let mut offset = Operand::Number(0);
        if !matches!(
            op,
            Op::AccessChain | Op::InBoundsAccessChain | Op::UntypedAccessChainKHR | Op::UntypedInBoundsAccessChainKHR
        ) {
            let (index, size) = (self.wide(operands.next()?, true), ty.and_then(|ty| self.module.types.get(ty)));
            offset = match (index, size) {
                (Operand::Number(0), _) => index,
                (_, Some(layout)) => self.body.code.with(Math::Mul, 64, index, layout.size.into()),
                (_, None) => Operand::Unknown,
            };
        }
        let offset = self.offset(ty, operands, offset);
        if let Some((which, before)) = self.built_in(base) {
            self.body.built_ins.insert(result, (which, self.body.code.compute(Math::Add, 64, before, offset)));
        }
        let base = self.scalar(base);
        Some(smallvec![self.body.code.index(base, offset, 1)])
    }

    /// The same bits as another type. Each new leaf is made of the old ones that it overlaps.
    fn reinterpret(&mut self, ty: u32, id: u32) -> Operands {
        let (old, value, new) = (self.leaves_of(id), self.value(id), self.leaves(ty));
        if old.is_empty() || old.iter().chain(&*new).any(|leaf| leaf.bits == 1) {
            return self.unknown_values(ty, &value);
        }
        let (code, mut all) = (&mut self.body.code, Operands::new());
        for leaf in new.iter() {
            let first = old.partition_point(|part| part.offset + part.size <= leaf.offset);
            let mut whole = None;
            for (part, &bits) in
                old.iter().zip(&value).skip(first).take_while(|(part, _)| part.offset < leaf.offset + leaf.size)
            {
                let shift = 8 * u64::from(part.offset.abs_diff(leaf.offset));
                let piece = match part.size.cmp(&leaf.size) {
                    std::cmp::Ordering::Equal if leaf.is_pointer && !part.is_pointer => code.cast(bits, None),
                    std::cmp::Ordering::Equal => bits,
                    std::cmp::Ordering::Greater => code.with(Math::Right, part.bits, bits, shift),
                    std::cmp::Ordering::Less => {
                        let bits = code.widen(bits, part.bits, false);
                        code.with(Math::Left, 64, bits, shift)
                    }
                };
                whole = Some(whole.map_or(piece, |whole| code.compute(Math::Add, 64, whole, piece)));
            }
            all.push(whole.unwrap_or(Operand::Unknown));
        }
        all
    }

    fn shuffle(&mut self, [left, right]: [u32; 2], lanes: impl Iterator<Item = u32>) -> Option<Operands> {
        let both = [self.value(left), self.value(right)].concat();
        (!both.is_empty()).then(|| lanes.map(|lane| *both.get(lane as usize).unwrap_or(&Operand::Number(0))).collect())
    }

    /// `None` for an instruction of another kind, or on floating-point numbers. Its operands start at `first`.
    pub fn compute(&mut self, op: Op, instruction: Instruction, first: usize) -> Option<Operands> {
        let (ty, result, subject) = (instruction.get(0)?, instruction.get(1)?, instruction.get(first)?);
        let (operands, operand) = (instruction.from(first), |position| instruction.get(first + position));
        if let Some((math, is_swapped, is_negated)) = math(op) {
            return self.each_lane(ty, operands, |code, bits, [left, right, _]| {
                let value = if is_swapped {
                    code.compute(math, bits, right, left)
                } else {
                    code.compute(math, bits, left, right)
                };
                Some(if is_negated { code.not(value) } else { value })
            });
        }
        match op {
            Op::Not | Op::LogicalNot => self.each_lane(ty, operands, |code, bits, [value, ..]| {
                Some(code.with(Math::Xor, bits, value, crate::ir::mask(bits)))
            }),
            Op::SNegate => self.each_lane(ty, operands, |code, bits, [value, ..]| {
                Some(code.compute(Math::Sub, bits, Operand::Number(0), value))
            }),
            Op::UConvert | Op::SConvert | Op::ConvertPtrToU | Op::ConvertUToPtr => {
                let new = *self.leaves(ty).first()?;
                self.each_lane(ty, operands, |code, bits, [value, ..]| {
                    let value = if new.bits > bits { code.widen(value, bits, op == Op::SConvert) } else { value };
                    Some(if new.is_pointer { code.cast(value, None) } else { value })
                })
            }
            Op::Select => {
                self.each_lane(ty, operands, |code, _, [condition, yes, no]| Some(code.select(condition, yes, no)))
            }
            Op::Any | Op::All => {
                let (lanes, math) = (self.value(subject), if op == Op::Any { Math::Or } else { Math::And });
                Some(smallvec![lanes.into_iter().reduce(|all, lane| self.body.code.compute(math, 1, all, lane))?])
            }
            Op::GenericCastToPtrExplicit => {
                let space = match StorageClass::from_u32(operand(1)?)? {
                    StorageClass::Workgroup => Space::Local,
                    StorageClass::Function => Space::Private,
                    _ => Space::Global,
                };
                self.each_lane(ty, operands.take(1), |code, _, [pointer, ..]| {
                    let is_in = code.is_in(pointer, space);
                    Some(code.select(is_in, pointer, Operand::Number(0)))
                })
            }
            Op::Bitcast
            | Op::CopyObject
            | Op::ExpectKHR
            | Op::PtrCastToGeneric
            | Op::GenericCastToPtr
            | Op::PtrCastToCrossWorkgroupALTERA
            | Op::CrossWorkgroupCastToPtrALTERA => {
                let built_in = self.built_in(subject);
                self.body.built_ins.extend(built_in.map(|place| (result, place)));
                Some(if op == Op::Bitcast { self.reinterpret(ty, subject) } else { self.value(subject) })
            }
            Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain
            | Op::UntypedAccessChainKHR
            | Op::UntypedInBoundsAccessChainKHR
            | Op::UntypedPtrAccessChainKHR
            | Op::UntypedInBoundsPtrAccessChainKHR => self.chain(op, result, operands),
            Op::CompositeConstruct => self.construct(ty, operands),
            Op::CompositeExtract => {
                let part = self.part(self.module.type_id(subject)?, operands.skip(1))?;
                Some(self.value(subject)[part].into())
            }
            Op::CompositeInsert => {
                let (part, mut whole) = (self.part(ty, operands.skip(2))?, self.value(operand(1)?));
                let new = self.value(subject);
                whole.get_mut(part).filter(|old| old.len() == new.len())?.copy_from_slice(&new);
                Some(whole)
            }
            Op::VectorExtractDynamic => {
                let (lanes, index, code) = (self.value(subject), self.wide(operand(1)?, false), &mut self.body.code);
                let choose = |earlier, (&lane, position)| {
                    let is_it = code.with(Math::Equal, 64, index, position);
                    code.select(is_it, lane, earlier)
                };
                Some(smallvec![lanes.iter().zip(0..).skip(1).fold(*lanes.first()?, choose)])
            }
            Op::VectorShuffle => self.shuffle([subject, operand(1)?], operands.skip(2)),
            _ => None,
        }
    }

    /// The same for a function of OpenCL's library.
    pub fn compute_in_library(&mut self, op: Library, instruction: Instruction) -> Option<Operands> {
        self.each_lane(instruction.get(0)?, instruction.from(4), |code, bits, operands| {
            in_library(code, op, bits, operands)
        })
    }
}
