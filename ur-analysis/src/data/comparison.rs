//! Where the data of two captures first differs.

use super::{distance::Distance, sharing, uncaptured::for_each_uncaptured, uses::Uses};
use crate::count;
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use ur_trace::capture::{Capture, Captured, Copied, Image, Reached};
use ur_trace::format::capture::{Argument, BLOCK, Dispatch, Hash, Node};
use ur_trace::format::notes::Source;
use ur_trace::names::KernelName;
use ur_trace::{Filter, Recording};

#[derive(Debug, Default, Serialize)]
pub struct DataComparison {
    /// How many were compared.
    pub launches: u64,
    pub copies: u64,
    /// The first of each process.
    pub results: Vec<ResultDifference>,
    pub copied: Vec<CopyDifference>,
    /// What could not be compared, and why.
    pub limits: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub struct ResultDifference {
    pub calls: [u64; 2],
    pub kernel: String,
    pub source: Option<Source>,
    pub rank: Option<u32>,
    /// Such as `argument 1: element 7 (f32) is 1.5, and was 1.0`.
    pub result: String,
    /// The first input that differs. `None` if all are equal.
    pub input: Option<String>,
    /// The captures hold all that the kernel's code is seen to use.
    pub has_all_inputs: bool,
    /// How many launches differ in all.
    pub count: u64,
}

#[derive(Debug, Serialize)]
pub struct CopyDifference {
    pub calls: [u64; 2],
    pub source: Option<Source>,
    pub rank: Option<u32>,
    pub bytes: u64,
    pub is_upload: bool,
    /// It comes before the first launch whose results differ.
    pub is_first: bool,
}

/// How a launch gets to a memory, in terms that hold for another run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Label<'a> {
    /// The position of a kernel in the launch, an argument and an offset.
    Argument(usize, u32, u32),
    Global(&'a str),
    /// Its size, and how many of that size came before it.
    Other(u64, usize),
}

fn labelled(launch: &Captured) -> BTreeMap<Label<'_>, &Reached> {
    let (mut all, mut direct, mut sizes) = (BTreeMap::new(), FxHashSet::default(), FxHashMap::default());
    for (node, dispatch) in launch.launch.dispatches().enumerate() {
        for reference in &dispatch.references {
            direct.insert(reference.memory);
            all.extend(
                launch
                    .memory(reference.memory)
                    .map(|memory| (Label::Argument(node, reference.argument, reference.offset), memory)),
            );
        }
    }
    for reached in launch.reached.iter().filter(|reached| !direct.contains(&reached.memory.id)) {
        let other = || {
            Label::Other(reached.memory.size, *sizes.entry(reached.memory.size).and_modify(|n| *n += 1).or_insert(0))
        };
        all.insert(reached.memory.global.as_ref().map_or_else(other, |(_, name)| Label::Global(name)), reached);
    }
    all
}

fn in_common([a, b]: [&Captured; 2]) -> impl Iterator<Item = [&Reached; 2]> {
    let theirs = labelled(b);
    labelled(a).into_iter().filter_map(move |(label, ours)| Some([ours, *theirs.get(&label)?]))
}

fn differs([a, b]: [&Image; 2], block: usize) -> bool {
    a.blocks.len() != b.blocks.len() || (a.blocks[block] != b.blocks[block] && a.portable(block) != b.portable(block))
}

/// The first block that either launch changed, and that they left different.
fn first_result(pair: [&Captured; 2]) -> Option<([&Reached; 2], usize)> {
    in_common(pair).filter(|both| both.iter().any(|memory| memory.is_changed())).find_map(|memories| {
        let is_changed =
            |block| memories.iter().any(|memory| memory.before.blocks.get(block) != memory.after.blocks.get(block));
        let mut blocks = 0..memories[0].after.blocks.len();
        Some((
            memories,
            blocks.find(|&block| is_changed(block) && differs(memories.map(|memory| &*memory.after), block))?,
        ))
    })
}

/// Stands for a launch's results, whichever launch of its kernel it was.
fn digest(launch: &Captured) -> Vec<Hash> {
    let changed = launch.reached.iter().filter(|reached| reached.is_changed());
    changed.flat_map(|reached| (0..reached.after.blocks.len()).map(|block| reached.after.portable(block))).collect()
}

