//! The blocks that a program cuts from its own pools, and declares through `urscope.h`.

use crate::{area::Area, block::Block, memory::Allocation, parts::Part};
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, rc::Rc};
use ur_trace::{format::spans, names::printable};

/// After every so many blocks, the freed ones are forgotten if there are more than this many in all.
const MOST_KNOWN: usize = 1 << 18;

fn reaches(part: &Part, block: &Block) -> bool {
    let (first, last) = (i128::from(block.start), i128::from(block.start) + i128::from(block.size) - 1);
    part.spans().any(|span| span.bytes.within(first, last).is_some())
}

#[derive(Default)]
pub struct Blocks {
    /// By start. They never overlap.
    all: BTreeMap<u64, Rc<Block>>,
    /// By address, how many blocks of no bytes are live. One may share its address with another block.
    empty: FxHashMap<u64, u64>,
    inserted: usize,
}

impl Blocks {
    fn last_seen(&self, address: u64) -> Option<&Rc<Block>> {
        self.all.range(..=address).next_back().map(|(_, block)| block).filter(|block| block.holds(address))
    }

    /// Freed or not. `pool` is the allocation that has this address.
    pub fn holding(&self, pool: &Area, address: u64) -> Option<&Rc<Block>> {
        self.last_seen(address).filter(|block| block.pool == pool.key())
    }

    /// The block that a kernel's part must stay in.
    pub(crate) fn meant_by(&self, part: &Part, pointer: u64) -> Option<&Rc<Block>> {
        let own = self.holding(&part.area, pointer);
        if self.all.is_empty() || own.is_some_and(|block| reaches(part, block)) {
            return own;
        }
        // A kernel may add an offset to the start of the pool, to the end of a block, or to a pointer before one.
        let first = u64::try_from(part.spans().map(|span| span.bytes.first).min()?).ok()?;
        let is_handed_out = |block: &&Rc<Block>| block.start == pointer && pointer != part.area.start;
        own.filter(is_handed_out).filter(|_| first > pointer).or_else(|| {
            let last = u64::try_from(part.spans().map(|span| span.bytes.last).max()?).ok()?;
            self.holding(&part.area, first).filter(|block| block.holds(last))
        })
    }

    /// `pool` is the live allocation that has its address, if there is one.
    pub(crate) fn see(&mut self, declared: &spans::Block, pool: Option<&Allocation>) {
        let start = declared.address;
        match declared.size {
            None => self.free(start),
            Some(0) => *self.empty.entry(start).or_default() += 1,
            Some(size) => {
                self.remove(start, start.saturating_add(size - 1));
                let has_room = |pool: &&Allocation| pool.space.is_usm() && size <= pool.size - (start - pool.start);
                if let Some(pool) = pool.filter(has_room) {
                    let name = (!declared.name.is_empty()).then(|| printable(&declared.name));
                    self.insert(Block { start, size, name, is_freed: false, pool: Area::from(pool).key() });
                }
            }
        }
    }

    fn free(&mut self, start: u64) {
        match self.empty.remove(&start) {
            Some(live) => self.empty.extend((live > 1).then_some((start, live - 1))),
            None => self.all.get_mut(&start).into_iter().for_each(|block| Rc::make_mut(block).is_freed = true),
        }
    }

    /// Forgets each block that has one of these bytes.
    fn remove(&mut self, first: u64, last: u64) {
        let first = self.last_seen(first).map_or(first, |block| block.start);
        while let Some((&start, _)) = self.all.range(first..=last).next() {
            self.all.remove(&start);
        }
    }

    fn insert(&mut self, block: Block) {
        self.all.insert(block.start, block.into());
        self.inserted += 1;
        if self.inserted.is_multiple_of(MOST_KNOWN) && self.all.len() > MOST_KNOWN {
            self.all.retain(|_, block| !block.is_freed);
        }
    }
}
