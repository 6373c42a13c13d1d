//! One recording as steps. They wait in a scratch file, so that two threads can be read side by side in bounded memory.

use super::builds::Builds;
use super::normalise::{Recipe, Standing};
use super::residue::Residue;
use super::spool::Slots;
use super::step::{Ordering, Scope, Step};
use super::value::Value;
use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::{fs::File, io::Write, mem::take, os::unix::fs::FileExt, sync::Arc};
use ur_abi::Action;
use ur_model::{Facts, Frontier, Model, Order};
use ur_trace::recording::{CALLS_PER_THREAD, Process};
use ur_trace::{Event, Filter, Recording, Timeline, timeline::CallView};

/// Steps are written out once all threads together hold this many bytes.
const HELD: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Thread {
    /// Counts the threads of its rank that have steps, from 1.
    pub number: usize,
    /// Counts the processes of its rank that have steps.
    pub process: usize,
    /// Its process runs SYCL and has several threads, so the runtime may have submitted work late, or from its own.
    pub may_be_deferred: bool,
    pub steps: u64,
    /// What it has waited for since its last step.
    pub waited: Frontier,
    /// All that its process waited for.
    pub seen: Arc<Frontier>,
    /// Of its steps without, and with, their by-value arguments.
    hashes: [FxHasher; 2],
    /// Where its steps are in the file.
    blocks: Vec<(u64, usize)>,
    held: Vec<u8>,
    slots: Slots,
    /// These two are as they were at its last step.
    after: Frontier,
    ended: Vec<u64>,
}

/// One side of a [`Comparison`](super::Comparison).
pub struct Run {
    file: File,
    len: u64,
    /// By rank, in the order of their first steps.
    pub(super) threads: BTreeMap<u32, Vec<Thread>>,
    pub(super) builds: Builds,
    /// The other steps that have no order, with their counts, and whether every release and back end has as many.
    pub(super) unordered: BTreeMap<String, (u64, bool)>,
    /// Its releases and back ends.
    pub(super) stack: BTreeSet<String>,
    pub(super) residue: Residue,
    /// What the model could not follow.
    pub(super) limits: BTreeSet<String>,
}

/// Adds one process to a [`Run`].
pub(crate) struct Reader<'a> {
    run: &'a mut Run,
    model: Model<'a>,
    recipes: Vec<Recipe>,
    /// In the order of their first steps.
    threads: Vec<Thread>,
    /// By the number that a thread has in the recording.
    positions: FxHashMap<u64, usize>,
    /// The first two threads that made any call.
    callers: Vec<u64>,
    /// The numbers of the kernels whose padding the run has.
    padded: FxHashSet<u32>,
    held: usize,
    turns: u64,
}

fn scratch_failure() -> String {
    format!("cannot write a scratch file in {}, the folder that TMPDIR chooses", std::env::temp_dir().display())
}

impl Run {
    pub(crate) fn new() -> Result<Self> {
        let (threads, builds, unordered, stack, residue, limits) = Default::default();
        let file = tempfile::tempfile().with_context(scratch_failure)?;
        Ok(Self { file, len: 0, threads, builds, unordered, stack, residue, limits })
    }

    pub fn read(recording: &Recording, filter: &Filter) -> Result<Self> {
        let (mut run, all) = (Self::new()?, filter.ranks_alone());
        for part in Timeline::new(recording, &all).split() {
            let (_, process) = part.processes().next().expect("it has one");
            let mut reader = Reader::new(&mut run, process, filter);
            part.for_each(|event| if let Event::Call(call) = event { reader.see(&call) } else { Ok(()) })?;
            reader.finish()?;
        }
        Ok(run)
    }

    fn write(&mut self, threads: &mut [Thread]) -> Result<()> {
        for thread in threads.iter_mut().filter(|thread| !thread.held.is_empty()) {
            thread.blocks.push((self.len, thread.held.len()));
            self.len += thread.held.len() as u64;
            self.file.write_all(&take(&mut thread.held)).with_context(scratch_failure)?;
        }
        Ok(())
    }

    pub(super) fn steps<'a>(&'a self, thread: &'a Thread) -> impl Iterator<Item = Result<Step>> + 'a {
        let (mut blocks, mut bytes, mut at, mut slots) = (thread.blocks.iter(), Vec::new(), 0, Slots::default());
        let mut next = move || {
            if at == bytes.len() {
                let Some(&(offset, len)) = blocks.next() else { return Ok(None) };
                (bytes, at) = (vec![0; len], 0);
                self.file.read_exact_at(&mut bytes, offset)?;
            }
            let (step, rest) = slots.read(&bytes[at..])?;
            at = bytes.len() - rest.len();
            Ok(Some(step))
        };
        std::iter::from_fn(move || next().transpose())
    }
}

