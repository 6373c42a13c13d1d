//! The specialization constants of a module.

use rustc_hash::FxHashMap;
use ur_spirv::{Decoration, Instruction, Op, instructions};

/// By its id, the bits that each constant has unless it is set. Code that is not SPIR-V, or is cut short, has none.
pub fn default_constants(code: &[u8]) -> FxHashMap<u32, u64> {
    let (mut ids, mut defaults) = (FxHashMap::default(), FxHashMap::default());
    let mut read = |instruction: Instruction| {
        let bits = match instruction.op()? {
            Op::Decorate if instruction.get(1)? == Decoration::SpecId as u32 => {
                return ids.insert(instruction.get(0)?, instruction.get(2)?).map(drop);
            }
            Op::SpecConstantTrue => 1,
            Op::SpecConstantFalse => 0,
            Op::SpecConstant => u64::from(instruction.get(2)?) | u64::from(instruction.get(3).unwrap_or(0)) << 32,
            _ => return None,
        };
        defaults.insert(*ids.get(&instruction.get(1)?)?, bits).map(drop)
    };
    instructions(code).into_iter().flatten().for_each(|instruction| _ = read(instruction));
    defaults
}

/// Those of `values` that a module with these defaults has, and that differ from its defaults, in the order of their ids.
/// Of two values for one id, the later counts.
pub fn changed_constants(
    defaults: &FxHashMap<u32, u64>,
    values: impl IntoIterator<Item = (u32, Vec<u8>)>,
) -> Vec<(u32, Vec<u8>)> {
    let is_changed = |id, value: &[u8]| defaults.get(id).is_some_and(|bits| !bits.to_le_bytes().starts_with(value));
    let mut latest = std::collections::BTreeMap::new();
    latest.extend(values);
    latest.iter().filter(|(id, value)| is_changed(*id, value)).map(|(id, value)| (*id, value.clone())).collect()
}
