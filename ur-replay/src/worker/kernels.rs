//! Builds captured programs, and makes their kernels.

use super::device::Device;
use crate::client::{at, text};
use anyhow::{Context, Result, anyhow};
use rustc_hash::FxHashMap;
use std::ffi::CString;
use ur_trace::args::number;
use ur_trace::format::capture::{Hash, Kernel, Module, Program};

/// How the reason starts where a program does not build.
pub const CANNOT_RUN: &str = "the device cannot run its code";

/// Gets a block from the replay.
pub type Source<'a> = &'a mut dyn FnMut(Hash) -> Result<Vec<u8>>;

/// Both by their ids in the capture.
#[derive(Default)]
pub struct Kernels {
    programs: FxHashMap<u32, Result<u64, String>>,
    kernels: FxHashMap<u32, u64>,
}

/// The address of a copy that ends in a zero. It is never freed, since some adapters keep the pointer.
fn kept(bytes: &[u8]) -> u64 {
    at([bytes, &[0]].concat().leak().as_ptr())
}

fn with_log(device: &Device, program: u64, error: anyhow::Error) -> anyhow::Error {
    let subject = [("hProgram", program), ("hDevice", device.handle)];
    // SAFETY: both are alive.
    let log = (program != 0)
        .then(|| unsafe { device.client.ask("urProgramGetBuildInfo", &subject, "UR_PROGRAM_BUILD_INFO_LOG") });
    let log = text(&log.and_then(Result::ok).unwrap_or_default());
    match log.lines().find(|line| line.to_lowercase().contains("error")).or(log.lines().next()) {
        Some(line) => anyhow!("{error}: {line:.300}"),
        None => error,
    }
}

fn load(device: &Device, module: &Module, source: Source) -> Result<u64> {
    let code = module.blocks.iter().map(|&hash| source(hash)).collect::<Result<Vec<_>>>()?.concat();
    let (start, len) = (kept(&code), code.len() as u64);
    // `ur_program_metadata_t`, `ur_program_properties_t` and `ur_specialization_constant_info_t`.
    let metadata = module.metadata.iter().map(|metadata| {
        [
            kept(metadata.name.as_bytes()),
            metadata.kind.into(),
            metadata.size,
            if metadata.is_number { number(&metadata.value) } else { kept(&metadata.value) },
        ]
    });
    let metadata: Vec<_> = metadata.collect();
    let properties = device.typed("PROGRAM_PROPERTIES", [metadata.len() as u64, at(metadata.as_ptr())])?;
    let properties = ("pProperties", if metadata.is_empty() { 0 } else { at(&properties) });
    let constants: Vec<_> =
        module.constants.iter().map(|(id, value)| [(*id).into(), value.len() as u64, kept(value)]).collect();
    let one = [("size", len), ("pBinary", start), properties];
    let several =
        [("numDevices", 1), ("phDevices", at(&device.handle)), ("pLengths", at(&len)), ("ppBinaries", at(&start))];
    // SAFETY: all that the arguments point to outlives the calls.
    unsafe {
        let program = match module.is_binary {
            true => device.make("urProgramCreateWithBinary", &[&one[..], &several].concat())?,
            false => device.make("urProgramCreateWithIL", &[("pIL", start), ("length", len), properties])?,
        };
        if !constants.is_empty() {
            let named =
                [("hProgram", program), ("count", constants.len() as u64), ("pSpecConstants", at(constants.as_ptr()))];
            device.call("urProgramSetSpecializationConstants", &named)?;
        }
        Ok(program)
    }
}

fn build(device: &Device, program: &Program, source: Source) -> Result<u64> {
    let mut handles = Vec::new();
    for module in &program.modules {
        let handle = load(device, module, source)?;
        let function = if program.link.is_some() { "urProgramCompile" } else { "urProgramBuild" };
        // SAFETY: the program has just been made.
        let built =
            unsafe { device.call(function, &[("hProgram", handle), ("pOptions", kept(module.options.as_bytes()))]) };
        // A binary that is linked may be compiled already.
        if !(module.is_binary && program.link.is_some()) {
            built.map_err(|error| with_log(device, handle, error))?;
        }
        handles.push(handle);
    }
    let Some(options) = &program.link else { return handles.pop().context("it has none") };
    let mut linked = 0_u64;
    let named =
        [("count", handles.len() as u64), ("phPrograms", at(handles.as_ptr())), ("pOptions", kept(options.as_bytes()))];
    // SAFETY: the programs have just been made.
    let result = unsafe { device.call("urProgramLink", &[&named[..], &[("phProgram", at(&raw mut linked))]].concat()) };
    result.map_err(|error| with_log(device, linked, error)).map(|()| linked)
}

impl Kernels {
    pub fn prepare(&mut self, device: &Device, programs: &[Program], kernels: &[Kernel], source: Source) -> Result<()> {
        for program in programs {
            let kind = if program.modules.iter().any(|module| module.is_binary) { "a binary" } else { "SPIR-V" };
            let explain = |error| format!("{CANNOT_RUN}, which is {kind}: {error}");
            self.programs.entry(program.id).or_insert_with(|| build(device, program, source).map_err(explain));
        }
        for kernel in kernels.iter().filter(|kernel| !self.kernels.contains_key(&kernel.id)).collect::<Vec<_>>() {
            let (program, name) = (self.program(kernel.program)?, CString::new(kernel.symbol.as_str())?);
            let indirect =
                [("propName", device.client.constant("UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS")?), ("propSize", 1)];
            // SAFETY: the program is built.
            unsafe {
                let made = device.make("urKernelCreate", &[("hProgram", program), ("pKernelName", at(name.as_ptr()))]);
                let handle = made.map_err(|error| anyhow!("{CANNOT_RUN}: {error}"))?;
                // An adapter that refuses this needs no telling.
                _ = device.call(
                    "urKernelSetExecInfo",
                    &[&indirect[..], &[("hKernel", handle), ("pPropValue", at(&true))]].concat(),
                );
                self.kernels.insert(kernel.id, handle);
            }
        }
        Ok(())
    }

    pub fn program(&self, id: u32) -> Result<u64> {
        self.programs.get(&id).context("its program is missing")?.clone().map_err(anyhow::Error::msg)
    }

    pub fn kernel(&self, id: u32) -> Result<u64> {
        self.kernels.get(&id).copied().context("its kernel is missing")
    }
}
