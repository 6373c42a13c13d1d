//! A launch's kernel arguments, whether it passed them itself or earlier calls set them.

use super::{Args, Leaf};
use crate::timeline::CallView;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{cell::Cell, collections::BTreeMap, hash::BuildHasher};
use ur_abi::{Action, Meaning};

#[derive(Debug, Clone, PartialEq, Hash)]
pub enum KernelArg {
    Value(Vec<u8>),
    Pointer(u64),
    Buffer(u64),
    /// This many bytes of local memory.
    Local(u64),
    Other,
}

impl KernelArg {
    pub fn local_size(&self) -> Option<u64> {
        if let &Self::Local(size) = self { Some(size) } else { None }
    }

    /// The number in up to 8 bytes of a value or a pointer.
    pub fn word(&self, offset: u32, count: u32) -> Option<u64> {
        let bytes = match self {
            Self::Value(bytes) => &bytes[..],
            Self::Pointer(address) => &address.to_le_bytes(),
            _ => return None,
        };
        Some(super::number(bytes.get(offset as usize..)?.get(..count as usize)?))
    }
}

/// An argument that a call gives.
#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    /// The handle of the graph's node that it updates, or 0.
    pub command: u64,
    pub index: u64,
    pub value: KernelArg,
    /// For a buffer: the `ur_mem_flags_t` that say how the kernel uses it, or 0.
    pub access: u32,
}

/// Finds the [`Setting`]s among a call's leaves.
#[derive(Default)]
pub struct Settings {
    pub all: Vec<Setting>,
    command: u64,
    /// The size that comes next is not that of local memory.
    has_other_kind: bool,
}

impl Settings {
    pub fn see(&mut self, meaning: Option<Meaning>, leaf: Leaf) {
        let (all, command) = (&mut self.all, self.command);
        let value = match (meaning, leaf) {
            (Some(Meaning::Command), _) => return self.command = leaf.word().unwrap_or(0),
            (Some(Meaning::ArgumentKind), Leaf::Enum(kinds, kind)) => {
                let is_local =
                    kinds.constant(kind).is_some_and(|constant| constant.name == "UR_EXP_KERNEL_ARG_TYPE_LOCAL");
                return self.has_other_kind = !is_local;
            }
            (Some(Meaning::ArgumentIndex), Leaf::Unsigned(index)) => {
                return all.push(Setting { command, index, value: KernelArg::Other, access: 0 });
            }
            (Some(Meaning::ArgumentAccess), Leaf::Flags(_, flags)) => {
                return all.last_mut().into_iter().for_each(|setting| setting.access = flags);
            }
            // A value that follows takes its place.
            (Some(Meaning::ArgumentSize), Leaf::Unsigned(size)) if !self.has_other_kind => KernelArg::Local(size),
            (Some(Meaning::Argument), Leaf::Bytes(bytes)) => KernelArg::Value(bytes.to_vec()),
            (Some(Meaning::Argument), Leaf::Address(address)) => KernelArg::Pointer(address),
            (Some(Meaning::Argument), Leaf::Handle(kind, buffer)) if kind.name == "mem" => KernelArg::Buffer(buffer),
            (Some(Meaning::Argument), Leaf::Null)
                if all.last().is_some_and(|setting| setting.value == KernelArg::Other) =>
            {
                KernelArg::Pointer(0)
            }
            (Some(Meaning::Argument), Leaf::Cut(_)) => KernelArg::Other,
            _ => return,
        };
        if let Some(last) = all.last_mut() {
            last.value = value;
        }
    }
}

impl Args<'_> {
    /// The kernel arguments that it sets, launches with or updates.
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = Settings::default();
        self.meanings(|_, meaning, leaf| settings.see(meaning, leaf));
        settings.all
    }
}

#[derive(Default)]
struct Given {
    by_index: BTreeMap<u64, Setting>,
    /// By the index that a call sets, or last for a launch: the function and inputs of the last such call. A loop often repeats it.
    last: Vec<(usize, Vec<u64>)>,
    /// A hash of the values, once it has been asked for.
    hash: Cell<Option<u64>>,
}

/// Calls for higher indices share one place.
const MOST_REMEMBERED: u64 = 255;

/// By kernel.
#[derive(Default)]
pub struct KernelArgs(FxHashMap<u64, Given>);

impl KernelArgs {
    /// To be given every call, in order.
    pub fn observe(&mut self, call: &CallView) {
        let (args, function) = (call.args(), call.declaration());
        let effects = &function.effects;
        match call.process.release.roles[call.function].kernel.map(|word| args.word(word)) {
            Some(kernel)
                if effects.runs.is_some() || (effects.action == Some(Action::SetArgument) && !call.failed()) =>
            {
                let Given { by_index, last, hash } = self.0.entry(kernel).or_default();
                let index = function.params.iter().find(|param| param.meaning == Some(Meaning::ArgumentIndex));
                let place = index.map_or(0, |index| 1 + args.word(index.offset).min(MOST_REMEMBERED) as usize);
                last.resize_with(last.len().max(place + 1), Default::default);
                if last[place].0 == call.function && last[place].1 == args.inputs && !args.torn {
                    return;
                }
                let has_arguments = index.is_some() || function.params.iter().any(|param| param.name == "pArgs");
                let settings = if has_arguments { args.settings() } else { Vec::new() };
                if !settings.is_empty() {
                    // A launch may have set any of them.
                    last.iter_mut()
                        .take(if place == 0 { usize::MAX } else { 1 })
                        .for_each(|(_, inputs)| inputs.clear());
                    last[place].0 = call.function;
                    args.inputs.clone_into(&mut last[place].1);
                    hash.set(None);
                }
                by_index.extend(settings.into_iter().map(|setting| (setting.index, setting)));
            }
            None if function.kind_of(effects.creates.as_ref()) == Some("kernel") => {
                args.value(&effects.creates).inspect(|kernel| _ = self.0.remove(kernel));
            }
            _ => {}
        }
    }

    /// Those of the kernel that this call takes, with their indices.
    pub fn of(&self, call: &CallView) -> impl Iterator<Item = (&u64, &KernelArg)> + use<'_> {
        self.settings(call).map(|setting| (&setting.index, &setting.value))
    }

    /// It is the same for two launches of a kernel with equal arguments.
    pub fn hash(&self, kernel: u64) -> u64 {
        let Some(Given { by_index, hash, .. }) = self.0.get(&kernel) else { return 0 };
        let all = || by_index.values().fold(0, |all: u64, setting| FxBuildHasher.hash_one((all, &setting.value)));
        hash.set(Some(hash.get().unwrap_or_else(all)));
        hash.get().unwrap_or(0)
    }

    /// The same as [`Self::of`], with all that is known of each.
    pub fn settings(&self, call: &CallView) -> impl Iterator<Item = &Setting> + use<'_> {
        let kernel = call.process.release.roles[call.function].kernel.map(|word| call.args().word(word));
        kernel.and_then(|kernel| self.0.get(&kernel)).into_iter().flat_map(|kernel| kernel.by_index.values())
    }
}
