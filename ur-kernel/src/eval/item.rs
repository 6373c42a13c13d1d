//! Runs a work-item, or many as one, from barrier to barrier.

use super::bases::{Base, NOTHING, Shared, Source, Value, Values};
use super::cells::{Cell, Cells};
use super::frame::{CallFrame, Next};
use super::ids::{Ids, Scope};
use super::machine::{Arrival, Counted, Machine, Run};
use super::memory::Target;
use super::path::{Company, Path, SURE};
use super::proof::{Alias, unproved};
use crate::inputs::{Inputs, Shape, Word};
use crate::ir::{GLOBAL_FENCE, LOCAL_FENCE};
use crate::ir::{
    Instruction, Label, LineId, Meeting, MemoryOperand, NO_LINE, Op, Operand, Program, Question, Register,
};
use crate::numbers::{Origin, Span, Sum};
use crate::unread::{DEEPEST, Unread};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::hash::BuildHasher;

/// A run that takes more steps is given up. That is about a tenth of a second.
pub const MOST_STEPS: u64 = 8_000_000;

/// Where a frame goes on after a call or a barrier.
#[derive(Hash)]
struct Position {
    label: Label,
    instruction: usize,
}

/// A frame that waits for a function to return.
struct Caller<'a> {
    frame: CallFrame<'a>,
    position: Position,
    carried: Vec<Value>,
    variables: usize,
    results: &'a [Register],
}

struct Item<'a> {
    ids: Ids,
    frame: CallFrame<'a>,
    callers: Vec<Caller<'a>>,
    resumes: Option<(Position, Path)>,
}

impl<'a> Item<'a> {
    fn line(&self, own: LineId) -> LineId {
        if own == NO_LINE { self.frame.line } else { own }
    }

    fn target(&self, machine: &mut Machine, path: &Path, place: &MemoryOperand) -> Target {
        let [address, size] =
            [place.address, place.size].map(|operand| self.frame.get(&mut machine.values, path, operand));
        let (address, size) = (machine.settle(&path.facts, address), machine.values.number(size));
        Target { address, size, way: place.way, element: place.element, line: self.line(place.line) }
    }

    fn all(&self, values: &mut Values, path: &Path, operands: &[Operand]) -> SmallVec<[Value; 4]> {
        operands.iter().map(|&operand| self.frame.get(values, path, operand)).collect()
    }

    fn answer(&self, machine: &mut Machine, path: &mut Path, question: Question) -> Value {
        let values = &mut machine.values;
        let number = match question {
            Question::Argument { index, size } => {
                let bytes = match values.ask(Word::LocalSize(index)) {
                    Some(_) => Cells::filled(8, values.at(Base::Local(Shared::Argument(index)))),
                    None => Cells::filled(size, values.bytes(Source::Argument(index), 0, size)),
                };
                path.variables.push(bytes.into());
                return values.at(Base::Private(path.variables.len() as u32 - 1));
            }
            Question::LocalArgument(index) => {
                values.ask(Word::LocalSize(index));
                return values.at(Base::Local(Shared::Argument(index)));
            }
            Question::Constant { id, default } => match values.ask(Word::Constant { id, default }) {
                Some(number) => Some(Sum::exact(number)),
                None => return values.numbers.unknown(64).into(),
            },
            Question::SubGroupSize => {
                machine.run.asks_sub_group = true;
                machine.sub_group.map(|size| Sum::exact(size.into()))
            }
            _ => self.ids.answer(&mut values.numbers, question),
        };
        number.unwrap_or_else(|| values.numbers.within(Span::new(0, u32::MAX.into()), Origin::DATA)).into()
    }

