//! One recording as steps. They wait in a scratch file, so that two threads can be read side by side in bounded memory.

use super::normalise::{Normaliser, Place};
use super::step::{Step, Value};
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::{fs::File, io::Write, os::unix::fs::FileExt};
use ur_trace::recording::CALLS_PER_THREAD;
use ur_trace::{Event, Filter, Recording, Timeline};

/// Steps are written out once all threads together hold this many bytes.
const HELD: usize = 4 << 20;

#[derive(Default)]
pub struct Thread {
    /// Counts the threads of its rank that have steps, from 1.
    pub number: usize,
    pub steps: u64,
    /// Of its steps without, and with, their by-value arguments.
    pub hashes: [FxHasher; 2],
    /// Where its steps are in the file.
    blocks: Vec<(u64, usize)>,
    held: Vec<u8>,
}

pub struct Run {
    file: File,
    /// By rank, in the order of their first steps.
    pub threads: BTreeMap<u32, Vec<Thread>>,
    /// The steps that have no order, with their counts.
    pub unordered: BTreeMap<String, u64>,
    /// Its releases and back ends.
    pub stack: BTreeSet<String>,
    /// All that [`Step::remains`] gave.
    pub remains: FxHashSet<u64>,
}

impl Run {
    pub fn read(recording: &Recording, filter: &Filter) -> Result<Self> {
        let mut run = Self {
            file: tempfile::tempfile()?,
            threads: BTreeMap::new(),
            unordered: BTreeMap::new(),
            stack: BTreeSet::new(),
            remains: FxHashSet::default(),
        };
        let (all, mut len) = (filter.ranks_alone(), 0);
        for part in Timeline::new(recording, &all).split() {
            let (_, process) = part.processes().next().expect("it has one");
            let used = process
                .objects
                .values()
                .flatten()
                .filter(|it| it.object.kind == "queue")
                .filter_map(|it| it.object.backend.clone());
            run.stack.extend(used.chain([process.runtime.release.clone()]));
            let threads = run.threads.entry(process.rank()).or_default();
            let (mut normaliser, mut positions, mut held, first) =
                (Normaliser::default(), FxHashMap::default(), 0, threads.len());
            let mut write = |threads: &mut [Thread]| {
                for thread in threads.iter_mut().filter(|thread| !thread.held.is_empty()) {
                    thread.blocks.push((len, thread.held.len()));
                    len += thread.held.len() as u64;
                    run.file.write_all(&std::mem::take(&mut thread.held))?;
                }
                anyhow::Ok(())
            };
            part.for_each(|event| {
                let Event::Call(call) = event else { return Ok(()) };
                match normaliser.step(&call).filter(|_| filter.keeps(&call)) {
                    None => {}
                    Some((Place::Anywhere, step)) => *run.unordered.entry(step.text()).or_default() += 1,
                    Some((Place::Ordered, step)) => {
                        let at = *positions.entry(call.id / CALLS_PER_THREAD).or_insert_with(|| {
                            threads.push(Thread { number: threads.len() + 1, ..Thread::default() });
                            threads.len() - 1
                        });
                        run.remains.extend(step.remains());
                        held += threads[at].add(&step)?;
                    }
                }
                if held > HELD {
                    held = 0;
                    write(&mut threads[first..])?;
                }
                anyhow::Ok(())
            })?;
            write(&mut threads[first..])?;
        }
        Ok(run)
    }

    pub fn steps<'a>(&'a self, thread: Option<&'a Thread>) -> impl Iterator<Item = Result<Step>> + 'a {
        let (mut blocks, mut bytes, mut at) = (thread.into_iter().flat_map(|thread| &thread.blocks), Vec::new(), 0);
        let mut next = move || {
            if at == bytes.len() {
                let Some(&(offset, len)) = blocks.next() else { return Ok(None) };
                (bytes, at) = (vec![0; len], 0);
                self.file.read_exact_at(&mut bytes, offset)?;
            }
            let (step, rest) = postcard::take_from_bytes(&bytes[at..])?;
            at = bytes.len() - rest.len();
            Ok(Some(step))
        };
        std::iter::from_fn(move || next().transpose())
    }
}

impl Thread {
    /// Returns how many bytes it took.
    fn add(&mut self, step: &Step) -> Result<usize> {
        let before = self.held.len();
        postcard::to_io(step, &mut self.held)?;
        self.steps += 1;
        self.hashes.iter_mut().for_each(|hash| step.name.hash(hash));
        for (_, value) in &step.fields {
            match value {
                Value::Text(text) => self.hashes.iter_mut().for_each(|hash| text.hash(hash)),
                // Longer ones hold addresses.
                Value::Bytes(bytes, pointers) if bytes.len() <= 8 && pointers.is_empty() => {
                    bytes.hash(&mut self.hashes[1])
                }
                Value::Bytes(_, pointers) => pointers.hash(&mut self.hashes[1]),
            }
        }
        Ok(self.held.len() - before)
    }

    pub fn key(&self, exact: bool) -> u64 {
        self.hashes[usize::from(exact)].finish()
    }
}
