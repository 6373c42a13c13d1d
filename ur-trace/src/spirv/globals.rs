//! The device globals that each of a module's kernels can use.

use rustc_hash::{FxHashMap, FxHashSet};
use ur_spirv::{Instruction, Kind, Op, Types, instructions};

/// The decoration that names a variable for the host, under its first number and its present one.
const HOST_ACCESS: [u32; 2] = [6147, 6188];

#[derive(Debug, Clone, PartialEq)]
pub struct Global {
    /// The name by which UR reads and writes it.
    pub name: String,
    /// `None` where the module does not say.
    pub size: Option<u64>,
}

fn size(types: &Types, variable: Instruction) -> Option<u64> {
    let Kind::Pointer { to, .. } = types.get(variable.get(0)?)?.kind else { return None };
    Some(types.get(to.or(variable.get(3))?)?.size.into())
}

/// By the name of each kernel that has some. An operand that only looks like a variable's id counts too.
pub fn globals(code: &[u8]) -> FxHashMap<String, Vec<Global>> {
    let all = instructions(code).unwrap_or_default();
    let decorations = all.iter().filter(|instruction| {
        instruction.op() == Some(Op::Decorate)
            && instruction.get(1).is_some_and(|decoration| HOST_ACCESS.contains(&decoration))
    });
    let global =
        |decoration: &Instruction| Global { name: String::from_utf8_lossy(decoration.text(3)).into(), size: None };
    let mut globals: FxHashMap<_, _> =
        decorations.filter_map(|decoration| Some((decoration.get(0)?, global(decoration)))).collect();
    if globals.is_empty() {
        return FxHashMap::default();
    }
    // By function or constant, its operands.
    let (mut types, mut operands, mut function) = (Types::default(), FxHashMap::<u32, FxHashSet<u32>>::default(), None);
    for &instruction in &all {
        match (instruction.op(), function) {
            (Some(Op::Function), _) => function = instruction.get(1),
            (_, Some(function)) => operands.entry(function).or_default().extend(instruction.from(0)),
            (Some(Op::SpecConstantOp), _) => {
                operands.entry(instruction.get(1).unwrap_or(0)).or_default().extend(instruction.from(3))
            }
            (Some(Op::Variable), _) => {
                if let Some(global) = instruction.get(1).and_then(|id| globals.get_mut(&id)) {
                    global.size = size(&types, instruction);
                }
            }
            _ => _ = types.read(instruction),
        }
    }
    let of_kernel = |entry: &Instruction| {
        let (mut seen, mut next) = (FxHashSet::default(), vec![entry.get(1)?]);
        while let Some(id) = next.pop() {
            next.extend(operands.get(&id).into_iter().flatten().filter(|&&operand| seen.insert(operand)));
        }
        let mut used: Vec<_> =
            globals.iter().filter(|global| seen.contains(global.0)).map(|global| global.1.clone()).collect();
        used.sort_by(|a, b| a.name.cmp(&b.name));
        (!used.is_empty()).then(|| (String::from_utf8_lossy(entry.text(2)).into_owned(), used))
    };
    all.iter().filter(|instruction| instruction.op() == Some(Op::EntryPoint)).filter_map(of_kernel).collect()
}
