//! Splits a module into instructions.

pub(super) const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

#[derive(Debug, Clone, Copy)]
pub struct Instruction<'a> {
    pub code: u32,
    operands: &'a [[u8; 4]],
}

impl<'a> Instruction<'a> {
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
    code.starts_with(&MAGIC.to_le_bytes())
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