    /// For any instruction but a call or a barrier.
    fn step(&mut self, machine: &mut Machine, path: &mut Path, instruction: &Instruction) {
        let (values, frame) = (&mut machine.values, &self.frame);
        let (to, value) = match *instruction {
            Instruction::Move { to, from } => (to, frame.get(values, path, from)),
            Instruction::Compute { to, op, bits, sides } => {
                let by_variable = matches!(op, Op::Div | Op::SignedDiv | Op::Rem | Op::SignedRem)
                    && matches!(sides[1], Operand::Register(_));
                let sides = sides.map(|side| frame.get(values, path, side));
                machine.has_divided |= by_variable && values.numbers.origin_of_sum(sides[0].offset) == Origin::ITEM;
                (to, values.compute(&mut path.facts, op, bits, sides))
            }
            Instruction::Select { to, condition, sides: [no, yes] } => {
                let [condition, no, yes] = [condition, no, yes].map(|operand| frame.get(values, path, operand));
                (to, values.select(&mut path.facts, condition, [no, yes]))
            }
            Instruction::Ask { to, question } => (to, self.answer(machine, path, question)),
            Instruction::Blend { to, bits, ref from } => {
                let from = self.all(values, path, from);
                (to, values.blend(bits, from))
            }
            Instruction::Cast { to, from, space } => {
                let pointer = frame.get(values, path, from);
                (to, values.cast(pointer, space))
            }
            Instruction::IsIn { to, pointer, space } => {
                let pointer = frame.get(values, path, pointer);
                (to, values.is_in(pointer, space))
            }
            Instruction::Declare { to, size, name } => {
                path.variables.push(Cells::blank((size < u32::MAX).then_some((size, name)), NOTHING).into());
                (to, values.at(Base::Private(path.variables.len() as u32 - 1)))
            }
            Instruction::Load { ref place, ref pieces } => {
                let target = self.target(machine, path, place);
                let loaded = machine.load(path, target, pieces.iter().map(|piece| (piece.offset, piece.size)));
                return pieces.iter().zip(loaded).for_each(|(piece, value)| self.frame.set(path, piece.value, value));
            }
            Instruction::Store { ref place, ref pieces } => {
                let cells = pieces.iter().map(|piece| Cell {
                    offset: piece.offset,
                    size: piece.size,
                    value: frame.get(values, path, piece.value),
                });
                let (cells, target) = (SmallVec::<[Cell; 4]>::from_iter(cells), self.target(machine, path, place));
                return machine.store(path, target, &cells, NOTHING);
            }
            Instruction::Copy { ref to, ref from } => {
                let [to, from] = [to, from].map(|place| self.target(machine, path, place));
                return machine.copy(path, to, from);
            }
            Instruction::Unknown { ref name, ref operands, is_boundless } => {
                let operands = self.all(values, path, operands);
                return machine.hand_over(path, name, &operands, is_boundless);
            }
            Instruction::Arithmetic { count, is_double, line } if machine.counts => {
                let count = f64::from(count) * machine.times(&path.facts);
                return machine.run.arithmetic.push(Counted { count, is_double, line: self.line(line) });
            }
            Instruction::Call { .. } | Instruction::Barrier { .. } | Instruction::Arithmetic { .. } => return,
        };
        self.frame.set(path, to, value);
    }

    /// Goes back to the caller. `None` if there is none.
    fn finish_call(&mut self, values: &mut Values, returned: Option<Path>) -> Option<()> {
        let Caller { frame, position, carried, variables, results } = self.callers.pop()?;
        self.frame = frame;
        if let Some(mut path) = returned {
            let mut returned = std::mem::replace(&mut path.carried, carried).into_iter();
            path.variables.truncate(variables);
            for &result in results {
                self.frame.set(&mut path, result, returned.next().unwrap_or_else(|| values.unknown(8, NOTHING)));
            }
            self.resumes = Some((position, path));
        }
        Some(())
    }

    fn meet(
        &self,
        machine: &mut Machine,
        path: &mut Path,
        position: &Position,
        (meeting, fences): (Meeting, Operand),
        line: LineId,
    ) {
        let site = self
            .callers
            .iter()
            .fold(FxBuildHasher.hash_one(position), |site, caller| FxBuildHasher.hash_one((site, &caller.position)));
        machine.run.may_diverge |= meeting.needs_all && path.company.parted.is_some();
        // A proof counts only on barriers that all pass, and a witness must get past any.
        if meeting.needs_all || machine.is_exact {
            let fences = self.frame.get(&mut machine.values, path, fences);
            let fences = machine.values.number(fences).as_exact().filter(|_| !machine.values.program.has_fence);
            let fences = [LOCAL_FENCE, GLOBAL_FENCE].map(|bit| fences.is_none_or(|fences| fences & bit != 0));
            path.phase = path.phase.after(site, meeting.is_wide, fences);
        }
        if machine.is_exact {
            let (is_sure, line) = (path.weight == SURE, self.line(line));
            machine.run.has_vague_phases |= !is_sure || (meeting.is_wide && !meeting.needs_all);
            // The work-items may not be at the same barrier from now on.
            machine.local.take_if(|_| !is_sure || !meeting.is_wide || !meeting.needs_all);
            machine.values.numbers.spend(4);
            let arrival = Arrival { item: machine.item, meeting: Some(meeting), site, line, is_sure };
            machine.run.arrivals.extend(meeting.needs_all.then_some(arrival));
        }
    }

