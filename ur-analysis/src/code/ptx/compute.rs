//! The statements that only compute, on integers and addresses.

use super::super::machine::{Machine, State, element};
use super::super::values::{Value, Values, ZERO};
use super::frame::Frame;
use super::text::{Statement, parts};
use ur_trace::format::touches::{Op, mask};

/// Such as `s32`. A predicate is `b1`.
#[derive(Clone, Copy)]
pub struct Type {
    pub letter: char,
    pub bits: u8,
}

impl Type {
    pub fn of(modifier: &str) -> Option<Self> {
        let (letter, bits) = if modifier == "pred" { ("b", "1") } else { modifier.split_at_checked(1)? };
        let bits = bits.parse().ok().filter(|it| [1, 8, 16, 32, 64].contains(it))?;
        Some(Self { letter: letter.chars().next().filter(|it| "bsuf".contains(*it))?, bits })
    }

    pub fn size(self) -> u32 {
        self.bits.div_ceil(8).into()
    }

    /// Plain bits say nothing of it.
    pub fn element(self) -> Option<&'static str> {
        (self.letter != 'b').then(|| element(self.letter == 'f', self.size()))
    }

    fn pick(self, signed: Op, unsigned: Op) -> Op {
        if self.letter == 's' { signed } else { unsigned }
    }
}

/// With its number of bits.
fn product(values: &mut Values, it: &Statement, ty: Type, pair: [Value; 2]) -> Option<(u8, Value)> {
    let Type { bits, letter } = ty;
    if it.has("lo") {
        return Some((bits, values.op(Op::Mul, bits, pair[0], pair[1])));
    }
    if bits == 64 {
        return (letter != 's').then(|| (64, values.op(Op::MulHigh, 64, pair[0], pair[1])));
    }
    let [a, b] = pair.map(|it| values.resize(it, [bits, 2 * bits], letter == 's'));
    let wide = values.op(Op::Mul, 2 * bits, a, b);
    Some(if it.has("wide") { (2 * bits, wide) } else { (bits, values.op_with(Op::Right, 2 * bits, wide, bits.into())) })
}

fn compare(values: &mut Values, how: &str, ty: Type, [a, b]: [Value; 2]) -> Option<Value> {
    let less = ty.pick(Op::SignedLess, Op::Less);
    let (value, negates) = match how {
        "eq" | "ne" => (values.op(Op::Equal, ty.bits, a, b), how == "ne"),
        "lt" | "lo" | "ge" | "hs" => (values.op(less, ty.bits, a, b), matches!(how, "ge" | "hs")),
        "gt" | "hi" | "le" | "ls" => (values.op(less, ty.bits, b, a), matches!(how, "le" | "ls")),
        _ => return None,
    };
    Some(if negates { values.not(value) } else { value })
}

impl Frame<'_> {
    /// A move that joins registers, or splits one.
    fn regroup(&self, machine: &mut Machine, state: &State, it: &Statement, ty: Type) -> Option<Vec<Value>> {
        let (from, count) = (parts(it.operands.get(1)?), it.results().len() as u32);
        let piece = |name: &&str| (ty.size() / from.len() as u32, self.value(machine, state, name));
        let pieces: Vec<_> = from.iter().map(piece).collect();
        let (all, size) = (machine.values.join(pieces), ty.size().checked_div(count)?);
        Some((0..count).map(|at| if count == 1 { all } else { machine.values.slice(all, at * size, size) }).collect())
    }

    /// The values of its results. `None` for a statement of another kind.
    pub(super) fn compute(&self, machine: &mut Machine, state: &State, it: &Statement) -> Option<Vec<Value>> {
        let types: Vec<_> = it.modifiers.iter().filter_map(|it| Type::of(it)).collect();
        let is_plain =
            types.iter().all(|it| it.letter != 'f') && !it.has("sat") && !it.operands.get(1)?.starts_with('[');
        let ty @ Type { bits, .. } = *types.last().filter(|_| is_plain)?;
        if it.name == "mov" {
            return self.regroup(machine, state, it, ty);
        }
        let operands: Vec<_> = it.operands[1..].iter().map(|it| self.value(machine, state, it)).collect();
        let (a, values) = (operands[0], &mut machine.values);
        let value = match (it.name, &operands[1..]) {
            ("cvta", []) if it.has("global") => machine.as_pointer(a),
            ("cvta", []) => a,
            ("cvt", []) => values.resize(a, [bits, types[0].bits], ty.letter == 's'),
            ("not", []) => values.op_with(Op::Xor, bits, a, mask(bits.into())),
            ("neg", []) => values.op(Op::Sub, bits, ZERO, a),
            ("add", &[b]) => values.op(Op::Add, bits, a, b),
            ("sub", &[b]) => values.op(Op::Sub, bits, a, b),
            ("and", &[b]) => values.op(Op::And, bits, a, b),
            ("or", &[b]) => values.op(Op::Or, bits, a, b),
            ("xor", &[b]) => values.op(Op::Xor, bits, a, b),
            ("shl", &[b]) => values.op(Op::Left, bits, a, b),
            ("shr", &[b]) => values.op(ty.pick(Op::SignedRight, Op::Right), bits, a, b),
            ("div", &[b]) => values.op(ty.pick(Op::SignedDiv, Op::Div), bits, a, b),
            ("rem", &[b]) => values.op(ty.pick(Op::SignedRem, Op::Rem), bits, a, b),
            ("min" | "max", &[b]) => values.least(ty.pick(Op::SignedLess, Op::Less), bits, [a, b], it.name == "max"),
            ("mul", &[b]) => product(values, it, ty, [a, b])?.1,
            ("mad", &[b, c]) => {
                let (bits, product) = product(values, it, ty, [a, b])?;
                values.op(Op::Add, bits, c, product)
            }
            ("setp", &[b]) => compare(values, it.modifiers[0], ty, [a, b])?,
            ("selp", &[b, condition]) => values.choice(condition, a, b),
            _ if bits == 64 && !it.operands[0].starts_with('[') => values.blend(operands),
            _ => return None,
        };
        Some(vec![value])
    }
}
