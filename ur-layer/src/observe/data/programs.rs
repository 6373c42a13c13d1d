//! What each program is made of, and each kernel's program and arguments.

use super::transfers::{at, call};
use crate::observe::code::{cache::Cache, cache::Fingerprint, cache::Original, is_portable};
use crate::sys::readable::is_readable;
use crate::ur::{inputs, own_calls, release::ReleaseInUse};
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, sync::Arc};
use ur_abi::{Function, Meaning, OwnCall};
use ur_trace::args::{KernelArg, Leaf};
use ur_trace::capture::Writer;
use ur_trace::format::capture::{self, Metadata, Module, Step};
use ur_trace::names::Source;
use ur_trace::spirv::{self, Global};

/// The end of the name of the metadata by which CUDA and HIP find a device global.
const GLOBAL_SUFFIX: &str = "@global_id_mapping";

#[derive(Clone, Default)]
struct Code {
    module: Module,
    /// These two are by the name of a kernel.
    globals: Arc<FxHashMap<String, Vec<Global>>>,
    bodies: Arc<FxHashMap<String, Source>>,
    /// Machine code, which is written only if what it was built from cannot be found.
    unwritten: Option<Arc<[u8]>>,
}

impl Code {
    fn written(writer: &mut Writer, bytes: &[u8], module: Module) -> Self {
        let module = Module { blocks: writer.whole(bytes), ..module };
        let bodies = Arc::new(spirv::bodies(bytes, |_| true).into_iter().collect());
        Self { module, globals: spirv::globals(bytes).into(), bodies, unwritten: None }
    }

    /// For machine code from SYCL's cache, the SPIR-V that it was built from, which any device can run.
    fn settled(self, writer: &mut Writer, cache: &Cache, kernel: &str) -> Vec<Self> {
        let Some(binary) = &self.unwritten else { return vec![self] };
        let originals = cache.originals(Fingerprint::of(binary), kernel).ok();
        let Some(originals) = originals.filter(|all| all.iter().all(|original| original.constants.is_some())) else {
            return vec![Self::written(writer, binary, self.module)];
        };
        let write = |Original { code, constants }| {
            let constants = spirv::changed_constants(&spirv::default_constants(&code), constants.unwrap_or_default());
            Self::written(writer, &code, Module { is_binary: false, constants, ..self.module.clone() })
        };
        originals.into_iter().map(write).collect()
    }
}

#[derive(Default)]
struct Program {
    /// Of the step that has described it as it now is.
    id: Option<u32>,
    code: Vec<Code>,
    link: Option<String>,
}

pub struct Kernel {
    pub id: u32,
    pub symbol: String,
    pub program: u32,
    pub program_handle: u64,
    pub globals: Vec<Global>,
    /// Where its body was written.
    pub body: Option<Source>,
    pub arguments: BTreeMap<u32, KernelArg>,
    /// Why its launches cannot be run again.
    pub lacks: Option<&'static str>,
}

#[derive(Default)]
pub struct Programs {
    /// Both by handle.
    programs: FxHashMap<u64, Program>,
    pub kernels: FxHashMap<u64, Kernel>,
    last_id: u32,
}

/// What the inputs of a call say of a program.
#[derive(Default)]
struct Given {
    code: Option<u64>,
    size: Option<u64>,
    module: Module,
    programs: Vec<u64>,
    symbol: Option<String>,
}

impl Given {
    fn see(&mut self, meaning: Option<Meaning>, leaf: Leaf) -> Option<()> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let Module { is_binary, options, constants, metadata, .. } = &mut self.module;
        match (meaning, leaf) {
            (_, Leaf::Handle(kind, handle)) if kind.name == "program" => self.programs.push(handle),
            (Some(Meaning::Code | Meaning::Binary), _) => {
                (self.code, *is_binary) = (self.code.or(leaf.word()), meaning == Some(Meaning::Binary))
            }
            (Some(Meaning::CodeSize | Meaning::BinarySize), _) => self.size = self.size.or(leaf.word()),
            (Some(Meaning::KernelName), Leaf::Text { bytes, .. }) => self.symbol = Some(text(bytes)),
            (Some(Meaning::BuildOptions), Leaf::Text { bytes, .. }) => *options = text(bytes),
            (Some(Meaning::ConstantId), _) => constants.push((leaf.word()? as u32, Vec::new())),
            (Some(Meaning::Constant), Leaf::Bytes(bytes)) => constants.last_mut()?.1 = bytes.into(),
            (Some(Meaning::MetadataName), Leaf::Text { bytes, .. }) => {
                metadata.push(Metadata { name: text(bytes), ..Metadata::default() })
            }
            (Some(Meaning::MetadataKind), _) => metadata.last_mut()?.kind = leaf.word()? as u32,
            (Some(Meaning::MetadataSize), _) => metadata.last_mut()?.size = leaf.word()?,
            (Some(Meaning::Metadata), Leaf::Bytes(bytes)) => metadata.last_mut()?.value = bytes.into(),
            (Some(Meaning::Metadata), Leaf::Unsigned(number)) => {
                let last = metadata.last_mut()?;
                (last.is_number, last.value) = (true, number.to_le_bytes().into());
            }
            _ => {}
        }
        Some(())
    }
}

