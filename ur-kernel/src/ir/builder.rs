//! Writes one function.

use super::op::{Op, mask};
use super::program::*;
use super::{layout, registers};
use crate::unread::{MOST_INSTRUCTIONS, Unread};

pub struct Builder {
    function: Function,
    current: Label,
    /// How many instructions and blocks it has been given.
    pub size: usize,
    /// That of the accesses, calls and barriers that come next.
    pub line: LineId,
}

impl Default for Builder {
    fn default() -> Self {
        let function = Function { blocks: vec![Block::default()], ..Function::default() };
        Self { function, current: 0, size: 0, line: NO_LINE }
    }
}

impl Builder {
    pub fn register(&mut self) -> Register {
        self.function.registers += 1;
        self.size += 1;
        self.function.registers - 1
    }

    pub fn parameter(&mut self) -> Operand {
        let register = self.register();
        self.function.parameters.push(register);
        Operand::Register(register)
    }

    /// A new block. It traps, unless it is given another exit.
    pub fn label(&mut self) -> Label {
        self.function.blocks.push(Block::default());
        self.size += 1;
        self.function.blocks.len() as Label - 1
    }

    /// Ends the current block, and goes on writing in another.
    pub fn leave(&mut self, exit: Exit, next: Label) {
        self.function.blocks[self.current as usize].exit = exit;
        self.current = next;
    }

    /// The same, for code that goes on in a new block.
    pub fn end(&mut self, exit: Exit) {
        let next = self.label();
        self.leave(exit, next);
    }

    pub fn jump_if(&mut self, condition: Operand, target: Label) {
        let next = self.label();
        self.leave(Exit::Branch(condition, [next, target]), next);
    }

    /// What `write` adds is run only if the condition holds.
    pub fn when<T>(&mut self, condition: Operand, write: impl FnOnce(&mut Self) -> T) -> T {
        let after = self.skip_unless(condition);
        let written = write(self);
        self.leave(Exit::Jump(after), after);
        written
    }

    /// Returns the block to which it skips.
    pub fn skip_unless(&mut self, condition: Operand) -> Label {
        let (inside, after) = (self.label(), self.label());
        self.leave(Exit::Branch(condition, [after, inside]), inside);
        after
    }

    pub fn add(&mut self, instruction: Instruction) {
        self.size += 1;
        self.function.blocks[self.current as usize].instructions.push(instruction);
    }

    /// A block has one such instruction for each precision, as far back as is quick to look.
    pub fn arithmetic(&mut self, count: u32, is_double: bool) {
        let own = |instruction: &mut Instruction| match instruction {
            Instruction::Arithmetic { count: all, is_double: own, line } if *own == is_double => {
                (*all, *line) = (all.saturating_add(count), if *line == NO_LINE { self.line } else { *line });
                true
            }
            _ => false,
        };
        if !self.function.blocks[self.current as usize].instructions.iter_mut().rev().take(32).any(own) {
            self.add(Instruction::Arithmetic { count, is_double, line: self.line });
        }
    }

    fn make(&mut self, instruction: impl FnOnce(Register) -> Instruction) -> Operand {
        let to = self.register();
        self.add(instruction(to));
        Operand::Register(to)
    }

    pub fn set(&mut self, to: Register, from: Operand) {
        self.add(Instruction::Move { to, from });
    }

    pub fn compute(&mut self, op: Op, bits: u8, left: Operand, right: Operand) -> Operand {
        if let (Operand::Number(left), Operand::Number(right)) = (left, right)
            && let Some(number) = op.apply(bits, left, right)
        {
            return Operand::Number(number);
        }
        self.make(|to| Instruction::Compute { to, op, bits, sides: [left, right] })
    }

    /// An operation whose right side is this number.
    pub fn with(&mut self, op: Op, bits: u8, left: Operand, right: u64) -> Operand {
        self.compute(op, bits, left, Operand::Number(right))
    }

    /// A number of `bits` bits, as one of 64.
    pub fn widen(&mut self, number: Operand, bits: u8, is_signed: bool) -> Operand {
        match (bits, is_signed) {
            (64.., _) => number,
            (_, true) => self.with(Op::Extend, bits, number, 0),
            (_, false) => self.with(Op::And, 64, number, mask(bits)),
        }
    }

    /// The address of the element at an index of 64 bits.
    pub fn index(&mut self, address: Operand, index: Operand, size: u32) -> Operand {
        match if size == 1 { index } else { self.with(Op::Mul, 64, index, size.into()) } {
            Operand::Number(0) => address,
            offset => self.compute(Op::Offset, 64, address, offset),
        }
    }

    pub fn not(&mut self, condition: Operand) -> Operand {
        self.with(Op::Xor, 1, condition, 1)
    }

    pub fn select(&mut self, condition: Operand, yes: Operand, no: Operand) -> Operand {
        self.make(|to| Instruction::Select { to, condition, sides: [no, yes] })
    }

