//! Opens the capture of one process.

use super::blocks::Blocks;
use super::launches::{Captured, Copied, Image, Reached};
use crate::format::capture::{Change, Kernel, Launch, Memory, Node, Program, Progress, Results, STEPS, Step};
use crate::format::notes;
use crate::names::KernelName;
use crate::recording::{Process, Recording};
use crate::settings::Ranks;
use anyhow::{Context, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{self, BufRead, BufReader};
use std::{collections::BTreeSet, fs::File, sync::Arc};

/// No device has a larger allocation.
const LARGEST_MEMORY: u64 = 1 << 40;

#[derive(Debug)]
pub struct Capture<'a> {
    pub process: &'a Process,
    pub progress: &'a Progress,
    pub programs: FxHashMap<u32, Program>,
    pub kernels: FxHashMap<u32, (Kernel, KernelName)>,
    pub launches: Vec<Captured>,
    pub copies: Vec<Copied>,
    pub blocks: Blocks,
}

/// What is kept between steps.
#[derive(Default)]
struct State {
    memories: FxHashMap<u32, (Arc<Memory>, Arc<Image>)>,
    freed: Vec<u32>,
}

impl State {
    fn apply(&mut self, changes: &[Change]) -> Option<()> {
        for change in changes {
            let (memory, image) = self.memories.get_mut(&change.memory)?;
            *image = image.changed(change, memory.blocks())?.into();
        }
        Some(())
    }
}

impl<'a> Capture<'a> {
    /// `None` for a process that was recorded without `--data`.
    pub fn open(process: &'a Process) -> Result<Option<Self>> {
        let Some(progress) = &process.capture else { return Ok(None) };
        let (programs, kernels, launches, copies) = Default::default();
        let blocks = Blocks::open(&process.folder)?;
        let mut capture = Self { process, progress, programs, kernels, launches, copies, blocks };
        let path = process.folder.join(STEPS);
        capture.read(&path).with_context(|| format!("the capture is damaged: {}", path.display()))?;
        // The recording tells apart the kernels that would share a short name.
        let noted = process.objects.values().flatten().filter(|noted| noted.object.kind == "kernel");
        let names: FxHashMap<_, _> = noted.filter_map(|noted| noted.object.name.as_deref().zip(noted.name())).collect();
        for (kernel, name) in capture.kernels.values_mut() {
            names.get(&*kernel.symbol).inspect(|known| name.clone_from(known));
        }
        Ok(Some(capture))
    }

    /// Those of the processes that launched or copied anything.
    pub fn all(recording: &'a Recording, ranks: &Ranks) -> Result<Vec<Self>> {
        let processes = recording.processes.iter().filter(|process| ranks.holds(process.rank()));
        let mut all: Vec<_> = processes.filter_map(|process| Self::open(process).transpose()).collect::<Result<_>>()?;
        all.retain(|capture| {
            !capture.launches.is_empty() || !capture.copies.is_empty() || capture.cut_short().is_some()
        });
        Ok(all)
    }