/// The binary for its first device, of a program that was built outside UR.
unsafe fn native_binary(program: u64) -> Option<Vec<u8>> {
    let query = |name| ReleaseInUse::get()?.schema.value(name).map(u64::from);
    let (of_sizes, mut len) = (query("UR_PROGRAM_INFO_BINARY_SIZES")?, 0_u64);
    // SAFETY: the program is alive, and each buffer has the size that the adapter gave.
    unsafe {
        call("urProgramGetInfo", &[program, of_sizes, 0, 0, at(&raw mut len)]).ok()?;
        let mut sizes = vec![0_u64; len as usize / 8];
        call("urProgramGetInfo", &[program, of_sizes, len, at(sizes.as_mut_ptr())]).ok()?;
        let mut binaries: Vec<_> = sizes.iter().map(|&size| vec![0_u8; size as usize]).collect();
        let mut places: Vec<_> = binaries.iter_mut().map(Vec::as_mut_ptr).collect();
        call("urProgramGetInfo", &[program, query("UR_PROGRAM_INFO_BINARIES")?, len, at(places.as_mut_ptr())]).ok()?;
        binaries.into_iter().find(|binary| !binary.is_empty())
    }
}

impl Programs {
    /// After a call that loads, specializes, builds or wraps a program. `made` is the program that it returned.
    ///
    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn change(&mut self, writer: &mut Writer, function: &Function, head: &[u64], made: Option<u64>) {
        let mut given = Given::default();
        // SAFETY: as for the caller.
        unsafe { inputs::each(function, head, |_, meaning, leaf| _ = given.see(meaning, leaf)) };
        let Given { code, size, module, programs, .. } = given;
        match (made, code.zip(size)) {
            (Some(made), Some((code, size))) if is_readable(code, size) => {
                // SAFETY: it can be read.
                let bytes = unsafe { std::slice::from_raw_parts(code as *const u8, size as usize) };
                let code = match is_portable(bytes) {
                    true => Code::written(writer, bytes, module),
                    false => Code { module, unwritten: Some(bytes.into()), ..Code::default() },
                };
                self.programs.insert(made, Program { code: vec![code], ..Program::default() });
            }
            (Some(made), _) => {
                let parts = programs.iter().map(|handle| {
                    self.programs.get(handle).map(|program| program.code.clone()).filter(|code| !code.is_empty())
                });
                let code = parts.collect::<Option<Vec<_>>>().unwrap_or_default().concat();
                self.programs.insert(made, Program { id: None, code, link: Some(module.options) });
            }
            (None, _) => {
                let Some(program) = programs.first().and_then(|handle| self.programs.get_mut(handle)) else { return };
                program.id = None;
                for Code { module: own, .. } in &mut program.code {
                    own.constants.retain(|old| module.constants.iter().all(|new| new.0 != old.0));
                    own.constants.extend(module.constants.iter().cloned());
                    function.builds().then(|| own.options.clone_from(&module.options));
                }
            }
        }
    }

    /// # Safety
    /// The call has just returned this kernel.
    pub unsafe fn add_kernel(
        &mut self,
        writer: &mut Writer,
        function: &Function,
        head: &[u64],
        handle: u64,
        cache: &Cache,
    ) {
        let mut given = Given::default();
        // SAFETY: as for the caller.
        let (symbol, program_handle) = unsafe {
            inputs::each(function, head, |_, meaning, leaf| _ = given.see(meaning, leaf));
            let name = || own_calls::text(OwnCall::KernelGetInfo, &[handle], "UR_KERNEL_INFO_FUNCTION_NAME");
            let ask = || own_calls::query(OwnCall::KernelGetInfo, &[handle], "UR_KERNEL_INFO_PROGRAM");
            // No call has made a program that the adapter has wrapped by itself, so its address may have had another.
            let wrapped =
                || ask().map(|bytes| ur_trace::args::number(&bytes)).inspect(|handle| _ = self.programs.remove(handle));
            (
                given.symbol.or_else(name).unwrap_or_default(),
                given.programs.first().copied().or_else(wrapped).unwrap_or(0),
            )
        };
        let program = self.programs.entry(program_handle).or_default();
        if program.code.is_empty()
            && program_handle != 0
            // SAFETY: the call has just used the program.
            && let Some(binary) = unsafe { native_binary(program_handle) }
        {
            let module = Module { blocks: writer.whole(&binary), is_binary: true, ..Module::default() };
            *program = Program { code: vec![Code { module, ..Code::default() }], ..Program::default() };
        }
        let settle = |code: Code| code.settled(writer, cache, &symbol);
        program.code = std::mem::take(&mut program.code).into_iter().flat_map(settle).collect();
        if program.code.len() > 1 {
            program.link.get_or_insert_default();
        }
        let id = *program.id.get_or_insert_with(|| {
            self.last_id += 1;
            let modules = program.code.iter().map(|code| code.module.clone()).collect();
            writer.step(&Step::Program(capture::Program { id: self.last_id, modules, link: program.link.clone() }));
            self.last_id
        });
        let used = program.code.iter().flat_map(|code| code.globals.get(&symbol)).flatten().cloned();
        let mapped = program.code.iter().flat_map(|code| &code.module.metadata);
        let mapped = mapped
            .filter_map(|entry| Some(Global { name: entry.name.strip_suffix(GLOBAL_SUFFIX)?.into(), size: None }));
        let globals = used.chain(mapped).collect();
        let lacks =
            program.code.is_empty().then_some("its code was built outside UR, and the adapter does not give it");
        self.last_id += 1;
        writer.step(&Step::Kernel(capture::Kernel { id: self.last_id, program: id, symbol: symbol.clone() }));
        let (arguments, body) =
            (BTreeMap::new(), program.code.iter().find_map(|code| code.bodies.get(&symbol)).cloned());
        self.kernels.insert(
            handle,
            Kernel { id: self.last_id, symbol, program: id, program_handle, globals, body, arguments, lacks },
        );
    }
}
