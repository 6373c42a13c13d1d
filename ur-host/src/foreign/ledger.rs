//! Remembers the call behind each of a library's ids until its records arrive, in bounded memory.

use rustc_hash::FxHashMap;

/// An entry that has been looked up stays for this many more, since one call can give several records.
const RECENT: u64 = 1 << 14;
/// One that has not stays for this many. Its work may be running still, or may never give a record.
const PATIENCE: u64 = 1 << 18;

pub struct Ledger<V> {
    /// Each with when it was last used, and whether it has been looked up.
    entries: FxHashMap<u64, (V, u64, bool)>,
    inserted: u64,
}

impl<V> Default for Ledger<V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), inserted: 0 }
    }
}

impl<V: Copy> Ledger<V> {
    /// `awaited` says that a record for it is likely, so that it is worth keeping for long.
    pub fn insert(&mut self, id: u64, value: V, awaited: bool) {
        self.inserted += 1;
        self.entries.insert(id, (value, self.inserted, !awaited));
        if self.inserted.is_multiple_of(RECENT) {
            let now = self.inserted;
            self.entries.retain(|_, (_, used, done)| now - *used < if *done { RECENT } else { PATIENCE });
        }
    }

    /// `again` says that more records may come for it at any time, as they do for a node of a graph.
    pub fn get(&mut self, id: u64, again: impl FnOnce(&V) -> bool) -> Option<V> {
        let (value, used, done) = self.entries.get_mut(&id)?;
        (*used, *done) = (self.inserted, !again(value));
        Some(*value)
    }
}