    fn read(&mut self, path: &std::path::Path) -> Result<()> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.progress.bytes == 0 => return Ok(()),
            file => BufReader::new(file?),
        };
        let (mut state, mut line, mut len) = (State::default(), Vec::new(), 0);
        for number in 1.. {
            line.clear();
            file.read_until(b'\n', &mut line)?;
            // A process that is killed may leave half a line.
            let Some(text) = line.strip_suffix(b"\n") else { break };
            let step = notes::parse(text).with_context(|| format!("line {number} is not a whole step"))?;
            self.take(step, &mut state).with_context(|| format!("line {number} does not fit the lines before it"))?;
            len += line.len() as u64;
        }
        ensure!(len >= self.progress.bytes, "it has {len} of its {} bytes", self.progress.bytes);
        Ok(())
    }

    fn take(&mut self, step: Step, state: &mut State) -> Option<()> {
        match step {
            Step::Program(program) => _ = self.programs.insert(program.id, program),
            Step::Kernel(kernel) => {
                let name = self.programs.get(&kernel.program).map(|_| self.process.kernel_name(&kernel.symbol))?;
                self.kernels.insert(kernel.id, (kernel, name));
            }
            Step::Memory(memory) => {
                memory.address.checked_add(memory.size).filter(|_| memory.size <= LARGEST_MEMORY)?;
                state.memories.insert(memory.id, (memory.into(), Arc::default()));
            }
            Step::Freed { memory } => state.freed.extend(state.memories.remove(&memory).map(|_| memory)),
            Step::Launch(launch) => self.take_launch(launch, state)?,
            Step::Results(results) => self.take_results(results, state)?,
            Step::Copied { origin, size, is_upload, hashes } => {
                self.copies.push(Copied { origin, size, is_upload, hashes, position: self.launches.len() })
            }
            Step::Unknown => {}
        }
        Some(())
    }

    fn take_launch(&mut self, launch: Launch, state: &mut State) -> Option<()> {
        state.apply(&launch.inputs)?;
        let reach = |id| {
            let (memory, image) =
                state.memories.get(id).filter(|known| known.0.blocks() == known.1.blocks.len())?.clone();
            Some(Reached { memory, before: image.clone(), after: image })
        };
        let reached: Vec<_> = launch.memories.iter().map(reach).collect::<Option<_>>()?;
        let holds = |(id, offset): (u32, u64), size: u64| {
            reached.iter().any(|reached| {
                reached.memory.id == id && offset.checked_add(size).is_some_and(|end| end <= reached.memory.size)
            })
        };
        let is_sound = |node: &Node| match node {
            Node::Kernel(dispatch) => {
                self.kernels.contains_key(&dispatch.kernel)
                    && dispatch.references.iter().all(|reference| holds((reference.memory, 0), 0))
            }
            Node::Copy { from, to, size } => holds(*from, *size) && holds(*to, *size),
            Node::Fill { to, size, .. } => holds(*to, *size),
        };
        launch.nodes.iter().all(is_sound).then_some(())?;
        let call = launch.call.or(self.process.call_id(&launch.origin)).unwrap_or(0);
        self.launches.push(Captured { call, launch, reached, results: None, freed: std::mem::take(&mut state.freed) });
        Some(())
    }

    fn take_results(&mut self, results: Results, state: &mut State) -> Option<()> {
        state.apply(&results.changes)?;
        let launch = self.launches.last_mut().filter(|launch| launch.results.is_none())?;
        for reached in &mut launch.reached {
            reached.after = state.memories.get(&reached.memory.id)?.1.clone();
        }
        launch.results = Some(results);
        Some(())
    }

    /// Fails unless every stored block is whole, and every input is stored or is a result of an earlier launch.
    pub fn verify(&self) -> Result<()> {
        ensure!(
            !(self.blocks.has_rest && self.progress.is_finished),
            self.blocks.damaged("its end is not a whole block")
        );
        self.blocks.verify()?;
        let code = self.programs.values().flat_map(|program| &program.modules).flat_map(|module| &module.blocks);
        ensure!(
            code.into_iter().all(|&hash| self.blocks.has(hash)),
            self.blocks.damaged("it lacks the code of a kernel")
        );
        let mut produced = FxHashSet::default();
        for launch in &self.launches {
            let is_whole = launch.inputs().all(|hash| self.blocks.has(hash) || produced.contains(&hash));
            ensure!(is_whole, self.blocks.damaged(&format!("it lacks an input of launch #{}", launch.call)));
            produced.extend(launch.produced());
        }
        Ok(())
    }

    /// Whether the user chose to leave launches out, by a flag or by a pause.
    pub fn is_selective(&self) -> bool {
        self.progress.is_selective || self.process.pauses().next().is_some()
    }

    /// Why it may lack launches that the user did not choose to leave out.
    pub fn cut_short(&self) -> Option<String> {
        let has_outlived = self.process.exit.is_some() && !self.progress.is_finished;
        self.progress.stopped.clone().or(has_outlived.then(|| "it could not be written".into()))
    }

    /// The kernels of a launch and their programs, each once.
    pub fn code_of(&self, launch: &Launch) -> (Vec<Kernel>, Vec<Program>) {
        let kernels: BTreeSet<_> = launch.dispatches().map(|dispatch| dispatch.kernel).collect();
        let kernels: Vec<_> = kernels.iter().map(|id| self.kernels[id].0.clone()).collect();
        let programs: BTreeSet<_> = kernels.iter().map(|kernel| kernel.program).collect();
        (kernels, programs.iter().map(|id| self.programs[id].clone()).collect())
    }

    /// The short name of a launch's kernel, or for a graph, those of its first kernels.
    pub fn name(&self, launch: &Launch) -> String {
        const LISTED: usize = 3;
        let mut names: Vec<_> =
            launch.dispatches().map(|dispatch| self.kernels[&dispatch.kernel].1.short.as_str()).collect();
        names.dedup();
        let more = if names.len() > LISTED { ", …" } else { "" };
        let listed = names[..names.len().min(LISTED)].join(", ");
        match (launch.is_graph, names.is_empty()) {
            (true, true) => "graph".into(),
            (true, false) => format!("graph of {listed}{more}"),
            (false, _) => listed,
        }
    }
}