impl<'a> Reader<'a> {
    pub fn new(run: &'a mut Run, process: &'a Process, filter: &'a Filter) -> Self {
        let queues = process.objects.values().flatten().filter(|noted| noted.object.kind == "queue");
        run.stack
            .extend(queues.filter_map(|noted| noted.object.backend.clone()).chain([process.runtime.release.clone()]));
        run.residue.next_process();
        if process.objects.values().flatten().any(|noted| noted.object.constants_unknown) {
            run.limits
                .insert("some kernels' specialization constants are compared only where a call has set them".into());
        }
        let recipes = process.release.schema.functions.iter().map(Recipe::of).collect();
        let (threads, positions, callers, padded, held, turns) = Default::default();
        Self { run, model: Model::new(process, filter), recipes, threads, positions, callers, padded, held, turns }
    }

    /// To be given every call, in order.
    pub fn see(&mut self, call: &CallView) -> Result<()> {
        let Self { run, model, recipes, threads, positions, callers, padded, held, turns } = self;
        let number = call.id / CALLS_PER_THREAD;
        if callers.len() < 2 && !callers.contains(&number) {
            callers.push(number);
        }
        model.see(call, |known, facts| {
            facts.objects.iter().for_each(|(handle, _)| run.residue.handle(*handle));
            facts.allocation.iter().for_each(|made| run.residue.allocation(made.start));
            if !facts.mark.is_kept {
                return Ok(());
            }
            match recipes[call.function].step(known, facts, call) {
                None if call.declaration().effects.action == Some(Action::Load) => run.builds.load(call),
                None => {}
                Some((Standing::Anywhere, step)) if call.declaration().builds() => run.builds.add(call, &step),
                Some((Standing::Anywhere, step)) => {
                    run.unordered.entry(step.text()).or_insert((0, call.declaration().frees())).0 += 1
                }
                Some((Standing::Ordered, mut step)) => {
                    let at = *positions.entry(number).or_insert_with(|| {
                        threads.push(Thread::default());
                        threads.len() - 1
                    });
                    step.add_remains(&mut run.residue);
                    let kernel = step.kernel.as_ref().and_then(|_| call.noted_kernel()).map(|noted| &noted.object);
                    if let Some(kernel) =
                        kernel.filter(|kernel| !kernel.padding.is_empty() && padded.insert(kernel.number))
                    {
                        kernel.padding.iter().for_each(|padding| step.add_padding(padding, &mut run.residue));
                    }
                    step.ordering = threads[at].ordering(*turns, &known.order, facts);
                    *turns += 1;
                    // Before it finishes a queue, SYCL may wait for some of its events. So waits count at the next work.
                    if call.declaration().effects.waits.is_none() {
                        step.ordering.waited = take(&mut threads[at].waited);
                    }
                    *held += threads[at].add(&step)?;
                }
            }
            if let Some(&at) = positions.get(&number).filter(|_| !facts.waited.tasks().is_empty()) {
                threads[at].waited.join(&facts.waited);
            }
            anyhow::Ok(())
        })?;
        if *held > HELD {
            *held = 0;
            run.write(threads)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.run.write(&mut self.threads)?;
        let known = self.model.finish();
        let unseen = (!known.sight.order).then(|| "the order of work is not compared, since calls are missing".into());
        self.run.limits.extend(known.notes().into_iter().chain(unseen));
        let (all, seen) = (self.run.threads.entry(known.process.rank()).or_default(), Arc::new(known.order.seen()));
        let process = all.last().map_or(0, |thread| thread.process + 1);
        let may_be_deferred = known.process.runtime.through_sycl && self.callers.len() > 1;
        for thread in self.threads {
            let (number, seen) = (all.len() + 1, seen.clone());
            all.push(Thread {
                number,
                process,
                may_be_deferred,
                seen,
                ended: Vec::new(),
                slots: Slots::default(),
                ..thread
            });
        }
        Ok(())
    }
}

impl Thread {
    fn ordering(&mut self, turn: u64, order: &Order, facts: &Facts) -> Ordering {
        let after = (facts.after != self.after).then(|| facts.after.clone());
        after.iter().for_each(|after| self.after.clone_from(after));
        let (is_prompt, ended) =
            (facts.allocation.is_some() && facts.task.is_none(), order.ended_since(&mut self.ended));
        Ordering { turn, task: facts.task, is_prompt, after, waited: Frontier::default(), ended }
    }

    /// Returns how many bytes it took.
    fn add(&mut self, step: &Step) -> Result<usize> {
        let before = self.held.len();
        self.slots.write(step, &mut self.held)?;
        self.steps += 1;
        self.hashes.iter_mut().for_each(|hash| step.name.hash(hash));
        for field in step.fields.iter().filter(|field| field.scope != Scope::Detail) {
            match &field.value {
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