/// Each of `ours` with the one of `theirs` that has the same key, and as many before it that have that key.
fn paired<'a, T, K: Eq + std::hash::Hash>(
    [ours, theirs]: [&'a [T]; 2],
    key: impl Fn(usize, &'a T) -> K,
) -> impl Iterator<Item = (&'a T, Option<&'a T>)> {
    let mut waiting = FxHashMap::<K, VecDeque<&T>>::default();
    theirs.iter().for_each(|item| waiting.entry(key(1, item)).or_default().push_back(item));
    ours.iter().map(move |item| (item, waiting.get_mut(&key(0, item)).and_then(VecDeque::pop_front)))
}

/// The id of a buffer's memory means nothing in another run.
fn is_alike(ours: &Argument, theirs: &Argument) -> bool {
    match (ours, theirs) {
        (Argument::Buffer { part: ours, .. }, Argument::Buffer { part: theirs, .. }) => ours == theirs,
        (Argument::Local(ours), Argument::Local(theirs)) => ours == theirs,
        _ => ours.bytes() == theirs.bytes(),
    }
}

/// Of a graph: the offsets, the size and the pattern of each copy and fill.
fn transfers(launch: &Captured) -> impl Iterator<Item = (u64, u64, u64, &[u8])> {
    launch.launch.nodes.iter().filter_map(|node| match node {
        Node::Kernel(_) => None,
        Node::Copy { from, to, size } => Some((from.1, to.1, *size, &[][..])),
        Node::Fill { to, size, pattern } => Some((0, to.1, *size, &pattern[..])),
    })
}

struct Sides<'a> {
    recordings: [&'a Recording; 2],
    captures: [&'a Capture<'a>; 2],
    /// Threads may have taken their turns in another order.
    has_threads: bool,
}

impl Sides<'_> {
    fn symbols(&self, side: usize, launch: &Captured) -> Vec<&str> {
        launch
            .launch
            .dispatches()
            .map(|dispatch| self.captures[side].kernels[&dispatch.kernel].0.symbol.as_str())
            .collect()
    }

    fn describe(
        &self,
        launch: &Captured,
        memories: [&Reached; 2],
        images: [&Image; 2],
        block: usize,
        uses: &Uses,
    ) -> String {
        let ([a, b], way) = (memories.map(|memory| memory.memory.size), launch.way_to(&memories[0].memory));
        if a != b {
            return format!("{way} has {b} bytes, and had {a}");
        }
        let used = uses.of_memory(&launch.launch, memories[0].memory.id);
        let (element, start) = (used.written.or(used.read), (block * BLOCK) as u64);
        let [ours, theirs] = [0, 1].map(|side| self.captures[side].blocks.get(images[side].blocks[block]).ok());
        match ours.zip(theirs).filter(|_| images[0].pointers.is_empty()) {
            Some((ours, theirs)) => {
                let mut distance = Distance::default();
                distance.add(element, start, &ours, &theirs);
                format!("{way}: {}", distance.describe(element))
            }
            None => format!("{way}, first within bytes {start} to {}", a.min(start + BLOCK as u64)),
        }
    }

    fn first_argument(&self, [a, b]: [&Dispatch; 2]) -> Option<String> {
        let [ours, theirs] = [(0, a), (1, b)].map(|(side, launch)| {
            let capture = self.captures[side];
            &capture.programs[&capture.kernels[&launch.kernel].0.program].modules
        });
        let modules = || ours.iter().zip(theirs);
        let [arguments, others] = [a, b].map(|dispatch| dispatch.relocated(|_| 0));
        let argument = arguments.iter().zip(&others).find(|(a, b)| a.0 != b.0 || !is_alike(&a.1, &b.1));
        let causes = [
            (a.ranges != b.ranges).then(|| "the size of the launch".into()),
            modules().any(|(a, b)| a.constants != b.constants).then(|| "the specialization constants".into()),
            argument.map(|(differing, _)| format!("argument {}", differing.0)),
        ];
        causes.into_iter().flatten().next()
    }

    fn first_input(&self, pair @ [a, b]: [&Captured; 2], uses: &Uses) -> Option<String> {
        let mut dispatches = a.launch.dispatches().zip(b.launch.dispatches());
        let mut read = in_common(pair).filter(|both| !uses.of_memory(&a.launch, both[0].memory.id).is_unread);
        let mut contents = || {
            read.find_map(|memories| {
                let images = memories.map(|memory| &*memory.before);
                let block = (0..images[0].blocks.len()).find(|&block| differs(images, block))?;
                Some(self.describe(a, memories, images, block, uses))
            })
        };
        let [had, has] = pair.map(|launch| launch.reached.len() as u64);
        sharing::difference(pair.map(|launch| &launch.launch))
            .or_else(|| dispatches.find_map(|(a, b)| self.first_argument([a, b])))
            .or_else(|| transfers(a).ne(transfers(b)).then(|| "a copy or a fill of the graph".into()))
            .or_else(&mut contents)
            .or_else(|| (had != has).then(|| format!("it reaches {}, and reached {had}", count(has, "allocation"))))
            .or_else(|| labelled(a).keys().ne(labelled(b).keys()).then(|| "it reaches other allocations".into()))
    }

    fn is_kept(&self, side: usize, launch: &Captured, filter: &Filter) -> bool {
        let kernels = launch.launch.dispatches().map(|dispatch| &self.captures[side].kernels[&dispatch.kernel].1);
        filter.names.keeps(&kernels.flat_map(|kernel| KernelName::forms(Some(kernel))).collect::<Vec<_>>())
    }

    /// How many of one run's launches the filter keeps, with those that came after its capture had stopped.
    fn kept(&self, side: usize, filter: &Filter) -> u64 {
        let capture = self.captures[side];
        let mut kept = capture.launches.iter().filter(|launch| self.is_kept(side, launch, filter)).count() as u64;
        for_each_uncaptured(self.recordings[side], capture, &filter.names, |_| kept += 1);
        kept
    }

    /// Returns the position of the first launch whose results differ.
    fn compare_launches(&self, filter: &Filter, all: &mut DataComparison) -> Result<usize> {
        let [ours, theirs] = self.captures;
        let others =
            theirs.launches.iter().filter(|_| self.has_threads).map(|launch| (self.symbols(1, launch), digest(launch)));
        let (others, mut first, mut differing) = (others.collect::<FxHashSet<_>>(), None, 0);
        for (position, (a, b)) in
            paired([&ours.launches, &theirs.launches], |side, launch| self.symbols(side, launch)).enumerate()
        {
            let Some(b) = b.filter(|b| self.is_kept(0, a, filter) && a.outcome().is_some() && b.outcome().is_some())
            else {
                continue;
            };
            all.launches += 1;
            if let Some(found) = first_result([a, b]).filter(|_| !others.contains(&(self.symbols(0, a), digest(a)))) {
                (first, differing) = (first.or(Some((position, [a, b], found))), differing + 1);
            }
        }
        let Some((position, pair @ [a, _], (memories, block))) = first else { return Ok(usize::MAX) };
        let uses = Uses::of(ours)?;
        all.results.push(ResultDifference {
            calls: pair.map(|launch| launch.call),
            kernel: ours.name(&a.launch),
            source: ours.process.source(a.launch.origin.source).cloned(),
            rank: ours.process.start.rank,
            result: self.describe(a, memories, memories.map(|memory| &*memory.after), block, &uses),
            input: self.first_input(pair, &uses),
            has_all_inputs: uses.knows(&a.launch) && a.launch.dispatches().all(|kernel| uses.strays(kernel).is_empty()),
            count: differing,
        });
        Ok(position)
    }

    fn compare_copies(&self, first_launch: usize, all: &mut DataComparison) {
        let [ours, theirs] = self.captures;
        let others: FxHashSet<_> =
            theirs.copies.iter().filter(|_| self.has_threads).flat_map(|copy| copy.hashes).collect();
        let pairs = paired([&ours.copies, &theirs.copies], |_, copy: &Copied| (copy.size, copy.is_upload));
        let is_same =
            |(a, b): &(&Copied, &Copied)| a.hashes.iter().zip(b.hashes).any(|(a, b)| *a == b || others.contains(a));
        let first = pairs.filter_map(|(a, b)| Some((a, b?))).inspect(|_| all.copies += 1).find(|pair| !is_same(pair));
        all.copied.extend(first.map(|(a, b)| CopyDifference {
            calls: [(ours, a), (theirs, b)].map(|(capture, copy)| capture.process.call_id(&copy.origin).unwrap_or(0)),
            source: ours.process.source(a.origin.source).cloned(),
            rank: ours.process.start.rank,
            bytes: a.size,
            is_upload: a.is_upload,
            is_first: a.position <= first_launch,
        }));
    }
}

