//! What the captured kernels do with each memory, as far as their code shows.

use super::distance::Element;
use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use ur_trace::capture::Capture;
use ur_trace::format::capture::{Argument, Dispatch, Launch};
use ur_trace::format::touches::{Given, Pointer, Touches};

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
    touches: FxHashMap<u32, Touches>,
    /// By memory, the type that all kernels agree on.
    elements: FxHashMap<u32, Option<Element>>,
}

fn agreed(mut elements: impl Iterator<Item = Option<Element>>) -> Option<Element> {
    let first = elements.next()?;
    first.filter(|_| elements.all(|it| it == first))
}

fn element(pointer: &Pointer) -> Option<Element> {
    Element::parse(pointer.element.as_deref()?)
}

impl Uses {
    pub fn of(capture: &Capture) -> Result<Self> {
        let launched: FxHashSet<_> =
            capture.launches.iter().flat_map(|it| it.launch.dispatches()).map(|it| it.kernel).collect();
        let mut by_module = BTreeMap::<_, Vec<_>>::new();
        for (kernel, _) in launched.iter().map(|id| &capture.kernels[id]) {
            let modules = &capture.programs[&kernel.program].modules;
            modules.iter().for_each(|module| by_module.entry(&module.blocks).or_default().push(kernel));
        }
        let read = by_module.into_par_iter().map(|(blocks, kernels)| {
            let symbols: Vec<_> = kernels.iter().map(|it| it.symbol.as_str()).collect();
            let found = crate::code::read(&capture.blocks.join(blocks)?, &symbols).into_iter().zip(kernels);
            Ok(found.filter_map(|(touches, kernel)| Some((kernel.id, touches?))).collect::<Vec<_>>())
        });
        let mut uses =
            Self { touches: read.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect(), ..Self::default() };
        let mut elements = FxHashMap::default();
        for (memory, _, _, pointer) in capture.launches.iter().flat_map(|it| uses.pointers(&it.launch)) {
            let known = elements.entry(memory).or_insert(element(pointer));
            *known = known.filter(|&known| Some(known) == element(pointer));
        }
        uses.elements = elements;
        Ok(uses)
    }

    /// The pointers that a launch uses, each with its memory, its kernel's code and its position there.
    fn pointers<'a>(
        &'a self,
        launch: &'a Launch,
    ) -> impl Iterator<Item = (u32, &'a Touches, u32, &'a Pointer)> + Clone {
        let read = launch.dispatches().filter_map(|it| Some((it, self.touches.get(&it.kernel)?)));
        read.flat_map(|(dispatch, touches)| {
            (0..).zip(&touches.pointers).filter_map(move |(at, pointer)| {
                let Given::Argument { argument, offset } = pointer.given else { return None };
                let reference = dispatch.references.iter().find(|it| (it.argument, it.offset) == (argument, offset))?;
                (pointer.escapes || touches.uses_of(at).next().is_some()).then_some((
                    reference.memory,
                    touches,
                    at,
                    pointer,
                ))
            })
        })
    }

    /// Whether the code of each of its kernels was read.
    pub fn knows(&self, launch: &Launch) -> bool {
        launch.dispatches().all(|it| self.touches.contains_key(&it.kernel))
    }

    /// The type of a memory's elements, if all launches agree on one.
    pub fn element(&self, memory: u32) -> Option<Element> {
        *self.elements.get(&memory)?
    }

    pub fn of_memory(&self, launch: &Launch, memory: u32) -> MemoryUse {
        let pointers = self.pointers(launch).filter(|it| it.0 == memory);
        if pointers.clone().next().is_none() {
            // It gets there through a pointer in memory, or by a copy.
            let element = self.element(memory).filter(|_| self.knows(launch));
            return MemoryUse { read: element, written: element, is_unread: false };
        }
        let with = |reads: bool| {
            let is_used = move |touches: &Touches, at| {
                touches.uses_of(at).any(|(_, it)| if reads { it.way.reads() } else { it.way.writes() })
            };
            pointers
                .clone()
                .filter(move |&(_, touches, at, pointer)| pointer.escapes || is_used(touches, at))
                .map(|it| element(it.3))
        };
        let is_unread = launch.nodes.len() == 1 && with(true).next().is_none();
        MemoryUse { read: agreed(with(true)), written: agreed(with(false)), is_unread }
    }

    /// Whether its results may depend on the order of its work-items, as far as is known.
    pub fn may_be_unstable(&self, launch: &Launch) -> bool {
        let has_atomics = |it: &Touches| it.writes_elsewhere || it.uses.iter().any(|it| it.way.is_atomic());
        launch.dispatches().any(|it| self.touches.get(&it.kernel).is_none_or(has_atomics))
    }

    /// The argument and the offset of each pointer that a kernel may follow, to memory that is not in the capture.
    pub fn strays(&self, dispatch: &Dispatch) -> Vec<(u32, u32)> {
        let word = |argument: &Argument, offset: u32| {
            Some(u64::from_le_bytes(*argument.bytes().get(offset as usize..)?.first_chunk()?))
        };
        let mut suspects = Vec::new();
        match self.touches.get(&dispatch.kernel) {
            Some(touches) => {
                suspects.extend(touches.used().filter(|it| it.1.is_certain).filter_map(|it| match it.1.given {
                    Given::Argument { argument, offset } => Some((argument, offset)),
                    Given::Global { .. } => None,
                }))
            }
            None => {
                for (index, argument) in &dispatch.arguments {
                    let is_pointer = matches!(argument, Argument::Pointer(_));
                    let offsets = (0..argument.bytes().len() as u32).step_by(8);
                    let looks_so = |&offset: &u32| {
                        is_pointer || word(argument, offset).is_some_and(|it| HOST_ADDRESSES.contains(&it))
                    };
                    suspects.extend(offsets.filter(looks_so).map(|offset| (*index, offset)));
                }
            }
        }
        suspects.retain(|&(argument, offset)| {
            dispatch.argument(argument).and_then(|it| word(it, offset)).is_some_and(|it| it != 0)
                && dispatch.references.iter().all(|it| (it.argument, it.offset) != (argument, offset))
        });
        suspects
    }
}
