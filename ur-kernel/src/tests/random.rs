//! Random programs in the IR, held against a plain interpreter. Their jumps go anywhere, as no compiler's do.

use super::support::arguments;
use crate::ir::{Builder, Exit, Op, Operand, Program, Question, Register, mask};
use crate::{Answer, Bytes, Kernel, Launches, Search, Shape, Way};
use fastrand::Rng;
use std::collections::BTreeSet;

const REGISTERS: u32 = 6;
const GROUP: u64 = 6;
/// A program that takes more is left out.
const MOST_STEPS: usize = 20_000;

/// Its first registers start with the global id, the local id and the group's. Each holds 64 bits.
#[derive(Debug, Clone, Copy)]
enum Step {
    /// The result gets its sign, or zeros, above its width.
    Compute {
        to: Register,
        op: Op,
        bits: u8,
        sides: [Operand; 2],
        is_signed: bool,
    },
    JumpIf {
        op: Op,
        bits: u8,
        sides: [Operand; 2],
        is_negated: bool,
        target: usize,
    },
    /// Writes the byte at that offset.
    Mark(Register),
}

fn steps(random: &mut Rng) -> Vec<Step> {
    use Op::*;
    let count = random.usize(3..14);
    let step = |position: usize| {
        let (to, bits) = (random.u32(..REGISTERS), [8, 32, 32, 64, 64][random.usize(..5)]);
        let left = Operand::Register(if random.bool() { to } else { random.u32(..REGISTERS) });
        let numbers = [random.i64(-2..9), random.i64(0..300), 1, -4];
        let right = if random.u8(..3) == 0 {
            Operand::Register(random.u32(..REGISTERS))
        } else {
            Operand::Number(numbers[random.usize(..4)] as u64)
        };
        let ops = [
            Add,
            Add,
            Add,
            Add,
            Sub,
            Mul,
            Mul,
            Div,
            Rem,
            SignedDiv,
            SignedRem,
            Left,
            Right,
            SignedRight,
            And,
            Or,
            Xor,
            MulHigh,
            Less,
            Equal,
        ];
        match random.u8(..10) {
            0..5 => Step::Compute {
                to,
                op: ops[random.usize(..ops.len())],
                bits,
                sides: [left, right],
                is_signed: random.bool(),
            },
            5..8 if position + 1 < count => {
                let op = [Less, SignedLess, SignedLess, Equal][random.usize(..4)];
                Step::JumpIf {
                    op,
                    bits,
                    sides: [left, right],
                    is_negated: random.bool(),
                    target: random.usize(..=count),
                }
            }
            _ => Step::Mark(to),
        }
    };
    (0..count).map(step).collect()
}

/// The bytes that a work-item marks. `None` if it does what is not defined, or does not end.
fn interpret(steps: &[Step], id: u64) -> Option<BTreeSet<i128>> {
    let (mut registers, mut position, mut marks) = ([id, id % GROUP, id / GROUP, 0, 1, 50], 0, BTreeSet::new());
    for _ in 0..MOST_STEPS {
        let apply = |op: Op, bits, sides: [Operand; 2]| {
            let value = |side| {
                if let Operand::Register(at) = side {
                    registers[at as usize]
                } else if let Operand::Number(number) = side {
                    number
                } else {
                    0
                }
            };
            op.apply(bits, value(sides[0]), value(sides[1]))
        };
        let Some(&step) = steps.get(position) else { return Some(marks) };
        position += 1;
        match step {
            Step::Compute { to, op, bits, sides, is_signed } => {
                let result = apply(op, bits, sides)? & mask(bits);
                registers[to as usize] = if is_signed { Op::Extend.apply(bits, result, 0)? } else { result };
            }
            Step::JumpIf { op, bits, sides, is_negated, target } if (apply(op, bits, sides)? == 1) != is_negated => {
                position = target
            }
            Step::JumpIf { .. } => {}
            Step::Mark(register) => _ = marks.insert((registers[register as usize] as i64).into()),
        }
    }
    None
}