impl DataComparison {
    /// `None` if neither recording was made with `--data`.
    pub fn of(recordings: [&Recording; 2], filter: &Filter) -> Result<Option<Self>> {
        let [ours, theirs] = recordings.map(|recording| Capture::all(recording, &filter.ranks));
        let (ours, theirs, mut all) = (ours?, theirs?, Self::default());
        if ours.is_empty() && theirs.is_empty() {
            return Ok(None);
        }
        if ours.len() != theirs.len() {
            all.limits
                .insert("data is compared only in the processes that both recordings captured with --data".into());
        }
        let mut kept = 0;
        for (a, b) in paired([&ours, &theirs], |_, capture| capture.process.rank()).filter_map(|(a, b)| Some((a, b?))) {
            let has_threads = [a, b].iter().any(|capture| {
                let origins = capture
                    .launches
                    .iter()
                    .map(|launch| launch.launch.origin)
                    .chain(capture.copies.iter().map(|copy| copy.origin));
                origins.map(|origin| origin.thread).collect::<FxHashSet<_>>().len() > 1
            });
            let sides = Sides { recordings, captures: [a, b], has_threads };
            let first = sides.compare_launches(filter, &mut all)?;
            sides.compare_copies(first, &mut all);
            kept += sides.kept(0, filter).max(sides.kept(1, filter));
        }
        if kept > all.launches {
            let launches = count(kept - all.launches, "launch");
            all.limits.insert(format!("the data of {launches} is not compared, since one capture lacks it"));
        }
        Ok(Some(all))
    }

    pub fn differs(&self) -> bool {
        !self.results.is_empty() || !self.copied.is_empty()
    }
}
