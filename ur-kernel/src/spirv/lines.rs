//! Follows the instructions for debuggers, to the innermost line of the program's own code.

use super::module::{Module, Set};
use crate::ir::Line;
use crate::unread::DEEPEST;
use rustc_hash::FxHashMap;
use spirv::NonsemanticShaderDebuginfo100Op as Debug;
use spirv::Op;
use std::sync::Arc;
use ur_spirv::Instruction;

/// Where the operands of an extended instruction start.
const FIRST: usize = 4;

#[derive(Default)]
pub struct Lines {
    /// The id of a file, and a line there.
    current: Option<(u32, u32)>,
    /// The id of the call that the current code was inlined at.
    inlined_at: Option<u32>,
    files: FxHashMap<u32, Arc<str>>,
}

/// An instruction for debuggers, with its kind and its form.
fn debug(module: &Module, instruction: Instruction) -> Option<(Debug, bool, bool)> {
    let &Set::Debug { has_literals, has_columns } = module.sets.get(&instruction.get(2)?)? else { return None };
    Some((Debug::from_u32(instruction.get(3)?)?, has_literals, has_columns))
}

/// From an instruction for debuggers: the id of a value or a variable, and its name in the source.
pub fn variable_name<'a>(module: &Module<'a>, instruction: Instruction) -> Option<(u32, &'a [u8])> {
    let is_naming = instruction.code == Op::ExtInst as u32
        && matches!(debug(module, instruction)?.0, Debug::DebugDeclare | Debug::DebugValue);
    let variable = module.definition(instruction.get(FIRST).filter(|_| is_naming)?)?;
    let name = module.definition(variable.get(FIRST)?)?.text(1);
    // An inlined function names the same value again, and only a kernel's own arguments start so.
    let is_wanted = instruction.get(3) == Some(Debug::DebugDeclare as u32) || name.starts_with(b"_arg_");
    Some((instruction.get(FIRST + 1)?, name)).filter(|_| is_wanted && !name.is_empty())
}

impl Lines {
    /// To be given each instruction of a function. Returns whether it is one that only says where the code is from, or
    /// does nothing.
    pub fn see(&mut self, module: &Module, instruction: Instruction) -> bool {
        match instruction.op() {
            Some(Op::Line) => self.current = instruction.get(0).zip(instruction.get(1)),
            Some(Op::NoLine) => self.current = None,
            Some(Op::Label) => {
                (self.current, self.inlined_at) = (None, None);
                return false;
            }
            Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR) => match debug(module, instruction) {
                Some((Debug::DebugScope, ..)) => self.inlined_at = instruction.get(FIRST + 1),
                Some((Debug::DebugNoScope | Debug::DebugNoLine, ..)) => self.current = None,
                Some((Debug::DebugLine, ..)) => {
                    let line = instruction.get(FIRST + 1).and_then(|line| module.number(line));
                    self.current = instruction.get(FIRST).zip(line.map(|line| line as u32));
                }
                _ => {
                    return instruction
                        .get(2)
                        .and_then(|set| module.sets.get(&set))
                        .is_some_and(|&set| set != Set::Library);
                }
            },
            _ => return false,
        }
        true
    }

    /// From the id of a file's name, of its source, or of a scope in it.
    fn file(&mut self, module: &Module, mut id: u32) -> Option<Arc<str>> {
        for _ in 0..3 {
            let definition = module.definition(id)?;
            if definition.op() == Some(Op::String) {
                return Some(
                    self.files.entry(id).or_insert_with(|| String::from_utf8_lossy(definition.text(1)).into()).clone(),
                );
            }
            id =
                definition.get(if debug(module, definition)?.0 == Debug::DebugFunction { FIRST + 2 } else { FIRST })?;
        }
        None
    }

    pub fn line(&mut self, module: &Module) -> Option<Line> {
        let ((mut place, mut line), mut inlined_at) = (self.current?, self.inlined_at);
        for _ in 0..DEEPEST {
            if let Some(own) = self.file(module, place).and_then(|file| Line::of_program(&file, line)) {
                return Some(own);
            }
            let call = module.definition(inlined_at?)?;
            let (_, has_literals, has_columns) = debug(module, call)?;
            let scope = FIRST + 1 + usize::from(has_columns);
            line = if has_literals { call.get(FIRST)? } else { module.number(call.get(FIRST)?)? as u32 };
            (place, inlined_at) = (call.get(scope)?, call.get(scope + 1));
        }
        None
    }
}
