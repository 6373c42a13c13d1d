//! One call of a function: its registers, and the paths that are under way in it.

use super::bases::{Base, Shared, Value, Values};
use super::loops::Loop;
use super::machine::Machine;
use super::path::{Company, Path, Waiting};
use crate::ir::{Exit, Function, Label, LineId, Operand, Register, Variable};
use crate::numbers::{Facts, Origin, Sum};
use crate::unread::Unread;

/// Where the paths that have returned wait.
const END: Label = Label::MAX - 1;

pub struct CallFrame<'a> {
    pub function: &'a Function,
    /// Only those that are not carried are used.
    registers: Vec<Value>,
    waiting: Waiting,
    /// Those that are being run, outermost first.
    loops: Vec<Loop>,
    /// That of the call, for code that has none of its own.
    pub line: LineId,
}

/// What a frame does next.
pub enum Next {
    Run(Label, Path),
    /// It is done. The path carries what it returns.
    Return(Option<Path>),
}

impl<'a> CallFrame<'a> {
    pub fn new(values: &mut Values, function: &'a Function, mut path: Path, arguments: &[Value], line: LineId) -> Self {
        values.numbers.spend(4 + function.registers as usize / 16);
        let registers = vec![Value::default(); function.registers as usize];
        let mut frame = Self { function, registers, waiting: Waiting::default(), loops: Vec::new(), line };
        path.carried = vec![Value::default(); function.carried as usize];
        for (position, &parameter) in function.parameters.iter().enumerate() {
            let argument = arguments.get(position).copied().unwrap_or_else(|| values.unknown(8, 0));
            frame.set(&mut path, parameter, argument);
        }
        frame.waiting.add(values, 0, path);
        frame
    }

    #[inline]
    pub fn get(&self, values: &mut Values, path: &Path, operand: Operand) -> Value {
        match operand {
            Operand::Register(register) => {
                *path.carried.get(register as usize).unwrap_or(&self.registers[register as usize])
            }
            Operand::Number(number) => Sum::exact(number).into(),
            Operand::Variable(variable) => values.at(match values.program.variables[variable as usize] {
                Variable::Global { .. } => Base::Global { variable, held: false },
                Variable::Local { .. } => Base::Local(Shared::Variable(variable)),
                Variable::Constant(_) => Base::Constant(variable),
            }),
            Operand::Unknown => values.numbers.unknown(64).into(),
        }
    }

    #[inline]
    pub fn set(&mut self, path: &mut Path, register: Register, value: Value) {
        *path.carried.get_mut(register as usize).unwrap_or(&mut self.registers[register as usize]) = value;
    }

    fn go(&mut self, values: &mut Values, label: Label, mut path: Path) {
        if let Some(block) = self.function.blocks.get(label as usize) {
            values.numbers.spend(1 + path.carried.len() / 16);
            let dead = path.carried.iter_mut().enumerate().filter(|(at, _)| block.live[at / 64] >> (at % 64) & 1 == 0);
            dead.for_each(|(_, value)| *value = Value::default());
        }
        let waiting = match self.loops.last_mut() {
            Some(inner) if label == inner.start => &mut inner.again,
            Some(inner) if !(inner.start..inner.end).contains(&label) => &mut inner.exits,
            _ => &mut self.waiting,
        };
        waiting.add(values, label, path);
    }

    pub fn leave(&mut self, machine: &mut Machine, exit: &Exit, mut path: Path) {
        let values = &mut machine.values;
        match *exit {
            Exit::Jump(label) => self.go(values, label, path),
            Exit::Branch(condition, labels) => {
                let condition = self.get(values, &path, condition);
                match values.decide(&mut path.facts, condition) {
                    Ok(holds) => self.go(values, labels[usize::from(holds)], path),
                    Err(sides) => {
                        let Origin { varies, is_data } = values.numbers.origin_of_sum(condition.offset);
                        machine.run.branches_on_data |= is_data;
                        let companies = path.company.split(varies.then(|| values.numbers.spent()));
                        self.split(machine, labels, sides, companies, path)
                    }
                }
            }
            Exit::Return(ref results) => {
                path.carried = results.iter().map(|&result| self.get(values, &path, result)).collect();
                self.go(values, END, path);
            }
            Exit::Trap => {}
        }
    }

    fn split(
        &mut self,
        machine: &mut Machine,
        labels: [Label; 2],
        sides: [Facts; 2],
        companies: [Company; 2],
        mut path: Path,
    ) {
        let values = &mut machine.values;
        values.numbers.spend(16 + (path.carried.len() + path.variables.len()) / 4);
        let first_may_take = |side: &Facts| {
            let (facts, mut side) = (machine.being_first.iter().flatten(), side.clone());
            facts.into_iter().all(|fact| side.assume(&values.numbers, fact).is_some())
        };
        let share = match (path.weight > 0).then(|| sides.each_ref().map(first_may_take)) {
            Some([true, false]) => path.weight,
            Some([false, true]) => 0,
            _ => path.weight / 2,
        };
        let [no, yes] = sides;
        path.facts = Facts::default();
        self.go(values, labels[0], Path { facts: no, weight: share, company: companies[0], ..path.clone() });
        self.go(values, labels[1], Path { facts: yes, weight: path.weight - share, company: companies[1], ..path });
    }

    pub fn next(&mut self, machine: &mut Machine) -> Result<Next, Unread> {
        loop {
            if let Some((label, path)) = self.waiting.take_before(self.loops.last().map_or(END, |inner| inner.end)) {
                self.loops
                    .extend(self.function.blocks[label as usize].loop_end.map(|end| Loop::new(label, end, path.phase)));
                return Ok(Next::Run(label, path));
            }
            let Some(inner) = self.loops.last_mut() else {
                return Ok(Next::Return(self.waiting.take_before(Label::MAX).map(|(_, path)| path)));
            };
            if let Some(path) = inner.turn(machine)? {
                return Ok(Next::Run(inner.start, path));
            }
            for (label, path) in self.loops.pop().into_iter().flat_map(|done| done.exits.into_paths()) {
                self.go(&mut machine.values, label, path);
            }
        }
    }
}
