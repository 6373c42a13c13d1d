//! Reads the frames of a CPython thread from outside its process. The thread runs on meanwhile, so nothing that is read
//! is trusted.

mod lines;

use crate::remote::{Memory, field};
use rustc_hash::FxHashMap;
use std::rc::Rc;

const MOST_FRAMES: usize = 256;
const MOST_THREADS: usize = 4096;
/// Of code objects that are remembered, and of the bytes in a name or a table of lines.
const MOST_CODES: usize = 1 << 14;
const MOST_BYTES: u64 = 1 << 20;
/// Where glibc keeps a thread's id, in what a `pthread_t` points to.
const TID_IN_PTHREAD: usize = 720;

/// Offsets, from the headers of one version.
#[derive(Clone, Copy)]
struct Layout {
    /// From the runtime to its first interpreter, from that to the next, and to its first thread. From 3.13 on, the
    /// runtime itself gives these.
    lists: Option<[usize; 3]>,
    /// In a thread's state: its id, or before 3.11 its `pthread_t`.
    id: usize,
    frames: &'static ur_host::python::Layout,
    /// In a code object.
    first_line: usize,
    lines: usize,
    /// Where the letters start in a string of ASCII, and in any other.
    letters: [u64; 2],
}

#[derive(Clone)]
pub struct PythonLine {
    pub code: Rc<Code>,
    pub line: Option<u32>,
}

pub struct Code {
    pub file: String,
    pub function: String,
    first_line: i32,
    lines: Vec<u8>,
}

#[derive(Clone)]
pub struct Interpreter {
    /// The minor one.
    version: usize,
    layout: Layout,
    runtime: u64,
    code_type: u64,
    /// By thread, the address of its state.
    threads: FxHashMap<u32, u64>,
    /// By its address, and those of its parts, since another may be made in the place of one that was freed.
    codes: FxHashMap<[u64; 4], Rc<Code>>,
}

impl Interpreter {
    pub fn new(version: usize, [runtime, code_type]: [u64; 2]) -> Option<Self> {
        let (lists, id, first_line, lines, letters) = match version {
            9 | 10 => (Some([32, 0, 8]), 176, 40, 120, [48, 72]),
            11 => (Some([40, 0, 16]), 160, 72, 136, [48, 72]),
            12 => (Some([40, 0, 72]), 144, 68, 136, [40, 56]),
            13 | 14 => (None, 160, 68, 136, [40, 56]),
            _ => return None,
        };
        let layout = Layout { lists, id, frames: ur_host::python::layout(version)?, first_line, lines, letters };
        Some(Self { version, layout, runtime, code_type, threads: FxHashMap::default(), codes: FxHashMap::default() })
    }

    fn tid(&self, memory: Memory, state: u64) -> Option<u32> {
        let id = memory.word(state, self.layout.id)?;
        Some(if self.version < 11 { memory.word(id, TID_IN_PTHREAD)? } else { id } as u32)
    }

    fn state(&mut self, memory: Memory, tid: u32) -> Option<u64> {
        if let Some(&state) = self.threads.get(&tid).filter(|&&state| self.tid(memory, state) == Some(tid)) {
            return Some(state);
        }
        let given = |offset| Some(memory.word(self.runtime, offset)? as usize);
        let [interpreters, next, threads] = self.layout.lists.or_else(|| Some([given(40)?, given(64)?, given(72)?]))?;
        let list = |first: Option<u64>, next: usize| {
            std::iter::successors(first, move |&item| memory.word(item, next))
                .take_while(|&item| item != 0)
                .take(MOST_THREADS)
        };
        let states =
            list(memory.word(self.runtime, interpreters), next).flat_map(|one| list(memory.word(one, threads), 8));
        self.threads = states.take(MOST_THREADS).filter_map(|state| Some((self.tid(memory, state)?, state))).collect();
        self.threads.get(&tid).copied()
    }

    fn text(&self, memory: Memory, string: u64) -> Option<String> {
        let head = memory.bytes(string, 40)?;
        let (length, state) = (field::<u64>(&head, 16).filter(|&length| length < MOST_BYTES)?, field::<u8>(&head, 32)?);
        let (width, is_compact, is_ascii) = (usize::from(state >> 2 & 7), state & 32 != 0, state & 64 != 0);
        (is_compact && matches!(width, 1 | 2 | 4)).then_some(())?;
        let bytes = memory.bytes(string + self.layout.letters[usize::from(!is_ascii)], length as usize * width)?;
        let number = |letter: &[u8]| letter.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
        Some(
            bytes
                .chunks(width)
                .map(|letter| char::from_u32(number(letter)).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect(),
        )
    }

    /// `None` if no code object is there.
    fn code(&mut self, memory: Memory, address: u64) -> Option<Rc<Code>> {
        let Layout { frames, first_line, lines, .. } = self.layout;
        let object = memory.bytes(address, lines + 8).filter(|object| field(object, 8) == Some(self.code_type))?;
        let key @ [_, file, function, lines] =
            [address, field(&object, frames.file)?, field(&object, frames.file + 8)?, field(&object, lines)?];
        if let Some(code) = self.codes.get(&key) {
            return Some(code.clone());
        }
        let length = memory.word(lines, 16).filter(|&length| length < MOST_BYTES)?;
        let code = Code {
            file: self.text(memory, file)?,
            function: self.text(memory, function)?,
            first_line: field(&object, first_line)?,
            lines: memory.bytes(lines + 32, length as usize)?,
        };
        if self.codes.len() >= MOST_CODES {
            self.codes.clear();
        }
        Some(self.codes.entry(key).or_insert(code.into()).clone())
    }

    /// `None` if it changed while it was read.
    fn read(&mut self, memory: Memory, state: u64) -> Option<Vec<PythonLine>> {
        let layout = self.layout.frames;
        let follow = |object, &offset| if object == 0 { Some(0) } else { memory.word(object, offset) };
        let (mut frame, mut lines) = (layout.top.iter().try_fold(state, follow)?, Vec::new());
        for _ in 0..MOST_FRAMES {
            if frame == 0 {
                break;
            }
            let offset = layout.place.in_frame();
            let object = memory.bytes(frame, offset + 8)?;
            // The low bits may be a tag, and a frame that only marks a call from C has no code.
            let address = field::<u64>(&object, layout.code)? & !7;
            if let Some(code) = self.code(memory, address).filter(|code| code.file != "<shim>") {
                let at = layout.place.instruction(field(&object, offset)?, address as usize);
                lines.push(PythonLine { line: lines::at(self.version, &code.lines, code.first_line, at), code });
            }
            frame = field(&object, layout.caller)?;
        }
        Some(lines)
    }

    /// Innermost first. It is empty for a thread that runs no Python.
    pub fn stack(&mut self, memory: Memory, tid: u32) -> Vec<PythonLine> {
        let Some(state) = self.state(memory, tid) else { return Vec::new() };
        (0..3).find_map(|_| self.read(memory, state)).unwrap_or_default()
    }
}
