//! Where the padding is in the by-value arguments of a module's kernels.

use crate::format::notes::Padding;
use rustc_hash::FxHashMap;
use ur_spirv::{Instruction, Kind, Op, StorageClass, Types, instructions};

/// A kernel takes a struct by value through a pointer to this kind of memory.
const FUNCTION_STORAGE: u32 = StorageClass::Function as u32;

#[derive(Default)]
struct Module {
    types: Types,
    entry_points: FxHashMap<u32, String>,
    /// The function that is being read, and how many parameters it has had.
    function: (u32, u32),
    found: FxHashMap<String, Vec<Padding>>,
}

impl Module {
    fn read(&mut self, instruction: Instruction) -> Option<()> {
        match instruction.op()? {
            Op::EntryPoint => {
                _ = self.entry_points.insert(instruction.get(1)?, String::from_utf8_lossy(instruction.text(2)).into())
            }
            Op::Function => self.function = (instruction.get(1)?, 0),
            Op::FunctionParameter => {
                let (function, argument) = self.function;
                self.function.1 = argument.checked_add(1)?;
                let Kind::Pointer { storage: FUNCTION_STORAGE, to } = self.types.get(instruction.get(0)?)?.kind else {
                    return None;
                };
                let layout = self.types.get(to?).filter(|layout| !layout.gaps.is_empty())?;
                let padding = Padding { argument, size: layout.size, gaps: layout.gaps.clone() };
                self.found.entry(self.entry_points.get(&function)?.clone()).or_default().push(padding);
            }
            _ => self.types.read(instruction)?,
        }
        Some(())
    }
}

/// By the name of each kernel that has some. Code that is not SPIR-V, or is cut short, has none.
pub fn padding(code: &[u8]) -> FxHashMap<String, Vec<Padding>> {
    let mut module = Module::default();
    instructions(code).into_iter().flatten().for_each(|instruction| _ = module.read(instruction));
    module.found
}

#[cfg(test)]
mod tests {
    use super::*;
    use ur_spirv::{AddressingModel, Decoration, assemble, words_of};

    /// `k(int, Outer)`, with `struct Outer { char; Pair[2]; Packed; float3; }`, `Pair { void *; int; }` and
    /// `Packed { char; int; }`.
    fn module(pair: &str) -> Vec<u8> {
        let name = |id, text| (Op::Name, [vec![id], words_of(text)].concat());
        assembled([
            (Op::MemoryModel, vec![AddressingModel::Physical64 as u32, 2]),
            (Op::EntryPoint, [vec![6, 20], words_of("k")].concat()),
            name(5, pair),
            name(8, "struct.Packed"),
            name(10, "class.Outer"),
            (Op::Decorate, vec![8, Decoration::CPacked as u32]),
            (Op::TypeInt, vec![1, 8, 0]),
            (Op::TypeInt, vec![2, 32, 0]),
            (Op::TypeFloat, vec![3, 32]),
            (Op::TypePointer, vec![4, 5, 1]),
            (Op::TypeStruct, vec![5, 4, 2]),
            (Op::Constant, vec![2, 6, 2]),
            (Op::TypeArray, vec![7, 5, 6]),
            (Op::TypeStruct, vec![8, 1, 2]),
            (Op::TypeVector, vec![9, 3, 3]),
            (Op::TypeStruct, vec![10, 1, 7, 8, 9]),
            (Op::TypePointer, vec![11, FUNCTION_STORAGE, 10]),
            (Op::Function, vec![0, 19, 0, 0]),
            (Op::FunctionParameter, vec![11, 23]),
            (Op::Function, vec![0, 20, 0, 0]),
            (Op::FunctionParameter, vec![2, 21]),
            (Op::FunctionParameter, vec![11, 22]),
        ])
    }

    fn assembled(instructions: impl IntoIterator<Item = (Op, Vec<u32>)>) -> Vec<u8> {
        assemble(30, instructions.into_iter().map(|(op, operands)| (op as u32, operands)))
    }

    #[test]
    fn gaps_are_where_the_compiler_leaves_them() {
        let found = |gaps| FxHashMap::from_iter([("k".into(), vec![Padding { argument: 1, size: 64, gaps }])]);
        assert_eq!(padding(&module("struct.Pair")), found(vec![1..8, 20..24, 36..40, 45..48]));
        assert_eq!(padding(&module("union.Pair")), found(vec![1..8, 45..48]));
    }

    #[test]
    fn arrays_that_only_fill_the_gaps_of_a_class_are_padding() {
        let (int, pointer, four_bytes) = (2, 4, 7);
        let gaps = |members: &[u32]| {
            let code = assembled([
                (Op::MemoryModel, vec![AddressingModel::Physical64 as u32, 2]),
                (Op::EntryPoint, [vec![6, 20], words_of("k")].concat()),
                (Op::Name, [vec![10], words_of("class.Lambda")].concat()),
                (Op::Decorate, vec![10, Decoration::CPacked as u32]),
                (Op::TypeInt, vec![1, 8, 0]),
                (Op::TypeInt, vec![int, 32, 0]),
                (Op::TypePointer, vec![pointer, 5, 1]),
                (Op::Constant, vec![int, 6, 4]),
                (Op::TypeArray, vec![four_bytes, 1, 6]),
                (Op::TypeStruct, [&[10], members].concat()),
                (Op::TypePointer, vec![11, FUNCTION_STORAGE, 10]),
                (Op::Function, vec![0, 20, 0, 0]),
                (Op::FunctionParameter, vec![11, 22]),
            ]);
            padding(&code).remove("k").map(|mut arguments| arguments.remove(0).gaps)
        };
        assert_eq!(gaps(&[int, four_bytes, pointer, int, four_bytes]), Some(vec![4..8, 20..24]));
        assert_eq!(gaps(&[int, four_bytes, pointer]), None);
        assert_eq!(gaps(&[int, int, four_bytes]), None);
    }

    #[test]
    fn damage_gives_no_gap_outside_its_argument() {
        let (whole, mut random) = (module("struct.Pair"), fastrand::Rng::with_seed(1));
        assert!(padding(&whole[..whole.len() - 4]).is_empty() && padding(&whole[4..]).is_empty());
        for _ in 0..20_000 {
            let mut code = whole.clone();
            for _ in 0..random.usize(1..4) {
                let (at, small) = (random.usize(..code.len()), random.u8(..32));
                code[at] = if random.bool() { small } else { random.u8(..) };
            }
            for found in padding(&code).values().flatten() {
                assert!(found.gaps.iter().all(|gap| gap.start < gap.end && gap.end <= found.size), "{found:?}");
            }
        }
    }
}
