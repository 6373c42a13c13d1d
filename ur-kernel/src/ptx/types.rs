//! The types and the numbers in PTX's text.

/// Such as `s32`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Type {
    /// `b`, `u`, `s` or `f`.
    pub letter: char,
    pub bits: u8,
}

impl Type {
    /// From a word without its dot.
    pub fn of(word: &str) -> Option<Self> {
        let (letter, bits) = match word {
            "pred" => ('b', 1),
            "bf16" => ('f', 16),
            "f16x2" | "bf16x2" | "tf32" => ('f', 32),
            _ => (word.chars().next().filter(|letter| "busf".contains(*letter))?, word[1..].parse().ok()?),
        };
        [1, 8, 16, 32, 64, 128].contains(&bits).then_some(Self { letter, bits })
    }

    pub fn size(self) -> u32 {
        u32::from(self.bits).div_ceil(8)
    }

    pub fn is_signed(self) -> bool {
        self.letter == 's'
    }

    pub fn is_integer(self) -> bool {
        self.letter != 'f' && self.bits <= 64
    }
}

/// The bits of a literal, which may be those of a floating-point number.
pub fn literal(text: &str) -> Option<u64> {
    let (digits, radix) = match text.trim_end_matches('U').split_at_checked(2) {
        Some(("0x" | "0X" | "0f" | "0F" | "0d" | "0D", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ => (text.trim_end_matches('U'), if text.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok()
}
