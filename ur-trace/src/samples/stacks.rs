//! The distinct stacks of a process's samples, as a tree.

use super::view::{NamedFrame, StackView};
use crate::format::notes::{Library, Source};
use crate::format::samples::{Block, Site};
use crate::recording::{Frame, SampleFiles};
use rustc_hash::FxHashMap;
use std::{cell::OnceCell, hash::Hash};

/// The sampler keeps no deeper stack.
const MOST_SITES: usize = 1024;

/// Each distinct item, by the position that it was given.
struct Table<T> {
    items: Vec<T>,
    positions: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Table<T> {
    fn new() -> Self {
        Self { items: Vec::new(), positions: FxHashMap::default() }
    }

    fn position(&mut self, item: T) -> u32 {
        *self.positions.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}

/// From the positions in one file to those in [`Stacks`].
#[derive(Default)]
pub(super) struct Numbering {
    libraries: Vec<u32>,
    sites: Vec<u32>,
    stacks: Vec<u32>,
}

impl Numbering {
    pub fn stack(&self, in_file: u32) -> Option<u32> {
        in_file.checked_sub(1).map_or(Some(0), |at| self.stacks.get(at as usize).copied())
    }
}

/// Stacks count from 1, and 0 is empty.
pub struct Stacks<'a> {
    files: &'a SampleFiles,
    libraries: Table<(Library, bool)>,
    sites: Table<Site>,
    /// By site: its frames, innermost first. There are several where functions were inlined.
    frames: Vec<OnceCell<Vec<NamedFrame>>>,
    stacks: Table<(u32, u32)>,
}

impl<'a> Stacks<'a> {
    pub(super) fn new(files: &'a SampleFiles) -> Self {
        Self { files, libraries: Table::new(), sites: Table::new(), frames: Vec::new(), stacks: Table::new() }
    }

    /// Takes the lists of a block. `None` if they refer to what the file does not have.
    pub(super) fn add(&mut self, block: &mut Block, numbering: &mut Numbering) -> Option<()> {
        numbering.libraries.extend(block.libraries.drain(..).map(|library| self.libraries.position(library)));
        for mut site in block.sites.drain(..) {
            if let Site::Native { library, .. } = &mut site {
                *library = *numbering.libraries.get(*library as usize)?;
            }
            numbering.sites.push(self.sites.position(site));
            self.frames.resize_with(self.sites.items.len(), OnceCell::new);
        }
        for &(callers, site) in &block.stacks {
            let stack = (numbering.stack(callers)?, *numbering.sites.get(site as usize)?);
            numbering.stacks.push(self.stacks.position(stack) + 1);
        }
        Some(())
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = (&Library, u64)> {
        self.sites.items.iter().filter_map(|site| match *site {
            Site::Native { library, address } => Some((&self.libraries.items[library as usize].0, address)),
            _ => None,
        })
    }

    fn name(&self, site: &Site) -> Vec<NamedFrame> {
        match site {
            &Site::Native { library, address } => {
                let (library, is_program) = &self.libraries.items[library as usize];
                let sources = self.files.sources(library, address);
                let sources = if sources.is_empty() { vec![Source::default()] } else { sources };
                let frame = |source| Frame { source, library: library.path.clone(), address };
                sources.into_iter().map(|source| NamedFrame::native(frame(source), *is_program)).collect()
            }
            Site::Python { file, function, line } => vec![NamedFrame::python(file, function, *line)],
            Site::Generated => vec![NamedFrame::generated()],
        }
    }

    pub fn view(&self, stack: u32) -> StackView<'_> {
        let node = |stack: u32| self.stacks.items.get(stack.checked_sub(1)? as usize);
        let sites = std::iter::successors(node(stack), |&&(callers, _)| node(callers)).take(MOST_SITES);
        let frames = sites.flat_map(|&(_, site)| {
            self.frames[site as usize].get_or_init(|| self.name(&self.sites.items[site as usize]))
        });
        StackView::new(frames.collect())
    }
}
