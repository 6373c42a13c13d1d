//! A launch's kernel arguments, whether it passed them itself or earlier calls set them.

use super::Leaf;
use crate::timeline::CallView;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq)]
pub enum KernelArg {
    Value(Vec<u8>),
    Pointer(u64),
    Buffer(u64),
    /// This many bytes of local memory.
    Local(u64),
    Other,
}

/// By kernel, then by index.
#[derive(Default)]
pub struct KernelArgs(FxHashMap<u64, BTreeMap<u64, KernelArg>>);

impl KernelArgs {
    /// To be given every call, in order.
    pub fn observe(&mut self, call: &CallView) {
        let args = call.args();
        let Some(kernel) = call.process.release.roles[call.function].kernel.map(|word| args.word(word)) else {
            if call.name().starts_with("urKernelCreate") {
                call.allocation(call.process).inspect(|kernel| _ = self.0.remove(kernel));
            }
            return;
        };
        if let Some(kind) = call.name().strip_prefix("urKernelSetArg").filter(|_| !call.failed()) {
            let (word, mut value) = (|name| args.get(name).unwrap_or(0), Vec::new());
            args.visit(&mut |leaf: Leaf| {
                if let Leaf::Bytes(bytes) = leaf {
                    value = bytes.to_vec();
                }
            });
            let argument = match kind {
                "Value" => KernelArg::Value(value),
                "Pointer" => KernelArg::Pointer(word("pArgValue")),
                "MemObj" => KernelArg::Buffer(word("hArgValue")),
                "Local" => KernelArg::Local(word("argSize")),
                _ => KernelArg::Other,
            };
            self.0.entry(kernel).or_default().insert(word("argIndex"), argument);
        } else if args.function.param("pArgs").is_some() {
            let (all, mut index, mut is_local) = (self.0.entry(kernel).or_default(), 0, false);
            args.each(|param, field, leaf| {
                let argument = match (field, leaf) {
                    _ if param.name != "pArgs" => return,
                    ("type", Leaf::Enum(types, value)) => {
                        return is_local = types.constant(value).is_some_and(|it| it.name.ends_with("LOCAL"));
                    }
                    ("index", Leaf::Unsigned(value)) => return index = value,
                    ("size", Leaf::Unsigned(size)) if is_local => KernelArg::Local(size),
                    ("size", _) => KernelArg::Other,
                    ("value", Leaf::Bytes(bytes)) => KernelArg::Value(bytes.to_vec()),
                    ("value", Leaf::Address(address)) => KernelArg::Pointer(address),
                    ("value", Leaf::Null) => KernelArg::Pointer(0),
                    ("hMem", Leaf::Handle(_, buffer)) => KernelArg::Buffer(buffer),
                    _ => return,
                };
                all.insert(index, argument);
            });
        }
    }

    /// Those of the kernel that this call takes, with their indices.
    pub fn of(&self, call: &CallView) -> impl Iterator<Item = (&u64, &KernelArg)> + use<'_> {
        let kernel = call.process.release.roles[call.function].kernel.map(|word| call.args().word(word));
        kernel.and_then(|kernel| self.0.get(&kernel)).into_iter().flatten()
    }
}
