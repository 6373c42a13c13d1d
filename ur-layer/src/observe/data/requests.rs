//! What a call asks a device to do, in the call's own terms: handles and addresses.

use super::{memories::Side, programs::Programs};
use crate::ur::inputs;
use ur_abi::{Function, Meaning, Ref, Region, Type, Work};
use ur_trace::args::{KernelArg, Leaf, Settings};
use ur_trace::format::notes::Padding;
use ur_trace::spirv::Global;

/// What a launch may have that changes no result.
const HARMLESS: &str = "OPPORTUNISTIC_QUEUE_SERIALIZE";

#[derive(Clone)]
pub struct KernelRequest {
    pub kernel: u32,
    pub symbol: String,
    /// Its id and its handle.
    pub program: (u32, u64),
    pub globals: Vec<Global>,
    pub ranges: [Vec<u64>; 3],
    pub arguments: Vec<(u32, KernelArg)>,
}

#[derive(Clone)]
pub enum Request {
    Kernel(KernelRequest),
    Copy { from: Side, to: Side, size: u64 },
    Fill { to: Side, size: u64, pattern: Vec<u8> },
}

/// Those of one launch: a kernel, or the nodes of a graph.
#[derive(Clone, Default)]
pub struct Requests {
    pub all: Vec<Request>,
    /// Why they cannot be run again.
    pub lacks: Option<&'static str>,
}

/// Reads the calls to one function that submits work or sets an argument.
#[derive(Clone)]
pub struct Reader {
    pub function: &'static Function,
    /// The positions of a launch's offset, global size and group size.
    ranges: [Option<usize>; 3],
    is_cooperative: bool,
}

/// The arguments in a launch's inputs, and the rest of them.
#[derive(Default)]
struct Given {
    settings: Settings,
    ranges: [Vec<u64>; 3],
    has_properties: bool,
    pattern: Vec<u8>,
}

fn is_special(property: Leaf) -> bool {
    let matters = |name: &str| !name.ends_with(HARMLESS);
    match property {
        Leaf::Enum(ids, id) => id != 0 && ids.constant(id).is_none_or(|constant| matters(&constant.name)),
        Leaf::Flags(all, set) => all.values.iter().any(|flag| flag.value & set != 0 && matters(&flag.name)),
        Leaf::Signed(number) => number != 0,
        other => other.word().is_some_and(|word| word != 0),
    }
}

impl Reader {
    pub fn of(function: &'static Function) -> Self {
        let position = |name| function.params.iter().position(|param| param.name == name);
        let ranges = ["pGlobalWorkOffset", "pGlobalWorkSize", "pLocalWorkSize"].map(position);
        Self { function, ranges, is_cooperative: function.name == "urEnqueueCooperativeKernelLaunchExp" }
    }

    unsafe fn given(&self, head: &[u64]) -> Given {
        let mut given = Given::default();
        let see = |param, meaning, leaf: Leaf| match (
            self.ranges.iter().position(|&range| range == Some(param)),
            meaning,
            leaf,
        ) {
            (Some(range), _, Leaf::Unsigned(number)) => given.ranges[range].push(number),
            (_, Some(Meaning::LaunchProperty), _) => given.has_properties |= is_special(leaf),
            (_, None, Leaf::Bytes(bytes)) => given.pattern = bytes.into(),
            _ => given.settings.see(meaning, leaf),
        };
        // SAFETY: as for the caller.
        unsafe { inputs::each(self.function, head, see) };
        given
    }

    /// # Safety
    /// `head` is that of a call in progress.
    pub unsafe fn set_arguments(&self, head: &[u64], programs: &mut Programs) -> Option<()> {
        let kernel = programs.kernels.get_mut(&head[self.function.handle("kernel")?.offset])?;
        // SAFETY: as for the caller.
        kernel.arguments.extend(
            unsafe { self.given(head) }.settings.all.into_iter().map(|setting| (setting.index as u32, setting.value)),
        );
        Some(())
    }

    /// That of a fill.
    ///
    /// # Safety
    /// `head` is that of a call in progress.
    pub unsafe fn pattern(&self, head: &[u64]) -> Vec<u8> {
        // SAFETY: as for the caller.
        unsafe { self.given(head) }.pattern
    }

    /// Where a copy or a fill reads and writes, and how many bytes. `None` if they are not in one row.
    pub fn sides(&self, head: &[u64]) -> Option<([Option<Side>; 2], u64)> {
        let (function, effects) = (self.function, &self.function.effects);
        let number = |param: &Ref| matches!(function.params[param.index].ty, Type::U64).then(|| head[param.offset]);
        let side = |region: &Option<Region>| {
            let Region { at, offset, .. } = region.as_ref()?;
            let offset = offset.as_ref().map_or(Some(0), number)?;
            Some(Side { at: head[at.offset], is_buffer: function.kind_of(Some(at)).is_some(), offset })
        };
        let size = number(effects.size.as_ref()?).filter(|_| effects.rows.is_none())?;
        Some(([side(&effects.reads), side(&effects.writes)], size))
    }

    /// Adds the work that a call submits. `padding` is that of its kernel's arguments.
    ///
    /// # Safety
    /// `head` is that of a call in progress.
    pub unsafe fn add(&self, head: &[u64], programs: &mut Programs, padding: &[Padding], to: &mut Requests) {
        // SAFETY: as for the caller.
        let Given { settings, mut ranges, has_properties, pattern } = unsafe { self.given(head) };
        let kernel =
            self.function.effects.runs.as_ref().and_then(|param| programs.kernels.get_mut(&head[param.offset]));
        let lacks = match (self.function.work(), kernel, self.sides(head)) {
            (Some(Work::Kernel), Some(kernel), _) => {
                kernel.arguments.extend(settings.all.into_iter().map(|setting| (setting.index as u32, setting.value)));
                let mut arguments = kernel.arguments.clone();
                for Padding { argument, size, gaps } in padding {
                    if let Some(KernelArg::Value(bytes)) = arguments.get_mut(argument)
                        && bytes.len() == *size as usize
                    {
                        gaps.iter().for_each(|gap| bytes[gap.start as usize..gap.end as usize].fill(0));
                    }
                }
                ranges[0].resize(ranges[1].len(), 0);
                to.all.push(Request::Kernel(KernelRequest {
                    kernel: kernel.id,
                    symbol: kernel.symbol.clone(),
                    program: (kernel.program, kernel.program_handle),
                    globals: kernel.globals.clone(),
                    ranges,
                    arguments: arguments.into_iter().collect(),
                }));
                let is_special = has_properties || self.is_cooperative;
                kernel.lacks.or(is_special.then_some("it is cooperative, or has clusters or scratch memory"))
            }
            (Some(Work::Kernel), None, _) => Some("its kernel was not seen being made"),
            (Some(Work::Copy), _, Some(([Some(from), Some(into)], size))) => {
                return to.all.push(Request::Copy { from, to: into, size });
            }
            (Some(Work::Fill), _, Some(([_, Some(into)], size))) => {
                return to.all.push(Request::Fill { to: into, size, pattern });
            }
            (Some(Work::Other | Work::Prefetch), ..) => None,
            _ => Some("it has a native command, or a copy in two or three dimensions"),
        };
        to.lacks = to.lacks.or(lacks);
    }
}
