//! Writes a recording that holds one launch, with all of its inputs.

use crate::runner::Runner;
use anyhow::Result;
use std::path::Path;
use ur_trace::capture::{Captured, Writer};
use ur_trace::format::capture::{Launch, Memory, Progress, Results, Step};
use ur_trace::format::notes::{Note, Runtime, Start};

pub fn write(runner: &mut Runner, launch: &Captured, recording: &Path) -> Result<()> {
    let (capture, folder) = (runner.capture, recording.join("extracted-0-0.process"));
    let (process, mut writer) = (capture.process, Writer::new(folder.clone(), u64::MAX));
    ur_trace::format::private_folder().create(&folder)?;
    let (kernels, programs) = capture.code_of(&launch.launch);
    let code = programs.iter().flat_map(|program| &program.modules).flat_map(|module| module.blocks.clone());
    for hash in code.chain(launch.inputs()).chain(launch.produced()) {
        runner.block(hash)?.inspect(|bytes| _ = writer.input(hash, bytes));
        writer.flush()?;
    }
    let memories =
        launch.reached.iter().map(|reached| Step::Memory(Memory { allocated: None, ..(*reached.memory).clone() }));
    let inputs = launch.reached.iter().map(|reached| reached.before.as_change(reached.memory.id)).collect();
    let own = Step::Launch(Launch { call: Some(launch.call), inputs, ..launch.launch.clone() });
    let steps = programs.into_iter().map(Step::Program).chain(kernels.into_iter().map(Step::Kernel)).chain(memories);
    steps
        .chain([own])
        .chain(launch.results.clone().map(|results: Results| Step::Results(results)))
        .for_each(|step| writer.step(&step));
    writer.flush()?;

    // It is for strangers, so it names neither the host, nor the program's arguments, nor a folder.
    let Start { format, ticks_are_ns, at, unix_ns, .. } = process.start;
    let start = Start { format, ticks_are_ns, at, unix_ns, command: vec![process.name().into()], ..Start::default() };
    let notes = [
        Note::Process(start),
        Note::Runtime(Runtime { release: process.runtime.release.clone(), ..Runtime::default() }),
        Note::Capture(Progress { bytes: writer.steps_written(), is_finished: true, ..Progress::default() }),
        Note::Exit(at),
    ];
    Ok(notes.iter().try_for_each(|note| note.append(&folder))?)
}
