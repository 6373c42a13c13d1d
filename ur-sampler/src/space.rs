//! The code that one process has mapped, and the stacks that run through it.

use crate::elf::{Elf, Files, python_version};
use crate::perf::Registers;
use crate::python::{Interpreter, PythonLine};
use crate::remote::{Memory, field};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Unwinder};
use std::{collections::BTreeMap, ffi::OsStr, fs, ops::Range, os::unix::ffi::OsStrExt, path::Path, rc::Rc};
use ur_trace::samples::Api;

const MOST_FRAMES: usize = 256;
/// Stands for an `rbp` that is not known. No stack is so high, so a frame that needs it fails to unwind.
const UNKNOWN_BP: u64 = 1 << 62;

/// A frame of a stack, as it was found.
#[derive(Clone)]
pub enum Found {
    Native { elf: Rc<Elf>, address: u64, is_program: bool },
    Python(PythonLine),
    Generated,
}

impl Found {
    /// Its file, if that is a library which the program only calls.
    fn library(&self) -> Option<&Rc<Elf>> {
        match self {
            Self::Native { elf, is_program, .. } if elf.python.is_some() || !(elf.may_be_own || *is_program) => {
                Some(elf)
            }
            _ => None,
        }
    }
}

/// Of each stretch of frames in a library, it keeps the outermost. That keeps its address only where the program has called
/// it, or it is MPI's or oneCCL's. A compiler at work has thousands of stacks, which tell nothing and take seconds to name.
fn without_insides(frames: Vec<Found>) -> Vec<Found> {
    let mut kept = Vec::<Found>::with_capacity(frames.len());
    for mut frame in frames.into_iter().rev() {
        let caller = kept.last().map(Found::library);
        let is_nameless = match (frame.library(), caller) {
            (Some(elf), Some(Some(caller))) if Rc::ptr_eq(elf, caller) => continue,
            (Some(elf), Some(Some(_)) | None) => Api::of_library(&elf.library.path).is_none_or(|api| api == Api::Sycl),
            _ => false,
        };
        if let (Found::Native { address, .. }, true) = (&mut frame, is_nameless) {
            *address = 0;
        }
        kept.push(frame);
    }
    kept.reverse();
    kept
}

/// What all processes share.
#[derive(Default)]
pub struct Shared {
    files: Files,
    rules: CacheX86_64,
}

#[derive(Clone)]
struct Mapping {
    end: u64,
    offset: u64,
    path: Rc<Path>,
    /// Once a frame has been in it: its file and bias, if that can be read.
    loaded: Option<Option<(Rc<Elf>, u64)>>,
}

#[derive(Clone, Default)]
pub struct Space {
    /// By its start.
    mappings: BTreeMap<u64, Mapping>,
    /// The file that was run.
    program: Option<Rc<Path>>,
    unwinder: UnwinderX86_64<Rc<[u8]>>,
    python: Option<Interpreter>,
}

impl Space {
    pub fn has_python(&self) -> bool {
        self.python.is_some()
    }

    /// The first file that an `exec` maps is the program.
    pub fn map(&mut self, addresses: Range<u64>, offset: u64, path: &[u8], shared: &mut Shared) {
        let path: Rc<Path> = Path::new(OsStr::from_bytes(path)).into();
        let is_same = |old: &Mapping| (old.end, old.offset, &old.path) == (addresses.end, offset, &path);
        if self.mappings.get(&addresses.start).is_some_and(is_same) {
            return;
        }
        let mut old = self.mappings.range(..addresses.end).rev();
        let covered = old.by_ref().take_while(|(_, old)| old.end > addresses.start).map(|(&start, _)| start);
        for start in Vec::from_iter(covered) {
            let old = Mapping { loaded: None, ..self.mappings.remove(&start).expect("it was listed") };
            self.unwinder.remove_module(start);
            if start < addresses.start {
                self.mappings.insert(start, Mapping { end: addresses.start, ..old.clone() });
            }
            if old.end > addresses.end {
                self.mappings.insert(addresses.end, Mapping { offset: old.offset + (addresses.end - start), ..old });
            }
        }
        self.program.get_or_insert_with(|| path.clone());
        let version = path.to_str().and_then(python_version);
        self.mappings.insert(addresses.start, Mapping { end: addresses.end, offset, path, loaded: None });
        if let Some(version) = version
            && let Some((elf, bias)) = self.load(addresses.start, &mut shared.files).flatten()
            && let Some(symbols) = elf.python
        {
            self.python = Interpreter::new(version, symbols.map(|address| address.wrapping_add(bias)));
        }
    }

