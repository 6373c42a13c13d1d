//! A kernel's registers, and the values of its operands.

use super::super::machine::{Machine, State};
use super::super::values::{Root, UNKNOWN, Value};
use super::text::{Kernel, Statement};
use rustc_hash::{FxHashMap, FxHashSet};
use ur_trace::format::touches::Term;

pub struct Frame<'a> {
    pub kernel: &'a Kernel<'a>,
    /// Parameters, arrays, and the registers that only one statement sets.
    pub values: FxHashMap<&'a str, Value>,
    /// The other registers, each as a position among the variables.
    pub variables: FxHashMap<&'a str, usize>,
    /// The module's.
    pub globals: &'a FxHashSet<&'a str>,
    /// Whether each register is computed with as a float, or as an integer. `None` if it is both.
    pub floats: FxHashMap<&'a str, Option<bool>>,
}

fn number(text: &str) -> Option<u64> {
    let (is_negative, digits) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let (radix, digits) = digits.strip_prefix("0x").map_or((10, digits), |rest| (16, rest));
    let number = u64::from_str_radix(digits.trim_end_matches('U'), radix).ok()?;
    Some(if is_negative { number.wrapping_neg() } else { number })
}

fn special(machine: &mut Machine, name: &str) -> Option<Value> {
    let (name, dimension) = name.split_once('.')?;
    let dimension = ["x", "y", "z"].iter().position(|&it| it == dimension)? as u8;
    match name {
        "%ntid" => Some(machine.values.term(Term::GroupSize(dimension))),
        _ => Some(machine.grouping(dimension)[["%tid", "%ctaid", "%nctaid"].iter().position(|&it| it == name)?]),
    }
}

impl Frame<'_> {
    pub fn value(&self, machine: &mut Machine, state: &State, operand: &str) -> Value {
        let name = operand.trim_start_matches('!');
        let value = match (self.variables.get(name), self.values.get(name), number(name)) {
            (Some(&at), ..) => state.variables[at].1,
            (_, Some(&value), _) => value,
            (.., Some(number)) => machine.values.number(number),
            _ if name.starts_with(['%', '0', '{']) => special(machine, name).unwrap_or(UNKNOWN),
            // UR knows a device global by its mangled name.
            _ if self.globals.contains(name) && name.starts_with("_Z") => machine.global(name, false),
            _ if self.globals.contains(name) => machine.global(&format!("_Z{}{name}", name.len()), false),
            // Local and constant arrays, and the parameters of a call.
            _ => machine.values.opaque([Root::Apart]),
        };
        let value = machine.values.whole(value);
        if name.len() < operand.len() { machine.values.not(value) } else { value }
    }

    /// Of `[base+offset]`.
    pub fn address(&self, machine: &mut Machine, state: &State, it: &Statement, at: usize) -> Option<Value> {
        let inner = it.operands.get(at)?.strip_prefix('[')?.strip_suffix(']')?;
        let (base, offset) = inner.split_once('+').unwrap_or((inner, "0"));
        let [base, offset] = [base, offset].map(|it| self.value(machine, state, it.trim()));
        Some(if it.has("shared") { machine.values.opaque([Root::Apart]) } else { machine.values.offset(base, offset) })
    }
}
