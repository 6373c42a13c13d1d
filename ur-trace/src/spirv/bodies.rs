//! Where each kernel's body was written, by a module's debug information.

use crate::names::{Source, full_function, function_name, is_given, template_of};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use ur_spirv::{DebugOp, Instruction, Op, instructions, is_library_header};

/// Where the operands of an extended instruction start.
const FIRST: usize = 4;
/// Scopes and inlined calls are followed no further.
const DEEPEST: usize = 256;

/// How a set of instructions for debuggers gives its operands.
#[derive(Clone, Copy)]
struct Form {
    /// A number is the operand itself, and no constant's id.
    has_literals: bool,
    /// An inlined call has a column before its scope.
    has_columns: bool,
}

/// What a function of the module runs.
#[derive(Default)]
struct Contents {
    /// The ids of the source's functions, each with how deep it is inlined.
    inlined: Vec<(u32, usize)>,
    /// The ids of the module's functions, each with how deep its call is inlined.
    called: Vec<(u32, usize)>,
}

#[derive(Default)]
struct Module<'a> {
    forms: FxHashMap<u32, Form>,
    /// By id: strings, constants and the descriptions for debuggers.
    defined: FxHashMap<u32, Instruction<'a>>,
    functions: FxHashMap<u32, Contents>,
}

fn form(set: &[u8]) -> Option<Form> {
    match set {
        b"OpenCL.DebugInfo.100" | b"SPIRV.debug" => Some(Form { has_literals: true, has_columns: false }),
        b"NonSemantic.Shader.DebugInfo.100" => Some(Form { has_literals: false, has_columns: false }),
        b"NonSemantic.Shader.DebugInfo.200" => Some(Form { has_literals: false, has_columns: true }),
        _ => None,
    }
}

impl<'a> Module<'a> {
    fn debug(&self, instruction: Instruction) -> Option<(DebugOp, Form)> {
        matches!(instruction.op()?, Op::ExtInst | Op::ExtInstWithForwardRefsKHR).then_some(())?;
        Some((DebugOp::from_u32(instruction.get(3)?)?, *self.forms.get(&instruction.get(2)?)?))
    }

