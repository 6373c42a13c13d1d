//! Writes the files of samples.

use crate::space::Found;
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, fs, fs::File, io, io::Write, path::Path, path::PathBuf};
use ur_trace::format::samples::{self, Block, Change, Site};
use ur_trace::format::{notes::Library, private_file};

/// A file is left for the next when it is this long, which also bounds the tables in memory.
const FILE_BYTES: u64 = 2 << 20;
/// A ring has at least this many files.
const FILES_IN_RING: u64 = 4;

/// What the current file has of one process.
#[derive(Default)]
struct Tables {
    libraries: FxHashMap<Library, u32>,
    sites: FxHashMap<Site, u32>,
    stacks: FxHashMap<(u32, u32), u32>,
    /// What is not written yet, and the time of its last change.
    block: Block,
    last_ns: u64,
}

impl Tables {
    fn site(&mut self, frame: &Found) -> u32 {
        let site = match frame {
            Found::Native { elf, address, is_program } => {
                let library = self.libraries.get(&elf.library).copied().unwrap_or_else(|| {
                    self.block.libraries.push((elf.library.clone(), *is_program));
                    let position = self.libraries.len() as u32;
                    *self.libraries.entry(elf.library.clone()).or_insert(position)
                });
                Site::Native { library, address: *address }
            }
            Found::Python(frame) => {
                Site::Python { file: frame.code.file.clone(), function: frame.code.function.clone(), line: frame.line }
            }
            Found::Generated => Site::Generated,
        };
        let position = self.sites.len() as u32;
        *self.sites.entry(site).or_insert_with_key(|site| {
            self.block.sites.push(site.clone());
            position
        })
    }
}

pub struct Log {
    folder: PathBuf,
    ring: Option<u64>,
    /// The numbers and lengths of the files that are finished, oldest first.
    finished: VecDeque<(u64, u64)>,
    /// The current file, once something is in it, and its number and length.
    file: Option<File>,
    number: u64,
    bytes: u64,
    processes: FxHashMap<u32, Tables>,
    /// The first failure to write.
    failure: Option<io::Error>,
}

impl Log {
    pub fn new(folder: &Path, ring: Option<u64>) -> Self {
        let (finished, processes) = (VecDeque::new(), FxHashMap::default());
        Self { folder: folder.to_owned(), ring, finished, file: None, number: 0, bytes: 0, processes, failure: None }
    }

    /// The number of a stack in the current file. `frames` are innermost first.
    pub fn stack(&mut self, pid: u32, frames: &[Found]) -> u32 {
        let tables = self.processes.entry(pid).or_default();
        frames.iter().rfold(0, |callers, frame| {
            let (stack, number) = ((callers, tables.site(frame)), tables.stacks.len() as u32 + 1);
            *tables.stacks.entry(stack).or_insert_with(|| {
                tables.block.stacks.push(stack);
                number
            })
        })
    }

    pub fn push(&mut self, ns: u64, (pid, tid): (u32, u32), change: Change) {
        let Tables { block, last_ns, .. } = self.processes.entry(pid).or_default();
        let ns = ns.max(*last_ns);
        if block.changes.is_empty() {
            (block.start_ns, *last_ns) = (ns, ns);
        }
        block.changes.push((ns - std::mem::replace(last_ns, ns), tid, change));
    }

    /// Drops the changes of a process that are not written yet.
    pub fn forget(&mut self, pid: u32) {
        self.processes.entry(pid).or_default().block.changes.clear();
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let path = self.folder.join(samples::file(self.number));
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(private_file().create_new(true).open(path)?),
        };
        file.write_all(bytes).inspect_err(|_| _ = file.set_len(self.bytes))?;
        self.bytes += bytes.len() as u64;
        Ok(())
    }

    fn start_next_file(&mut self) {
        if self.file.take().is_some() {
            self.finished.push_back((self.number, std::mem::take(&mut self.bytes)));
            self.number += 1;
        }
        self.processes.clear();
    }

    /// Returns whether the next blocks go to a new file, which must be told all that is known of each thread.
    pub fn write(&mut self) -> bool {
        let changed = self.processes.iter_mut().filter(|(_, tables)| !tables.block.changes.is_empty());
        let (mut bytes, mut lost) = (Vec::new(), Vec::new());
        for (&pid, tables) in changed {
            lost.push((tables.last_ns, pid, tables.block.changes.len() as u64));
            bytes.extend(std::mem::take(&mut tables.block).pack(pid));
        }
        if bytes.is_empty() {
            return false;
        }
        if let Err(error) = self.append(&bytes) {
            // Later blocks would refer to the tables in this one.
            self.start_next_file();
            self.failure.get_or_insert(error);
            lost.into_iter().for_each(|(ns, pid, changes)| self.push(ns, (pid, pid), Change::Lost(changes)));
            return true;
        }
        let kept = |log: &Self| log.bytes + log.finished.iter().map(|(_, bytes)| bytes).sum::<u64>();
        while self.ring.is_some_and(|ring| kept(self) > ring) {
            let Some((oldest, _)) = self.finished.pop_front() else { break };
            _ = fs::remove_file(self.folder.join(samples::file(oldest)));
        }
        let is_full = self.bytes >= self.ring.map_or(FILE_BYTES, |ring| FILE_BYTES.min(ring / FILES_IN_RING));
        if is_full {
            self.start_next_file();
        }
        is_full
    }

    pub fn finish(self) -> io::Result<()> {
        self.failure.map_or(Ok(()), Err)
    }
}
