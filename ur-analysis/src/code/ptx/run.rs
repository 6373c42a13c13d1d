//! Runs a kernel's blocks, and notes the statements that use memory.

use super::super::flow::{Blocks, Edge, Flow, RETURN};
use super::super::machine::{Item, Machine, State, element};
use super::super::values::{Node, ONE, Root, UNKNOWN, Value};
use super::text::{self, Kernel, Statement, parts};
use super::{compute::Type, fatbin, frame::Frame};
use rustc_hash::{FxHashMap, FxHashSet};
use ur_trace::format::touches::{Op, Way};

/// The text of a module, as [`Module::read`] takes it. `None` for code with no PTX.
pub fn text_of(code: &[u8]) -> Option<String> {
    Some(text::cleaned(&String::from_utf8_lossy(&fatbin::unpack(code)?)))
}

pub struct Module<'a> {
    kernels: FxHashMap<&'a str, &'a str>,
    globals: FxHashSet<&'a str>,
}

/// See [`Frame::floats`]. Recent compilers load and store plain bits, so only this shows the type of an element.
fn floats<'a>(kernel: &Kernel<'a>) -> FxHashMap<&'a str, Option<bool>> {
    let mut all = FxHashMap::default();
    for it in kernel.blocks.iter().flatten().filter(|it| !matches!(it.name, "ld" | "ldu" | "st" | "mov")) {
        // A conversion has the type of its result, and then that of its operand.
        let types: Vec<_> = it.modifiers.iter().filter_map(|it| Type::of(it)).collect();
        for (at, operand) in it.operands.iter().enumerate().filter(|(_, it)| it.starts_with('%')) {
            if let Some(ty) = if at == 0 { types.first() } else { types.last() }.filter(|it| it.letter != 'b') {
                let known = all.entry(*operand).or_insert(Some(ty.letter == 'f'));
                *known = known.filter(|&is_float| is_float == (ty.letter == 'f'));
            }
        }
    }
    all
}

impl<'a> Module<'a> {
    pub fn read(text: &'a str) -> Self {
        let (kernels, globals) = rayon::join(|| text::kernels(text), || text::globals(text));
        Self { kernels, globals }
    }

    /// `None` if the module has no such kernel, or it cannot be followed.
    pub fn run(&self, machine: &mut Machine, name: &str) -> Option<()> {
        let (kernel, mut state) = (Kernel::read(self.kernels.get(name)?)?, State::default());
        let (values, variables) = Default::default();
        let mut frame = Frame { kernel: &kernel, values, variables, globals: &self.globals, floats: floats(&kernel) };
        for (name, index) in kernel.parameters.iter().zip(0..) {
            let (_, argument) = machine.argument(index, None);
            frame.values.insert(name, machine.values.add(Node::Constant(argument)));
        }
        for &(name, size) in &kernel.locals {
            frame.values.insert(name, state.declare(&mut machine.values, size, UNKNOWN));
        }
        for name in kernel.blocks.iter().flatten().flat_map(Statement::results) {
            if frame.values.insert(name, UNKNOWN).is_some() && !frame.variables.contains_key(name) {
                frame.variables.insert(name, state.variables.len());
                state.variables.push((8, UNKNOWN));
            }
        }
        let successors =
            (0..kernel.blocks.len()).map(|it| Some(kernel.successors(it)?.into_iter().flatten().collect()));
        Flow::new(machine, &successors.collect::<Option<Vec<_>>>()?)?.run(machine, &mut frame, state).map(|_| ())
    }
}

