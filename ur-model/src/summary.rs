//! Turns the summary that a released recording has in place of a kernel's code into the IR.

use ur_kernel::ir::{Builder, Exit, Op, Operand, Program, Question, Variable};
use ur_kernel::{Kernel, Pointer, Way, Word};
use ur_trace::format::touches::{self, Given, Term, Touches};

/// The name of the code to which a summary says that a pointer escapes.
const UNFOLLOWED: &str = "code that the recording does not keep";

fn way(way: touches::Way) -> Way {
    match way {
        touches::Way::Read => Way::Read,
        touches::Way::Write => Way::Write,
        touches::Way::AtomicRead => Way::AtomicRead,
        touches::Way::AtomicWrite => Way::AtomicWrite,
        touches::Way::AtomicUpdate => Way::AtomicUpdate,
    }
}

fn op(op: touches::Op) -> Op {
    use touches::Op as Old;
    match op {
        Old::Add => Op::Add,
        Old::Sub => Op::Sub,
        Old::Mul => Op::Mul,
        Old::MulHigh => Op::MulHigh,
        Old::Div => Op::Div,
        Old::SignedDiv => Op::SignedDiv,
        Old::Rem => Op::Rem,
        Old::SignedRem => Op::SignedRem,
        Old::Left => Op::Left,
        Old::Right => Op::Right,
        Old::SignedRight => Op::SignedRight,
        Old::And => Op::And,
        Old::Or => Op::Or,
        Old::Xor => Op::Xor,
        Old::Equal => Op::Equal,
        Old::Less => Op::Less,
        Old::SignedLess => Op::SignedLess,
        Old::Extend => Op::Extend,
    }
}

/// A term, whose bits above its width are 0.
#[derive(Clone, Copy)]
struct Value {
    operand: Operand,
    bits: u8,
    is_known: bool,
}

#[derive(Default)]
struct Writer {
    code: Builder,
    variables: Vec<Variable>,
    values: Vec<Value>,
}

impl Writer {
    fn word(&mut self, given: &Given) -> Word {
        match given {
            &Given::Argument { argument, offset } => Word::Argument { index: argument, offset, size: 8 },
            Given::Global { global, held } => {
                let variable = Variable::Global { name: global.clone(), size: 0 };
                let position =
                    self.variables.iter().position(|known| *known == variable).unwrap_or(self.variables.len());
                self.variables.extend((position == self.variables.len()).then_some(variable));
                Word::Global { variable: position as u32, held: *held }
            }
        }
    }

    fn read(&mut self, word: Word) -> Operand {
        let (address, size) = match word {
            Word::Argument { index, offset, size } => {
                let bytes = self.code.ask(Question::Argument { index, size: offset.saturating_add(size) });
                (self.code.index(bytes, Operand::Number(offset.into()), 1), size)
            }
            Word::Global { variable, held: true } => (Operand::Variable(variable), 8),
            Word::Global { variable, held: false } => return Operand::Variable(variable),
            _ => return Operand::Unknown,
        };
        self.code.load(self.code.place(address, size, Way::Read, None), [(0, size)])[0]
    }

    fn operand(&mut self, term: u32, bits: u8) -> Operand {
        let value = self.values[term as usize];
        if value.bits < bits { self.code.widen(value.operand, value.bits, false) } else { value.operand }
    }

    fn add_term(&mut self, term: Term, pointers: &[Word]) {
        let all_known = |terms: &[u32]| terms.iter().all(|&term| self.values[term as usize].is_known);
        let is_known = match term {
            Term::Unknown => false,
            Term::Op(_, _, left, right) => all_known(&[left, right]),
            Term::Choice(condition, yes, no) => all_known(&[condition, yes, no]),
            _ => true,
        };
        let (operand, bits) = match term {
            Term::Unknown => (Operand::Unknown, 64),
            Term::Number(number) => (Operand::Number(number), 64),
            Term::Bytes(index, offset, size) => (self.read(Word::Argument { index, offset, size }), 8 * size as u8),
            Term::Global(pointer) => (self.read(pointers[pointer as usize]), 64),
            Term::Id(dimension) => (self.code.ask(Question::GlobalId(dimension)), 64),
            Term::Size(dimension) => (self.code.ask(Question::GlobalSize(dimension)), 64),
            Term::GroupSize(dimension) => (self.code.ask(Question::GroupSize(dimension)), 64),
            Term::SubGroupSize => (self.code.ask(Question::SubGroupSize), 64),
            Term::Op(old, bits, left, right) => {
                let [left, narrowed] = [left, right].map(|side| self.operand(side, bits));
                let width = match (op(old), self.values[right as usize].operand) {
                    (Op::Extend, Operand::Number(width)) => width.clamp(1, 64) as u8,
                    (Op::Equal | Op::Less | Op::SignedLess, _) => 64,
                    _ => bits,
                };
                (self.code.compute(op(old), bits, left, narrowed), width)
            }
            Term::Choice(condition, yes, no) => {
                let bits = self.values[yes as usize].bits.max(self.values[no as usize].bits);
                let [condition, yes, no] =
                    [(condition, 1), (yes, bits), (no, bits)].map(|(term, bits)| self.operand(term, bits));
                (self.code.select(condition, yes, no), bits)
            }
        };
        self.values.push(Value { operand, bits, is_known });
    }

    fn add_use(&mut self, used: &touches::Use, pointers: &[Word]) {
        let through: Vec<_> = used.through.iter().map(|&pointer| self.read(pointers[pointer as usize])).collect();
        let (at, is_known) = (self.operand(used.at, 64), self.values[used.at as usize].is_known);
        let address = match through[..] {
            [pointer] => {
                let offset = if is_known { self.code.compute(Op::Sub, 64, at, pointer) } else { Operand::Unknown };
                self.code.compute(Op::Offset, 64, pointer, offset)
            }
            _ if is_known => at,
            _ => self.code.blend(64, &through),
        };
        let when = self.operand(used.when, 1);
        self.code.when(when, |code| code.touch(code.place(address, used.bytes, way(used.way), None)));
    }
}

/// `None` for a summary that is damaged.
pub fn kernel(touches: &Touches) -> Option<Kernel> {
    let mut writer = touches.is_well_formed().then(Writer::default)?;
    let words: Vec<_> = touches.pointers.iter().map(|pointer| writer.word(&pointer.given)).collect();
    touches.terms.iter().for_each(|&term| writer.add_term(term, &words));
    touches.uses.iter().for_each(|used| writer.add_use(used, &words));
    let escaping = touches.pointers.iter().zip(&words).filter(|(pointer, _)| pointer.escapes);
    let escaping = escaping.map(|(_, &word)| writer.read(word)).collect();
    let Writer { mut code, variables, .. } = writer;
    code.unknown(UNFOLLOWED, escaping, false);
    touches.writes_elsewhere.then(|| code.touch(code.place(Operand::Unknown, 1, Way::Write, None)));
    code.end(Exit::Return([].into()));
    let pointers = touches.pointers.iter().zip(words).zip(0..).map(|((pointer, word), position)| Pointer {
        word,
        is_certain: pointer.is_certain,
        escapes: pointer.escapes,
        ways: touches.uses.iter().filter(|used| used.through.contains(&position)).map(|used| way(used.way)).collect(),
        element: pointer.element.clone(),
    });
    let program = Program { functions: vec![code.finish().ok()?], variables, composes_ids: true, ..Program::default() };
    Some(Kernel::with_pointers(program, pointers.collect(), touches.writes_elsewhere))
}
