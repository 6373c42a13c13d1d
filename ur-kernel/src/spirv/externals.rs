//! Calls of functions that the module does not have: SYCL's device library, ESIMD's intrinsics, and others.

use super::memory::Reach;
use super::translator::{Operands, Translator};
use crate::ir::{Meeting, Op, Operand, Way};
use ur_spirv::Instruction;

/// The libraries whose functions use memory only through their pointers.
const LIBRARIES: [&str; 3] = ["__devicelib_", "__imf_", "__itt_"];
/// ESIMD's intrinsics that use no memory.
const IN_REGISTERS: [&str; 22] = [
    "rdregioni",
    "rdregionf",
    "wrregioni",
    "wrregionf",
    "rdpredregion",
    "wrpredregion",
    "any",
    "all",
    "absi",
    "absf",
    "smin",
    "smax",
    "umin",
    "umax",
    "fmin",
    "fmax",
    "sqrt",
    "rsqrt",
    "inv",
    "exp",
    "log",
    "dpas2",
];

impl Translator<'_> {
    /// Converts `bfloat16` to `float` or back. It reads through its first pointer, and for vectors writes through a second.
    fn convert_bfloat16(&mut self, name: &str, call: Instruction) -> Option<()> {
        let (direction, length) = name.strip_prefix("__devicelib_Convert")?.split_once("INTEL")?;
        let types = match direction {
            "BF16ToF" => [(2, "bf16"), (4, "f32")],
            "FToBF16" => [(4, "f32"), (2, "bf16")],
            _ => return None,
        };
        let count: u8 = if length.is_empty() { 1 } else { length.strip_prefix("Vec")?.parse().ok()? };
        for ((pointer, (size, element)), way) in call.from(3).zip(types).zip([Way::Read, Way::Write]) {
            let (address, code) = (self.scalar(pointer), &mut self.body.code);
            code.touch(code.place(address, size * u32::from(count), way, Some(element)));
        }
        Some(())
    }

    /// One of ESIMD's loads, stores or atomics, which take their addresses as integers.
    fn esimd_access(&mut self, words: &[&str], call: Instruction) -> Option<()> {
        let (module, argument) = (self.module, |position: usize| call.get(3 + position));
        let stored = |position| module.type_id(argument(position)?);
        // The position of the flags and of the addresses among the arguments, and the type of the data.
        let (flags, addresses, ty, way) = match words {
            ["svm", "gather", ..] => (Some(0), 2, call.get(0)?, Way::Read),
            ["svm", "scatter", ..] => (Some(0), 2, stored(3)?, Way::Write),
            ["svm", "atomic", ..] => (Some(0), 1, call.get(0)?, Way::AtomicUpdate),
            ["svm", "block", "ld", ..] => (None, 0, call.get(0)?, Way::Read),
            ["svm", "block", "st", ..] => (None, 0, stored(1)?, Way::Write),
            ["lsc", "load", "stateless", ..] | ["lsc", "load", "merge", "stateless", ..] => {
                (Some(0), 10, call.get(0)?, Way::Read)
            }
            ["lsc", "store", "stateless", ..] => (Some(0), 10, stored(11)?, Way::Write),
            ["lsc", "xatomic", "stateless", ..] => (Some(0), 10, call.get(0)?, Way::AtomicUpdate),
            _ => return None,
        };
        let mut addresses = self.value(argument(addresses)?);
        let flags = flags.and_then(argument).map_or([Operand::Number(1)][..].into(), |flags| self.value(flags));
        let mut size = module.stored_size(ty)?.checked_div(addresses.len() as u32)?;
        if words[0] == "lsc" {
            // These are the scale of an address, an offset, and codes for the size of an element and for their number.
            let [scale, offset, element, count] = [4, 5, 6, 7].map(|position| module.number(argument(position)?));
            let element = [1, 2, 4, 8, 1, 2, 2].get(element?.checked_sub(1)? as usize).filter(|_| scale == Some(1))?;
            size = element * [1, 2, 3, 4, 8, 16, 32, 64].get(count?.checked_sub(1)? as usize)?;
            let offset = offset? as i32 as u64;
            addresses.iter_mut().for_each(|address| *address = self.body.code.with(Op::Add, 64, *address, offset));
        } else if matches!(words[1], "gather" | "scatter") && module.scalar(ty)?.size == 1 {
            // Each lane has room for 4 bytes, of which it takes as many as the second argument says.
            size = 1 << module.number(argument(1)?).filter(|&blocks| blocks < 4)?;
        }
        self.each_address([&flags, &addresses], size, ty, way);
        Some(())
    }

    pub fn call_external(&mut self, call: Instruction) -> Option<Operands> {
        let (ty, name) = (call.get(0)?, self.module.linked_names.get(&call.get(2)?).copied().unwrap_or_default());
        let name = String::from_utf8_lossy(name);
        let words: Vec<_> = name.strip_prefix("llvm.genx.").unwrap_or_default().split('.').collect();
        if self.convert_bfloat16(&name, call).or_else(|| self.esimd_access(&words, call)).is_some() {
            return Some(self.unknown_values(ty, &[]));
        }
        let reach = match &words[..] {
            // It ends the program.
            _ if name == "__devicelib_assert_fail" => Reach::Nothing,
            _ if LIBRARIES.iter().any(|library| name.starts_with(library)) => Reach::Pointers,
            ["lsc", "prefetch" | "fence", ..] | ["fence", ..] => Reach::Nothing,
            ["barrier"] => {
                self.body.code.barrier(Meeting { is_wide: true, needs_all: true });
                Reach::Nothing
            }
            [first, ..] if IN_REGISTERS.contains(first) => Reach::Nothing,
            _ => Reach::Anything,
        };
        Some(self.unknown(|| name.to_string(), ty, call.from(3), reach))
    }
}
