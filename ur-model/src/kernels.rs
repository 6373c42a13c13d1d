//! The code of a process's kernels.

use crate::summary;
use lz4_flex::frame::FrameDecoder;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, io::BufReader, io::Read};
use ur_kernel::{Kernel, Module, Unread};
use ur_trace::format::code::{LARGEST, TOUCHES};
use ur_trace::format::{notes::Object, touches::Touches};
use ur_trace::recording::Process;

#[derive(Debug)]
pub struct Code {
    pub kernel: Kernel,
    /// It has only accesses to global memory, and may lack some reads.
    pub(crate) is_summary: bool,
}

/// By the number of a module and the name of a kernel: its code, or why it cannot be read.
type Found = FxHashMap<(u32, String), Result<Code, String>>;

/// Those of these kernels that a module has.
pub fn read_kernels(module: &[u8], names: &[&str]) -> Vec<Result<Kernel, Unread>> {
    let module = Module::read(module);
    names.par_iter().map(|name| module.as_ref().map_err(|why| *why)?.kernel(name)).collect()
}

fn read_modules<'a>(process: &Process, kernels: impl Iterator<Item = &'a Object>) -> Found {
    let mut wanted = BTreeMap::<u32, BTreeSet<&str>>::new();
    for kernel in kernels {
        kernel.code.iter().for_each(|&module| wanted.entry(module).or_default().extend(kernel.name.as_deref()));
    }
    let of_module = |(number, names): (u32, BTreeSet<&'a str>)| {
        let names = Vec::from_iter(names);
        let found: Vec<_> = match process.module(number) {
            Ok(module) => read_kernels(&module, &names)
                .into_iter()
                .map(|read| match read {
                    Err(Unread::Absent) => None,
                    read => Some(read.map(|kernel| Code { kernel, is_summary: false }).map_err(|why| why.to_string())),
                })
                .collect(),
            Err(error) => names.iter().map(|_| Some(Err(error.to_string()))).collect(),
        };
        names.into_iter().zip(found).filter_map(move |(name, found)| Some(((number, name.into()), found?)))
    };
    wanted.into_par_iter().flat_map_iter(of_module).collect()
}

/// `None` unless the recording has summaries in place of its code.
fn read_summaries(process: &Process) -> Option<Found> {
    let text = FrameDecoder::new(fs::File::open(process.folder.join(TOUCHES)).ok()?).take(4 * LARGEST);
    let all: Vec<(u32, String, Touches)> = serde_json::from_reader(BufReader::new(text)).unwrap_or_default();
    let code = |touches: Touches| {
        summary::kernel(&touches).map(|kernel| Code { kernel, is_summary: true }).ok_or(Unread::Damaged.to_string())
    };
    Some(all.into_par_iter().map(|(module, name, touches)| ((module, name), code(touches))).collect())
}

/// Those of one process.
#[derive(Default)]
pub struct Kernels {
    all: Vec<Result<Code, String>>,
    /// By the number of a kernel, a position in `all`.
    positions: FxHashMap<u32, usize>,
}

impl Kernels {
    pub fn of(process: &Process) -> Self {
        let kernels =
            || process.objects.values().flatten().map(|noted| &noted.object).filter(|object| !object.code.is_empty());
        let found = read_summaries(process).unwrap_or_else(|| read_modules(process, kernels()));
        let (keys, all): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let by_name: FxHashMap<_, _> = keys.iter().map(|(module, name)| (*module, name.as_str())).zip(0..).collect();
        let find = |kernel: &Object| {
            let positions = kernel.code.iter().filter_map(|&module| by_name.get(&(module, kernel.name.as_deref()?)));
            Some((kernel.number, *positions.min_by_key(|&&position: &&usize| all[position].is_err())?))
        };
        Self { positions: kernels().filter_map(find).collect(), all }
    }

    pub fn code(&self, kernel: &Object) -> Option<&Code> {
        self.all[*self.positions.get(&kernel.number)?].as_ref().ok()
    }

    /// The same, unless the recording has only a summary of it.
    pub fn whole(&self, kernel: &Object) -> Option<&Code> {
        self.code(kernel).filter(|code| !code.is_summary)
    }

    /// Why a kernel has no code.
    pub fn lack(&self, kernel: &Object) -> String {
        let failed = self.positions.get(&kernel.number).and_then(|&position| self.all[position].as_ref().err());
        let noted = kernel.no_code.map_or("the recording has no SPIR-V or PTX for it", |why| why.reason());
        failed.map_or(noted.into(), String::clone)
    }
}
