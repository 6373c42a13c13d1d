//! Where the padding is in the by-value arguments of a module's kernels.

use super::instructions::{Instruction, instructions};
use super::types::{Kind, Types};
use crate::format::notes::Padding;
use rustc_hash::FxHashMap;

// Instructions.
const ENTRY_POINT: u32 = 15;
const FUNCTION: u32 = 54;
const FUNCTION_PARAMETER: u32 = 55;

/// A kernel takes a struct by value through a pointer to this kind of memory.
const FUNCTION_STORAGE: u32 = 7;

#[derive(Default)]
struct Module {
    types: Types,
    entry_points: FxHashMap<u32, String>,
    /// The function that is being read, and how many parameters it has had.
    function: (u32, u32),
    found: FxHashMap<String, Vec<Padding>>,
}

impl Module {
    fn read(&mut self, it: Instruction) -> Option<()> {
        match it.code {
            ENTRY_POINT => _ = self.entry_points.insert(it.get(1)?, String::from_utf8_lossy(it.text(2)).into()),
            FUNCTION => self.function = (it.get(1)?, 0),
            FUNCTION_PARAMETER => {
                let (function, argument) = self.function;
                self.function.1 = argument.checked_add(1)?;
                let Kind::Pointer { storage: FUNCTION_STORAGE, to } = self.types.get(it.get(0)?)?.kind else {
                    return None;
                };
                let layout = self.types.get(to?).filter(|it| !it.gaps.is_empty())?;
                let padding = Padding { argument, size: layout.size, gaps: layout.gaps.clone() };
                self.found.entry(self.entry_points.get(&function)?.clone()).or_default().push(padding);
            }
            _ => self.types.read(it)?,
        }
        Some(())
    }
}

/// By the name of each kernel that has some. Code that is not SPIR-V, or is cut short, has none.
pub fn padding(code: &[u8]) -> FxHashMap<String, Vec<Padding>> {
    let mut module = Module::default();
    instructions(code).into_iter().flatten().for_each(|it| _ = module.read(it));
    module.found
}

#[cfg(test)]
mod tests {
    use super::super::{instructions::MAGIC, types::*};
    use super::*;

    fn string(text: &str) -> Vec<u32> {
        format!("{text}\0\0\0\0").as_bytes().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    /// `k(int, Outer)`, with `struct Outer { char; Pair[2]; Packed; float3; }`, `Pair { void *; int; }` and
    /// `Packed { char; int; }`.
    fn module(pair: &str) -> Vec<u8> {
        let name = |id, text| (NAME, [vec![id], string(text)].concat());
        let instructions = [
            (MEMORY_MODEL, vec![ADDRESSES_OF_64_BITS, 2]),
            (ENTRY_POINT, [vec![6, 20], string("k")].concat()),
            name(5, pair),
            name(8, "struct.Packed"),
            name(10, "class.Outer"),
            (DECORATE, vec![8, PACKED]),
            (TYPE_INT, vec![1, 8, 0]),
            (TYPE_INT, vec![2, 32, 0]),
            (TYPE_FLOAT, vec![3, 32]),
            (TYPE_POINTER, vec![4, 5, 1]),
            (TYPE_STRUCT, vec![5, 4, 2]),
            (CONSTANT, vec![2, 6, 2]),
            (TYPE_ARRAY, vec![7, 5, 6]),
            (TYPE_STRUCT, vec![8, 1, 2]),
            (TYPE_VECTOR, vec![9, 3, 3]),
            (TYPE_STRUCT, vec![10, 1, 7, 8, 9]),
            (TYPE_POINTER, vec![11, FUNCTION_STORAGE, 10]),
            (FUNCTION, vec![0, 19, 0, 0]),
            (FUNCTION_PARAMETER, vec![11, 23]),
            (FUNCTION, vec![0, 20, 0, 0]),
            (FUNCTION_PARAMETER, vec![2, 21]),
            (FUNCTION_PARAMETER, vec![11, 22]),
        ];
        let words = instructions.into_iter().flat_map(|(code, it)| [vec![(it.len() as u32 + 1) << 16 | code], it]);
        [MAGIC, 0x1_0000, 0, 30, 0].into_iter().chain(words.flatten()).flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn gaps_are_where_the_compiler_leaves_them() {
        let found = |gaps| FxHashMap::from_iter([("k".into(), vec![Padding { argument: 1, size: 64, gaps }])]);
        assert_eq!(padding(&module("struct.Pair")), found(vec![1..8, 20..24, 36..40, 45..48]));
        assert_eq!(padding(&module("union.Pair")), found(vec![1..8, 45..48]));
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
