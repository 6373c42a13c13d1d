//! Translates a kernel's functions, with their labels, branches and calls.
//!
//! A function gets its parameters, and gives its results, in variables of its caller. It is handed their addresses.

use super::module::{Module, header_parts, variable};
use super::statements::{Declaration, Statement, Token, list, parts, tokens};
use super::translator::{Body, Translator};
use crate::ir::{Exit, Label, Line, NO_NAME, Program, Question};
use crate::unread::{MOST_INSTRUCTIONS, Unread};
use rustc_hash::{FxHashMap, FxHashSet};

/// More than any device takes as one argument.
const LARGEST_ARGUMENT: u32 = 1 << 15;
/// The driver's functions that use no memory of the program's, or end it.
const HARMLESS: [&str; 2] = ["vprintf", "__assertfail"];

enum Item<'t, 'a> {
    Label(&'a str),
    /// A file, a line and a column, and those of the call that the code was inlined at.
    Location([u64; 3], Option<[u64; 3]>),
    Directive(&'t [Token<'a>]),
    Statement(Statement<'t, 'a>),
}

fn items<'t, 'a>(mut rest: &'t [Token<'a>]) -> Option<Vec<Item<'t, 'a>>> {
    use Token::{Number, Sign, Word};
    let mut all = Vec::new();
    while !rest.is_empty() {
        let length = match *rest {
            [Sign(b'{' | b'}' | b';'), ..] => 1,
            [Word(label), Sign(b':'), ..] => {
                all.push(Item::Label(label));
                2
            }
            // It ends with its line.
            [Word(".loc"), Number(file), Number(line), Number(column), ref more @ ..] => {
                let inlined = more
                    .iter()
                    .take(8)
                    .position(|token| *token == Word("inlined_at"))
                    .filter(|_| more[0] == Sign(b','));
                let call = match *inlined.map_or(&[][..], |position| &more[position + 1..]) {
                    [Number(file), Number(line), Number(column), ..] => Some([file, line, column]),
                    _ => None,
                };
                all.push(Item::Location([file, line, column], call));
                4 + call.and(inlined).map_or(0, |position| position + 4)
            }
            _ => {
                let own = &rest[..rest.iter().position(|token| *token == Sign(b';'))?];
                let is_directive = matches!(own[0], Word(word) if word.starts_with('.'));
                all.push(if is_directive { Item::Directive(own) } else { Item::Statement(Statement::of(own)?) });
                own.len()
            }
        };
        rest = &rest[length..];
    }
    Some(all)
}