fn translate(steps: &[Step]) -> Program {
    let mut code = Builder::default();
    let registers: Vec<_> = (0..REGISTERS).map(|_| code.register()).collect();
    let ids = [Question::GlobalId, Question::LocalId, Question::GroupId].map(|id| code.ask(id(0)));
    registers
        .into_iter()
        .zip(ids.into_iter().chain([0, 1, 50].map(Operand::Number)))
        .for_each(|(to, from)| code.set(to, from));
    let argument = code.ask(Question::Argument { index: 0, size: 8 });
    let pointer = code.load(code.place(argument, 8, Way::Read, None), [(0, 8)])[0];
    let labels: Vec<_> = (0..=steps.len()).map(|_| code.label()).collect();
    for (&step, &label) in steps.iter().zip(&labels) {
        code.leave(Exit::Jump(label), label);
        match step {
            Step::Compute { to, op, bits, sides: [left, right], is_signed } => {
                let result = code.compute(op, bits, left, right);
                let result = code.widen(result, bits, is_signed);
                code.set(to, result);
            }
            Step::JumpIf { op, bits, sides: [left, right], is_negated, target } => {
                let holds = code.compute(op, bits, left, right);
                let holds = if is_negated { code.not(holds) } else { holds };
                code.jump_if(holds, labels[target]);
            }
            Step::Mark(register) => {
                let address = code.index(pointer, Operand::Register(register), 1);
                code.touch(code.place(address, 1, Way::Write, None));
            }
        }
    }
    code.leave(Exit::Jump(labels[steps.len()]), labels[steps.len()]);
    code.end(Exit::Return([].into()));
    Program { functions: vec![code.finish().unwrap()], ..Program::default() }
}

/// `URSCOPE_TEST_SEEDS=N` tries so many thousand programs.
#[test]
fn bounds_hold_every_byte_and_a_witness_takes_its_own() {
    let thousands = std::env::var("URSCOPE_TEST_SEEDS").map_or(3, |count| count.parse().unwrap());
    let (shape, mut witnesses) =
        (Shape { global: [5 * GROUP, 1, 1], local: Some([GROUP, 1, 1]), has_offset: false }, 0);
    for seed in 0..thousands * 1000 {
        let steps = steps(&mut Rng::with_seed(seed));
        let Some(marks) = (0..shape.global[0]).map(|id| interpret(&steps, id)).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let kernel = Kernel::survey(translate(&steps)).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        let launch = Launches::of(&kernel).launch(shape, &arguments(0)).unwrap();
        let (uses, all) = (&launch.bounds.uses, BTreeSet::from_iter(marks.iter().flatten().copied()));
        assert!(
            all.iter().all(|&byte| uses.iter().any(|used| used.bytes.holds(byte))),
            "seed {seed}: {steps:#?} {uses:?} {all:?}"
        );
        if marks.iter().map(|own| own.len()).sum::<usize>() > all.len() {
            let found = Search::new(&launch, &arguments(0), &mut 100_000).inspect(&[]);
            assert!(found.is_sampled || !found.faults.is_empty(), "seed {seed} has a race: {steps:#?}");
        }
        for byte in all.first().into_iter().chain(all.last()).flat_map(|&byte| [byte, byte + 1]) {
            let answers: Vec<_> =
                uses.iter().map(|used| launch.find(used, Some(Bytes::between(byte, byte)), &mut 100_000)).collect();
            assert!(
                !all.contains(&byte) || answers.iter().any(|answer| *answer != Answer::No),
                "seed {seed}: {byte} {steps:#?}"
            );
            for witness in answers.into_iter().filter_map(Answer::witness).filter(|witness| witness.is_sure) {
                assert!(marks[witness.item[0] as usize].contains(&byte), "seed {seed}: {witness:?} {steps:#?}");
                witnesses += 1;
            }
        }
    }
    assert!(witnesses > thousands * 800, "{witnesses}");
}