    /// The lesser of two numbers, by [`Op::Less`] or [`Op::SignedLess`], or else the greater.
    pub fn extreme(&mut self, less: Op, bits: u8, [left, right]: [Operand; 2], is_least: bool) -> Operand {
        let [left, right] = [left, right].map(|side| self.widen(side, bits, less == Op::SignedLess));
        let is_less = self.compute(less, 64, left, right);
        if is_least { self.select(is_less, left, right) } else { self.select(is_less, right, left) }
    }

    pub fn absolute(&mut self, bits: u8, number: Operand) -> Operand {
        let opposite = self.compute(Op::Sub, bits, Operand::Number(0), number);
        self.extreme(Op::SignedLess, bits, [number, opposite], false)
    }

    pub fn ask(&mut self, question: Question) -> Operand {
        self.make(|to| Instruction::Ask { to, question })
    }

    pub fn blend(&mut self, bits: u8, from: &[Operand]) -> Operand {
        self.make(|to| Instruction::Blend { to, bits, from: if bits == 64 { from.into() } else { [].into() } })
    }

    pub fn cast(&mut self, from: Operand, space: Option<Space>) -> Operand {
        self.make(|to| Instruction::Cast { to, from, space })
    }

    pub fn is_in(&mut self, pointer: Operand, space: Space) -> Operand {
        self.make(|to| Instruction::IsIn { to, pointer, space })
    }

    pub fn declare(&mut self, size: u32, name: NameId) -> Operand {
        self.make(|to| Instruction::Declare { to, size, name })
    }

    pub fn place(&self, address: Operand, size: u32, way: Way, element: Option<&'static str>) -> MemoryOperand {
        MemoryOperand { address, size: Operand::Number(size.into()), way, element, line: self.line }
    }

    /// Returns the pieces that have these offsets and sizes.
    pub fn load(&mut self, place: MemoryOperand, pieces: impl IntoIterator<Item = (u32, u32)>) -> Vec<Operand> {
        let piece = |(offset, size)| Piece { offset, size, value: self.register() };
        let pieces: Box<[_]> = pieces.into_iter().map(piece).collect();
        let values = pieces.iter().map(|piece| Operand::Register(piece.value)).collect();
        self.add(Instruction::Load { place, pieces });
        values
    }

    pub fn store(&mut self, place: MemoryOperand, pieces: impl IntoIterator<Item = ((u32, u32), Operand)>) {
        let known = pieces.into_iter().filter(|(_, value)| *value != Operand::Unknown);
        let pieces: Box<[_]> = known.map(|((offset, size), value)| Piece { offset, size, value }).collect();
        self.size += pieces.len();
        self.add(Instruction::Store { place, pieces });
    }

    /// A load or a store whose values are not followed.
    pub fn touch(&mut self, place: MemoryOperand) {
        if place.way.writes() { self.store(place, []) } else { _ = self.load(place, []) }
    }

    pub fn copy(&mut self, to: Operand, from: Operand, size: Operand) {
        let place = |address, way| MemoryOperand { address, size, way, element: None, line: self.line };
        self.add(Instruction::Copy { to: place(to, Way::Write), from: place(from, Way::Read) });
    }

    pub fn call(&mut self, function: u32, arguments: Vec<Operand>, results: usize) -> Vec<Operand> {
        let results: Box<[_]> = (0..results).map(|_| self.register()).collect();
        let values = results.iter().copied().map(Operand::Register).collect();
        self.size += arguments.len();
        self.add(Instruction::Call { function, arguments: arguments.into(), results, line: self.line });
        values
    }

    pub fn barrier(&mut self, meeting: Meeting) {
        self.barrier_with(meeting, Operand::Number(LOCAL_FENCE | GLOBAL_FENCE));
    }

    pub fn barrier_with(&mut self, meeting: Meeting, fences: Operand) {
        self.add(Instruction::Barrier { meeting, fences, line: self.line });
    }

    pub fn unknown(&mut self, name: &str, operands: Vec<Operand>, is_boundless: bool) {
        if is_boundless || !operands.is_empty() {
            self.size += operands.len();
            self.add(Instruction::Unknown { name: name.into(), operands: operands.into(), is_boundless });
        }
    }

    /// Counts in three dimensions, with the first fastest.
    pub fn linear(&mut self, id: fn(u8) -> Question, size: fn(u8) -> Question) -> Operand {
        (0..3).rfold(Operand::Number(0), |outer, dimension| {
            let (id, size) = (self.ask(id(dimension)), self.ask(size(dimension)));
            let scaled = self.compute(Op::Mul, 64, outer, size);
            self.compute(Op::Add, 64, scaled, id)
        })
    }

    /// By [`Op::Div`] the work-item's sub-group, and by [`Op::Rem`] its place in that.
    pub fn in_sub_groups(&mut self, op: Op) -> Operand {
        let (index, lanes) = (self.linear(Question::LocalId, Question::GroupSize), self.ask(Question::SubGroupSize));
        self.compute(op, 64, index, lanes)
    }

    pub fn finish(mut self) -> Result<Function, Unread> {
        if self.size > MOST_INSTRUCTIONS {
            return Err(Unread::TooLarge);
        }
        self.function.blocks = layout::arrange(self.function.blocks)?;
        registers::arrange(&mut self.function)?;
        Ok(self.function)
    }
}
