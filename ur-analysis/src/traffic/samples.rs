//! Keeps the arguments of the launches that stand for all. It is far quicker than the model, so the report can afford it.

use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use ur_abi::{Action, Work};
use ur_kernel::Shape;
use ur_trace::args::{KernelArg, KernelArgs};
use ur_trace::names::KernelName;
use ur_trace::recording::{Noted, Process};
use ur_trace::timeline::{CallView, SizeParams};

/// Of one kernel, so many different launches are all kept. Of the rest, ever fewer are.
const MOST_DISTINCT: usize = 32;

/// The number of a kernel, and the address of the name that its label gives it.
type Key = (u32, usize);

pub struct Sample {
    pub shape: Shape,
    /// Sorted by index.
    pub arguments: Vec<(u64, KernelArg)>,
    /// The start and the size of each allocation that an argument points into.
    pub allocations: Vec<(u64, u64)>,
    /// How many launches were the same, and how many it stands for beside those, weighed by their sizes.
    pub launches: f64,
    pub others: f64,
}

pub struct Sampled<'a> {
    pub kernel: &'a Noted,
    pub name: KernelName,
    pub samples: Vec<Sample>,
    /// Of its first launch: the queue or graph, the time and the id of the source.
    pub first: (u64, u64, u32),
    pub launches: u64,
    /// By a hash of its shape and its arguments, a position in `samples`.
    positions: FxHashMap<u64, usize>,
    /// How many launches were like no sample, and at which of them the next is kept.
    unlike: u64,
    next_kept: u64,
}

pub struct Samples<'a> {
    process: &'a Process,
    /// By function: whether it matters, and for a launch where its sizes are.
    functions: Vec<(bool, Option<SizeParams>)>,
    arguments: KernelArgs,
    pub kernels: FxHashMap<Key, Sampled<'a>>,
    /// By the handle of a graph, the kernel and the sample of each node.
    graphs: FxHashMap<u64, Vec<(Key, usize)>>,
}

impl<'a> Samples<'a> {
    pub fn new(process: &'a Process) -> Self {
        let role = |function: &ur_abi::Function| {
            let (effects, is_launch) = (&function.effects, function.work() == Some(Work::Kernel));
            let makes = matches!(function.kind_of(effects.creates.as_ref()), Some("kernel" | "command_buffer"));
            let matters = is_launch
                || makes
                || effects.action == Some(Action::SetArgument)
                || function.work() == Some(Work::Graph);
            (matters, is_launch.then(|| SizeParams::of(function)).flatten())
        };
        let functions = process.release.schema.functions.iter().map(role).collect();
        Self {
            process,
            functions,
            arguments: KernelArgs::default(),
            kernels: FxHashMap::default(),
            graphs: FxHashMap::default(),
        }
    }

    #[inline(always)]
    pub fn see(&mut self, call: &CallView) {
        if self.functions[call.function].0 && !call.failed() {
            self.follow(call);
        }
    }

    fn follow(&mut self, call: &CallView) -> Option<()> {
        let (args, effects) = (call.args(), &call.declaration().effects);
        self.arguments.observe(call);
        if let Some(made) = args.value(&effects.creates) {
            return self.graphs.remove(&made).map(drop);
        }
        let subject = args.value(&effects.runs)?;
        let Some(sizes) = &self.functions[call.function].1 else {
            for (kernel, position) in self.graphs.get(&subject)? {
                let sampled = self.kernels.get_mut(kernel)?;
                (sampled.launches, sampled.samples[*position].launches) =
                    (sampled.launches + 1, sampled.samples[*position].launches + 1.0);
            }
            return Some(());
        };
        let (size, kernel) = (sizes.shape(&args), self.process.noted(subject, call.start)?);
        let shape = Shape { global: size.global, local: size.local, has_offset: sizes.has_offset(&args) };
        let (graph, key) = (args.value(&effects.graph), FxBuildHasher.hash_one((shape, self.arguments.hash(subject))));
        let name = call.kernel()?;
        let own = (kernel.object.number, std::ptr::from_ref(name).addr());
        let sampled = self.kernels.entry(own).or_insert_with(|| Sampled {
            kernel,
            name: name.clone(),
            samples: Vec::new(),
            first: (args.word(0), call.start, call.origin),
            launches: 0,
            positions: FxHashMap::default(),
            unlike: 0,
            next_kept: 0,
        });
        let known = sampled.positions.get(&key).copied().or_else(|| {
            sampled.unlike += 1;
            (sampled.samples.len() < MOST_DISTINCT || sampled.unlike >= sampled.next_kept).then_some(())?;
            // The odd step keeps it from falling in with a loop.
            sampled.next_kept = sampled.unlike + ((sampled.unlike / 4) | 1);
            let arguments = Vec::from_iter(self.arguments.of(call).map(|(&index, value)| (index, value.clone())));
            let words =
                arguments.iter().flat_map(|(_, value)| (0..).step_by(8).map_while(|offset| value.word(offset, 8)));
            let allocations = words
                .filter_map(|word| call.allocations.with_start(word))
                .map(|(start, held)| (start, held.size))
                .collect();
            sampled.samples.push(Sample { shape, arguments, allocations, launches: 0.0, others: 0.0 });
            sampled.positions.insert(key, sampled.samples.len() - 1);
            Some(sampled.samples.len() - 1)
        });
        let nearest =
            || sampled.samples.iter().rposition(|sample| sample.shape == shape).unwrap_or(sampled.samples.len() - 1);
        let position = known.unwrap_or_else(nearest);
        let sample = &mut sampled.samples[position];
        match (graph, known) {
            (Some(graph), _) => self.graphs.entry(graph).or_default().push((own, position)),
            (None, Some(_)) => sample.launches += 1.0,
            (None, None) => sample.others += shape.items() / sample.shape.items().max(1.0),
        }
        sampled.launches += u64::from(graph.is_none());
        Some(())
    }
}
