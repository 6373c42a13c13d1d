//! Splits PTX into kernels, and a kernel into blocks of statements.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// Such as `@!%p1 ld.global.v2.u32 {%r1, %r2}, [%rd1+8]`.
#[derive(Debug)]
pub struct Statement<'a> {
    /// The predicate, with its `!`.
    pub guard: Option<&'a str>,
    pub name: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<&'a str>,
}

#[derive(Default)]
pub struct Kernel<'a> {
    pub parameters: Vec<&'a str>,
    /// The work-item's arrays, with their sizes in bytes.
    pub locals: Vec<(&'a str, u32)>,
    pub blocks: Vec<Vec<Statement<'a>>>,
    pub labels: FxHashMap<&'a str, usize>,
}

/// Without comments, and without the directives that end with their line.
pub fn cleaned(text: &str) -> String {
    let lines = text.par_lines().map(|line| line.split("//").next().unwrap_or("").trim());
    let is_for_debuggers = |line: &&str| matches!(line.split_whitespace().next(), Some(".loc" | ".file"));
    lines.filter(|line| !is_for_debuggers(line)).collect::<Vec<_>>().join(" ")
}

/// By name, the text from after each kernel's `(`.
pub fn kernels(cleaned: &str) -> FxHashMap<&str, &str> {
    cleaned
        .split(".entry ")
        .skip(1)
        .filter_map(|it| it.split_once('('))
        .map(|(name, rest)| (name.trim(), rest))
        .collect()
}

/// The variables in the device's memory, without the runtime's own.
pub fn globals(cleaned: &str) -> FxHashSet<&str> {
    let names =
        cleaned.split(".global .align ").skip(1).filter_map(|it| declared(it.split([';', '=', ',', ')']).next()?));
    names.map(|it| it.0).filter(|name| !name.starts_with("__") && !name.contains('$')).collect()
}

/// The name that a declaration ends with, and the size of its array.
fn declared(text: &str) -> Option<(&str, u32)> {
    let last = text.split_whitespace().next_back()?;
    let (name, count) = last.split_once('[').unwrap_or((last, ""));
    Some((name, count.trim_end_matches(']').parse().unwrap_or(0)))
}

fn statement(text: &str) -> Option<Statement<'_>> {
    let (guard, text) = match text.strip_prefix('@') {
        Some(rest) => rest.split_once(char::is_whitespace).map(|(guard, rest)| (Some(guard), rest.trim()))?,
        None => (None, text),
    };
    let (head, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let (mut words, mut depth) = (head.split('.'), 0);
    let operands = rest.split(|letter| {
        depth += i32::from(matches!(letter, '{' | '(' | '[')) - i32::from(matches!(letter, '}' | ')' | ']'));
        letter == ',' && depth == 0
    });
    let operands = operands.map(str::trim).filter(|it| !it.is_empty()).collect();
    Some(Statement { guard, name: words.next()?, modifiers: words.collect(), operands })
}

impl<'a> Kernel<'a> {
    /// `None` if it is cut short.
    pub fn read(text: &'a str) -> Option<Self> {
        let (parameters, rest) = text.split_once(')')?;
        let (body, mut depth) = (rest.split_once('{')?.1, 1);
        let end = body.find(|letter| {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            depth == 0
        })?;
        let parameters = parameters.split(',').filter_map(declared).map(|it| it.0).collect();
        let mut kernel = Self { parameters, blocks: vec![Vec::new()], ..Self::default() };
        for mut text in body[..end].split(';') {
            loop {
                text = text.trim_start_matches([' ', '\t', '{', '}']).trim_end();
                let is_label = |(name, rest): &(&str, &str)| !name.contains([' ', '\t', '.']) && !rest.starts_with(':');
                let Some((label, rest)) = text.split_once(':').filter(is_label) else { break };
                kernel.labels.insert(label, kernel.blocks.len());
                kernel.blocks.push(Vec::new());
                text = rest;
            }
            if text.starts_with(".local") {
                kernel.locals.push(declared(text)?);
            } else if !text.is_empty() && !text.starts_with('.') {
                let statement = statement(text)?;
                let leaves = statement.leaves();
                kernel.blocks.last_mut()?.push(statement);
                kernel.blocks.extend(leaves.then(Vec::new));
            }
        }
        Some(kernel)
    }

    /// The blocks that one can go on to: by its branch, and by running off its end.
    pub fn successors(&self, block: usize) -> Option<[Option<usize>; 2]> {
        let last = self.blocks[block].last().filter(|it| it.leaves());
        let next = (block + 1 < self.blocks.len() && last.is_none_or(|it| it.guard.is_some())).then_some(block + 1);
        match last.map(|it| it.name) {
            Some("bra") => Some([Some(*self.labels.get(last?.operands.first()?)?), next]),
            Some("brx") => None,
            _ => Some([None, next]),
        }
    }
}

impl<'a> Statement<'a> {
    pub fn leaves(&self) -> bool {
        matches!(self.name, "bra" | "brx" | "ret" | "exit" | "trap")
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|it| it.split("::").next() == Some(modifier))
    }

    /// The registers that it sets.
    pub fn results(&self) -> Vec<&'a str> {
        let sets = !self.leaves() && !matches!(self.name, "call" | "bar" | "barrier") || self.has("red");
        self.operands.first().filter(|it| sets && !it.starts_with('[')).map_or(Vec::new(), |it| parts(it))
    }
}

/// Those of `{%r1, %r2}` or `%p|%q`, or the operand itself.
pub fn parts(operand: &str) -> Vec<&str> {
    operand.trim_matches(['{', '}']).split([',', '|']).map(str::trim).collect()
}
