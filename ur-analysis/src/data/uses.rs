//! What the captured kernels do with each memory, as far as their code shows.

use super::distance::Element;
use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use ur_kernel::{Kernel, Pointer, Way, Word};
use ur_trace::capture::Capture;
use ur_trace::format::capture::{Argument, Dispatch, Launch};

/// Where a process has its heap, its stack and its mappings, unless its program was linked at a fixed address.
const HOST_ADDRESSES: std::ops::Range<u64> = 0x5000 << 32..0x8000 << 32;

/// What one launch does with one memory.
#[derive(Debug, Clone, Copy, Default)]
pub struct MemoryUse {
    /// The type that it reads, and that it writes, if there is just one.
    pub read: Option<Element>,
    pub written: Option<Element>,
    /// Its code shows that it does not read the memory.
    pub is_unread: bool,
}

#[derive(Default)]
pub struct Uses {
    /// By kernel.
    kernels: FxHashMap<u32, Kernel>,
    /// By memory, the type that all kernels agree on.
    elements: FxHashMap<u32, Option<Element>>,
}

fn agreed(mut elements: impl Iterator<Item = Option<Element>>) -> Option<Element> {
    let first = elements.next()?;
    first.filter(|_| elements.all(|element| element == first))
}

fn element(pointer: &Pointer) -> Option<Element> {
    Element::parse(pointer.element.as_deref()?)
}

/// The pointers among its arguments that a kernel uses, each with its argument and its offset there.
fn used_arguments(kernel: &Kernel) -> impl Iterator<Item = ((u32, u32), &Pointer)> + Clone {
    kernel.pointers().iter().filter(|pointer| pointer.is_used()).filter_map(|pointer| match pointer.word {
        Word::Argument { index, offset, .. } => Some(((index, offset), pointer)),
        _ => None,
    })
}

impl Uses {
    pub fn of(capture: &Capture) -> Result<Self> {
        let launched: FxHashSet<_> = capture
            .launches
            .iter()
            .flat_map(|launch| launch.launch.dispatches())
            .map(|dispatch| dispatch.kernel)
            .collect();
        let mut by_module = BTreeMap::<_, Vec<_>>::new();
        for (kernel, _) in launched.iter().map(|id| &capture.kernels[id]) {
            let modules = &capture.programs[&kernel.program].modules;
            modules.iter().for_each(|module| by_module.entry(&module.blocks).or_default().push(kernel));
        }
        let read = by_module.into_par_iter().map(|(blocks, kernels)| {
            let symbols: Vec<_> = kernels.iter().map(|kernel| kernel.symbol.as_str()).collect();
            let found = ur_model::read_kernels(&capture.blocks.join(blocks)?, &symbols).into_iter().zip(kernels);
            Ok(found.filter_map(|(code, kernel)| Some((kernel.id, code.ok()?))).collect::<Vec<_>>())
        });
        let mut uses =
            Self { kernels: read.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect(), ..Self::default() };
        let mut elements = FxHashMap::default();
        for (memory, pointer) in capture.launches.iter().flat_map(|launch| uses.pointers(&launch.launch)) {
            let known = elements.entry(memory).or_insert(element(pointer));
            *known = known.filter(|&known| Some(known) == element(pointer));
        }
        uses.elements = elements;
        Ok(uses)
    }

    /// The pointers that a launch uses, each with its memory.
    fn pointers<'a>(&'a self, launch: &'a Launch) -> impl Iterator<Item = (u32, &'a Pointer)> + Clone {
        let read = launch.dispatches().filter_map(|dispatch| Some((dispatch, self.kernels.get(&dispatch.kernel)?)));
        read.flat_map(|(dispatch, kernel)| {
            used_arguments(kernel).filter_map(|(place, pointer)| {
                let mut references = dispatch.references.iter();
                Some((references.find(|reference| (reference.argument, reference.offset) == place)?.memory, pointer))
            })
        })
    }

    /// Whether the code of each of its kernels was read.
    pub fn knows(&self, launch: &Launch) -> bool {
        launch.dispatches().all(|dispatch| self.kernels.contains_key(&dispatch.kernel))
    }

    /// The type of a memory's elements, if all launches agree on one.
    pub fn element(&self, memory: u32) -> Option<Element> {
        *self.elements.get(&memory)?
    }

    pub fn of_memory(&self, launch: &Launch, memory: u32) -> MemoryUse {
        let pointers = self.pointers(launch).filter(|pointer| pointer.0 == memory);
        if pointers.clone().next().is_none() {
            // It gets there through a pointer in memory, or by a copy.
            let element = self.element(memory).filter(|_| self.knows(launch));
            return MemoryUse { read: element, written: element, is_unread: false };
        }
        let with = |reads: bool| {
            let is_wanted = if reads { Way::reads } else { Way::writes };
            let used = pointers.clone().filter(move |(_, pointer)| pointer.escapes || pointer.has(is_wanted));
            used.map(|(_, pointer)| element(pointer))
        };
        let is_unread = launch.nodes.len() == 1 && with(true).next().is_none();
        MemoryUse { read: agreed(with(true)), written: agreed(with(false)), is_unread }
    }

    /// Whether its results may depend on the order of its work-items, as far as is known.
    pub fn may_be_unstable(&self, launch: &Launch) -> bool {
        let has_atomics = |kernel: &Kernel| {
            kernel.writes_elsewhere || kernel.pointers().iter().any(|pointer| pointer.has(Way::is_atomic))
        };
        launch.dispatches().any(|dispatch| self.kernels.get(&dispatch.kernel).is_none_or(has_atomics))
    }

    /// The argument and the offset of each pointer that a kernel may follow, to memory that is not in the capture.
    pub fn strays(&self, dispatch: &Dispatch) -> Vec<(u32, u32)> {
        let word = |argument: &Argument, offset: u32| {
            Some(u64::from_le_bytes(*argument.bytes().get(offset as usize..)?.first_chunk()?))
        };
        let mut suspects = Vec::new();
        match self.kernels.get(&dispatch.kernel) {
            Some(kernel) => suspects
                .extend(used_arguments(kernel).filter(|(_, pointer)| pointer.is_certain).map(|(place, _)| place)),
            None => {
                for (index, argument) in &dispatch.arguments {
                    let is_pointer = matches!(argument, Argument::Pointer(_));
                    let offsets = (0..argument.bytes().len() as u32).step_by(8);
                    let looks_so = |&offset: &u32| {
                        is_pointer || word(argument, offset).is_some_and(|address| HOST_ADDRESSES.contains(&address))
                    };
                    suspects.extend(offsets.filter(looks_so).map(|offset| (*index, offset)));
                }
            }
        }
        suspects.retain(|&(argument, offset)| {
            dispatch.argument(argument).and_then(|value| word(value, offset)).is_some_and(|address| address != 0)
                && dispatch
                    .references
                    .iter()
                    .all(|reference| (reference.argument, reference.offset) != (argument, offset))
        });
        suspects
    }
}