    /// Returns whether it has stopped at a barrier, and not at its end.
    fn advance(&mut self, machine: &mut Machine<'a>) -> Result<bool, Unread> {
        'blocks: while machine.values.numbers.spent() < machine.most_steps {
            let (Position { label, instruction: first }, mut path) = match self.resumes.take() {
                Some(resumed) => resumed,
                None => match self.frame.next(machine)? {
                    Next::Run(label, path) => (Position { label, instruction: 0 }, path),
                    Next::Return(path) => match (
                        path.as_ref().is_some_and(|path| path.weight == SURE),
                        self.finish_call(&mut machine.values, path),
                    ) {
                        (_, Some(())) => continue,
                        (is_sure, None) => {
                            let arrival =
                                Arrival { item: machine.item, meeting: None, site: 0, line: NO_LINE, is_sure };
                            machine.run.arrivals.extend(machine.is_exact.then_some(arrival));
                            return Ok(false);
                        }
                    },
                },
            };
            let block = &self.frame.function.blocks[label as usize];
            for (instruction, next) in block.instructions[first..].iter().zip(first + 1..) {
                let (values, position) = (&mut machine.values, Position { label, instruction: next });
                values.numbers.spend(1);
                match instruction {
                    _ if values.numbers.spent() >= machine.most_steps => break 'blocks,
                    Instruction::Call { .. } if self.callers.len() >= DEEPEST => return Err(Unread::TooDeep),
                    Instruction::Call { function, arguments, results, line } => {
                        let (arguments, variables) = (self.all(values, &path, arguments), path.variables.len());
                        let (function, carried) =
                            (&values.program.functions[*function as usize], std::mem::take(&mut path.carried));
                        let callee = CallFrame::new(values, function, path, &arguments, self.line(*line));
                        let frame = std::mem::replace(&mut self.frame, callee);
                        self.callers.push(Caller { frame, position, carried, variables, results });
                        continue 'blocks;
                    }
                    &Instruction::Barrier { meeting, fences, line } => {
                        self.meet(machine, &mut path, &position, (meeting, fences), line);
                        if machine.is_exact {
                            self.resumes = Some((position, path));
                            return Ok(true);
                        }
                    }
                    _ => self.step(machine, &mut path, instruction),
                }
            }
            self.frame.leave(machine, &block.exit, path);
        }
        Err(Unread::TooLong)
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub program: &'a Program,
    pub inputs: Inputs<'a>,
    /// The words that are known to be pointers. They are sorted.
    pub pointers: &'a [Word],
    /// With none, the run holds for any launch.
    pub launch: Option<(&'a Shape, Scope)>,
    /// Each work-item is run alone. With local memory, they are one, or one whole group.
    pub is_exact: bool,
    pub sub_group: Option<u32>,
    pub has_memory: bool,
    /// To prove that its work-items do not race: the pointers that lie in one allocation with another.
    pub aliases: Option<&'a [Alias]>,
    /// It counts arithmetic, and the bytes of each access.
    pub counts: bool,
    pub most_steps: u64,
}

pub fn run(request: Request) -> Result<Run, Unread> {
    let Request { program, launch, is_exact, sub_group, has_memory, .. } = request;
    let mut values = Values::new(program, request.inputs, request.pointers);
    let entry = program.functions.first().ok_or(Unread::Damaged)?;
    let is_whole = |(shape, scope): (&Shape, Scope)| {
        scope.0[..3] == Scope::whole(shape).0[..3] && (!is_exact || scope.split(3).is_none())
    };
    let has_whole_groups = launch.is_some_and(is_whole);
    let knows_local = program.has_local_variables() && has_whole_groups;
    let scopes = match launch {
        Some((shape, scope)) if is_exact => scope.items().into_iter().map(|item| Some((shape, item))).collect(),
        _ => vec![launch],
    };
    let start = |scope| {
        let path = Path {
            weight: if is_exact || knows_local { SURE } else { 0 },
            company: Company { share: SURE, parted: None },
            ..Path::default()
        };
        let ids = Ids::new(&mut values.numbers, scope, program.composes_ids);
        Some(Item {
            ids,
            frame: CallFrame::new(&mut values, entry, path, &[], NO_LINE),
            callers: Vec::new(),
            resumes: None,
        })
    };
    let mut items: Vec<_> = scopes.into_iter().map(start).collect();
    let being_first = items[0].as_ref().filter(|_| knows_local).and_then(|item| item.ids.being_first(&values.numbers));
    let (local, being_first) = (being_first.is_some().then(FxHashMap::default), being_first.filter(|_| !is_exact));
    let (symbols, keeps_forms) =
        (items[0].as_ref().map(|item| item.ids.symbols(&values.numbers)), request.aliases.is_some());
    let mut machine = Machine {
        values,
        run: Run::default(),
        local,
        being_first,
        is_exact,
        item: 0,
        sub_group,
        has_memory,
        keeps_forms,
        counts: request.counts,
        turns: Vec::new(),
        has_divided: false,
        most_steps: request.most_steps,
    };
    while items.iter().any(Option::is_some) {
        for (slot, position) in items.iter_mut().zip(0..) {
            machine.item = position;
            if slot.as_mut().map(|item| item.advance(&mut machine)).transpose()? == Some(false) {
                *slot = None;
            }
        }
    }
    if let Some((aliases, symbols)) = request.aliases.zip(symbols) {
        machine.run.unproved = unproved(&machine.values, &machine.run.seen, aliases, &symbols);
    }
    let (declared, steps) = (machine.values.declared().collect(), machine.values.numbers.spent());
    Ok(Run { declared, steps, asked: machine.values.asked, ..machine.run })
}
