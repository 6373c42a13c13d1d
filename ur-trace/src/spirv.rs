//! Reads from a SPIR-V module where the padding is in its kernels' by-value arguments.

use crate::format::notes::Padding;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

// Instructions.
const NAME: u32 = 5;
const MEMORY_MODEL: u32 = 14;
const ENTRY_POINT: u32 = 15;
const TYPE_INT: u32 = 21;
const TYPE_FLOAT: u32 = 22;
const TYPE_VECTOR: u32 = 23;
const TYPE_ARRAY: u32 = 28;
const TYPE_STRUCT: u32 = 30;
const TYPE_POINTER: u32 = 32;
const CONSTANT: u32 = 43;
const FUNCTION: u32 = 54;
const FUNCTION_PARAMETER: u32 = 55;
const DECORATE: u32 = 71;
const GROUP_DECORATE: u32 = 74;

// Operands.
const ADDRESSES_OF_64_BITS: u32 = 2;
const FUNCTION_STORAGE: u32 = 7;
const PACKED: u32 = 10;

/// A type's later gaps count as data.
const MOST_GAPS: usize = 128;

#[derive(Clone)]
struct Layout {
    size: u32,
    alignment: u32,
    gaps: Vec<Range<u32>>,
}

impl Layout {
    fn solid(size: u32) -> Option<Self> {
        size.is_power_of_two().then_some(Self { size, alignment: size, gaps: Vec::new() })
    }

    fn add_gaps(&mut self, gaps: impl Iterator<Item = Range<u32>>) {
        self.gaps.extend(gaps.filter(|gap| !gap.is_empty()).take(MOST_GAPS - self.gaps.len()));
    }

    fn align(&mut self, alignment: u32) -> Option<()> {
        let end = self.size.checked_next_multiple_of(alignment)?;
        self.add_gaps(std::iter::once(self.size..end));
        (self.size, self.alignment) = (end, self.alignment.max(alignment));
        Some(())
    }

    fn append(&mut self, member: &Self, is_packed: bool) -> Option<()> {
        self.align(if is_packed { 1 } else { member.alignment })?;
        let start = self.size;
        self.size = start.checked_add(member.size)?;
        self.add_gaps(member.gaps.iter().map(|gap| start + gap.start..start + gap.end));
        Some(())
    }

    fn repeated(&self, count: u32) -> Option<Self> {
        let mut all = Self { size: self.size.checked_mul(count)?, alignment: self.alignment, gaps: Vec::new() };
        let starts = (0..count).take(MOST_GAPS).map(|at| at * self.size);
        all.add_gaps(starts.flat_map(|start| self.gaps.iter().map(move |gap| start + gap.start..start + gap.end)));
        Some(all)
    }
}

/// What the instructions so far have said, by id. A module declares each id before the instructions that need it here.
#[derive(Default)]
struct Module {
    has_wide_pointers: bool,
    entry_points: FxHashMap<u32, String>,
    /// Types named as structs or classes. A union has the type of one member, whose gaps may be another's data.
    structs: FxHashSet<u32>,
    packed: FxHashSet<u32>,
    constants: FxHashMap<u32, u32>,
    layouts: FxHashMap<u32, Layout>,
    /// What pointers to a function's own memory point at. A kernel takes a struct by value through one.
    by_value: FxHashMap<u32, u32>,
    /// The function that is being read, and how many parameters it has had.
    function: (u32, u32),
    found: FxHashMap<String, Vec<Padding>>,
}

fn word(bytes: &[u8; 4]) -> u32 {
    u32::from_le_bytes(*bytes)
}

fn text(words: &[[u8; 4]]) -> &[u8] {
    words.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default()
}

impl Module {
    fn of_struct(&self, id: u32, members: &[[u8; 4]]) -> Option<Layout> {
        let mut all = Layout { size: 0, alignment: 1, gaps: Vec::new() };
        for member in members {
            all.append(self.layouts.get(&word(member))?, self.packed.contains(&id))?;
        }
        all.align(all.alignment)?;
        Some(if self.structs.contains(&id) { all } else { Layout { gaps: Vec::new(), ..all } })
    }

    /// `None` for an instruction that teaches nothing.
    fn read(&mut self, code: u32, operands: &[[u8; 4]]) -> Option<()> {
        let operand = |at: usize| operands.get(at).map(word);
        let (id, rest) = (operand(0)?, &operands[1..]);
        let layout = match code {
            TYPE_INT | TYPE_FLOAT => Layout::solid(operand(1)? / 8),
            TYPE_VECTOR => {
                let size = self.layouts.get(&operand(1)?)?.size;
                Layout::solid(size.checked_mul(operand(2)?.checked_next_power_of_two()?)?)
            }
            TYPE_ARRAY => self.layouts.get(&operand(1)?)?.repeated(*self.constants.get(&operand(2)?)?),
            TYPE_STRUCT => self.of_struct(id, rest),
            TYPE_POINTER if self.has_wide_pointers => {
                self.by_value.extend((operand(1)? == FUNCTION_STORAGE).then_some((id, operand(2)?)));
                Layout::solid(8)
            }
            _ => return self.read_other(code, id, rest),
        };
        self.layouts.insert(id, layout?);
        Some(())
    }

    fn read_other(&mut self, code: u32, first: u32, rest: &[[u8; 4]]) -> Option<()> {
        let second = word(rest.first()?);
        match code {
            MEMORY_MODEL => self.has_wide_pointers = first == ADDRESSES_OF_64_BITS,
            ENTRY_POINT => _ = self.entry_points.insert(second, String::from_utf8_lossy(text(&rest[1..])).into()),
            NAME if text(rest).starts_with(b"struct.") || text(rest).starts_with(b"class.") => {
                self.structs.insert(first);
            }
            DECORATE if second == PACKED => _ = self.packed.insert(first),
            GROUP_DECORATE if self.packed.contains(&first) => self.packed.extend(rest.iter().map(word)),
            CONSTANT => _ = self.constants.insert(second, word(rest.get(1)?)),
            FUNCTION => self.function = (second, 0),
            FUNCTION_PARAMETER => {
                let (function, argument) = self.function;
                self.function.1 = argument.checked_add(1)?;
                let layout = self.layouts.get(self.by_value.get(&first)?).filter(|it| !it.gaps.is_empty())?;
                let padding = Padding { argument, size: layout.size, gaps: layout.gaps.clone() };
                self.found.entry(self.entry_points.get(&function)?.clone()).or_default().push(padding);
            }
            _ => {}
        }
        Some(())
    }
}

/// By the name of each kernel that has some. Code that is not SPIR-V, or is cut short, has none.
pub fn padding(code: &[u8]) -> FxHashMap<String, Vec<Padding>> {
    let read = || {
        let (words, mut module) = (code.as_chunks().0, Module::default());
        let mut rest = words.get(HEADER_WORDS..).filter(|_| word(&words[0]) == MAGIC)?;
        while let Some(first) = rest.first().map(word) {
            let (instruction, next) = rest.split_at_checked(first as usize >> 16)?;
            module.read(first & 0xffff, instruction.get(1..)?);
            rest = next;
        }
        Some(module.found)
    };
    read().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn string(text: &str) -> Vec<u32> {
        format!("{text}\0\0\0\0").as_bytes().as_chunks().0.iter().map(word).collect()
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
