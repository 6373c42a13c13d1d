//! The statements that only compute, on integers and pointers.

use super::statements::{Statement, Token, parts};
use super::translator::Translator;
use super::types::Type;
use crate::ir::{Builder, Op, Operand, Space, mask};
use smallvec::{SmallVec, smallvec};

pub type Operands = SmallVec<[Operand; 4]>;

fn compare(code: &mut Builder, statement: &Statement, ty: Type, [left, right]: [Operand; 2]) -> Option<Operand> {
    let less = if ty.is_signed() { Op::SignedLess } else { Op::Less };
    let (op, [left, right], is_negated) = match statement.modifiers().next()? {
        "eq" => (Op::Equal, [left, right], false),
        "ne" => (Op::Equal, [left, right], true),
        "lt" | "lo" => (less, [left, right], false),
        "ge" | "hs" => (less, [left, right], true),
        "gt" | "hi" => (less, [right, left], false),
        "le" | "ls" => (less, [right, left], true),
        _ => return None,
    };
    let holds = code.compute(op, ty.bits, left, right);
    Some(if is_negated { code.not(holds) } else { holds })
}

fn multiply(code: &mut Builder, statement: &Statement, ty: Type, [left, right]: [Operand; 2]) -> (Operand, u8) {
    if statement.has("wide") {
        let [left, right] = [left, right].map(|side| code.widen(side, ty.bits, ty.is_signed()));
        return (code.compute(Op::Mul, 64, left, right), 64);
    }
    let high = if ty.is_signed() { Op::SignedMulHigh } else { Op::MulHigh };
    (code.compute(if statement.has("hi") { high } else { Op::Mul }, ty.bits, left, right), ty.bits)
}

fn space(statement: &Statement) -> Option<Space> {
    statement.modifiers().find_map(|modifier| match modifier {
        "global" => Some(Space::Global),
        "shared" => Some(Space::Local),
        "local" => Some(Space::Private),
        _ => None,
    })
}

impl<'a> Translator<'a> {
    /// A move that joins the parts of a vector, or splits a number into them.
    fn move_parts(&mut self, statement: &Statement<'_, 'a>, ty: Type) -> Option<Operands> {
        let (from, count) = (parts(statement.operands.get(1)?), statement.results().len());
        let bits = u8::try_from(usize::from(ty.bits) / from.len().max(count).max(1)).ok().filter(|&bits| bits > 0)?;
        let (values, code) = (Operands::from_iter(from.iter().map(|part| self.value(part))), &mut self.body.code);
        if let [whole] = values[..] {
            let part = |part: u64| {
                if part == 0 { whole } else { code.with(Op::Right, ty.bits, whole, part * u64::from(bits)) }
            };
            return Some((0..count as u64).map(part).collect());
        }
        let whole = values.into_iter().rfold(Operand::Number(0), |upper, part| {
            let (upper, part) = (code.with(Op::Left, 64, upper, bits.into()), code.widen(part, bits, false));
            code.compute(Op::Add, 64, upper, part)
        });
        (count == 1).then(|| smallvec![whole])
    }

    /// A fused multiply and add is two operations on floating-point numbers, and any other function is one.
    pub fn count_arithmetic(&mut self, statement: &Statement) -> Option<()> {
        let count = match statement.name {
            "fma" | "mad" => 2,
            "add" | "sub" | "mul" | "div" | "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2" | "sin" | "cos" | "tanh" => 1,
            _ => return None,
        };
        let ty = statement.types().next().filter(|ty| ty.letter == 'f')?;
        let lanes = if statement.has("f16x2") || statement.has("bf16x2") { 2 } else { 1 };
        self.body.code.arithmetic(count * lanes, ty.bits == 64);
        Some(())
    }

    /// The values of its results. `None` for a statement of another kind.
    pub fn compute(&mut self, statement: &Statement<'_, 'a>) -> Option<Operands> {
        if statement.name == "isspacep" {
            let pointer = self.value(statement.operands.get(1)?);
            return Some(smallvec![self.body.code.is_in(pointer, space(statement)?)]);
        }
        let (result, ty) = (statement.types().next()?, statement.types().last()?);
        (result.is_integer() && ty.is_integer() && !statement.has("sat")).then_some(())?;
        if statement.name == "mov" {
            return self.move_parts(statement, ty);
        }
        let mut operands = statement.operands.iter().skip(1).take_while(|operand| operand[0] != Token::Sign(b'['));
        let [first, second, third] =
            [(); 3].map(|()| operands.next().map_or(Operand::Unknown, |operand| self.value(operand)));
        let register_bits = self.width_of(statement.operands.first()?);
        let (code, bits, sides) = (&mut self.body.code, ty.bits, [first, second]);
        let signed = |if_signed, otherwise| if ty.is_signed() { if_signed } else { otherwise };
        let logic = |name: &str| {
            [("and", Op::And), ("or", Op::Or), ("xor", Op::Xor)].into_iter().find(|op| op.0 == name).map(|op| op.1)
        };
        Some(smallvec![match statement.name {
            "add" => code.compute(Op::Add, bits, first, second),
            "sub" => code.compute(Op::Sub, bits, first, second),
            "div" => code.compute(signed(Op::SignedDiv, Op::Div), bits, first, second),
            "rem" => code.compute(signed(Op::SignedRem, Op::Rem), bits, first, second),
            "and" | "or" | "xor" => code.compute(logic(statement.name)?, bits, first, second),
            "shl" | "shr" => {
                let amount = code.widen(second, 32, false);
                code.compute(
                    if statement.name == "shl" { Op::Left } else { signed(Op::SignedRight, Op::Right) },
                    bits,
                    first,
                    amount,
                )
            }
            "not" => code.with(Op::Xor, bits, first, mask(bits)),
            "neg" => code.compute(Op::Sub, bits, Operand::Number(0), first),
            "abs" => code.absolute(bits, first),
            "min" | "max" if !statement.has("relu") =>
                code.extreme(signed(Op::SignedLess, Op::Less), bits, sides, statement.name == "min"),
            "mul" => multiply(code, statement, ty, sides).0,
            "mad" => {
                let (product, bits) = multiply(code, statement, ty, sides);
                code.compute(Op::Add, bits, product, third)
            }
            "mul24" | "mad24" if statement.has("lo") => {
                let [left, right] = sides.map(|side| code.widen(side, 24, ty.is_signed()));
                let product = code.compute(Op::Mul, bits, left, right);
                code.compute(Op::Add, bits, product, if statement.name == "mad24" { third } else { Operand::Number(0) })
            }
            "selp" => code.select(third, first, second),
            "setp" => {
                let holds = compare(code, statement, ty, sides)?;
                let (both, more) = ([holds, code.not(holds)], statement.modifiers().find_map(logic));
                return Some(
                    both.into_iter().map(|holds| more.map_or(holds, |op| code.compute(op, 1, holds, third))).collect(),
                );
            }
            "cvt" if statement.has("pack") => return None,
            "cvt" if result.bits > bits => code.widen(first, bits, ty.is_signed()),
            "cvt" if register_bits > result.bits => code.widen(first, result.bits, result.is_signed()),
            "cvt" => first,
            "cvta" => code.cast(first, space(statement)),
            "bfe" => {
                let (Operand::Number(start), Operand::Number(length @ 1..64)) = (second, third) else { return None };
                (start.saturating_add(length) <= bits.into()).then_some(())?;
                let shifted =
                    if start == 0 { first } else { code.with(signed(Op::SignedRight, Op::Right), bits, first, start) };
                code.widen(shifted, length as u8, ty.is_signed())
            }
            _ => return None,
        }])
    }
}
