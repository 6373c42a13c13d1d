//! The sizes that kernels were launched with, for their spans.

use super::{CallView, DeviceView};
use crate::decode::Args;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use ur_abi::{Function, Ref, Work};

/// Of one kernel. A span that comes after more changes of size than this has none.
const REMEMBERED: usize = 1 << 14;

/// In work-items. A dimension that is not used is 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Shape {
    pub global: [u64; 3],
    /// `None` if the driver chooses.
    pub local: Option<[u64; 3]>,
}

impl Shape {
    pub fn items(&self) -> u64 {
        self.global.into_iter().fold(1, u64::saturating_mul)
    }

    pub fn group(&self) -> Option<u64> {
        Some(self.local?.into_iter().fold(1, u64::saturating_mul))
    }
}

/// The parameters of a launch that give its sizes.
pub struct SizeParams {
    sizes: [Ref; 2],
    offset: Option<Ref>,
}

impl SizeParams {
    pub fn of(function: &Function) -> Option<Self> {
        let find = |name: &str| {
            let (index, param) = function.params.iter().enumerate().find(|(_, param)| param.name == name)?;
            Some(Ref { name: name.into(), index, offset: param.offset })
        };
        Some(Self { sizes: [find("pGlobalWorkSize")?, find("pLocalWorkSize")?], offset: find("pGlobalWorkOffset") })
    }

    pub fn shape(&self, args: &Args) -> Shape {
        let [global, local] = self.sizes.each_ref().map(|param| {
            let (mut sizes, mut at) = ([1; 3], 0);
            args.values(param, |size| (sizes[at.min(2)], at) = (size, at + 1));
            Some(sizes).filter(|_| at > 0 && sizes[0] > 0)
        });
        Shape { global: global.unwrap_or([0, 1, 1]), local }
    }

    /// Whether the ids of its work-items start above 0.
    pub fn has_offset(&self, args: &Args) -> bool {
        let mut has_offset = false;
        self.offset.iter().for_each(|param| args.values(param, |offset| has_offset |= offset > 0));
        has_offset
    }
}

/// Of one process.
#[derive(Default)]
pub struct Shapes {
    /// By function.
    params: FxHashMap<usize, Option<SizeParams>>,
    /// By the handle of a kernel: when each size began to be used.
    kernels: FxHashMap<u64, VecDeque<(u64, Shape)>>,
    /// The function and inputs of the last launch. A loop often repeats it.
    last: (usize, Vec<u64>),
}

impl Shapes {
    /// To be given every call that launches or appends a kernel, in order.
    pub fn see(&mut self, call: &CallView) -> Option<()> {
        let (function, args) = (call.declaration(), call.args());
        if function.work() != Some(Work::Kernel) || (self.last.0 == call.function && self.last.1 == args.inputs) {
            return None;
        }
        self.last.0 = call.function;
        args.inputs.clone_into(&mut self.last.1);
        let shape = self.params.entry(call.function).or_insert_with(|| SizeParams::of(function)).as_ref()?.shape(&args);
        let known = self.kernels.entry(args.value(&function.effects.runs)?).or_default();
        if known.back().is_none_or(|last| last.1 != shape) {
            known.drain(..known.len().saturating_sub(REMEMBERED));
            known.push_back((call.start, shape));
        }
        Some(())
    }

    #[inline]
    pub fn of(&self, span: &DeviceView) -> Option<Shape> {
        let launch = span.span.appended.or(span.span.submitted.filter(|_| span.call_is_shown))?;
        let (known, at) = (self.kernels.get(&launch.subject)?, span.process.clock.at(launch.origin.ticks));
        let (_, shape) = known.get(known.partition_point(|entry| entry.0 <= at).checked_sub(1)?)?;
        (launch.work == Work::Kernel).then_some(*shape)
    }
}
