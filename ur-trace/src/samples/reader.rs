//! Gives the changes of one process's threads in order, with one block in memory.

use super::stacks::{Numbering, Stacks};
use crate::format::samples::{self, Block, Change, Lead};
use crate::recording::{Process, Recording, SampleFiles};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::{collections::BTreeMap, fs::File, path::PathBuf};

#[derive(Debug, Clone)]
pub struct Moment {
    /// On the recording's clock.
    pub ns: u64,
    pub tid: u32,
    /// Its stack is one of [`SampleReader::stacks`].
    pub change: Change,
}

pub struct SampleReader<'a> {
    recording: &'a Recording,
    process: &'a Process,
    files: &'a SampleFiles,
    unread: &'a [u64],
    file: Option<(PathBuf, BufReader<File>, Numbering)>,
    moments: std::vec::IntoIter<Moment>,
    /// An `exec` keeps the pid, so the moments outside these times are of another image.
    life: std::ops::Range<u64>,
    pub stacks: Stacks<'a>,
}

/// The next block of this process. `None` at the end of the file.
fn next_block(file: &mut BufReader<File>, pid: u32) -> io::Result<Option<Block>> {
    while !file.fill_buf()?.is_empty() {
        let (mut lead, mut bytes) = (Lead::default(), Vec::new());
        file.read_exact(bytemuck::bytes_of_mut(&mut lead))?;
        if lead.pid != pid {
            file.seek_relative(lead.bytes.into())?;
            continue;
        }
        file.take(lead.bytes.into()).read_to_end(&mut bytes)?;
        return Block::unpack(lead, &bytes).map(Some).ok_or(io::ErrorKind::InvalidData.into());
    }
    Ok(None)
}

impl<'a> SampleReader<'a> {
    /// `None` if the process was not sampled.
    pub fn new(recording: &'a Recording, process: &'a Process) -> Option<Self> {
        let (files, start) = (process.samples.as_deref()?, process.start_ns());
        let is_twin = |other: &&Process| {
            other.start.pid == process.start.pid && other.samples.as_deref().is_some_and(|its| std::ptr::eq(its, files))
        };
        let starts = recording.processes.iter().filter(is_twin).map(Process::start_ns);
        let from = if starts.clone().any(|other| other < start) { start } else { 0 };
        Some(Self {
            recording,
            process,
            files,
            unread: &files.numbers,
            file: None,
            moments: Vec::new().into_iter(),
            life: from..starts.filter(|&other| other > start).min().unwrap_or(u64::MAX),
            stacks: Stacks::new(files),
        })
    }

    fn open_next(&mut self) -> Option<()> {
        let path = self.files.folder.join(samples::file(*self.unread.split_off_first()?));
        // A live ring may have removed it by now. Of any other that is missing, the seal tells.
        self.file = File::open(&path).ok().map(|file| (path, BufReader::new(file), Numbering::default()));
        Some(())
    }

    /// `None` at the end of the file, or of what can be read of it.
    fn load(&mut self) -> Option<Vec<Moment>> {
        let (path, file, numbering) = self.file.as_mut()?;
        let read = |mut block: Block| {
            self.stacks.add(&mut block, numbering)?;
            let (mut ns, clock) = (block.start_ns, &self.process.clock);
            let moment = |(later, tid, mut change): (u64, u32, Change)| {
                ns = ns.saturating_add(later);
                if let Change::Sample(stack) | Change::Asleep(stack) = &mut change {
                    *stack = numbering.stack(*stack)?;
                }
                Some(Moment { ns: clock.at_ns(ns), tid, change })
            };
            block.changes.into_iter().map(moment).collect()
        };
        let moments = next_block(file, self.process.start.pid).transpose()?.ok().and_then(read);
        if moments.is_none() && !self.files.is_live {
            self.recording.damage.add(path, "a block of samples is damaged, and those after it cannot be read");
        }
        moments
    }
}

impl Iterator for SampleReader<'_> {
    type Item = Moment;

    fn next(&mut self) -> Option<Moment> {
        loop {
            if let Some(moment) = self.moments.find(|moment| self.life.contains(&moment.ns)) {
                return Some(moment);
            }
            match self.load() {
                Some(moments) => self.moments = moments.into_iter(),
                None => self.open_next()?,
            }
        }
    }
}

/// Writes the functions and lines of the samples into the recording of one run, where a rebuild cannot change them.
pub fn keep_symbols(recording: &Recording) -> io::Result<()> {
    let Some(files) = recording.processes.iter().find_map(|process| process.samples.as_deref()) else { return Ok(()) };
    let mut libraries = BTreeMap::new();
    for mut reader in recording.processes.iter().filter_map(|process| SampleReader::new(recording, process)) {
        reader.by_ref().for_each(drop);
        for (library, address) in reader.stacks.addresses() {
            let new = || (library.clone(), BTreeMap::new());
            let (_, addresses) = libraries.entry((library.path.clone(), library.crc)).or_insert_with(new);
            addresses.entry(address).or_insert_with(|| files.sources(library, address));
        }
    }
    let symbols = libraries.into_values().map(|(library, addresses)| (library, Vec::from_iter(addresses)));
    let json = serde_json::to_vec(&samples::Symbols::from_iter(symbols))?;
    let file = crate::format::private_file().create_new(true).open(files.folder.join(samples::SYMBOLS))?;
    let mut frame = lz4_flex::frame::FrameEncoder::new(file);
    frame.write_all(&json)?;
    frame.finish().map(drop).map_err(io::Error::from)
}