impl<'a> Frame<'a> {
    /// The values of its results. `None` for a statement of another kind.
    fn access(&self, machine: &mut Machine, state: &mut State, it: &Statement) -> Option<Vec<Value>> {
        let ty = Type::of(it.modifiers.last()?)?;
        let is_atomic = ["volatile", "relaxed", "acquire", "release"].iter().any(|word| it.has(word));
        let mut registers = it.operands.iter().filter(|it| !it.starts_with('[')).flat_map(|it| parts(it));
        let by_use = || Some(element(registers.find_map(|name| self.floats.get(name))?.as_ref().copied()?, ty.size()));
        let element = ty.element().or_else(by_use);
        let item = |count: usize| Item { size: ty.size() * count.min(16) as u32, element, is_atomic };
        match it.name {
            "ld" | "ldu" => {
                let (at, count) = (self.address(machine, state, it, 1)?, it.results().len().min(16));
                let all = machine.load(state, at, item(count));
                let piece = |at| {
                    let piece = machine.values.slice(all, at * ty.size(), ty.size());
                    let piece = machine.values.whole(piece);
                    if ty.letter == 's' { machine.values.resize(piece, [ty.bits, 64], true) } else { piece }
                };
                Some((0..count as u32).map(piece).collect())
            }
            "st" => {
                let (at, names) = (self.address(machine, state, it, 0)?, parts(it.operands.get(1)?));
                let piece = |name: &&str| {
                    (ty.size(), if ty.letter == 'f' { UNKNOWN } else { self.value(machine, state, name) })
                };
                let pieces: Vec<_> = names.iter().take(16).map(piece).collect();
                let value = machine.values.join(pieces);
                machine.store(state, at, value, item(names.len()));
                Some(Vec::new())
            }
            "atom" | "red" => {
                let at = self.address(machine, state, it, usize::from(it.name == "atom"))?;
                machine.note(state, at, if it.has("exch") { Way::AtomicWrite } else { Way::AtomicUpdate }, item(1));
                let stored = self.value(machine, state, it.operands.last()?);
                machine.overwrite(state, at, stored);
                Some(vec![machine.values.opaque([Root::Loaded])])
            }
            _ => None,
        }
    }

    /// A statement that is not followed may do anything with its addresses.
    fn unknown(&self, machine: &mut Machine, state: &mut State, it: &Statement) -> Vec<Value> {
        // These reach memory with no address.
        if matches!(it.name, "call" | "tex" | "tld4" | "suld" | "sust" | "sured") {
            machine.note_anywhere(state, Way::Read);
        }
        for at in (0..it.operands.len()).filter(|_| !it.name.starts_with("prefetch")) {
            if let Some(address) = self.address(machine, state, it, at) {
                machine.hand_over(state, address);
            }
        }
        Vec::new()
    }

    fn step(&mut self, machine: &mut Machine, state: &mut State, it: &Statement<'a>) {
        let condition = it.guard.map_or(ONE, |guard| self.value(machine, state, guard));
        state.guard.push(condition);
        let computed = self.compute(machine, state, it).or_else(|| self.access(machine, state, it));
        let mut values = computed.unwrap_or_else(|| self.unknown(machine, state, it)).into_iter();
        state.guard.pop();
        for name in it.results() {
            let value = values.next().unwrap_or(UNKNOWN);
            match self.variables.get(name) {
                Some(&at) => state.variables[at].1 = machine.values.choice(condition, value, state.variables[at].1),
                None => _ = self.values.insert(name, value),
            }
        }
    }
}

impl Blocks for Frame<'_> {
    fn run(&mut self, machine: &mut Machine, block: usize, state: &mut State) -> Option<Vec<Edge>> {
        let (kernel, mut edges) = (self.kernel, Vec::new());
        let [target, next] = kernel.successors(block)?;
        for it in &kernel.blocks[block] {
            machine.spend(4 + it.operands.iter().map(|it| it.len() / 16).sum::<usize>())?;
            if it.leaves() {
                let condition = it.guard.map_or(ONE, |guard| self.value(machine, state, guard));
                let condition = machine.values.op(Op::And, 1, condition, ONE);
                edges.push(Edge { to: target.unwrap_or(RETURN), condition, carried: Vec::new() });
            } else {
                self.step(machine, state, it);
            }
        }
        edges.push(Edge { to: next.unwrap_or(RETURN), condition: ONE, carried: Vec::new() });
        Some(edges)
    }
}

#[test]
fn a_call_or_a_texture_may_reach_any_memory() {
    let statements = [
        ("add.s32 %r1, %r2, 1", true),
        ("call.uni other, ()", false),
        ("suld.b.1d.b32.trap {%r1}, [%rd1, {%r2}]", false),
    ];
    for (statement, has_every_read) in statements {
        let text = format!(".version 8.0\n.target sm_80\n.visible .entry kernel()\n{{\n{statement};\nret;\n}}\n");
        let (text, mut machine) = (text_of(text.as_bytes()).unwrap(), Machine::new());
        Module::read(&text).run(&mut machine, "kernel").unwrap();
        assert_eq!(super::super::summary::summarize(&machine).has_every_read, Some(has_every_read), "{statement}");
    }
}
