//! Runs a kernel's calls and blocks.

use super::super::flow::{Blocks, Edge, Flow, RETURN};
use super::super::machine::{Machine, State};
use super::super::values::{ONE, Root, Value};
use super::module::{Frame, Function, Module};
use rustc_hash::FxHashMap;
use spirv::{Op, StorageClass};
use ur_trace::format::touches;
use ur_trace::spirv::{Instruction, Kind};

impl<'a> Module<'a> {
    /// `None` if the module has no such kernel, or it cannot be followed.
    pub fn run(&'a self, machine: &mut Machine, kernel: &str) -> Option<()> {
        let id = self.kernels.get(kernel.as_bytes())?;
        let (function, mut state) = (self.functions.get(id)?, State::default());
        machine.sub_group = self.sub_groups.get(id).copied();
        let mut arguments = Vec::new();
        for (&(_, ty), index) in function.parameters.iter().zip(0..) {
            let ty = self.types.get(ty);
            let storage =
                ty.and_then(|it| if let Kind::Pointer { storage, .. } = it.kind { Some(storage) } else { None });
            arguments.push(match storage.and_then(StorageClass::from_u32) {
                Some(StorageClass::Function) => {
                    let (size, value) = machine.argument(index, self.pointee(ty?).map(|it| it.size));
                    state.declare(&mut machine.values, size, value)
                }
                Some(StorageClass::Workgroup) => machine.values.opaque([Root::Apart]),
                // An image or a sampler.
                _ if ty.is_none() => machine.values.opaque([]),
                _ => {
                    let (_, value) = machine.argument(index, Some(ty?.size));
                    if storage.is_some() { machine.as_pointer(value) } else { value }
                }
            });
        }
        self.call(machine, function, arguments, &mut state).map(|_| ())
    }

    /// Whether it returns. Its value is then carried in the state.
    fn call(
        &'a self,
        machine: &mut Machine,
        function: &'a Function,
        arguments: Vec<Value>,
        state: &mut State,
    ) -> Option<bool> {
        let successors = function.blocks.iter().map(|(_, block)| {
            let targets = self.targets(*self.instructions[block.clone()].last()?)?;
            targets.iter().map(|(_, label)| function.labels.get(label).copied()).collect()
        });
        let successors: Vec<Vec<usize>> = successors.collect::<Option<_>>()?;
        machine.spend(successors.iter().map(|it| 1 + it.len()).sum())?;
        let (flow, own, guard) = (Flow::new(machine, &successors)?, state.variables.len(), state.guard.clone());
        let mut frame = Frame { module: self, function, values: FxHashMap::default() };
        for (&(id, ty), mut argument) in function.parameters.iter().zip(arguments) {
            if let Some(ty) = self.types.get(ty).and_then(|it| self.pointee(it)).filter(|_| self.by_value.contains(&id))
            {
                let copy = machine.load(state, argument, frame.item(ty, false));
                argument = state.declare(&mut machine.values, ty.size, copy);
            }
            frame.values.insert(id, argument);
        }
        let Some(returned) = flow.run(machine, &mut frame, std::mem::take(state))? else { return Some(false) };
        // A path that ends inside it, as at a failed assertion, is taken not to happen.
        *state = State { guard, ..returned };
        state.variables.truncate(own);
        Some(true)
    }
}

impl Frame<'_> {
    /// Whether it returns.
    fn call(&mut self, machine: &mut Machine, it: Instruction, state: &mut State) -> Option<bool> {
        let Some(function) = self.module.functions.get(&it.get(2)?).filter(|it| !it.blocks.is_empty()) else {
            if self.convert_bfloat16(machine, it, state).is_none() {
                self.unknown(machine, it, 3, state);
            }
            return Some(true);
        };
        let arguments = it.from(3).map(|id| self.value(machine, id)).collect();
        let returns = self.module.call(machine, function, arguments, state)?;
        self.values.extend(it.get(1).zip(state.carried.pop().map(|it| it.1)));
        Some(returns)
    }

    /// The way from one block to the one with this label, with the values of that one's phis.
    fn edge(&self, machine: &mut Machine, from: usize, label: u32, condition: Value) -> Option<Edge> {
        let (to, own) = (*self.function.labels.get(&label)?, self.function.blocks[from].0);
        let (block, mut carried) = (&self.module.instructions[self.function.blocks[to].1.clone()], Vec::new());
        machine.spend(block.len() / 8)?;
        for phi in block.iter().filter(|it| it.code == Op::Phi as u32) {
            let (id, _) = phi.from(2).zip(phi.from(3)).step_by(2).find(|(_, parent)| *parent == own)?;
            machine.spend(phi.from(2).count() / 16)?;
            carried.push(self.sized(machine, id));
        }
        Some(Edge { to, condition, carried })
    }

    fn leave(&self, machine: &mut Machine, block: usize, last: Instruction) -> Option<Vec<Edge>> {
        let (op, mut edges) = (Op::from_u32(last.code)?, Vec::new());
        if matches!(op, Op::Return | Op::ReturnValue) {
            let carried = last.from(0).take(1).map(|id| self.sized(machine, id)).collect();
            return Some(vec![Edge { to: RETURN, condition: ONE, carried }]);
        }
        for (case, label) in self.module.targets(last)? {
            let condition = match case {
                Some(number) => {
                    let (bits, value) = self.integer(machine, last.get(0)?)?;
                    machine.values.op_with(touches::Op::Equal, bits, value, number)
                }
                None if op == Op::BranchConditional && edges.is_empty() => self.value(machine, last.get(0)?),
                None => ONE,
            };
            edges.push(self.edge(machine, block, label, condition)?);
        }
        Some(edges)
    }
}

impl Blocks for Frame<'_> {
    fn run(&mut self, machine: &mut Machine, block: usize, state: &mut State) -> Option<Vec<Edge>> {
        let (last, body) = self.module.instructions[self.function.blocks[block].1.clone()].split_last()?;
        let mut carried = std::mem::take(&mut state.carried).into_iter();
        for &it in body {
            machine.spend(1 + it.from(0).count() / 4)?;
            match Op::from_u32(it.code) {
                Some(Op::Phi) => _ = self.values.insert(it.get(1)?, carried.next()?.1),
                Some(Op::FunctionCall) if !self.call(machine, it, state)? => return Some(Vec::new()),
                Some(Op::FunctionCall | Op::Nop | Op::Line | Op::NoLine | Op::LifetimeStart | Op::LifetimeStop) => {}
                Some(Op::LoopMerge | Op::SelectionMerge | Op::LoopControlINTEL) => {}
                Some(Op::ExtInst) if self.module.remarks.contains(&it.get(2)?) => {}
                Some(Op::ExtInst) if it.get(2) != self.module.library => self.unknown(machine, it, 4, state),
                op => {
                    let computed = op.and_then(|op| self.compute(machine, op, it, 2));
                    if let Some(value) = computed {
                        self.values.insert(it.get(1)?, value);
                    } else if self.access(machine, it, state).is_none() {
                        self.unknown(machine, it, if op == Some(Op::ExtInst) { 4 } else { 0 }, state);
                    }
                }
            }
        }
        self.leave(machine, block, *last)
    }
}
