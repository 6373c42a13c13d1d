//! The host's memory that a call gives to a device.

use super::allocations::Allocations;
use super::area::{Key, Kind};
use super::pages::pages_within;
use crate::sys::readable::{is_page_readable, is_page_writable, read_bytes};
use crate::{sys::fork, ur::inputs};
use rustc_hash::FxHashMap;
use std::{cell::Cell, collections::BTreeMap, collections::BTreeSet, ops::Range};
use ur_abi::{Function, Space, Type};
use ur_trace::args::{KernelArg, Settings};
use ur_trace::format::watch::LARGEST_FOLLOWED;

/// What an argument may stand for. It is looked up when its work runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Given {
    /// Any eight bytes of a kernel's arguments.
    Word(u64),
    Buffer(u64),
    Bytes {
        start: u64,
        end: u64,
        is_written: bool,
    },
}

#[derive(Default)]
pub struct Arguments {
    /// By kernel, and then by index.
    kernels: FxHashMap<u64, BTreeMap<u64, KernelArg>>,
    /// What all the nodes of each graph were given.
    graphs: FxHashMap<u64, BTreeSet<Given>>,
    /// By a buffer or a part of one: the whole buffer, and the host's memory that it uses.
    pub buffers: FxHashMap<u64, (u64, Range<u64>)>,
}

/// Where this thread's stack ends.
fn stack_top() -> u64 {
    thread_local!(static TOP: Cell<u64> = const { Cell::new(0) });
    if TOP.get() == 0 {
        // SAFETY: the attributes are filled before they are read, and then destroyed.
        unsafe {
            let (mut attributes, mut low, mut size) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
                libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
                libc::pthread_attr_destroy(&mut attributes);
            }
            TOP.set(low as u64 + size as u64);
        }
    }
    TOP.get()
}

/// The area of memory that is no USM, if it is the host's at all.
fn plain(bytes: Range<u64>, is_written: bool, buffer: Option<u64>) -> Option<(Key, Range<u64>)> {
    is_page_readable(bytes.start).then_some(())?;
    let (here, pages) = (&raw const bytes as u64, pages_within(&bytes));
    // Closed pages of a stack would leave a signal no room. Those of a constant would be opened for writing.
    let (kind, pages) = match (here..stack_top()).contains(&bytes.start) && stack_top() - here < 1 << 32 {
        true => (Kind::Stack(fork::tid()), 0..0),
        false if pages.is_empty() || is_page_writable(pages.start) => (Kind::Heap, pages),
        false => return None,
    };
    Some((Key { is_written, start: bytes.start, end: bytes.end, kind, buffer }, pages))
}

fn words(bytes: &[u8]) -> impl Iterator<Item = Given> {
    bytes.as_chunks().0.iter().map(|&word| Given::Word(u64::from_le_bytes(word)))
}

impl Arguments {
    /// For an object that has just been made.
    pub fn forget(&mut self, handle: u64) {
        self.kernels.remove(&handle);
        self.graphs.remove(&handle);
        self.buffers.remove(&handle);
    }

    /// # Safety
    /// `head` is that of a call in progress, which takes a kernel.
    pub unsafe fn set(&mut self, function: &Function, head: &[u64]) -> Option<&BTreeMap<u64, KernelArg>> {
        let (mut settings, own) =
            (Settings::default(), self.kernels.entry(head[function.handle("kernel")?.offset]).or_default());
        // SAFETY: as for the caller.
        unsafe { inputs::each(function, head, |_, meaning, leaf| settings.see(meaning, leaf)) };
        own.extend(settings.all.into_iter().map(|setting| (setting.index, setting.value)));
        Some(own)
    }

    /// # Safety
    /// `head` is that of a call in progress, which submits or appends work.
    pub unsafe fn given(&mut self, function: &Function, head: &[u64]) -> BTreeSet<Given> {
        let (effects, mut all) = (&function.effects, BTreeSet::new());
        // SAFETY: as for the caller.
        for argument in unsafe { self.set(function, head) }.into_iter().flat_map(BTreeMap::values) {
            match *argument {
                KernelArg::Pointer(address) => _ = all.insert(Given::Word(address)),
                KernelArg::Buffer(handle) => _ = all.insert(Given::Buffer(handle)),
                KernelArg::Value(ref bytes) => all.extend(words(bytes)),
                _ => {}
            }
        }
        all.extend(effects.runs.as_ref().and_then(|graph| self.graphs.get(&head[graph.offset])).into_iter().flatten());
        for (region, is_written) in [(&effects.reads, false), (&effects.writes, true)] {
            let Some(region) = region else { continue };
            let (extent, place) = (region.extent(function, |word| head[word]), head[region.at.offset]);
            let start = place.saturating_add(extent.offset);
            all.extend(match function.params[region.at.index].ty {
                Type::Handle(_) => Some(Given::Buffer(place)),
                _ => extent.len.filter(|&len| len > 0).map(|len| Given::Bytes {
                    start,
                    end: start.saturating_add(len),
                    is_written,
                }),
            });
        }
        all
    }

    pub fn append(&mut self, graph: u64, given: BTreeSet<Given>) {
        self.graphs.entry(graph).or_default().extend(given);
    }

    /// Each area with its pages. None may be closed, since small allocations are searched for more pointers.
    pub fn areas(&self, given: BTreeSet<Given>, allocations: &mut Allocations) -> BTreeMap<Key, Range<u64>> {
        let (mut found, mut left) = (BTreeMap::new(), Vec::from_iter(given));
        while let Some(given) = left.pop() {
            let area = match given {
                Given::Word(address) => allocations.near(address).and_then(|own| own.area(own.bytes.clone(), true)),
                Given::Buffer(handle) => {
                    self.buffers.get(&handle).and_then(|(whole, bytes)| plain(bytes.clone(), true, Some(*whole)))
                }
                Given::Bytes { start, end, is_written } => match allocations.holding(start) {
                    Some(own) => own.area(start..end, is_written),
                    None => plain(start..end, is_written, None),
                },
            };
            let Some((key, pages)) = area else { continue };
            let size = key.end - key.start;
            if found.insert(key, pages).is_none() && matches!(given, Given::Word(_)) && size <= LARGEST_FOLLOWED {
                let mut table = vec![0; size as usize];
                if read_bytes(key.start, &mut table) {
                    left.extend(words(&table));
                }
            }
        }
        found
    }
}

/// The kind of USM that a function allocates.
pub fn usm_of(function: &Function) -> Option<Space> {
    function.allocates().filter(|space| space.is_usm())
}
