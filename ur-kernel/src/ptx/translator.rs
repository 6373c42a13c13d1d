//! The state of one kernel's translation, and the values of operands.

use super::module::Module;
use super::statements::Token;
use crate::ir::{Builder, Label, Line, Op, Operand, Program, Question, Register, Variable};
use rustc_hash::FxHashMap;

/// What belongs to the function that is being translated.
#[derive(Default)]
pub struct Body<'a> {
    pub code: Builder,
    pub labels: FxHashMap<&'a str, Label>,
    pub registers: FxHashMap<&'a str, Register>,
    /// The width of each register, by its name or by that without its number.
    pub widths: FxHashMap<&'a str, u8>,
    /// By name, the addresses of its variables and parameters.
    pub addresses: FxHashMap<&'a str, Operand>,
    /// For a register, whether it is used as a floating-point number, if all its uses agree. Recent compilers load and
    /// store plain bits, so only this shows the type of an element.
    pub floats: FxHashMap<&'a str, Option<bool>>,
    /// By file, line and column: the program's own line that the code there belongs to.
    pub lines: FxHashMap<[u64; 3], Option<Line>>,
}

pub struct Translator<'a> {
    pub module: &'a Module<'a>,
    pub program: Program,
    pub body: Body<'a>,
    /// The names of the functions that are called, in their order in the program.
    pub functions: Vec<&'a str>,
    pub positions: FxHashMap<&'a str, u32>,
    /// The addresses of the module's variables that are used.
    pub variables: FxHashMap<&'a str, Operand>,
}

fn special(code: &mut Builder, name: &str) -> Option<Operand> {
    let (name, axis) = name.split_once('.').unwrap_or((name, "x"));
    let dimension = ["x", "y", "z"].iter().position(|&letter| letter == axis)? as u8;
    Some(match name {
        "%tid" => code.ask(Question::LocalId(dimension)),
        "%ntid" => code.ask(Question::GroupSize(dimension)),
        "%ctaid" => code.ask(Question::GroupId(dimension)),
        "%nctaid" => code.ask(Question::Groups(dimension)),
        "%laneid" => code.in_sub_groups(Op::Rem),
        "WARP_SZ" => code.ask(Question::SubGroupSize),
        _ => return None,
    })
}

impl<'a> Translator<'a> {
    /// `None` for a name that is not that of a register.
    pub fn width(&self, name: &str) -> Option<u8> {
        let family = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        self.body.widths.get(name).or(self.body.widths.get(family)).copied()
    }

    /// 0 for an operand that is not a register.
    pub fn width_of(&self, operand: &[Token]) -> u8 {
        if let [Token::Word(name)] = operand { self.width(name).unwrap_or(0) } else { 0 }
    }

    pub fn register(&mut self, name: &'a str) -> Register {
        *self.body.registers.entry(name).or_insert_with(|| self.body.code.register())
    }

    /// With none, it is the local memory whose size a launch chooses. That is reached only by offsets from the arguments.
    pub fn add_variable(&mut self, variable: Option<Variable>) -> Operand {
        variable.map_or(Operand::Number(0), |variable| {
            self.program.variables.push(variable);
            Operand::Variable(self.program.variables.len() as u32 - 1)
        })
    }

    fn named(&mut self, name: &'a str) -> Operand {
        if self.width(name).is_some() {
            return Operand::Register(self.register(name));
        }
        if let Some(&address) = self.body.addresses.get(name).or(self.variables.get(name)) {
            return address;
        }
        let Some(variable) = self.module.variables.get(name) else {
            return special(&mut self.body.code, name).unwrap_or(Operand::Unknown);
        };
        let address = self.add_variable(variable.clone());
        *self.variables.entry(name).or_insert(address)
    }

    /// Of a register, a number or an address, with or without its brackets.
    pub fn value(&mut self, operand: &[Token<'a>]) -> Operand {
        use Token::{Number, Sign, Word};
        let (name, offset) = match *(if let [Sign(b'['), inside @ .., Sign(b']')] = operand { inside } else { operand })
        {
            [Number(number)] => return Operand::Number(number),
            [Sign(b'-'), Number(number)] => return Operand::Number(number.wrapping_neg()),
            [Sign(b'!'), Word(name)] => {
                let condition = self.named(name);
                return self.body.code.not(condition);
            }
            [Word(name)] => return self.named(name),
            [Word(name), Sign(b'+'), Number(offset)] => (name, offset),
            [Word(name), Sign(b'+'), Sign(b'-'), Number(offset)] | [Word(name), Sign(b'-'), Number(offset)] => {
                (name, offset.wrapping_neg())
            }
            _ => return Operand::Unknown,
        };
        let base = self.named(name);
        self.body.code.with(Op::Add, 64, base, offset)
    }

    /// Sets the registers of a statement. Those that are left over get unknown values, which may be among `pointers`.
    pub fn set(&mut self, results: &[&[Token<'a>]], values: &[Operand], pointers: &[Operand]) {
        for (position, result) in results.iter().enumerate() {
            let &[Token::Word(name)] = *result else { continue };
            let Some(bits) = self.width(name) else { continue };
            let value = values.get(position).copied().unwrap_or_else(|| self.body.code.blend(bits.min(64), pointers));
            let register = self.register(name);
            self.body.code.set(register, value);
        }
    }
}
