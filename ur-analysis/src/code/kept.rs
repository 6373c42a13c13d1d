//! What a recording knows of its kernels: their code, or the summary that has taken its place.

use super::read::read;
use anyhow::Result;
use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, io::BufReader, io::BufWriter, io::Read, path::Path};
use ur_trace::format::code::{self, LARGEST, PARTIAL_TOUCHES, TOUCHES};
use ur_trace::format::{notes::Object, private_file, touches::Touches};
use ur_trace::recording::{Noted, Process, noted_objects, process_folders};

/// Each with its module and its name.
type Summaries = Vec<(u32, String, Touches)>;

/// Reads the modules that are in the folder of a process.
fn summarize<'a>(folder: &Path, objects: impl Iterator<Item = &'a Object>) -> Summaries {
    let mut wanted = BTreeMap::<u32, BTreeSet<&str>>::new();
    objects
        .for_each(|it| it.code.iter().for_each(|&module| wanted.entry(module).or_default().extend(it.name.as_deref())));
    let of_module = |(module, names): (u32, BTreeSet<&str>)| {
        let (mut code, names) = (Vec::new(), Vec::from_iter(names));
        _ = fs::File::open(folder.join(code::file(module))).and_then(|file| file.take(LARGEST).read_to_end(&mut code));
        let found = read(&code, &names).into_iter().zip(names);
        found.filter_map(|(it, name)| Some((module, name.into(), it?))).collect::<Summaries>()
    };
    wanted.into_par_iter().flat_map_iter(of_module).collect()
}

fn load(folder: &Path) -> Option<Summaries> {
    let text = FrameDecoder::new(fs::File::open(folder.join(TOUCHES)).ok()?).take(4 * LARGEST);
    serde_json::from_reader(BufReader::new(text)).ok()
}

fn digest_process(folder: &Path) -> Result<()> {
    let is_code = |it: &fs::DirEntry| it.file_name().to_str().and_then(code::module_in).is_some();
    let modules: Vec<_> = fs::read_dir(folder)?.flatten().filter(is_code).collect();
    if modules.is_empty() || Process::is_live_in(folder) {
        return Ok(());
    }
    let objects: Vec<_> = noted_objects(folder)?.filter(|it| !it.code.is_empty()).collect();
    let file = private_file().create(true).truncate(true).open(folder.join(PARTIAL_TOUCHES))?;
    let mut packed = FrameEncoder::with_frame_info(FrameInfo::new().content_checksum(true), file);
    serde_json::to_writer(BufWriter::new(&mut packed), &summarize(folder, objects.iter()))?;
    packed.finish()?;
    fs::rename(folder.join(PARTIAL_TOUCHES), folder.join(TOUCHES))?;
    Ok(modules.iter().try_for_each(|it| fs::remove_file(it.path()))?)
}

/// Replaces the device code in a recording by what its kernels touch, for each process that has ended.
pub fn digest(recording: &Path) -> Result<()> {
    process_folders(recording)?.iter().try_for_each(|folder| digest_process(folder))
}

/// Those of one process.
#[derive(Default)]
pub struct Kernels {
    all: Summaries,
    /// By the number of a kernel, a position in `all`.
    positions: FxHashMap<u32, usize>,
}

impl Kernels {
    pub fn of(process: &Process) -> Self {
        let objects = || process.objects.values().flatten().map(|it| &it.object).filter(|it| !it.code.is_empty());
        let all = load(&process.folder).unwrap_or_else(|| summarize(&process.folder, objects()));
        let sound = all.iter().enumerate().filter(|(_, it)| it.2.is_well_formed());
        let by_name: FxHashMap<_, _> = sound.map(|(at, (module, name, _))| ((*module, name.as_str()), at)).collect();
        let find =
            |it: &Object| it.code.iter().find_map(|&module| by_name.get(&(module, it.name.as_deref()?)).copied());
        let positions = objects().filter_map(|it| Some((it.number, find(it)?))).collect();
        Self { all, positions }
    }

    pub fn get(&self, kernel: &Noted) -> Option<&Touches> {
        Some(&self.all[*self.positions.get(&kernel.object.number)?].2)
    }
}
