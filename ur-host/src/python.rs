//! Where CPython keeps a thread's frames. The layer reads them from inside the program, and the sampler from outside.

/// Offsets, from the headers of one version.
#[derive(Clone, Copy)]
pub struct Layout {
    /// From a thread's state to its innermost frame, by one pointer or two.
    pub top: &'static [usize],
    /// In a frame.
    pub caller: usize,
    pub code: usize,
    pub place: InstructionField,
    /// In a code object. The function's name follows it.
    pub file: usize,
}

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum InstructionField {
    /// Where its position is, and how many bytes a step of that is.
    Position(usize, i32),
    /// Where its address is, and where a code object's instructions start.
    Address(usize, usize),
}

impl InstructionField {
    /// The offset of the word that says so. No other field of [`Layout`] is further into a frame.
    pub fn in_frame(self) -> usize {
        let (Self::Position(offset, _) | Self::Address(offset, _)) = self;
        offset
    }

    /// How many bytes into the instructions of the code object at `code` a frame is, whose word is this.
    pub fn instruction(self, word: usize, code: usize) -> i32 {
        match self {
            Self::Position(_, step) => (word as i32).saturating_mul(step),
            Self::Address(_, first) => word.wrapping_sub(code.wrapping_add(first)) as i32,
        }
    }
}

/// By minor version, from 3.9.
static LAYOUTS: [Layout; 6] = [
    Layout { top: &[24], caller: 24, code: 32, place: InstructionField::Position(104, 1), file: 104 },
    Layout { top: &[24], caller: 24, code: 32, place: InstructionField::Position(96, 2), file: 104 },
    Layout { top: &[56, 8], caller: 48, code: 32, place: InstructionField::Address(56, 184), file: 112 },
    Layout { top: &[56, 0], caller: 8, code: 0, place: InstructionField::Address(56, 192), file: 112 },
    Layout { top: &[72], caller: 8, code: 0, place: InstructionField::Address(56, 200), file: 112 },
    Layout { top: &[72], caller: 8, code: 0, place: InstructionField::Address(56, 208), file: 112 },
];

/// That of an ordinary build of this minor version of Python 3.
pub fn layout(version: usize) -> Option<&'static Layout> {
    LAYOUTS.get(version.checked_sub(9)?)
}
