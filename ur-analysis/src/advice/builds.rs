//! The time that goes to compiling intermediate code while the program runs, and the kernels that it is for.

use rustc_hash::{FxHashMap, FxHashSet};
use ur_abi::{Action, Meaning};
use ur_trace::timeline::CallView;

#[derive(Default)]
pub struct Builds {
    /// The programs that were made from intermediate code, and what was linked from them.
    intermediate: FxHashSet<u64>,
    /// By thread: the time in builds for which it has used no kernel yet.
    unnamed: FxHashMap<u32, u64>,
    pub total_ns: u64,
    /// In bytes, of all code that was loaded.
    pub module_sizes: FxHashSet<u64>,
    /// The longest: its time, its kernel, and the id of that launch's source.
    pub longest: Option<(u64, String, u32)>,
}

impl Builds {
    /// For a call that has succeeded.
    pub fn see(&mut self, call: &CallView) -> Option<()> {
        let (function, args) = (call.declaration(), call.args());
        match function.effects.action {
            Some(Action::Load) => {
                let program = args.value(&function.effects.creates)?;
                args.leaves(|param, leaf| {
                    let is_size = matches!(param.meaning, Some(Meaning::CodeSize | Meaning::BinarySize));
                    self.module_sizes.extend(leaf.word().filter(|_| is_size));
                });
                match function.params.iter().any(|param| param.meaning == Some(Meaning::Code)) {
                    true => self.intermediate.insert(program),
                    false => self.intermediate.remove(&program),
                };
            }
            Some(Action::Wrap) => _ = self.intermediate.remove(&args.value(&function.effects.creates)?),
            Some(Action::Build) => {
                let mut is_jit = false;
                args.input_handles(|_, handle| is_jit |= self.intermediate.contains(&handle));
                let ns = call.duration().filter(|_| is_jit)?;
                self.intermediate.extend(args.value(&function.effects.creates));
                self.total_ns = self.total_ns.saturating_add(ns);
                self.unnamed.entry(call.tid).and_modify(|all| *all = all.saturating_add(ns)).or_insert(ns);
            }
            _ if !self.unnamed.is_empty() && function.effects.runs.is_some() => {
                let (kernel, ns) = (call.kernel()?, self.unnamed.remove(&call.tid)?);
                if self.longest.as_ref().is_none_or(|longest| longest.0 < ns) {
                    self.longest = Some((ns, kernel.short.clone(), call.origin));
                }
            }
            _ => {}
        }
        Some(())
    }
}