    /// Without perf events, nothing tells of a new mapping.
    pub fn read_maps(&mut self, pid: u32, shared: &mut Shared) {
        let program = fs::read_link(format!("/proc/{pid}/exe")).ok().map(Rc::from);
        if program != self.program {
            *self = Self { program, ..Self::default() };
        }
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        for line in String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/maps")).unwrap_or_default()).lines() {
            if let [addresses, access, offset, _, _, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..]
                && access.contains('x')
                && let Some((start, end)) = addresses.split_once('-')
                && let (Some(start), Some(end), Some(offset)) = (hex(start), hex(end), hex(offset))
            {
                self.map(start..end, offset, path.trim_start().as_bytes(), shared);
            }
        }
    }

    /// `None` if no code is at this address.
    fn load(&mut self, address: u64, files: &mut Files) -> Option<Option<(Rc<Elf>, u64)>> {
        let (&start, mapping) =
            self.mappings.range_mut(..=address).next_back().filter(|(_, last)| address < last.end)?;
        let loaded = mapping.loaded.get_or_insert_with(|| {
            let elf = files.open(&mapping.path)?;
            let bias = elf.bias(start, mapping.offset)?;
            self.unwinder.add_module(elf.module(start..mapping.end, bias));
            Some((elf, bias))
        });
        Some(loaded.clone())
    }

    fn has_code_at(&self, address: u64) -> bool {
        self.mappings.range(..=address).next_back().is_some_and(|(_, last)| address < last.end)
    }

    /// The `rbp` of a function that keeps its frame there. It points at a saved one, which a return address follows. The
    /// function's variables may hold old such pairs, so the search starts above the room that it made for them.
    fn find_bp(&self, memory: Memory, function: u64, sp: u64, read: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        const SAVED_REGISTERS: u64 = 6;
        let variables = memory.up_to(function, 64).windows(7).find_map(|code| match *code {
            // The two forms of `sub rsp, N`.
            [0x48, 0x83, 0xec, bytes, ..] => Some(u64::from(bytes)),
            [0x48, 0x81, 0xec, ..] => field::<u32>(code, 3).map(u64::from),
            _ => None,
        });
        let is_pair = |&bp: &u64| read(bp + 8).is_some_and(|address| self.has_code_at(address));
        (0..=SAVED_REGISTERS).map(|saved| sp + variables.unwrap_or(0) + 8 * saved).find(is_pair)
    }

    /// Innermost first. `stack` is a copy from the stack pointer up.
    fn unwind(&mut self, memory: Memory, registers: Registers, stack: &[u8], shared: &mut Shared) -> Vec<Found> {
        let read = |address: u64| field::<u64>(stack, address.checked_sub(registers.sp)? as usize);
        let mut state = UnwindRegsX86_64::new(registers.ip, registers.sp, registers.bp.unwrap_or(UNKNOWN_BP));
        let (mut next, mut frames) = (Some(FrameAddress::from_instruction_pointer(registers.ip)), Vec::new());
        while let Some(at) = next.filter(|_| frames.len() < MOST_FRAMES) {
            let address = at.address_for_lookup();
            let Some(loaded) = self.load(address, &mut shared.files) else { break };
            frames.push(loaded.as_ref().map_or(Found::Generated, |(elf, bias)| Found::Native {
                is_program: self.program.as_deref() == Some(Path::new(&elf.library.path)),
                address: address.wrapping_sub(*bias) + 1,
                elf: elf.clone(),
            }));
            let mut step = |state: &mut UnwindRegsX86_64| {
                self.unwinder.unwind_frame(at, state, &mut shared.rules, &mut |address| read(address).ok_or(()))
            };
            let mut caller = step(&mut state);
            if caller.is_err()
                && state.bp() == UNKNOWN_BP
                && let Some((elf, bias)) = loaded
                && let Some(function) = elf.function_at(address.wrapping_sub(bias))
                && let Some(bp) = self.find_bp(memory, function.wrapping_add(bias), state.sp(), read)
            {
                state.set_bp(bp);
                caller = step(&mut state);
            }
            next = caller.ok().flatten().and_then(FrameAddress::from_return_address);
        }
        frames
    }

    /// Innermost first. The frames of a script stand in place of the interpreter's, and of all that called it.
    pub fn stack(
        &mut self,
        (pid, tid): (u32, u32),
        registers: Registers,
        copy: &[u8],
        shared: &mut Shared,
    ) -> Vec<Found> {
        let memory = Memory { pid };
        let script = self.python.as_mut().map(|python| python.stack(memory, tid)).unwrap_or_default();
        let mut frames = self.unwind(memory, registers, copy, shared);
        if !script.is_empty() {
            let is_interpreter = |frame: &Found| matches!(frame, Found::Native { elf, .. } if elf.python.is_some());
            frames.truncate(frames.iter().position(is_interpreter).unwrap_or(frames.len()));
            frames.extend(script.into_iter().map(Found::Python));
        }
        without_insides(frames)
    }
}