    /// What an operand of a description refers to.
    fn operand(&self, description: Instruction, position: usize) -> Option<Instruction<'a>> {
        self.defined.get(&description.get(FIRST + position)?).copied()
    }

    fn text(&self, description: Instruction, position: usize) -> Option<String> {
        let string = self.operand(description, position).filter(|string| string.op() == Some(Op::String))?;
        Some(String::from_utf8_lossy(string.text(1)).into_owned()).filter(|text| !text.is_empty())
    }

    /// The id of the function that a scope is in.
    fn function_of(&self, mut scope: Instruction<'a>) -> Option<u32> {
        for _ in 0..DEEPEST {
            scope = match self.debug(scope)?.0 {
                DebugOp::DebugFunction => return scope.get(1),
                DebugOp::DebugLexicalBlock => self.operand(scope, 3)?,
                DebugOp::DebugLexicalBlockDiscriminator => self.operand(scope, 2)?,
                _ => return None,
            };
        }
        None
    }

    /// The ids of the functions that the code after this start of a scope is in, outermost first.
    fn nest(&self, start: Instruction, form: Form) -> Vec<u32> {
        let scope = 1 + usize::from(form.has_columns);
        let calls = std::iter::successors(self.operand(start, 1), |&call| self.operand(call, scope + 1)).take(DEEPEST);
        let scopes = self.operand(start, 0).into_iter().chain(calls.filter_map(|call| self.operand(call, scope)));
        let mut nest = Vec::from_iter(scopes.filter_map(|scope| self.function_of(scope)));
        nest.reverse();
        nest
    }

    fn read(&mut self, all: &[Instruction<'a>]) {
        // By the operands that start a scope in the current function, how deep it is.
        let (mut function, mut depths, mut depth) = (None, FxHashMap::default(), 0);
        for &instruction in all {
            match (instruction.op(), function) {
                (Some(Op::Function), _) => (function, depths, depth) = (instruction.get(1), FxHashMap::default(), 0),
                (Some(Op::String), None) => self.defined.extend(instruction.get(0).zip(Some(instruction))),
                (Some(Op::Constant | Op::ExtInst | Op::ExtInstWithForwardRefsKHR), None) => {
                    self.defined.extend(instruction.get(1).zip(Some(instruction)))
                }
                (Some(Op::FunctionCall), Some(function)) => {
                    self.functions.entry(function).or_default().called.extend(instruction.get(2).zip(Some(depth)))
                }
                (_, Some(function)) => {
                    let Some((DebugOp::DebugScope, form)) = self.debug(instruction) else { continue };
                    depth = *depths.entry([FIRST, FIRST + 1].map(|at| instruction.get(at))).or_insert_with(|| {
                        let nest = self.nest(instruction, form);
                        self.functions.entry(function).or_default().inlined.extend(nest.iter().copied().zip(0..));
                        nest.len()
                    });
                }
                _ => {}
            }
        }
    }

    /// Where a function starts, if it is the program's own.
    fn source(&self, function: u32) -> Option<Source> {
        let function = *self.defined.get(&function)?;
        let file = self.text(self.operand(function, 2)?, 0).filter(|file| !is_library_header(file))?;
        let line = match self.debug(function)?.1.has_literals {
            true => function.get(FIRST + 3),
            false => self.operand(function, 3)?.get(2),
        };
        let (line, name) = (line.filter(|&line| line > 0)?, self.text(function, 6).or_else(|| self.text(function, 0))?);
        let source = Source { file: Some(file), line: Some(line), column: None, function: Some(full_function(&name)) };
        Some(source).filter(|source| !source.is_in_library())
    }

    /// The program's own functions that a kernel runs, outermost first.
    fn own_functions(&self, entry: u32) -> Vec<Source> {
        let (mut open, mut seen, mut found) = (VecDeque::from([(entry, 0)]), FxHashSet::default(), Vec::new());
        while let Some((function, outer)) = open.pop_front() {
            let Some(contents) = self.functions.get(&function).filter(|_| seen.insert(function)) else { continue };
            found.extend(contents.inlined.iter().map(|&(function, depth)| (function, outer + depth)));
            open.extend(contents.called.iter().map(|&(function, depth)| (function, outer + depth)));
        }
        found.sort_by_key(|&(_, depth)| depth);
        let firsts = found.into_iter().filter(|&(function, _)| seen.insert(function));
        firsts.filter_map(|(function, _)| self.source(function)).collect()
    }

    /// It is the outermost call operator, unless that only wraps another that it was given.
    fn body(&self, entry: u32) -> Option<Source> {
        let (own, name) = (self.own_functions(entry), |source: &Source| source.function.clone().unwrap_or_default());
        let mut operators = own.iter().filter(|source| template_of(&name(source)).last() == Some(&"operator()"));
        let Some(outermost) = operators.next() else {
            // The compiler has left nothing of its body, or it is a plain function.
            let kernel = own.into_iter().next().filter(|first| name(first).starts_with("typeinfo"))?;
            return Some(Source { function: None, ..kernel });
        };
        let body =
            operators.fold(outermost, |outer, inner| if is_given(&name(inner), &name(outer)) { inner } else { outer });
        Some(Source { function: Some(function_name(&name(body))), ..body.clone() })
    }
}

/// By their symbols, those of the wanted kernels for which the module says it.
pub fn bodies(code: &[u8], is_wanted: impl Fn(&str) -> bool) -> Vec<(String, Source)> {
    let all = instructions(code).unwrap_or_default();
    let of = |op| all.iter().filter(move |instruction| instruction.code == op as u32);
    let forms = of(Op::ExtInstImport).filter_map(|set| set.get(0).zip(form(set.text(1))));
    let mut module = Module { forms: forms.collect(), ..Module::default() };
    if module.forms.is_empty() {
        return Vec::new();
    }
    module.read(&all);
    let body = |entry: &Instruction| {
        let symbol = Some(String::from_utf8_lossy(entry.text(2))).filter(|symbol| is_wanted(symbol))?;
        Some((symbol.into_owned(), module.body(entry.get(1)?)?))
    };
    of(Op::EntryPoint).filter_map(body).collect()
}
