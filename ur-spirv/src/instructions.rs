//! Splits a module into instructions.

use spirv::{MAGIC_NUMBER, Op};

const HEADER_WORDS: usize = 5;

#[derive(Debug, Clone, Copy)]
pub struct Instruction<'a> {
    pub code: u32,
    operands: &'a [[u8; 4]],
}

impl<'a> Instruction<'a> {
    /// `None` for one that the grammar lacks.
    pub fn op(&self) -> Option<Op> {
        Op::from_u32(self.code)
    }

    pub fn get(&self, at: usize) -> Option<u32> {
        self.from(at).next()
    }

    /// The operands from this one on.
    pub fn from(&self, at: usize) -> impl Iterator<Item = u32> + use<'a> {
        self.operands.get(at..).unwrap_or_default().iter().map(|&word| u32::from_le_bytes(word))
    }

    /// The string that starts at this operand.
    pub fn text(&self, at: usize) -> &'a [u8] {
        self.operands.get(at..).unwrap_or_default().as_flattened().split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

pub fn is_spirv(code: &[u8]) -> bool {
    code.starts_with(&MAGIC_NUMBER.to_le_bytes())
}

/// `None` for code that is not SPIR-V, or is cut short.
pub fn instructions(code: &[u8]) -> Option<Vec<Instruction<'_>>> {
    let (mut rest, mut all) = (code.as_chunks().0.get(HEADER_WORDS..).filter(|_| is_spirv(code))?, Vec::new());
    while let Some(first) = rest.first().map(|&word| u32::from_le_bytes(word)) {
        let (instruction, next) = rest.split_at_checked(first as usize >> 16)?;
        all.push(Instruction { code: first & 0xffff, operands: instruction.get(1..)? });
        rest = next;
    }
    Some(all)
}

/// A string, as operands.
pub fn words_of(text: &str) -> Vec<u32> {
    [text.as_bytes(), &[0; 4]].concat().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// The module that has these instructions, each as its code and its operands. Its ids are below `bound`.
pub fn assemble(bound: u32, instructions: impl IntoIterator<Item = (u32, Vec<u32>)>) -> Vec<u8> {
    let mut words = vec![MAGIC_NUMBER, 0x1_0000, 0, bound, 0];
    for (code, operands) in instructions {
        words.push((operands.len() as u32 + 1) << 16 | code);
        words.extend(operands);
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// The modules that lie one after another in these bytes. `None` unless they are all whole.
pub fn split_modules(mut joined: &[u8]) -> Option<Vec<&[u8]>> {
    let mut modules = Vec::new();
    while !joined.is_empty() {
        let (words, mut end) = (is_spirv(joined).then_some(joined.as_chunks().0)?, HEADER_WORDS);
        // No instruction has the opcode that the magic number would stand for.
        while let Some(first) =
            words.get(end).map(|&word| u32::from_le_bytes(word)).filter(|&word| word != MAGIC_NUMBER)
        {
            end += Some(first as usize >> 16).filter(|&len| len > 0)?;
        }
        let (module, rest) = joined.split_at_checked(4 * end)?;
        modules.push(module);
        joined = rest;
    }
    Some(modules)
}

#[test]
fn joined_modules_are_split_between_instructions() {
    let (first, second) = ([MAGIC_NUMBER, 0, 0, 0, 0, 2 << 16, MAGIC_NUMBER], [MAGIC_NUMBER, 0, 0, 0, 0, 1 << 16]);
    let joined = &Vec::from_iter(first.into_iter().chain(second).flat_map(u32::to_le_bytes))[..];
    assert_eq!(split_modules(joined), Some(vec![&joined[..28], &joined[28..]]));
    assert_eq!([&joined[..24], &joined[..50], &joined[4..]].map(split_modules), [None, None, None]);
}