impl<'a> Translator<'a> {
    /// Names are taken to mean one thing in a whole function, whatever braces they are in.
    fn declare(&mut self, directive: &[Token<'a>]) -> Option<()> {
        let declared = Declaration::of(directive)?;
        let address = match declared.space {
            ".reg" => {
                let names =
                    directive.iter().filter_map(|token| if let Token::Word(name) = token { Some(*name) } else { None });
                let names = names.filter(|name| !name.starts_with('.'));
                self.body.widths.extend(names.map(|name| (name, declared.ty.bits)));
                return Some(());
            }
            _ if self.body.addresses.contains_key(declared.name) => return None,
            ".param" => self.body.code.declare(u32::MAX, NO_NAME),
            ".local" => self.body.code.declare(declared.size, NO_NAME),
            _ => self.add_variable(variable(declared, directive)),
        };
        self.body.addresses.insert(declared.name, address).map(drop)
    }

    fn note_floats(&mut self, statement: &Statement<'_, 'a>) {
        let types = [statement.types().next(), statement.types().last()];
        for (position, operand) in statement.operands.iter().enumerate() {
            if let ([Token::Word(name)], Some(ty)) = (operand, types[position.min(1)].filter(|ty| ty.letter != 'b')) {
                let known = self.body.floats.entry(name).or_insert(Some(ty.letter == 'f'));
                *known = known.filter(|&is_float| is_float == (ty.letter == 'f'));
            }
        }
    }

    /// A function that the module has is translated later.
    fn position(&mut self, name: &'a str) -> Option<u32> {
        self.module.functions.get(name)?;
        Some(*self.positions.entry(name).or_insert_with(|| {
            self.functions.push(name);
            self.functions.len() as u32 - 1
        }))
    }

    fn call(&mut self, statement: &Statement<'_, 'a>) -> Option<()> {
        let is_list = |operand: &&&[Token]| operand[0] == Token::Sign(b'(');
        let &&[Token::Word(name)] = statement.operands.iter().find(|operand| !is_list(operand))? else { return None };
        let variables = statement.operands.iter().filter(is_list).flat_map(|list| parts(list));
        let variables: Vec<_> = variables.collect();
        variables.iter().all(|variable| self.width_of(variable) == 0).then_some(())?;
        let addresses = variables.into_iter().map(|variable| self.value(variable)).collect();
        match self.position(name) {
            Some(function) => _ = self.body.code.call(function, addresses, 0),
            None if HARMLESS.contains(&name) => {}
            None => self.body.code.unknown(name, addresses, true),
        }
        Some(())
    }

    fn label(&mut self, name: &'a str) -> Label {
        *self.body.labels.entry(name).or_insert_with(|| self.body.code.label())
    }

    fn statement(&mut self, statement: &Statement<'_, 'a>, is_kernel: bool) -> Option<()> {
        let guard = statement.guard.map(|guard| self.value(guard));
        if statement.name == "bra" {
            let &[Token::Word(name)] = *statement.operands.first()? else { return None };
            let target = self.label(name);
            match guard {
                Some(guard) => self.body.code.jump_if(guard, target),
                None => self.body.code.end(Exit::Jump(target)),
            }
            return Some(());
        }
        let after = guard.map(|guard| self.body.code.skip_unless(guard));
        self.count_arithmetic(statement);
        match statement.name {
            "ret" => self.body.code.end(Exit::Return([].into())),
            "exit" if is_kernel => self.body.code.end(Exit::Return([].into())),
            "trap" | "exit" => self.body.code.end(Exit::Trap),
            "brx" => return None,
            "call" => self.call(statement)?,
            _ => match self.compute(statement).or_else(|| self.access(statement)) {
                Some(_) if matches!(statement.name, "bar" | "barrier") && !statement.has("red") => {}
                Some(values) => self.set(&statement.results(), &values, &[]),
                None => {
                    let pointers = self.unknown(statement);
                    self.set(&statement.results(), &[], &pointers);
                }
            },
        }
        after.inspect(|&after| self.body.code.leave(Exit::Jump(after), after));
        Some(())
    }

    fn locate(&mut self, place: [u64; 3], call: Option<[u64; 3]>) {
        let own = |[file, line, _]: [u64; 3]| Line::of_program(self.module.files.get(&file)?, line as u32);
        let line = own(place).or_else(|| self.body.lines.get(&call?).cloned().flatten().or(own(call?)));
        self.body.lines.insert(place, line.clone());
        self.body.code.line = self.program.add_line(line);
    }

    fn function(&mut self, name: &str) -> Option<()> {
        let (text, function) = (&self.module.text, &self.module.functions[name]);
        let [header, body] = [&function.header, &function.body].map(|part| {
            Vec::from_iter(tokens(&text[part.clone()]).map(|(token, _)| token).take(4 * MOST_INSTRUCTIONS))
        });
        self.body.code.size += body.len() / 4;
        let ((results, _, parameters), items) = (header_parts(&header)?, items(&body)?);
        for (parameter, index) in list(results).chain(list(parameters)).zip(0..) {
            let Declaration { name, size, .. } =
                Declaration::of(parameter).filter(|declared| declared.space == ".param")?;
            let (code, argument) =
                (&mut self.body.code, Question::Argument { index, size: size.min(LARGEST_ARGUMENT) });
            self.body.addresses.insert(name, if function.is_kernel { code.ask(argument) } else { code.parameter() });
        }
        let mut labels = FxHashSet::default();
        for item in &items {
            match item {
                Item::Directive(directive) => _ = self.declare(directive),
                Item::Statement(statement) if !["ld", "ldu", "st", "mov"].contains(&statement.name) => {
                    self.note_floats(statement)
                }
                Item::Label(name) => labels.insert(*name).then_some(())?,
                _ => {}
            }
        }
        for item in &items {
            (self.body.code.size < MOST_INSTRUCTIONS).then_some(())?;
            match item {
                Item::Label(name) => {
                    let label = self.label(name);
                    self.body.code.leave(Exit::Jump(label), label);
                }
                &Item::Location(place, call) => self.locate(place, call),
                Item::Statement(statement) => self.statement(statement, function.is_kernel)?,
                Item::Directive(_) => {}
            }
        }
        self.body.code.end(Exit::Return([].into()));
        self.body.labels.keys().all(|label| labels.contains(label)).then_some(())
    }
}

pub fn translate(module: &Module, name: &str) -> Result<Program, Unread> {
    let (name, _) =
        module.functions.get_key_value(name).filter(|(_, function)| function.is_kernel).ok_or(Unread::Absent)?;
    let mut translator = Translator {
        module,
        program: Program { sub_group: Some(32), composes_ids: true, ..Program::default() },
        body: Body::default(),
        functions: Vec::new(),
        positions: FxHashMap::default(),
        variables: FxHashMap::default(),
    };
    translator.position(name);
    let mut size = 0;
    while let Some(&name) = translator.functions.get(translator.program.functions.len()) {
        let (written, code) = (translator.function(name), std::mem::take(&mut translator.body).code);
        size += code.size;
        (size < MOST_INSTRUCTIONS).then_some(()).ok_or(Unread::TooLarge)?;
        written.ok_or(Unread::Damaged)?;
        translator.program.functions.push(code.finish()?);
    }
    Ok(translator.program)
}
