//! The modules of each program, and what the note of a kernel says of them.

use super::cache::{Cache, Fingerprint};
use super::carried::spirv_in;
use super::portable::is_portable;
use crate::store::Recorder;
use crate::ur::inputs;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use ur_abi::{Action, Function, Meaning};
use ur_trace::args::Leaf;
use ur_trace::format::notes::{NoCode, Object, Padding};
use ur_trace::spirv;

/// Values by id.
type Constants = Vec<(u32, Vec<u8>)>;

/// What is read of a module as it is loaded.
#[derive(Default)]
struct Facts {
    /// By the name of a kernel.
    padding: FxHashMap<String, Vec<Padding>>,
    defaults: FxHashMap<u32, u64>,
}

/// Machine code, whose origin can be looked for once the name of one of its kernels is known.
#[derive(Clone)]
struct Binary {
    fingerprint: Fingerprint,
    /// The SPIR-V inside it. Unlike SYCL's cache, that does not say which values its constants were given.
    carried: Option<Arc<[u8]>>,
}

#[derive(Clone)]
struct Module {
    facts: Arc<Facts>,
    /// In the recording.
    number: Result<u32, NoCode>,
    /// Those that differ from their defaults. `None` if their values are not known.
    constants: Option<Constants>,
    binary: Option<Binary>,
}

impl Module {
    fn portable(recorder: &Recorder, code: &[u8], constants: Option<Constants>) -> Self {
        let facts = Facts { padding: spirv::padding(code), defaults: spirv::default_constants(code) };
        let constants = constants.map(|values| spirv::changed_constants(&facts.defaults, values));
        let constants = constants.or(facts.defaults.is_empty().then(Vec::new));
        Self { facts: facts.into(), number: recorder.code(code), constants, binary: None }
    }

    fn lacking(reason: NoCode) -> Self {
        Self { facts: Arc::default(), number: Err(reason), constants: Some(Vec::new()), binary: None }
    }
}

#[derive(Default)]
pub struct Programs {
    /// By the handle of a program.
    modules: Mutex<FxHashMap<u64, Vec<Module>>>,
    pub cache: Cache,
}

impl Programs {
    fn get(&self, program: u64) -> Vec<Module> {
        let modules = self.modules.lock().unwrap().get(&program).cloned();
        modules.filter(|modules| !modules.is_empty()).unwrap_or_else(|| vec![Module::lacking(NoCode::BuiltOutside)])
    }

    fn set(&self, program: u64, modules: Vec<Module>) {
        self.modules.lock().unwrap().insert(program, modules);
    }

    /// A program has been made of this code. Returns the number of its module, if the recording keeps that.
    pub fn load(&self, recorder: &Recorder, program: u64, code: &[u8]) -> Option<u32> {
        let module = match is_portable(code) {
            true => Module::portable(recorder, code, Some(Vec::new())),
            false => {
                let binary = Binary { fingerprint: Fingerprint::of(code), carried: spirv_in(code).map(Arc::from) };
                Module { binary: Some(binary), ..Module::lacking(NoCode::MachineCode) }
            }
        };
        let number = module.number.ok();
        self.set(program, vec![module]);
        number
    }

    /// A program has been made of others. With none, it was built outside UR.
    pub fn link(&self, program: u64, parts: &[u64]) {
        self.set(program, parts.iter().flat_map(|&part| self.get(part)).collect());
    }

    /// With the modules that machine code was built from in place of that code.
    fn resolved(&self, recorder: &Recorder, program: u64, kernel: &str) -> Vec<Module> {
        let resolve = |module: Module| {
            let Some(binary) = &module.binary else { return vec![module] };
            match (self.cache.originals(binary.fingerprint, kernel), &binary.carried) {
                (Ok(found), _) => {
                    found.into_iter().map(|one| Module::portable(recorder, &one.code, one.constants)).collect()
                }
                (Err(_), Some(code)) => vec![Module::portable(recorder, code, None)],
                (Err(reason), None) => vec![Module::lacking(reason)],
            }
        };
        let modules: Vec<_> = self.get(program).into_iter().flat_map(resolve).collect();
        self.set(program, modules.clone());
        modules
    }

    /// Fills in the note of a kernel that has just been made.
    pub fn describe(&self, recorder: &Recorder, program: Option<u64>, kernel: &mut Object) {
        let Some((program, name)) = program.zip(kernel.name.as_deref()) else {
            kernel.no_code = Some(NoCode::BuiltOutside);
            return;
        };
        let modules = self.resolved(recorder, program, name);
        kernel.padding = modules.iter().find_map(|module| module.facts.padding.get(name)).cloned().unwrap_or_default();
        kernel.code = modules.iter().filter_map(|module| module.number.ok()).collect();
        kernel.no_code = modules.iter().find_map(|module| module.number.err());
        // Each module counts its ids from 0, so one list can serve only if all that have an id agree on it.
        let values = modules.iter().filter_map(|module| module.constants.as_ref()).flatten();
        let is_shared = |value: &(u32, Vec<u8>)| {
            let mut owners = modules.iter().filter(|module| module.facts.defaults.contains_key(&value.0));
            owners.all(|module| module.constants.as_ref().is_some_and(|own| own.contains(value)))
        };
        if modules.iter().all(|module| module.constants.is_some()) && values.clone().all(is_shared) {
            kernel.constants = values.cloned().collect();
            kernel.constants.sort();
            kernel.constants.dedup();
        } else {
            kernel.constants_unknown = true;
        }
    }
}

/// A function that sets specialization constants.
#[derive(Clone)]
pub struct Specializer(&'static Function);

impl Specializer {
    pub fn of(function: &'static Function) -> Option<Self> {
        (function.effects.action == Some(Action::Specialize)).then_some(Self(function))
    }

    /// The kernel whose constants a call sets, if it does not set those of a program.
    pub fn kernel(&self, head: &[u64]) -> Option<u64> {
        self.0.handle("kernel").map(|kernel| head[kernel.offset])
    }

    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn note(&self, programs: &Programs, head: &[u64]) {
        let Some(program) = self.0.handle("program").map(|program| head[program.offset]) else { return };
        let (mut given, mut id) = (Constants::new(), 0);
        let see = |_, meaning, leaf: Leaf| match (meaning, leaf) {
            (Some(Meaning::ConstantId), _) => id = leaf.word().unwrap_or(0) as u32,
            (Some(Meaning::Constant), Leaf::Bytes(value)) => given.push((id, value.into())),
            _ => {}
        };
        // SAFETY: as for the caller.
        unsafe { inputs::each(self.0, head, see) };
        let mut modules = programs.get(program);
        for Module { facts, constants, .. } in &mut modules {
            let change =
                |before: Constants| spirv::changed_constants(&facts.defaults, [before, given.clone()].concat());
            *constants = constants.take().map(change);
        }
        programs.set(program, modules);
    }
}
